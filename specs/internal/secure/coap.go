package secure

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// CoAPLogin is the [Login] of CoAP and of what it carries. It asks a server for a resource that does not exist, and pings a device.
// What the target sends is acknowledged if need be, so that it has nothing to resend, and a device waits on for its response.
func CoAPLogin(s *specs.Session) (conn netem.Port, ask func()) {
	m := specs.NewMailbox(s, coap.UDP.Parse)
	m.Intercept = func(got coap.Message) bool {
		if got.Type == coap.CON {
			m.Send(coap.UDP.Encode(coap.Message{Type: coap.ACK, ID: got.ID}))
		}
		return false
	}
	var question coap.Message
	ask = func() {
		question.Type = coap.CON
		question.ID++
		if question.Code == coap.GET {
			question.Token = []byte{byte(question.ID >> 8), byte(question.ID)}
		}
		m.Send(coap.UDP.Encode(question))
	}
	if s.Target.Side == codec.Server {
		m.Dial("client")
		question = coap.Request(coap.GET, "/"+s.Name("none"))
		question.ID = uint16(s.Fresh().Uint32())
		return m.Conn, ask
	}
	if !m.Accept("device", s.Initiative()) {
		s.Idle("completed a DTLS handshake")
	}
	m.GetOrSkip("sent a request", func(coap.Message) bool { return true })
	question.ID = uint16(s.Fresh().Uint32())
	ask()
	m.GetOrSkip("stayed to answer a ping", func(got coap.Message) bool { return got.Type == coap.RST })
	return m.Conn, ask
}
