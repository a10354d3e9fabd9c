package fleet

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"time"
)

// stamp is what a payload says of itself.
type stamp struct {
	stream, seq uint32
	due         time.Duration // when it was meant to be sent
}

// StampSize is the length of a stamp: a tilde, then letters, digits, - and _, which JSON and XML take as they are.
const StampSize = 1 + 24

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// stamper writes and finds stamps. Their checksum is keyed, so one that is damaged or of another run is none.
type stamper struct {
	key uint32
	raw [18]byte
}

func (p *stamper) sum() uint32 { return crc32.Update(p.key, castagnoli, p.raw[:14]) }

func (p *stamper) append(b []byte, s stamp) []byte {
	binary.LittleEndian.PutUint32(p.raw[0:], s.stream)
	binary.LittleEndian.PutUint32(p.raw[4:], s.seq)
	binary.LittleEndian.PutUint64(p.raw[8:], uint64(s.due.Microseconds())) // six bytes hold eight years
	binary.LittleEndian.PutUint32(p.raw[14:], p.sum())
	return base64.RawURLEncoding.AppendEncode(append(b, '~'), p.raw[:])
}

// find returns a payload's last stamp: a reply may quote another before its own.
func (p *stamper) find(payload []byte) (s stamp, found bool) {
	for {
		i := bytes.IndexByte(payload, '~')
		if i < 0 || len(payload)-i < StampSize {
			return s, found
		}
		payload = payload[i+1:]
		n, _ := base64.RawURLEncoding.Decode(p.raw[:], payload[:StampSize-1])
		if n == len(p.raw) && binary.LittleEndian.Uint32(p.raw[14:]) == p.sum() {
			due := time.Duration(binary.LittleEndian.Uint64(p.raw[8:])&(1<<48-1)) * time.Microsecond
			s, found = stamp{binary.LittleEndian.Uint32(p.raw[0:]), binary.LittleEndian.Uint32(p.raw[4:]), due}, true
		}
	}
}
