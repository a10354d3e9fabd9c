package secure

import (
	"slices"

	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"
)

// record is a DTLS record. Its message is known if it is a handshake message in the clear.
type record struct {
	recordlayer.Header
	message handshake.Header
	content []byte
}

// parseRecords takes the length of the connection id that the datagram's receiver has asked for.
func parseRecords(datagram []byte, idLength int) (records []record) {
	pieces, _ := recordlayer.ContentAwareUnpackDatagram(slices.Clone(datagram), idLength) // a broken datagram has none
	for _, piece := range pieces {
		var r record
		if protocol.ContentType(piece[0]) == protocol.ContentTypeConnectionID {
			r.ConnectionID = make([]byte, idLength)
		}
		if r.Unmarshal(piece) != nil {
			continue
		}
		r.content = piece[r.Size():]
		if !r.inClear() || r.message.Unmarshal(r.content) == nil {
			records = append(records, r)
		}
	}
	return records
}

func (r record) inClear() bool { return r.ContentType == protocol.ContentTypeHandshake && r.Epoch == 0 }

// isFinished takes the first record with a connection id, which hides its type, for Finished.
func (r record) isFinished() bool {
	hidden := r.ContentType == protocol.ContentTypeConnectionID && r.SequenceNumber == 0
	return r.Epoch > 0 && (r.ContentType == protocol.ContentTypeHandshake || hidden)
}

// endsFlight reports whether the record is the last of a flight that has several.
func (r record) endsFlight() bool {
	return r.isFinished() || r.message.Type == handshake.TypeServerHelloDone
}

func (r record) bytes() []byte {
	r.ContentLen = uint16(len(r.content))
	header, _ := r.Marshal() // it was read from the wire
	return append(header, r.content...)
}

// body returns the part of its message that the record holds.
func (r record) body() []byte {
	body := r.content[handshake.HeaderLength:]
	return body[:min(len(body), int(r.message.FragmentLength))]
}

// holding returns the record with other bytes of its message, which begin at an offset.
func (r record) holding(offset uint32, body []byte) record {
	r.message.FragmentOffset, r.message.FragmentLength = offset, uint32(len(body))
	header, _ := r.message.Marshal() // it cannot fail
	r.content = slices.Concat(header, body)
	return r
}

// halves returns a record of ours as two fragments, the second of which takes the next sequence number.
func (r record) halves(overlap int) []record {
	body, offset := r.body(), r.message.FragmentOffset
	half := len(body) / 2
	first, second := r.holding(offset, body[:half+overlap]), r.holding(offset+uint32(half), body[half:])
	second.SequenceNumber++
	return []record{first, second}
}

// damaged returns the record with one byte of its content changed.
func (r record) damaged(at int) record {
	r.content = slices.Clone(r.content)
	r.content[at]++
	return r
}

// forged returns an encrypted record as one without the key would make it.
func (r record) forged() record { return r.damaged(len(r.content) - 1) }

// helloVerifyRequest returns one that answers a ClientHello as a server without state does: with that record's numbers.
func helloVerifyRequest(hello record, version protocol.Version, cookie []byte) record {
	body := slices.Concat([]byte{version.Major, version.Minor, byte(len(cookie))}, cookie)
	hello.Version, hello.message.Type, hello.message.Length = version, handshake.TypeHelloVerifyRequest, uint32(len(body))
	return hello.holding(0, body)
}

// Where fields begin in the content of a ClientHello's record, and in the body of a HelloVerifyRequest.
const (
	randomAt          = handshake.HeaderLength + 2
	sessionIDAt       = randomAt + handshake.RandomLength
	requestedCookieAt = 3
)

// cookieAt is where the cookie of our ClientHello begins.
func (r record) cookieAt() int { return sessionIDAt + 1 + int(r.content[sessionIDAt]) + 1 }
