package jt808

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/specs"
)

// Session is one run of a spec.
type Session struct {
	*specs.Session
	edition jt808.Edition
	phone   jt808.Phone
	code    jt808.String
	serial  uint16 // the next of ours; the counter outlives a connection
	latest  *peer
}

// letter is a message from the target, or one sub-package of it.
type letter struct {
	jt808.Message
	data []byte // the body's bytes
}

func (l letter) part() bool { return l.Total > 1 }

func is(id jt808.ID) func(letter) bool {
	return func(l letter) bool { return l.ID == id && !l.part() }
}

func (l letter) String() string {
	if g := l.General(); g != nil {
		return fmt.Sprintf("a general response to %s with result %d", g.To, g.Result)
	}
	return l.ID.String()
}

// peer is our end of one connection: a terminal or a platform, as the target is the other.
type peer struct {
	*specs.Mailbox[letter]
	s    *Session
	side codec.Side

	// serve answers what the target starts, unless hold reports true. Either way it reaches the mailbox.
	serve func(letter)
	hold  func(letter) bool

	online    bool // the terminal is authenticated
	used      map[uint16]bool
	assembler jt808.Assembler
	garbled   error
}

func (s *Session) newPeer() *peer {
	p := &peer{s: s, side: s.Target.Side.Other(), used: map[uint16]bool{}}
	p.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (letter, error) { return letter{data: packet}, nil })
	p.Intercept = func(packet letter) bool {
		for frame := range jt808.Frames(packet.data) {
			f, err := jt808.DecodeFrame(frame)
			if err != nil {
				p.garbled = err
				continue
			}
			if p.take(f); f.Total > 1 {
				if series, fresh := p.assembler.Add(f); fresh && series.Complete() {
					p.take(series.Whole())
				}
			}
		}
		return true
	}
	s.latest = p
	return p
}

func (p *peer) take(f jt808.Frame) {
	m, err := f.Decode(p.side.Other())
	if m.Body == nil {
		p.garbled = err
		return
	}
	l := letter{m, f.Data}
	p.Waiting = append(p.Waiting, specs.Letter[letter]{Packet: l, At: p.s.Now()})
	if p.hold == nil || !p.hold(l) {
		p.serve(l)
	}
}

// within takes the oldest message that matches. If none comes and the target has
// sent something unreadable, the monitor reports that, and the spec cannot go on.
func (p *peer) within(d time.Duration, match func(letter) bool) (letter, bool) {
	l, ok := p.peek(d, match)
	if !ok && p.garbled != nil {
		p.s.Inconclusive("the target sent what cannot be read: %v", p.garbled)
	}
	return l, ok
}

func (p *peer) peek(d time.Duration, match func(letter) bool) (l letter, ok bool) {
	p.s.Wait(d, func() bool {
		if !ok {
			l, ok = p.Take(match)
		}
		return ok || p.Ended() || p.garbled != nil
	})
	if !ok && p.garbled != nil {
		return p.Within(min(d, p.s.Quiet()), match)
	}
	return l, ok
}

// message is the frames of one of our messages.
type message []jt808.Frame

// compose numbers a body, in sub-packages if it has more than size bytes.
func (p *peer) compose(body jt808.Body, size int) message {
	s := p.s
	frames := jt808.Fragment(jt808.NewHeader(s.edition, s.phone, body.ID(), s.serial), jt808.EncodeBody(s.edition, body), size)
	for range frames {
		p.used[s.serial] = true
		s.serial++
	}
	return frames
}

func (p *peer) message(body jt808.Body) message { return p.compose(body, jt808.MaxBody) }

func (p *peer) transmit(m message) {
	for _, f := range m {
		p.Send(f.Encode())
	}
}

func (p *peer) tell(body jt808.Body) message {
	m := p.message(body)
	p.transmit(m)
	return m
}

func (p *peer) respond(to letter, result jt808.Result) {
	p.tell(jt808.Response{Serial: to.Serial, To: to.ID, Result: result}.From(p.side))
}

// answers matches the answer to a message. One that quotes a serial number which we
// never used counts too: the monitor reports that, and the spec need not wait.
func (p *peer) answers(m message) func(letter) bool {
	first := m[0]
	return func(l letter) bool {
		to, serial, quotes := quoted(l.Message)
		switch {
		case l.part():
			return false
		case quotes && int(serial-first.Serial) < len(m):
			return true
		case quotes:
			return slices.Contains(to, first.ID) && !p.used[serial]
		}
		return unquoted[l.ID] == first.ID
	}
}

