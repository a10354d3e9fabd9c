package mqttsn

import (
	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/secure"
)

var _ = secure.AddDTLSSpecs(secure.AddCertificateSpecs(Suite), func(s *specs.Session) (netem.Port, func()) {
	var p *peer
	ping := func() { p.send(sn.Message{Type: sn.PINGREQ}) }
	if s.Target.Side == codec.Server {
		p = newSession(s).login("client")
		p.pinging.Stop()
		return p.Conn, ping
	}
	p = newSession(s).device()
	ping()
	p.GetOrSkip("answered a PINGREQ", is(sn.PINGRESP))
	return p.Conn, ping
})
