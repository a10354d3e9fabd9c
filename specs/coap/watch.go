package coap

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/specs"
)

// watch is our observation of a server's resource, on a connection of its own.
type watch struct {
	*Peer
	path         string
	registration coap.Message
	response     coap.Message
	// period is about how long the resource takes to change by itself.
	period time.Duration
}

// observe registers, and returns nil if the server serves the GET and declines the rest.
func (s *Session) observe(kind coap.Type, path string, options ...coap.Option) *watch {
	o := &watch{Peer: s.connect("observer"), path: path}
	o.registration = o.Stamp(as(kind, get(path, options...).With(coap.Observe.Uint(coap.Register))))
	if !o.register() {
		return nil
	}
	s.Defer(func() {
		if o.Withhold = false; !o.Ended() {
			// What is outstanding could keep the server from answering.
			for _, l := range o.logged(0, responseTo(o.registration)) {
				if o.replies[digest(&l.Packet)] == nil {
					o.Acknowledge(l.Packet)
				}
			}
			o.deregister()
		}
	})
	return o
}

func (o *watch) register() bool {
	o.Waiting = nil
	o.response = o.Prepare(o.registration)
	return o.response.Code.IsSuccess() && o.response.Options.Has(coap.Observe)
}

// deregister returns the response to a deregistration, and lets notifications that crossed it pass.
func (o *watch) deregister() coap.Message {
	o.Waiting = nil
	got := o.Prepare(as(coap.CON, o.registration.With(coap.Observe.Uint(coap.Deregister))))
	if got.Type != coap.ACK && got.Options.Has(coap.Observe) {
		plain := func(m coap.Message) bool { return responseTo(o.registration)(m) && !m.Options.Has(coap.Observe) }
		if response, ok := o.Within(o.s.Quiet()+o.period, plain); ok {
			return response
		}
	}
	return got
}

func (o *watch) notifies(m coap.Message) bool {
	return responseTo(o.registration)(m) && !m.Type.IsReply()
}

// next waits for the next notification.
func (o *watch) next() (coap.Message, bool) { return o.Await(o.notifies) }

// confirmable waits for a Confirmable notification.
func (o *watch) confirmable() coap.Message {
	o.Waiting = nil
	m, ok := o.Await(func(m coap.Message) bool { return o.notifies(m) && m.Type == coap.CON })
	if !ok {
		o.s.Skip("no Confirmable notification came: set fixtures.%s in a profile to a resource that sends them", observablePath.Key)
	}
	return m
}

// ceases returns a notification that comes once those on their way have arrived, if one does.
func (o *watch) ceases() (coap.Message, bool) {
	o.s.Sleep(o.s.Quiet())
	o.Waiting = nil
	m, came := o.Within(2*o.period+o.s.Quiet(), o.notifies)
	return m, !came
}

// maxWatched is how many resources are observed at once to find one that changes.
const maxWatched = 4

func (s *Session) observableLinks() (paths []string) {
	for _, l := range s.local() {
		if l.Has("obs") && len(paths) < maxWatched {
			paths = append(paths, l.Target)
		}
	}
	return paths
}

// firstToNotify observes resources side by side, and keeps the first that changes. It also returns all that were accepted.
func (s *Session) firstToNotify(paths []string, kind coap.Type) (first *watch, all []*watch) {
	for _, path := range paths {
		if o := s.observe(kind, path); o != nil {
			all = append(all, o)
		}
	}
	began := s.Now()
	s.Await(func() bool {
		if i := slices.IndexFunc(all, func(o *watch) bool {
			return slices.ContainsFunc(o.Waiting, func(l specs.Letter[coap.Message]) bool { return o.notifies(l.Packet) })
		}); i >= 0 {
			first = all[i]
		}
		return first != nil || len(all) == 0
	})
	if first != nil {
		first.period = s.Now() - began
		for _, o := range all {
			if o != first {
				o.deregister()
			}
		}
	}
	return first, all
}

// candidates returns resources that may change by themselves. Where the server
// lists none but lets us create one, we change that ourselves, every second.
func (s *Session) candidates(fixture *specs.Setting) []string {
	s.Uses(observing)
	for _, f := range []*specs.Setting{fixture, observablePath} {
		if path := s.Values.Text(f); path != "" {
			return []string{path}
		}
	}
	if paths := s.observableLinks(); len(paths) > 0 {
		return paths
	}
	if s.Values.Text(creatablePath) == "" {
		path, _ := s.readable()
		return []string{path}
	}
	path, writer := s.vacant("ticking"), s.connect("writer")
	s.overwrite(path, "0")
	var n int
	var tick func()
	timer := s.After(time.Second, func() { tick() })
	tick = func() {
		n++
		writer.Emit(as(coap.NON, put(path, fmt.Sprint(n))))
		timer.Reset(time.Second)
	}
	s.Defer(timer.Stop)
	return []string{path}
}

// changing observes a resource that changes by itself, and has seen it do so twice.
func (s *Session) changing(fixture *specs.Setting) *watch {
	o, all := s.firstToNotify(s.candidates(fixture), coap.CON)
	return s.paced(o, all)
}

func (s *Session) paced(o *watch, all []*watch) *watch {
	if len(all) == 0 && s.Values.Text(observablePath) == "" {
		s.Lacks(observing, "it declined to be observed")
	}
	if o == nil {
		s.Skip("no notification came: set fixtures.%s in a profile: %s", observablePath.Key, observablePath.Help)
	}
	o.next()
	first := o.TakenAt
	if _, ok := o.next(); !ok {
		s.Skip("only one notification came: set fixtures.%s in a profile: %s", observablePath.Key, observablePath.Help)
	}
	o.period = max(o.period, o.TakenAt-first)
	return o
}

// observeScratch observes a resource that changes only when we overwrite it.
func (s *Session) observeScratch(path string, options ...coap.Option) *watch {
	s.Uses(observing)
	o := s.observe(coap.CON, path, options...)
	if o == nil {
		s.Skip("%s cannot be observed: set fixtures.%s in a profile to a resource that can", path, writablePath.Key)
	}
	return o
}

// reaches waits for a notification of a state. It fails the spec if none comes.
func (o *watch) reaches(state []byte) coap.Message {
	m, ok := o.Await(func(m coap.Message) bool {
		b, _ := m.Options.Block(coap.Block2)
		return o.notifies(m) && (bytes.Equal(m.Payload, state) || b.More && bytes.HasPrefix(state, m.Payload))
	})
	if n := len(o.Waiting); !ok && n > 0 {
		o.s.Fail("a notification of the new state, with the registration's token", "the last message was %s", o.s.show(o.Waiting[n-1].Packet))
	}
	o.s.Require(ok, "a notification of the new state", "%s", o.Silence())
	return m
}
