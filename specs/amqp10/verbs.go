package amqp10

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// session is one run of a spec, with the verbs of AMQP 1.0. What the standard calls a session is a [channel] here.
type session struct {
	*specs.Session
	peers     []*peer
	addresses []string
	sent      bool // a message has gone to the broker
	links     int
}

func newSession(s *specs.Session) *session { return &session{Session: s} }

// ofClient reports whether the target is a client, so that we play the broker.
func (s *session) ofClient() bool { return s.Target.Side == codec.Client }

// setUp stands in the place of what is acceptable, for a step that is not on trial.
const setUp = ""

// scope is a connection, a session or a link, on which a spec waits for some state. No wait outlasts it.
type scope struct {
	s    *session
	peer *peer
	over func() bool
}

// tryFor reports whether done comes about within d.
func (c scope) tryFor(d time.Duration, done func() bool) bool {
	c.s.Wait(d, func() bool { return done() || c.over() })
	return done()
}

// try reports whether done comes about, as a duty with no deadline.
func (c scope) try(done func() bool) bool { return c.tryFor(c.s.Patience(), done) }

// listen lets d pass, for the monitor to see what the target does.
func (c scope) listen(d time.Duration) { c.s.Wait(d, c.over) }

// get waits for a state that the spec needs in order to go on. did completes "the target never ...".
func (c scope) get(did string, done func() bool) { c.need(setUp, did, done) }

// expect waits for a state that the target owes.
func (c scope) expect(acceptable string, done func() bool) {
	ok := c.try(done)
	c.peer.excuse()
	c.s.Require(ok, acceptable, "%s", c.peer.reaction())
}

// need is get, or else a step on trial that a client may have no reason of its own to take.
func (c scope) need(acceptable, did string, done func() bool) {
	if !c.try(done) {
		c.peer.missed(acceptable, did, "")
	}
}

// missed ends the spec because the target did not take a step.
func (p *peer) missed(acceptable, did string, impact reports.Impact) {
	s := p.s
	p.excuse()
	if s.ofClient() && !p.complained() {
		if acceptable == setUp || p.control == nil {
			s.Idle("%s", did)
		}
		reaction := p.reaction()
		s.Step("to see whether the client takes that step on an ordinary connection")
		p.Cut()
		s.Relaunch()
		p.control()
		s.FailAs(impact, acceptable, "it never %s, as it does on an ordinary connection: %s", did, reaction)
	}
	s.Assume(acceptable != setUp, "a target that "+did, "%s", p.reaction())
	s.FailAs(impact, acceptable, "it never %s: %s", did, p.reaction())
}

// witness makes the spec na if the monitor has not met the premise of a rule.
func (s *session) witness(id string) {
	if !s.Witnessed(id) {
		s.NA("the target did nothing that %s applies to", id)
	}
}

// queue returns the address of the spec's own queue, and sees to its removal.
func (s *session) queue() string {
	if len(s.addresses) == 0 {
		if !strings.Contains(s.Need(queueAddress), "{name}") {
			s.Skip("put {name} in fixtures.%s: each spec needs a queue of its own", queueAddress.Key)
		}
		s.addresses = append(s.addresses, s.address(queueAddress, "q"))
		s.Defer(s.cleanUp)
	}
	return s.addresses[0]
}

func (s *session) address(fixture *specs.Setting, label string) string {
	return strings.ReplaceAll(s.Need(fixture), "{name}", s.Name(label))
}

// sender returns a link, on a new connection, on which we send to the target.
func (s *session) sender(options ...option) *link { return s.login(options...).begin().sender() }

// receiver returns a link, on a new connection and without credit, on which the target sends to us.
func (s *session) receiver(options ...option) *link { return s.login(options...).begin().receiver() }

// expectLink is sender or receiver, over a connection that is unusual in a legal way.
func (s *session) expectLink(acceptable string, role wire.Role, options ...option) *link {
	p := s.dial(options...)
	p.control = func() { s.receiver().take() }
	p.drive(s.firstLayer())
	p.needNegotiated(acceptable)
	p.open(acceptable)
	return p.needChannel(acceptable).needLink(acceptable, role, nil)
}

