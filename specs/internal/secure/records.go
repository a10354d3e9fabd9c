package secure

import (
	"slices"

	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"

	"github.com/mqdrill/mqdrill/codec"
)

// flight is a flight of the full handshake, numbered as in figure 1 of RFC 6347, or what comes beside them.
type flight int

const (
	other flight = iota
	firstHello
	cookieRequest
	secondHello
	serverHello
	keyExchange
	lastFlight
	applicationData
	alert
)

func (f flight) String() string {
	return [...]string{
		"another record", "flight 1 (ClientHello)", "flight 2 (HelloVerifyRequest)", "flight 3 (ClientHello with the cookie)", "flight 4 (ServerHello)",
		"flight 5 (ClientKeyExchange)", "flight 6 (Finished)", "application data", "an alert",
	}[f]
}

// record is a DTLS record. Its message is known if it is a handshake message in the clear.
type record struct {
	recordlayer.Header
	message handshake.Header
	content []byte
}

func parseRecords(datagram []byte) (records []record) {
	pieces, _ := recordlayer.UnpackDatagram(slices.Clone(datagram)) // a broken datagram has none
	for _, piece := range pieces {
		r := record{content: piece[recordlayer.FixedHeaderSize:]}
		if r.Unmarshal(piece) == nil && (!r.inClear() || r.message.Unmarshal(r.content) == nil) {
			records = append(records, r)
		}
	}
	return records
}

func (r record) inClear() bool { return r.ContentType == protocol.ContentTypeHandshake && r.Epoch == 0 }

func (r record) bytes() []byte {
	r.ContentLen = uint16(len(r.content))
	header, _ := r.Marshal() // it was read from the wire
	return append(header, r.content...)
}

// fragment returns a part of the record's message as a record of its own.
func (r record) fragment(from, to uint32) record {
	r.message.FragmentOffset, r.message.FragmentLength = r.message.FragmentOffset+from, to-from
	header, _ := r.message.Marshal() // it cannot fail
	r.content = append(header, r.content[handshake.HeaderLength:][from:to]...)
	return r
}

// damaged returns the record with one byte of its content changed.
func (r record) damaged(at int) record {
	r.content = slices.Clone(r.content)
	r.content[at]++
	return r
}

func (r record) flight(from codec.Side) flight {
	const newSessionTicket = 4
	switch {
	case r.ContentType == protocol.ContentTypeApplicationData:
		return applicationData
	case r.ContentType == protocol.ContentTypeAlert:
		return alert
	case r.ContentType != protocol.ContentTypeHandshake && r.ContentType != protocol.ContentTypeChangeCipherSpec:
		return other
	case r.message.Type == handshake.TypeClientHello && r.message.MessageSequence == 0:
		return firstHello
	case r.message.Type == handshake.TypeClientHello:
		return secondHello
	case from == codec.Client:
		return keyExchange
	case r.message.Type == handshake.TypeHelloVerifyRequest:
		return cookieRequest
	case !r.inClear() || r.message.Type == newSessionTicket:
		return lastFlight
	}
	return serverHello
}

// Where the fields of a ClientHello begin in its record's content.
const (
	randomAt    = handshake.HeaderLength + 2
	sessionIDAt = randomAt + handshake.RandomLength
)

// cookieAt is where the cookie of our ClientHello begins.
func (r record) cookieAt() int { return sessionIDAt + 1 + int(r.content[sessionIDAt]) + 1 }
