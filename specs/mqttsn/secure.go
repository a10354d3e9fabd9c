package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/secure"
)

var _ = secure.AddDTLSSpecs(secure.AddCertificateSpecs(Suite), func(s *specs.Session) (netem.Port, func()) {
	p := newSession(s).login("client")
	p.pinging.Stop()
	return p.Conn, func() { p.send(sn.Message{Type: sn.PINGREQ}) }
})