// expectServing holds that the target sends a message over a connection that is unusual in a legal way.
func (s *session) expectServing(acceptable string, options ...option) *link {
	s.stock(1)
	l := s.expectLink(acceptable, wire.Receiver, options...)
	l.expectTaken(acceptable).accept()
	return l
}

// stock puts n messages, whose bodies are "1", "2" and so on, in a broker's queue. A client has its own to send.
func (s *session) stock(n int) {
	payloads := make([][]byte, n)
	for i := range payloads {
		payloads[i] = text(strconv.Itoa(i + 1))
	}
	s.put(payloads...)
}

// put puts messages in a broker's queue, over a connection of their own.
func (s *session) put(payloads ...[]byte) {
	if !s.ofClient() {
		l := s.sender()
		l.put(payloads...)
		l.peer.disconnect()
	}
}

// stockLong puts a message in a broker's queue that is longer than the smallest frame, and as near to size as the broker allows.
func (s *session) stockLong(size int) (body string) {
	l := s.sender()
	body = l.long(size)
	if len(body) <= wire.MinMaxFrameSize {
		s.NA("the target takes no message that needs several frames")
	}
	l.put(text(body))
	l.peer.disconnect()
	return body
}

// route is a way through a broker's queue.
type route struct{ out, in *link }

// route returns one over which an ordinary message has passed.
func (s *session) route() route {
	r := route{s.sender(), s.receiver()}
	r.out.put(text("control"))
	r.in.take().accept()
	return r
}

// expectRelayed sends a message, and returns it as it comes back.
func (r route) expectRelayed(payload []byte) *delivery {
	const acceptable = "the message accepted and passed on"
	r.out.expectAccepted(acceptable, payload)
	d := r.in.expectTaken(acceptable)
	d.accept()
	return d
}

// drain takes all messages out of the queue, and returns their bodies. A marker shows where they should end.
// As no order is promised, it goes on for all its patience while fewer than due have come, and else for a moment.
func (s *session) drain(due int) (bodies []string) {
	const marker, acceptable = "marker", "a queue that goes on serving"
	in := s.login().needChannel(acceptable).needLink(acceptable, wire.Receiver, nil)
	in.channel.withFreeHandle().needLink(acceptable, wire.Sender, nil).expectAccepted(acceptable, text(marker))
	in.Grant(100)
	for d := in.expectMessage(acceptable); ; d = in.expectMessage(acceptable) {
		d.accept()
		if d.body() == marker {
			break
		}
		bodies = append(bodies, d.body())
	}
	for {
		wait := s.Quiet() / 4
		if len(bodies) < due {
			wait = s.Patience()
		}
		d := in.tryMessage(wait)
		if d == nil {
			break
		}
		d.accept()
		bodies = append(bodies, d.body())
	}
	in.peer.disconnect()
	return bodies
}

// expectQueued holds that a broker's queue has just these bodies, in any order. What a client has, the wire cannot show.
func (s *session) expectQueued(acceptable string, want ...string) {
	if s.ofClient() {
		return
	}
	haveThem := specs.HavePayloads(want...).InAnyOrder()
	if len(want) == 0 {
		haveThem.Impact = nil // only the requirement says whether a message that is left is a second copy or a leak
	}
	s.Expect(s.drain(len(want))).To(haveThem, acceptable)
}

// text returns a message whose body is one data section.
func text(body string) []byte { return textWith(wire.Message{}, body) }

func textWith(m wire.Message, body string) []byte {
	m.Data = [][]byte{[]byte(body)}
	return m.Bytes()
}

func texts(body string, n int) [][]byte { return slices.Repeat([][]byte{text(body)}, n) }

// entry returns a map of one pair.
func entry(key wire.Symbol, v wire.Value) wire.Map { return wire.Map{{Key: key, Value: v}} }
