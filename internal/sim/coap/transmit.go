package coap

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/sim"
)

// exponential is the back-off of RFC 7252, 4.2.
func exponential(p coap.Parameters, r *rand.Rand) sim.Schedule {
	earliest, latest := p.Window(1)
	return sim.Doubling(between(r, earliest, latest), p.MaxRetransmit)
}

// The most messages that wait their turn, and the most whose replies are remembered.
const maxQueue, maxRemembered = 4096, 4096

// transmission is a message that counts towards NSTART, from queueing until it is settled.
type transmission struct {
	message coap.Message
	// refresh may put a newer message in its place before each attempt (RFC 7641, 4.5.2).
	refresh func() (coap.Message, bool)
	done    func(error)

	sending  *sim.Retransmission
	ids      []uint16 // every Message ID that it went out under
	finished bool
}

type transmitter struct {
	lastID   uint16
	heard    bool // the peer has sent something, last at heardAt
	heardAt  time.Duration
	queue    []*transmission
	inFlight []*transmission
	told     *pending // what [Endpoint.tell] has sent
}

func (e *Endpoint) nextID() uint16 {
	e.lastID++
	return e.lastID
}

// transmit sends a message when NSTART allows, and retransmits it if it is Confirmable.
func (e *Endpoint) transmit(t *transmission) {
	switch {
	case e.ended != nil:
		e.clock.After(0, func() { e.finish(t, e.ended) })
	case len(e.queue) >= maxQueue:
		e.clock.After(0, func() { e.finish(t, errBusy) })
	case e.format.Stream:
		e.write(t.message)
		e.finish(t, nil)
	default:
		e.queue = append(e.queue, t)
		e.advance()
	}
}

func (e *Endpoint) advance() {
	for e.ended == nil && len(e.queue) > 0 && len(e.inFlight) < e.cfg.Parameters.NStart {
		t := e.queue[0]
		e.queue = e.queue[1:]
		if !t.finished {
			e.inFlight = append(e.inFlight, t)
			e.begin(t)
		}
	}
}

// begin sends a message that has got its turn.
func (e *Endpoint) begin(t *transmission) {
	var size int
	send := func(int) { size = e.attempt(t) }
	switch {
	case t.message.Type == coap.CON:
		t.sending = sim.Retransmit(e.clock, e.cfg.Backoff(e.cfg.Parameters, e.cfg.Rand), send, func() { e.finish(t, ErrTimeout) })
	case t.message.Code.IsRequest():
		once := func(int) (time.Duration, bool) { return e.probingPause(size), false }
		t.sending = sim.Retransmit(e.clock, once, send, func() { e.finish(t, nil) })
	default:
		e.attempt(t)
		e.finish(t, nil)
	}
}

// attempt puts a transmission on the wire once, and returns its size.
func (e *Endpoint) attempt(t *transmission) int {
	first, newer := len(t.ids) == 0, false
	if t.refresh != nil {
		var m coap.Message
		m, newer = t.refresh()
		if newer {
			m.Type = t.message.Type
			t.message = m
		}
	}
	if first || newer {
		t.message.ID = e.nextID()
		t.ids = append(t.ids, t.message.ID)
	}
	return len(e.write(t.message))
}

// probingPause is how long an unanswered Non-confirmable request holds its place, to keep to PROBING_RATE (4.7).
// That binds towards a peer that does not respond, and one loss does not make it that.
func (e *Endpoint) probingPause(size int) time.Duration {
	p := e.cfg.Parameters
	pause := time.Duration(float64(size) / p.ProbingRate * float64(time.Second))
	if e.heard && e.clock.Now()-e.heardAt < 2*p.ACKTimeout {
		return min(pause, p.ACKTimeout)
	}
	return pause
}

// finish settles a transmission, and lets the next one go.
func (e *Endpoint) finish(t *transmission, err error) {
	if t == nil || t.finished {
		return
	}
	t.finished = true
	t.sending.Stop()
	e.inFlight = slices.DeleteFunc(e.inFlight, func(other *transmission) bool { return other == t })
	if t.done != nil {
		t.done(err)
	}
	e.advance()
}

// receiveReply takes an Acknowledgement or a Reset.
func (e *Endpoint) receiveReply(m coap.Message) {
	i := slices.IndexFunc(e.inFlight, func(t *transmission) bool { return slices.Contains(t.ids, m.ID) })
	if i < 0 {
		if m.Type == coap.RST {
			e.notificationRejected(m.ID)
		}
		return
	}
	switch t := e.inFlight[i]; {
	case m.Type == coap.RST:
		e.finish(t, ErrRejected)
	case t.message.Type != coap.CON:
	case m.Code == coap.Empty || !t.message.Code.IsRequest():
		e.finish(t, nil)
	case bytes.Equal(m.Token, t.message.Token):
		e.receiveResponse(m)
	}
}

// duplicates remembers the messages that arrived, and how each was answered (RFC 7252, 4.5).
type duplicates struct {
	replies map[uint16][]byte
	order   []arrival
}

type arrival struct {
	id uint16
	at time.Duration
}

// repeat reports whether m came before, and if so answers it as before.
func (e *Endpoint) repeat(m coap.Message) bool {
	d, now := &e.received, e.clock.Now()
	for len(d.order) > 0 && (len(d.order) >= maxRemembered || now-d.order[0].at > e.cfg.Parameters.ExchangeLifetime()) {
		delete(d.replies, d.order[0].id)
		d.order = d.order[1:]
	}
	if reply, seen := d.replies[m.ID]; seen {
		if reply != nil {
			e.port.Send(reply)
		}
		return true
	}
	if d.replies == nil {
		d.replies = map[uint16][]byte{}
	}
	d.replies[m.ID], d.order = nil, append(d.order, arrival{m.ID, now})
	return false
}

// reply sends the Acknowledgement or Reset for a message, and keeps it for its duplicates.
func (e *Endpoint) reply(to, m coap.Message) {
	if e.format.Stream || to.Type.IsReply() || to.Type == coap.NON && m.Type == coap.ACK {
		return
	}
	m.ID = to.ID
	if sent := e.write(m); to.Type == coap.CON {
		e.received.replies[m.ID] = bytes.Clone(sent)
	}
}
