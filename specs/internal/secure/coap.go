package secure

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// CoAPLogin is the [Login] of CoAP and of what it carries. It asks for a resource that does not exist.
// The answer is acknowledged if need be, so that the target has nothing to resend.
func CoAPLogin(s *specs.Session) (conn netem.Port, ask func()) {
	m := specs.NewMailbox(s, coap.UDP.Parse)
	m.Intercept = func(got coap.Message) bool {
		if got.Type == coap.CON {
			m.Send(coap.UDP.Encode(coap.Message{Type: coap.ACK, ID: got.ID}))
		}
		return true
	}
	m.Dial("client")
	request := coap.Request(coap.GET, "/"+s.Name("none"))
	request.Type, request.ID = coap.CON, uint16(s.Fresh().Uint32())
	return m.Conn, func() {
		request.ID++
		request.Token = []byte{byte(request.ID >> 8), byte(request.ID)}
		m.Send(coap.UDP.Encode(request))
	}
}
