package capture

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const dtlsHeaderSize = 13

// dtlsRecordSize returns the length of the DTLS 1.2 record that data starts with, or 0.
func dtlsRecordSize(data []byte) int {
	if len(data) < dtlsHeaderSize || data[0] < recordChangeCipherSpec || data[0] > recordApplicationData ||
		data[1] != 0xfe || data[2] != 0xfd && data[2] != 0xff {
		return 0
	}
	if size := dtlsHeaderSize + int(binary.BigEndian.Uint16(data[11:])); size <= len(data) {
		return size
	}
	return 0
}

// dtlsStream passes on each record of application data as a datagram. Its keys are
// TLS 1.2's, and as each record carries its number, a lost one costs nothing more.
type dtlsStream struct{ *tlsStream }

func newDTLS(f *flow) dtlsStream { return dtlsStream{newTLS(f)} }

func (d dtlsStream) take(p *piece) {
	if p.kind == pieceEnd {
		d.tlsStream.take(p)
		return
	}
	if p.kind != pieceData {
		d.pass(p)
		return
	}
	data := p.data
	for size := dtlsRecordSize(data); size > 0 && d.next != nil; size = dtlsRecordSize(data) {
		record := data[:size]
		if epoch := binary.BigEndian.Uint16(record[3:]); epoch == 0 && record[0] == recordHandshake {
			d.hello(p, record[dtlsHeaderSize:])
		} else if record[0] == recordApplicationData {
			d.open(p, record)
		}
		data = data[size:]
	}
	if len(data) > 0 && d.keyed {
		d.pass(p.gap("a DTLS record of an unknown kind"))
	}
}

// hello reads the first fragment of either hello. A later handshake on the same ports brings new keys.
func (d dtlsStream) hello(p *piece, message []byte) {
	const randomAt, randomEnd = 14, 46
	if len(message) < randomEnd || string(message[6:9]) != "\x00\x00\x00" {
		return
	}
	switch random := message[randomAt:randomEnd]; {
	case message[0] == handshakeClientHello:
		if d.random = bytes.Clone(random); !d.flow.oriented {
			d.flow.orient(p.from)
		}
	case message[0] == handshakeServerHello && d.random != nil:
		if reason := d.deriveKeys(random, message[randomEnd:]); reason != "" && !d.keyed {
			d.abandon(reason)
		}
	}
}

func (d dtlsStream) open(p *piece, record []byte) {
	if !d.keyed {
		return
	}
	// Less its epoch and sequence number, which take the place of TLS's count, it is a TLS record.
	plain := slices.Concat(record[:3], record[11:])
	kind, content := d.sides[p.from^d.flow.client].key.open(d.plain, plain, binary.BigEndian.Uint64(record[3:]))
	if kind == 0 {
		d.sealed++
		d.pass(p.gap("a DTLS record that does not decrypt"))
		return
	}
	d.opened++
	d.plain = content
	d.pass(p.with(content))
}
