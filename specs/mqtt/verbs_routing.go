package mqtt

import (
	"sync"
	"sync/atomic"

	"github.com/mqdrill/mqdrill/specs"
)

// routing is what the specs of one run have seen of a broker's deliveries.
type routing struct {
	delivered atomic.Bool // some spec has had a message
	overdue   atomic.Bool // some subscriber has waited out its patience
}

var routings sync.Map // by *specs.Target

func routingOf(t *specs.Target) *routing {
	if t.Reference { // each spec has a broker of its own
		return new(routing)
	}
	r, _ := routings.LoadOrStore(t, new(routing))
	return r.(*routing)
}

// awaitsMessages marks the spec as a subscriber, which names the likely cause if it waits in vain and no spec has had a message.
func (s *Session) awaitsMessages() {
	if s.subscribed || s.routing == nil {
		return
	}
	s.subscribed = true
	patience := s.Patience()
	s.After(patience, func() { s.routing.overdue.Store(true) })
	s.Defer(func() {
		if (s.Now() >= patience || s.routing.overdue.Load()) && !s.routing.delivered.Load() {
			s.Note("no message has reached any spec so far; if our user may not use %s, set fixtures.topic_prefix in a profile", s.Topic())
		}
	})
}