// resendAfter is our own timeout for a datagram.
const resendAfter = 2 * time.Second

// try sends a message and waits for its answer. A datagram is sent again meanwhile, and so are sub-packages on request.
func (p *peer) try(m message) (letter, bool) {
	answers := p.answers(m)
	wait := p.s.Patience()
	if p.s.Target.Datagram() {
		wait = resendAfter
	}
	p.transmit(m)
	for deadline := p.s.Now() + p.s.Patience(); ; {
		l, ok := p.peek(wait, func(l letter) bool { return answers(l) || len(m) > 1 && len(wanted(l)) > 0 })
		switch {
		case ok && len(wanted(l)) == 0:
			return l, true
		case p.s.Now() >= deadline || p.Ended() || !ok && p.garbled != nil:
			return letter{}, false
		case ok:
			p.transmit(slices.DeleteFunc(slices.Clone(m), func(f jt808.Frame) bool { return !slices.Contains(wanted(l), f.Index) }))
		default:
			p.transmit(m)
		}
	}
}

// wanted returns the sub-packages that a message asks for again.
func wanted(l letter) []uint16 {
	if r := l.Resend(); r != nil {
		return r.Packages
	}
	if r, ok := l.Body.(*jt808.MediaResponse); ok {
		return r.Packages
	}
	return nil
}

// expect is try for a message that is on trial.
func (p *peer) expect(m message) letter {
	l, ok := p.try(m)
	if !ok && p.garbled != nil {
		p.s.Inconclusive("the target sent what cannot be read: %v", p.garbled)
	}
	p.s.Require(ok, "an answer to "+m[0].ID.String(), "%s", p.Silence())
	return l
}

func (p *peer) ask(body jt808.Body) letter { return p.expect(p.message(body)) }

// past returns the response that follows an answer, if that is a general response which only confirms receipt.
func (p *peer) past(answer letter, response jt808.ID) letter {
	if answer.General() != nil && succeeded(answer) {
		if l, ok := p.within(p.s.Patience(), is(response)); ok {
			return l
		}
	}
	return answer
}

// fetch is ask for a message that has a response of its own.
func (p *peer) fetch(body jt808.Body, response jt808.ID) letter { return p.past(p.ask(body), response) }

// prepare is ask for a message that only sets a spec up.
func (p *peer) prepare(body jt808.Body) letter {
	l, ok := p.try(p.message(body))
	if !ok {
		p.s.Inconclusive("no answer to %s: %s", body.ID(), p.Silence())
	}
	return l
}

// understood requires an answer that does not call the message malformed.
func (p *peer) understood(m message) {
	g := p.expect(m).General()
	p.s.Require(g == nil || g.Result != jt808.Malformed, "an answer that takes the message as well formed", "result 2, message error")
}

// succeeded reports whether an answer accepts its message.
func succeeded(l letter) bool {
	g := l.General()
	return g == nil || g.Result == jt808.Success || g.Result == jt808.AlarmHandled
}

// probe is the plainest message that the target must answer.
func (p *peer) probe() jt808.Body {
	if p.side == codec.Client {
		return &jt808.Heartbeat{}
	}
	return &jt808.QueryLocation{}
}

// sized returns a harmless message whose body has exactly n bytes, at least 40.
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

// long returns a message in three sub-packages, after showing that a short one of its kind is answered.
func (p *peer) long() message {
	p.prepare(p.sized(40))
	return p.compose(p.sized(jt808.MaxBody+1), 400)
}

// witness ends a spec that only provokes, if the monitor has had nothing to judge.
func (s *Session) witness(short string) {
	for _, id := range ids(short) {
		if !s.Witnessed(id) {
			s.Inconclusive("the traffic did not show %s", id)
		}
	}
}

func (s *Session) judging(short string) { s.Judging(ids(short)...) }

// putBack returns the message that was last taken to the front of the mailbox.
func (p *peer) putBack(l letter) {
	p.Waiting = slices.Insert(p.Waiting, 0, specs.Letter[letter]{Packet: l, At: p.TakenAt})
}

// arrivals returns when the waiting messages that match had come.
func (p *peer) arrivals(match func(letter) bool) (times []time.Duration) {
	for _, l := range p.Waiting {
		if match(l.Packet) {
			times = append(times, l.At)
		}
	}
	return times
}

// count waits up to d for n waiting messages that match, and returns when those that did had come.
func (p *peer) count(n int, d time.Duration, match func(letter) bool) []time.Duration {
	p.s.Wait(d, func() bool { return len(p.arrivals(match)) >= n || p.Ended() })
	return p.arrivals(match)
}
