package capture

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"

	"golang.org/x/crypto/cryptobyte"

	"github.com/mqdrill/mqdrill/codec"
)

// TLS's content types and handshake types.
const (
	recordChangeCipherSpec = 20
	recordAlert            = 21
	recordHandshake        = 22
	recordApplicationData  = 23

	handshakeClientHello = 1
	handshakeServerHello = 2
	handshakeKeyUpdate   = 24
)

const (
	recordHeaderSize = 5
	maxRecord        = 1<<14 + 2048
	// maxLostRecords is how many sequence numbers are tried after a gap.
	maxLostRecords = 512

	reasonNoHandshake = "TLS whose handshake is not in the capture"
	reasonWrongKeys   = "TLS whose secrets in the key log do not decrypt it"
)

// recordSize returns the length of the record that data starts with: 0 if that is not known yet, -1 if it is no record.
func recordSize(data []byte) int {
	if len(data) < recordHeaderSize {
		return 0
	}
	size := int(binary.BigEndian.Uint16(data[3:]))
	if data[0] < recordChangeCipherSpec || data[0] > recordApplicationData || data[1] != 3 || data[2] > 4 || size > maxRecord {
		return -1
	}
	return recordHeaderSize + size
}

func isClientHello(data []byte) bool {
	return len(data) > recordHeaderSize && recordSize(data) > 0 && data[0] == recordHandshake && data[recordHeaderSize] == handshakeClientHello
}

func isTLSRecords(data []byte) bool {
	size := recordSize(data)
	return size > 0 && data[0] == recordApplicationData && data[2] == 3 && (size >= len(data) || recordSize(data[size:]) > 0)
}

// tlsStream passes on the application data of a TLS connection whose secrets are in the key log.
type tlsStream struct {
	flow   *flow
	next   stream
	sides  [2]tlsSide // the client's and the server's
	random []byte     // the client's
	keyed  bool
	opened int // records that were decrypted
	sealed int // and that were not
	plain  []byte
}

type tlsSide struct {
	held      []byte // the start of a record
	hello     []byte
	key       *recordKey
	seq       uint64
	encrypted bool
	// slack is how many records may have been lost since the last that was opened.
	slack int
	lost  bool // where the next record starts is unknown
}

func newTLS(f *flow) *tlsStream {
	t := &tlsStream{flow: f}
	f.info.Secure, f.midstream = true, [2]bool{}
	newSniffer(f, &t.next)
	return t
}

func (t *tlsStream) pass(p *piece) {
	if t.next != nil {
		t.next.take(p)
	}
}

func (t *tlsStream) abandon(reason string) {
	t.flow.abandon(reason)
	t.next = nil
}

func (t *tlsStream) take(p *piece) {
	side := &t.sides[p.from^t.flow.client]
	switch {
	case p.kind == pieceData:
		t.records(side, p)
	case p.kind == pieceGap:
		const smallestRecord = recordHeaderSize + 9
		side.held, side.lost = nil, true
		side.slack = min(side.slack+2+p.size/smallestRecord, maxLostRecords)
		t.pass(p.gap("TLS records " + p.why))
	case p.kind == pieceEnd && t.opened == 0 && t.sealed > 0 && t.keyed:
		t.abandon(reasonWrongKeys)
	case p.kind == pieceEnd && !t.keyed:
		t.abandon(reasonNoHandshake)
	default:
		t.pass(p)
	}
}

func (t *tlsStream) records(side *tlsSide, p *piece) {
	data := p.data
	if side.lost {
		start := bytes.Index(data, []byte{recordApplicationData, 3, 3})
		if recordSize(data) > 0 {
			start = 0
		}
		if start < 0 {
			return
		}
		side.lost, data = false, data[start:]
	}
	if len(side.held) > 0 {
		side.held = append(side.held, data...)
		data = side.held
	}
	whole := len(data)
	for t.next != nil {
		size := recordSize(data)
		if size < 0 {
			t.take(p.gap("that are damaged"))
			return
		}
		if size == 0 || size > len(data) {
			break
		}
		t.record(side, p, data[:size])
		data = data[size:]
	}
	if len(data) != whole || len(side.held) == 0 {
		side.held = bytes.Clone(data)
	}
}

