package jt808

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	reference "github.com/mqdrill/mqdrill/internal/sim/jt808"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// session is one run of a spec.
type session struct {
	*specs.Session
	edition jt808.Edition
	phone   jt808.Phone
	code    jt808.String
	latest  *peer // the connection for the clean-up to use

	ignoresCommands bool
}

func newSession(s *specs.Session) *session { return &session{Session: s} }

// assumeWatched keeps a spec that leaves the judging to the monitor from passing unjudged.
func (s *session) assumeWatched(ids ...string) {
	s.Assume(s.Witnessed(ids...), "messages that show "+strings.Join(ids, " and "), "none that the monitor could judge")
}

// message is one from the target, or one sub-package of it.
type message struct {
	jt808.Message
	data []byte // the body's bytes
}

func (m message) frame() jt808.Frame { return jt808.Frame{Header: m.Header, Data: m.data} }

func (m message) String() string {
	if g := m.General(); g != nil {
		return fmt.Sprintf("a general response to %s with result %d", g.To, g.Result)
	}
	return m.ID.String()
}

// frames are those of one of our messages.
type frames []jt808.Frame

// peer is our end of one connection: the reference terminal, or the reference platform.
// That answers the target, and the spec finds each of the target's messages in the mailbox as well.
type peer struct {
	*specs.Mailbox[message]
	s    *session
	side codec.Side
	end  *reference.End
	// holds picks the messages that are kept from the reference peer, and so go unanswered.
	holds match

	online   bool              // the terminal is authenticated
	used     map[uint16]bool   // the serial numbers of our requests
	accepted map[jt808.ID]bool // the kinds of message that the target has answered with success
	garbled  error             // why the latest unreadable frame is so
}

func (s *session) newPeer() *peer {
	p := &peer{s: s, side: s.Target.Side.Other(), used: map[uint16]bool{}, accepted: map[jt808.ID]bool{}}
	p.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (message, error) { return message{data: packet}, nil })
	p.Excuse = p.excuseGarbled
	p.Intercept = func(packet message) bool {
		for frame := range jt808.Frames(packet.data) { // a datagram may hold several
			p.receive(frame)
		}
		return true
	}
	return p
}

func (p *peer) receive(frame []byte) {
	f, err := jt808.DecodeFrame(frame)
	m := message{data: f.Data}
	if err == nil {
		m.Message, err = f.Decode(p.side.Other())
	}
	if !p.post(m, err) {
		return
	}
	if p.side == codec.Server {
		p.s.edition, p.s.phone = m.Edition, m.Phone
		p.end.Address(m.Edition, m.Phone)
	}
	if p.holds == nil || !p.holds(m) {
		p.answer(m)
	}
}

// post puts a message in the mailbox, and reports whether it could be read. The monitor reports one that cannot.
func (p *peer) post(m message, err error) bool {
	if m.Body == nil {
		p.garbled = err
		return false
	}
	p.Waiting = append(p.Waiting, specs.Letter[message]{Packet: m, At: p.s.Now()})
	return true
}

// answer gives a message to the reference peer.
func (p *peer) answer(m message) {
	if joined, ok := p.end.Receive(m.frame()); ok {
		p.post(message{Message: joined}, fmt.Errorf("its sub-packages make no %s", m.ID))
	}
	// Over UDP a terminal cannot tell that this is another spec, and is still authenticated.
	p.online = p.online || p.side == codec.Server && m.ID != jt808.IDRegister
}

// excuseGarbled ends the spec if what we are missing may be in a frame that could not be read.
func (p *peer) excuseGarbled() {
	if p.garbled != nil {
		p.s.Inconclusive("the target sent what cannot be read: %v", p.garbled)
	}
}

// tryWithin is the mailbox's Within where the spec draws a conclusion if nothing comes.
func (p *peer) tryWithin(d time.Duration, wanted match) (message, bool) {
	m, came := p.Within(d, wanted)
	if !came {
		p.excuseGarbled()
	}
	return m, came
}

// drain empties the mailbox, so that the next wait is for something new.
func (p *peer) drain() { p.TakeAll(nil) }

// arrivals returns when the waiting messages that match had come.
func (p *peer) arrivals(wanted match) (times []time.Duration) {
	for _, l := range p.Waiting {
		if wanted(l.Packet) {
			times = append(times, l.At)
		}
	}
	return times
}

// collect waits up to d until n messages that match are waiting, and returns when those that are had come.
func (p *peer) collect(n int, d time.Duration, wanted match) []time.Duration {
	p.s.Wait(d, func() bool { return len(p.arrivals(wanted)) >= n || p.Ended() })
	return p.arrivals(wanted)
}

// composeIn numbers a body, in sub-packages if it has more than size bytes.
func (p *peer) composeIn(size int, body jt808.Body) frames {
	composed := p.end.Compose(body, size)
	for _, f := range composed {
		p.used[f.Serial] = true
	}
	return composed
}

func (p *peer) compose(body jt808.Body) frames { return p.composeIn(jt808.MaxBody, body) }

func (p *peer) transmit(m frames) {
	for _, f := range m {
		p.Send(f.Encode())
	}
}

// send sends a body once.
func (p *peer) send(body jt808.Body) frames {
	m := p.compose(body)
	p.transmit(m)
	return m
}

