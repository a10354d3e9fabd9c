package coap

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// observer is our observation of a server's resource, on a connection of its own.
type observer struct {
	*peer
	path         string
	registration coap.Message
	response     coap.Message
	// period is about how long the resource takes to change by itself.
	period time.Duration
}

// tryObserve registers, and returns nil if the server serves the GET and declines the rest.
func (s *session) tryObserve(kind coap.Type, path string, options ...coap.Option) *observer {
	o := &observer{peer: s.login("observer"), path: path}
	o.registration = o.stamp(as(kind, get(path, options...).With(coap.Observe.Uint(coap.Register))))
	if !o.tryRegister() {
		return nil
	}
	s.Defer(o.cleanUp)
	return o
}

func (o *observer) cleanUp() {
	if o.Ended() {
		return
	}
	o.withhold = false
	// What is outstanding could keep the server from answering.
	for _, l := range o.logged(0, responseTo(o.registration)) {
		if o.replies[digest(&l.Packet)] == nil {
			o.acknowledge(l.Packet)
		}
	}
	o.deregister(o.prepareAny)
}

func (p *peer) prepareAny(m coap.Message) coap.Message { return p.prepare(m) }

func (o *observer) tryRegister() bool {
	o.drain()
	o.response = o.prepare(o.registration)
	return o.response.Code.IsSuccess() && o.response.Options.Has(coap.Observe)
}

// deregister returns the response to a deregistration, and lets notifications that crossed it pass.
// send makes the request, and so decides what it means if nothing comes.
func (o *observer) deregister(send func(coap.Message) coap.Message) coap.Message {
	o.drain()
	got := send(as(coap.CON, o.registration.With(coap.Observe.Uint(coap.Deregister))))
	if got.Type != coap.ACK && got.Options.Has(coap.Observe) {
		if response, came := o.Await(both(responseTo(o.registration), not(has(coap.Observe)))); came {
			return response
		}
	}
	return got
}

func (o *observer) isNotification(m coap.Message) bool {
	return responseTo(o.registration)(m) && !m.Type.IsReply()
}

// confirmableOrSkip waits for a Confirmable notification.
func (o *observer) confirmableOrSkip() coap.Message {
	o.drain()
	m, came := o.Await(both(o.isNotification, ofType(coap.CON)))
	if !came {
		o.s.Skip("no Confirmable notification came: set fixtures.%s in a profile to a resource that sends them", observablePath.Key)
	}
	return m
}

// tryLater lets the notifications that are on their way arrive, and returns one that comes after them.
func (o *observer) tryLater() (coap.Message, bool) {
	o.s.Sleep(o.s.Quiet())
	o.drain()
	return o.Within(2*o.period+o.s.Quiet(), o.isNotification)
}

// expectNoMore requires the notifications to have ceased.
func (o *observer) expectNoMore(acceptable string) {
	m, came := o.tryLater()
	o.s.Require(!came, acceptable, "%s", o.s.show(m))
}

// expectState waits for a notification of a state.
func (o *observer) expectState(state []byte) coap.Message {
	m, came := o.Await(both(o.isNotification, func(m coap.Message) bool {
		return bytes.Equal(m.Payload, state) || hasMore(coap.Block2)(m) && bytes.HasPrefix(state, m.Payload)
	}))
	seen := o.Silence()
	if n := len(o.Waiting); n > 0 {
		seen = "the last message was " + o.s.show(o.Waiting[n-1].Packet)
	}
	o.s.Require(came, "a notification of the new state, with the registration's token", "%s", seen)
	return m
}

// maxObserved is how many resources are observed at once to find one that changes.
const maxObserved = 4

func (s *session) observableLinks() (paths []string) {
	for _, l := range s.local() {
		if l.Has("obs") && len(paths) < maxObserved {
			paths = append(paths, l.Target)
		}
	}
	return paths
}

// observeEach returns the observations that the server accepts.
func (s *session) observeEach(paths []string, kind coap.Type) (accepted []*observer) {
	for _, path := range paths {
		if o := s.tryObserve(kind, path); o != nil {
			accepted = append(accepted, o)
		}
	}
	return accepted
}

// firstToNotify keeps the observation whose resource changes first, and ends the others. It returns nil if none does.
func (s *session) firstToNotify(all []*observer) *observer {
	notified := func(o *observer) bool { return o.Has(o.isNotification) }
	began := s.Now()
	if len(all) == 0 || !s.Await(func() bool { return slices.ContainsFunc(all, notified) }) {
		return nil
	}
	first := all[slices.IndexFunc(all, notified)]
	first.period = s.Now() - began
	for _, o := range all {
		if o != first {
			o.deregister(o.prepareAny)
		}
	}
	return first
}

// observeCandidates observes the resources that may change by themselves.
func (s *session) observeCandidates(fixture *specs.Setting, kind coap.Type) []*observer {
	s.Uses(observing)
	all := s.observeEach(s.candidates(fixture), kind)
	if len(all) == 0 && s.Values.Text(observablePath) == "" {
		s.Lacks(observing, "it declined to be observed")
	}
	return all
}

// candidates returns resources that may change by themselves. Where the server
// lists none but lets us create one, we change that ourselves, every second.
func (s *session) candidates(fixture *specs.Setting) []string {
	if path := cmp.Or(s.Values.Text(fixture), s.Values.Text(observablePath)); path != "" {
		return []string{path}
	}
	if paths := s.observableLinks(); len(paths) > 0 {
		return paths
	}
	if s.Values.Text(creatablePath) == "" {
		path, _ := s.readable()
		return []string{path}
	}
	path, writer := s.vacant("ticking"), s.login("writer")
	s.overwrite(path, "start")
	tick := func(n int) { writer.send(as(coap.NON, put(path, fmt.Sprint(n)))) }
	s.Defer(sim.Retransmit(s, sim.Every(time.Second, sim.Endless), tick, nil).Stop)
	return []string{path}
}

// observeChanging observes a resource that changes by itself, and has seen it do so twice.
func (s *session) observeChanging(fixture *specs.Setting, kind coap.Type) *observer {
	o := s.firstToNotify(s.observeCandidates(fixture, kind))
	if !o.tryTwoNotifications() {
		s.unsuitable(observablePath, "fewer than two notifications came")
	}
	return o
}

// tryTwoNotifications takes two notifications, and learns the period from them. A nil observer gets none.
func (o *observer) tryTwoNotifications() bool {
	if o == nil {
		return false
	}
	o.Await(o.isNotification)
	first := o.TakenAt
	_, came := o.Await(o.isNotification)
	o.period = max(o.period, o.TakenAt-first)
	return came
}

// observeScratch observes a resource that changes only when we overwrite it.
func (s *session) observeScratch(path string, options ...coap.Option) *observer {
	s.Uses(observing)
	o := s.tryObserve(coap.CON, path, options...)
	if o == nil {
		s.Skip("%s cannot be observed: set fixtures.%s in a profile to a resource that can", path, writablePath.Key)
	}
	return o
}
