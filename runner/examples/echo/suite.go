package echo

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// A real suite embeds a file, catalogue.tsv.
const catalogue = `
## 1 Lines
ECHO-1-1	MUST	both	A line starts with one of its sender's verbs
ECHO-1-2	MUST	server	An illegal line closes the connection
## 2 Echo
ECHO-2-1	MUST	server	SAY is answered with the same text
ECHO-2-2	SHOULD	server	What was said is forgotten	nothing on the wire shows what a server keeps
## 3 Login
ECHO-3-1	MUST	client	The first line is LOGIN
`

// Suite is the protocol's row in the table.
var Suite = specs.Register(&specs.Suite{
	Name: "echo", Standard: "Echo 1.0", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{
		{Name: "echo", Port: 7007},
		{Name: "echos", Port: 7008, Secure: true},
		{Name: "echo+ws", Port: 80, Transport: netem.WebSocket},
	},
	Format:    format{},
	Reference: reference,
	Actions:   []specs.Action{{Name: "login", Help: "log in"}},
	Hello:     func(s *specs.Session) { session{s}.login() },
	Monitor:   func(w *specs.Watch) specs.Monitor { return monitor{w} },
	Watched:   []string{"ECHO-3-1"},
})

// monitor holds what traffic alone shows.
type monitor struct{ *specs.Watch }

func (m monitor) Flow(f *netem.Flow) func(*netem.Event) {
	first := !f.Midstream
	return func(e *netem.Event) {
		if e.Kind == netem.Gap {
			first = false
		}
		if e.Kind != netem.Packet {
			return
		}
		l, err := Decode(e.From, e.Data)
		if err != nil {
			m.Illegal(e, err)
		} else if first && e.From == codec.Client && m.Broken(e.From, "ECHO-3-1", l.Verb == "LOGIN") {
			m.Fail(e, e.From, "ECHO-3-1", "LOGIN first", "%s", l.Verb)
		}
		first = first && e.From != codec.Client
	}
}

// session adds the protocol's verbs.
type session struct{ *specs.Session }

func (s session) mailbox() *specs.Mailbox[Line] {
	return specs.NewMailbox(s.Session, func(packet []byte) (Line, error) { return Decode(s.Target.Side, packet) })
}

// login is set-up, so it never fails a spec.
func (s session) login(faults ...*netem.Fault) *specs.Mailbox[Line] {
	m := s.mailbox().Dial("client", faults...)
	m.Send(Line{"LOGIN", s.Target.Password}.Encode())
	switch answer, ok := m.Await(nil); {
	case m.HungUp() && !ok:
		s.Busy("%s", m.Silence())
	case answer.Verb == "NO":
		s.Refused("it answered NO")
	case answer.Verb != "OK":
		s.Inconclusive("LOGIN was not answered with OK")
	}
	return m
}

var dsl = specs.NewDSL(Suite, func(s *specs.Session) session { return session{s} })

var _ = dsl.Describe("1 Lines", func() {
	dsl.Spec("lines/unknown-verb", "closes on an unknown verb", specs.Cites("ECHO-1-2").Enforces("ECHO-1-1"), func(s session) {
		m := s.login()
		m.Send(Line{"SING", "la"}.Encode())
		m.Send(Line{"SAY", "more"}.Encode())
		answer, served := m.Await(nil)
		s.Require(!served, "a close", "it went on serving, and sent %s", answer.Verb)
		s.Require(m.HungUp(), "a close", "%s", m.Silence())
	})
})

var _ = dsl.Describe("2 Echo", func() {
	for _, c := range []struct {
		slug, text string
		split      int
	}{{"short", "hello", 1 << 20}, {"long", strings.Repeat("long ", 1000), 1 << 20}, {"split", "in two", 2}} {
		dsl.Spec("say/"+c.slug, "repeats a text that is "+c.slug, specs.Cites("ECHO-2-1"), func(s session) {
			m := s.login(netem.Split(netem.From(codec.Client, "SAY"), c.split))
			m.Send(Line{"SAY", c.text}.Encode())
			answer, ok := m.Await(nil)
			s.Require(ok, "SAID", "%s", m.Silence())
			s.Require(answer == Line{"SAID", c.text}, "SAID "+codec.Brief(c.text), "%s %s", answer.Verb, codec.Brief(answer.Text))
		})
	}
})

var _ = dsl.Describe("3 Login", func() {
	dsl.ClientSpec("client/login", "logs in first", specs.Cites("ECHO-3-1"), func(s session) {
		m := s.mailbox()
		if m.Accept("device", s.Initiative()) {
			m.Await(nil)
		}
		if !s.Witnessed("ECHO-3-1") { // the monitor judges it
			s.Idle("sent a line")
		}
	})
})