// answers matches the answer to a message, or to any of its sub-packages. One that quotes a
// serial number which we never used counts too: the monitor reports that, and the spec need not wait.
func (p *peer) answers(request frames) match {
	first := request[0]
	return func(m message) bool {
		to, serial, quotes := quoted(m.Message)
		switch {
		case isPackage(m), asksForPackages(m):
			return false
		case quotes && int(serial-first.Serial) < len(request):
			return true
		case quotes:
			return slices.Contains(to, first.ID) && !p.used[serial]
		}
		return unquoted[m.ID] == first.ID
	}
}

// resendAfter is our own timeout for a datagram.
const resendAfter = 2 * time.Second

// request sends a message and waits for its answer. A datagram is sent again meanwhile.
func (p *peer) request(m frames) (answer message, ok bool) {
	var resends int
	if p.s.Target.Datagram() {
		resends = sim.Endless
	}
	defer sim.Retransmit(p.s, sim.Every(resendAfter, resends), func(int) { p.transmit(m) }, nil).Stop()
	return p.Await(p.answers(m))
}

// prepare is a request that only sets something up.
func (p *peer) prepare(body jt808.Body) message {
	answer, ok := p.request(p.compose(body))
	if !ok {
		p.excuseGarbled()
	}
	p.s.Assume(ok, "an answer to "+body.ID().String(), "%s", p.Silence())
	p.accepted[body.ID()] = succeeded(answer)
	return answer
}

// expectAnswer requires an answer to a message, whatever its result.
func (p *peer) expectAnswer(m frames) message {
	answer, ok := p.request(m)
	if !ok {
		p.excuseGarbled()
	}
	p.s.Require(ok, "an answer to "+m[0].ID.String(), "%s", p.Silence())
	return answer
}

// expectUnderstood requires an answer that shows that the target could read the message.
func (p *peer) expectUnderstood(m frames) { p.expectWellFormed(m, p.expectAnswer(m)) }

func (p *peer) expectWellFormed(m frames, answer message) {
	p.s.Expect(answer).To(takeAsWellFormed(p.accepted[m[0].ID]))
}

// beyondReceipt returns the response that follows an answer, if that is a general response which only confirms receipt.
func (p *peer) beyondReceipt(answer message, response jt808.ID) message {
	if answer.General() != nil && succeeded(answer) {
		if m, came := p.tryWithin(p.s.Patience(), is(response)); came {
			return m
		}
	}
	return answer
}

// expectResponse requires the response that a message has of its own.
func (p *peer) expectResponse(body jt808.Body, response jt808.ID) message {
	answer := p.beyondReceipt(p.expectAnswer(p.compose(body)), response)
	if slices.Contains(optionalQueries, body.ID()) && hasResult(answer, jt808.Unsupported) {
		p.s.NA("it does not support %s", body.ID())
	}
	p.s.Expect(answer).To(beA(response))
	return answer
}

// optionalQueries have a format in the text, which does not order a target to support them.
var optionalQueries = []jt808.ID{jt808.IDTimeQuery, jt808.IDQueryAttributes}

// expectNoSuccess requires that a message which was sent is not accepted within d. It reports whether the target showed more than silence.
func (p *peer) expectNoSuccess(m frames, d time.Duration) (refused bool) {
	answer, came := p.tryWithin(d, p.answers(m))
	p.s.Require(!came || !succeeded(answer), "a refusal, silence or a close", "%s", answer)
	return came || p.HungUp()
}

// plainRequest is the plainest message that the target must answer.
func (p *peer) plainRequest() jt808.Body {
	if p.side == codec.Client {
		return &jt808.Heartbeat{}
	}
	return &jt808.QueryLocation{}
}

func (p *peer) ping() message { return p.prepare(p.plainRequest()) }

// draw gets one more message from the target: an answer or, from a terminal that ignores commands, one of its own.
func (p *peer) draw() {
	if p.side == codec.Client {
		p.ping()
		return
	}
	if _, answered := p.tryCommand(p.plainRequest()); !answered {
		p.messageOrSkip("sent a message after its login", isRequestAfterLogin)
	}
}

func isRequestAfterLogin(m message) bool { return isRequest(m) && !isLogin(m) }

// shortBody is the least size that [peer.sized] can give.
const shortBody = 40

// sized returns a harmless message whose body has exactly n bytes.
func (p *peer) sized(n int) jt808.Body {
	if p.side == codec.Server {
		text := &jt808.Text{Flags: jt808.TextOnDisplay, Type: jt808.TextNotice}
		text.Text = jt808.String(bytes.Repeat([]byte{'.'}, n-len(jt808.EncodeBody(p.s.edition, text))))
		return text
	}
	l := p.s.location()
	for left := n - len(jt808.EncodeBody(p.s.edition, l)); left > 0; {
		size := left - 2
		if size > 255 {
			size = 200
		}
		l.Extras = append(l.Extras, jt808.Extra{ID: 0xff - uint8(len(l.Extras)), Value: make([]byte, size)})
		left -= size + 2
	}
	return l
}

// longMessage returns a message in three sub-packages, after showing that a short one of its kind is answered.
func (p *peer) longMessage() frames {
	p.prepare(p.sized(shortBody))
	return p.composeIn(400, p.sized(jt808.MaxBody+1))
}

// transmitWithoutSecond sends a long message whose second sub-package is lost. The reference peer sends that on request.
func (p *peer) transmitWithoutSecond(m frames) {
	p.s.Step("sub-package 2 of %d is lost", len(m))
	p.transmit(slices.Delete(slices.Clone(m), 1, 2))
}
