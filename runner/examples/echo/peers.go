package echo

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// parts are what the peers are assembled from, and so what a quirk can wrap.
type parts struct {
	sim.Wraps
	repeat func(text string) string
}

var serverQuirks = sim.NewQuirks(func(q *sim.Quirks[parts]) {
	q.Defect("shouts", "answers in capitals", "ECHO-2-1", func(p *parts) { p.repeat = strings.ToUpper })
	q.Defect("ignores-nonsense", "skips an illegal line", "ECHO-1-1 ECHO-1-2", func(p *parts) {
		p.Wrap(func(s *sim.Shim) {
			s.OnReceive = func(packet []byte) {
				if _, err := Decode(codec.Client, packet); err == nil {
					s.Peer.Receive(packet)
				}
			}
		})
	})
	q.Variant("closes-with-reset", "ends connections with a reset", func(p *parts) { p.Wrap(sim.ClosesWithReset) })
})

var clientQuirks = sim.NewQuirks(func(q *sim.Quirks[parts]) {
	q.Defect("skips-login", "speaks without logging in", "ECHO-3-1", func(p *parts) {
		p.Wrap(func(s *sim.Shim) {
			s.OnSend = func([]byte) { s.Port.Send(Line{"SAY", "hello"}.Encode()) }
		})
	})
})

var reference = &sim.Reference{
	NewServer: func(env *sim.Env) sim.Server {
		s := &server{env: env, parts: parts{repeat: func(text string) string { return text }}}
		serverQuirks.Apply(env, &s.parts)
		return s
	},
	StartClient: func(env *sim.Env, dial sim.Dialer, _ string) {
		var p parts
		clientQuirks.Apply(env, &p)
		p.Dialer(env, dial)(client{}).Send(Line{"LOGIN", env.Login.Password}.Encode())
	},
	ServerQuirks: serverQuirks,
	ClientQuirks: clientQuirks,
}

type server struct {
	env *sim.Env
	parts
}

func (s *server) Accept(port netem.Port) netem.Handler {
	return s.Wraps.Accept(s.env, port, func(port netem.Port) netem.Handler { return &connection{server: s, port: port} })
}

type connection struct {
	*server
	port     netem.Port
	admitted bool
}

func (c *connection) Receive(packet []byte) {
	switch l, err := Decode(codec.Client, packet); {
	case err != nil, c.admitted != (l.Verb == "SAY"):
		c.port.Close()
	case c.admitted:
		c.port.Send(Line{"SAID", c.repeat(l.Text)}.Encode())
	case c.env.Admits(sim.Login{Username: c.env.Login.Username, Password: l.Text}):
		c.admitted = true
		c.port.Send(Line{Verb: "OK"}.Encode())
	default:
		c.port.Send(Line{Verb: "NO"}.Encode())
		c.port.Close()
	}
}

func (*connection) Closed(error) {}

// client logs in, and has nothing to say.
type client struct{}

func (client) Receive([]byte) {}
func (client) Closed(error)   {}
