package amqp10

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Session is one run of a spec, with the verbs of AMQP 1.0.
type Session struct {
	*specs.Session
	peers     []*Peer
	addresses []string
	sent      bool   // a message has gone to the broker
	trial     string // what is acceptable, once the verbs are on trial
	links     int
}

func newSession(s *specs.Session) *Session { return &Session{Session: s} }

// setup is how one of our connections departs from the plainest.
type setup struct {
	open    func(*wire.Open)
	begin   func(*wire.Begin)
	attach  func(*wire.Attach)
	recode  func(frame []byte) []byte
	channel uint16 // the first that we use, as is handle
	handle  uint32
	faults  []*netem.Fault
}

type option func(*setup)

func opening(change func(*wire.Open)) option     { return func(s *setup) { s.open = change } }
func beginning(change func(*wire.Begin)) option  { return func(s *setup) { s.begin = change } }
func attaching(change func(*wire.Attach)) option { return func(s *setup) { s.attach = change } }
func recoding(change func([]byte) []byte) option { return func(s *setup) { s.recode = change } }
func under(faults ...*netem.Fault) option        { return func(s *setup) { s.faults = faults } }

func numbering(channel uint16, handle uint32) option {
	return func(s *setup) { s.channel, s.handle = channel, handle }
}

// OfClient reports whether the target is a client, so that we play the broker.
func (s *Session) OfClient() bool { return s.Target.Side == codec.Client }

// Trial puts the verbs that follow on trial: where they would have been inconclusive, they fail.
func (s *Session) Trial(acceptable string) { s.trial = acceptable }

// On charges the failures that follow to some of the cited requirements.
func (s *Session) On(short string) { s.Judging(ids(short)...) }

// stuck ends the spec because the target did not do what a verb needed.
func (s *Session) stuck(p *Peer, never string) {
	trouble := p.trouble()
	switch {
	case p.unreadable != nil:
		s.Inconclusive("the target sent what AMQP 1.0 cannot read: %v", p.unreadable)
	case s.OfClient() && !p.complained():
		// A client may have had nothing more to do.
		s.Idle("%s", never)
	case s.trial != "":
		s.Fail(s.trial, "it never %s: %s", never, trouble)
	}
	s.Inconclusive("the target never %s: %s", never, trouble)
}

// Saw ends a spec whose monitor rules have not met their premise.
func (s *Session) Saw(short string) {
	for _, id := range ids(short) {
		if !s.Witnessed(id) {
			s.NA("the target did nothing that %s applies to", id)
		}
	}
}

// Address returns the address of a queue of this spec's own, and sees to its removal.
func (s *Session) Address(label string) string {
	address := s.fill(queueAddress, label)
	if len(s.addresses) == 0 {
		s.Defer(s.tidy)
	}
	if !slices.Contains(s.addresses, address) {
		s.addresses = append(s.addresses, address)
	}
	return address
}

func (s *Session) fill(fixture *specs.Setting, label string) string {
	pattern := s.Need(fixture)
	if !strings.Contains(pattern, "{name}") && fixture == queueAddress {
		s.Skip("put {name} in fixtures.%s: each spec needs a queue of its own", fixture.Key)
	}
	return strings.ReplaceAll(pattern, "{name}", s.Name(label))
}

// Queue is the address that a spec uses unless it names another.
func (s *Session) Queue() string { return s.Address("q") }

// Sender returns a link, on a new connection, on which we send to the target.
func (s *Session) Sender(options ...option) *Link { return s.Connect(options...).Session().Sender() }

// Receiver returns a link, on a new connection and without credit, on which the target sends to us.
func (s *Session) Receiver(options ...option) *Link {
	return s.Connect(options...).Session().Receiver()
}

// Stock puts n messages, whose bodies are "1", "2" and so on, in a broker's queue. A client has its own to send.
func (s *Session) Stock(n int) {
	payloads := make([][]byte, n)
	for i := range payloads {
		payloads[i] = text(strconv.Itoa(i + 1))
	}
	s.Put(payloads...)
}

// Put puts messages in a broker's queue, over a connection of their own.
func (s *Session) Put(payloads ...[]byte) {
	if !s.OfClient() {
		l := s.Sender()
		l.Put(payloads...)
		l.Goodbye()
	}
}

// Relayer returns a way to pass messages through the broker, after an ordinary one has shown it to be open.
func (s *Session) Relayer(acceptable string) func(payload []byte) *Delivery {
	out, in := s.Sender(), s.Receiver()
	relay := func(payload []byte) *Delivery {
		out.Put(payload)
		d := in.Take()
		d.Accept()
		return d
	}
	relay(text("control"))
	s.Trial(acceptable)
	return relay
}

// Relay passes one message through the broker.
func (s *Session) Relay(acceptable string, payload []byte) *Delivery {
	return s.Relayer(acceptable)(payload)
}

// Remaining returns the bodies of the messages in the queue, and takes them out. A marker shows
// where they end; as no order is promised, it then listens a while for stragglers if expected is more.
func (s *Session) Remaining(expected int) []string {
	const marker = "marker"
	ch := s.Connect().Session()
	in := ch.Receiver()
	ch.Sender().Put(text(marker))
	var bodies []string
	take := func(d *Delivery) bool {
		d.Accept()
		if d.Body() != marker {
			bodies = append(bodies, d.Body())
		}
		return d.Body() == marker
	}
	for in.Credit(100); !take(in.Next()); {
	}
	for len(bodies) < expected {
		d := in.Within(2 * s.Quiet())
		if d == nil {
			break
		}
		take(d)
	}
	in.Goodbye()
	return bodies
}

// Holds fails the spec unless the queue holds just these bodies, in any order.
func (s *Session) Holds(acceptable string, want ...string) {
	trial := s.trial
	s.trial = ""
	got := s.Remaining(len(want))
	s.trial = trial
	s.Require(slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))), acceptable, "the queue held %s", listed(got))
}

func listed(bodies []string) string {
	shown := make([]string, len(bodies))
	for i, b := range bodies {
		shown[i] = codec.Brief(b)
	}
	return fmt.Sprint(shown)
}

// text returns a message whose body is one data section.
func text(body string) []byte { return textWith(wire.Message{}, body) }

func textWith(m wire.Message, body string) []byte {
	m.Data = [][]byte{[]byte(body)}
	return m.Bytes()
}

// long returns a text that shows any part of it being lost or moved.
func long(n int) string {
	var b strings.Builder
	for i := 0; b.Len() < n; i++ {
		b.WriteString(strconv.Itoa(i) + " ")
	}
	return b.String()[:n]
}
