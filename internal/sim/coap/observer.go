package coap

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
)

const (
	maxObservers = 1024 // on one connection
	// After this many Non-confirmable notifications, the next checks that the observer is there (RFC 7641, 7).
	maxUnconfirmed = 4
)

// Observer is the peer's interest in a resource of ours (RFC 7641, 4).
type Observer struct {
	// Backlog, if set, is how many states wait their turn, and each waits until all
	// the blocks of the one before it have been fetched. Otherwise each replaces that one.
	Backlog int

	e       *Endpoint
	request coap.Message
	ended   func()

	format      coap.Options   // the Content-Format of the first response
	waiting     []coap.Message // the states that have yet to be sent
	sending     *transmission
	fetching    *fetch
	unconfirmed int
	recent      []*transmission // the latest, which a Reset may still name
	begun       bool
	stopped     bool
}

// Observe accepts the request as a registration, or returns nil if it is none.
// It comes before Respond. ended is called once, when the observation is over for any reason.
func (x *Exchange) Observe(ended func()) *Observer {
	e, m := x.Endpoint, x.last
	if b, _ := m.Options.Block(coap.Block2); !safe(m.Code) || !m.Options.Is(coap.Observe, coap.Register) ||
		b.Num > 0 || x.answered || e.ended != nil || len(e.observers) >= maxObservers {
		return nil
	}
	e.observer(m.Token).Stop()
	x.observer = &Observer{e: e, request: m, ended: ended}
	e.observers = append(e.observers, x.observer)
	return x.observer
}

// Request returns the registration.
func (o *Observer) Request() coap.Message { return o.request }

func (o *Observer) begin(m coap.Message) coap.Message {
	if !m.Code.IsSuccess() || o.stopped {
		o.Stop()
		return m
	}
	o.begun, o.format = true, m.Options.Only(coap.ContentFormat)
	return o.number(m)
}

func (o *Observer) number(m coap.Message) coap.Message {
	o.e.sequence++
	return m.With(coap.Observe.Uint(o.e.sequence & (1<<24 - 1)))
}

// Notify sends a new state, Confirmable unless its Type is NON. While one is on its
// way, the next waits. An error code, or another Content-Format, ends the observation.
func (o *Observer) Notify(m coap.Message) {
	if o.stopped || !o.begun {
		return
	}
	if format := m.Options.Only(coap.ContentFormat); m.Code == coap.Content && o.format == nil {
		o.format = format
	} else if m.Code == coap.Content && format.Key() != o.format.Key() {
		m = coap.Message{Type: m.Type, Code: coap.NotAcceptable}
	}
	if !m.Code.IsSuccess() {
		o.remove()
	}
	o.waiting = append(o.waiting[max(len(o.waiting)+1-max(o.Backlog, 1), 0):], m)
	o.flush()
}

func (o *Observer) flush() {
	if len(o.waiting) == 0 || o.sending != nil || o.fetching != nil {
		return
	}
	t := &transmission{refresh: o.next, done: o.sent}
	t.message.Type = o.waiting[0].Type
	// If a first block were lost, the next state would wait for a fetch that never comes.
	o.unconfirmed++
	if t.message.Type == coap.CON || o.unconfirmed > maxUnconfirmed || o.awaitsFetch(o.waiting[0]) {
		t.message.Type, o.unconfirmed = coap.CON, 0
	}
	if o.e.format.Stream {
		t.message, _ = o.next()
	}
	o.sending, o.recent = t, append(o.recent[max(len(o.recent)-maxUnconfirmed, 0):], t)
	o.e.transmit(t)
}

// next numbers the latest state at the moment when it is sent.
func (o *Observer) next() (coap.Message, bool) {
	if len(o.waiting) == 0 || o.Backlog > 0 && o.sending != nil && len(o.sending.ids) > 0 {
		return coap.Message{}, false
	}
	m := o.waiting[0]
	o.waiting = o.waiting[1:]
	if m.Code.IsSuccess() {
		if o.awaitsFetch(m) {
			o.awaitFetch(m)
		}
		m = o.e.slice(o.request, o.number(m))
	}
	m.Token = o.request.Token
	return m, true
}

func (o *Observer) sent(err error) {
	o.sending = nil
	if err != nil {
		o.Stop()
	}
	if o.fetching != nil {
		o.fetching.extend()
	}
	o.flush()
}

// Stop ends the observation without a word. It does nothing on nil.
func (o *Observer) Stop() {
	if o != nil {
		o.waiting = nil
		o.remove()
		o.e.finish(o.sending, nil)
	}
}

func (o *Observer) remove() {
	if o.stopped {
		return
	}
	o.stopped = true
	o.dropFetch()
	o.e.observers = slices.DeleteFunc(o.e.observers, func(other *Observer) bool { return other == o })
	if o.ended != nil {
		o.ended()
	}
}

func (e *Endpoint) notificationRejected(id uint16) {
	for _, o := range e.observers {
		if slices.ContainsFunc(o.recent, func(t *transmission) bool { return slices.Contains(t.ids, id) }) {
			o.Stop()
			return
		}
	}
}