func (t *tlsStream) record(side *tlsSide, p *piece, record []byte) {
	switch kind := record[0]; {
	case kind == recordChangeCipherSpec:
		side.encrypted = side.key != nil && side.key.secret == nil // 1.3 sends one only for show
	case kind == recordApplicationData, side.encrypted:
		t.decrypt(side, p, record)
	case kind == recordHandshake && !t.keyed:
		t.handshake(side, record[recordHeaderSize:])
	}
}

// handshake collects a side's first message, which may span records.
func (t *tlsStream) handshake(side *tlsSide, content []byte) {
	const randomAt, randomEnd = 6, 38
	if side == &t.sides[codec.Client] && t.random != nil {
		return
	}
	side.hello = append(side.hello, content...)
	hello := side.hello
	switch {
	case len(hello) < randomEnd:
	case hello[0] == handshakeClientHello:
		t.random, side.hello = bytes.Clone(hello[randomAt:randomEnd]), nil
	case hello[0] != handshakeServerHello || hello[1] != 0 || t.random == nil:
		t.abandon(reasonNoHandshake)
	case len(hello) >= 4+int(binary.BigEndian.Uint16(hello[2:])):
		side.hello = nil
		if reason := t.deriveKeys(hello[randomAt:randomEnd], hello[randomEnd:]); reason != "" {
			t.abandon(reason)
		}
	}
}

// deriveKeys reads the rest of a ServerHello. It returns why there are no keys, if so.
func (t *tlsStream) deriveKeys(serverRandom []byte, rest cryptobyte.String) string {
	var session cryptobyte.String
	var id uint16
	if !rest.ReadUint8LengthPrefixed(&session) || !rest.ReadUint16(&id) {
		return "TLS whose handshake is damaged"
	}
	secrets := t.flow.r.Keys.secrets
	if len(secrets) == 0 {
		return ReasonNoKeys
	}
	suite, ok := suiteOf(id)
	if !ok {
		return "TLS with " + tls.CipherSuiteName(id) + ", which is no AEAD suite that mqdrill decrypts"
	}
	secret := func(label string) []byte { return secrets[secretName{label, [32]byte(t.random)}] }
	var keys [2]*recordKey
	if id>>8 == 0x13 { // these suites are TLS 1.3's alone
		keys = [2]*recordKey{suite.key13(secret("CLIENT_TRAFFIC_SECRET_0")), suite.key13(secret("SERVER_TRAFFIC_SECRET_0"))}
	} else if master := secret("CLIENT_RANDOM"); master != nil {
		keys = suite.keys12(master, t.random, serverRandom)
	}
	if keys[0] == nil || keys[1] == nil {
		return "TLS whose secrets are not in the key log"
	}
	t.sides[0].key, t.sides[1].key, t.keyed = keys[0], keys[1], true
	return ""
}

func (t *tlsStream) decrypt(side *tlsSide, p *piece, record []byte) {
	if side.key == nil {
		t.pass(p.gap("TLS early data, which is not decrypted"))
		return
	}
	var kind byte
	var content []byte
	for lost := 0; lost <= side.slack && kind == 0; lost++ {
		if kind, content = side.key.open(t.plain, record, side.seq+uint64(lost)); kind != 0 {
			side.seq += uint64(lost) + 1
		}
	}
	if kind == 0 {
		// In 1.3 the handshake's own records come first, under keys that we have no need of.
		if t.sealed++; side.seq > 0 || side.slack > 0 {
			side.slack = min(side.slack+1, maxLostRecords)
			t.pass(p.gap("a TLS record that does not decrypt"))
		}
		if t.sealed > maxLostRecords { // the search for a sequence number is not worth more
			t.pass(&piece{stamp: p.stamp, kind: pieceEnd})
			t.abandon("TLS whose secrets in the key log do not decrypt all of it")
		}
		return
	}
	t.opened++
	t.plain, side.slack = content, 0
	switch {
	case len(content) == 0:
	case kind == recordApplicationData:
		t.pass(p.with(content))
	case kind == recordAlert && (content[0] == 2 || content[len(content)-1] == 0): // fatal, or close_notify
		t.pass(&piece{stamp: p.stamp, kind: pieceClose, from: p.from})
	case kind == recordHandshake && content[0] == handshakeKeyUpdate && side.key.secret != nil:
		side.key, side.seq = side.key.updated(), 0
	}
}
