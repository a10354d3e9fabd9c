package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// route is a sender, and a subscriber to what the profile says is the same topic.
type route struct {
	s        *specs.Session
	from, to *client
	// sentOn and heardOn are the topic, each without its client's mountpoint.
	sentOn, heardOn string

	refusal error    // the broker's, of the latest message
	stale   [][]byte // the payloads of earlier crossings, of which copies may still come
}

func newRoute(s *specs.Session, from, to *endpoint) *route {
	r := &route{s: s, to: connect(s, to, "to")}
	r.from = connect(s, from, "from")
	near, far := r.from.mountpoint(), r.to.mountpoint()
	var topic string
	switch {
	case from.Bridge != nil:
		topic, _ = r.from.bridged()
	case to.Bridge != nil:
		_, topic = r.to.bridged()
	default:
		topic = max(near, far) + ownTopic(s) // one starts with the other
	}
	r.sentOn, r.heardOn = strings.TrimPrefix(topic, near), strings.TrimPrefix(topic, far)
	r.to.subscribe(r.heardOn)
	return r
}

// openRoute returns a route that a message has been seen to cross.
func openRoute(s *specs.Session, from, to *endpoint) *route {
	r := newRoute(s, from, to)
	r.prepare("first")
	return r
}

// loopback returns the route from a client to itself, which shows that it is served.
func loopback(c *client) *route {
	topic := ownTopic(c.s)
	return &route{s: c.s, from: c, to: c, sentOn: topic, heardOn: topic}
}

func (r *route) publish(topic string, payload []byte, mode uint8) {
	if bridge := r.to.Bridge; bridge != nil {
		payload = bridge.Wrap(payload)
	}
	r.from.device.Publish(sim.Message{Topic: r.from.spell(topic), Payload: payload, QoS: mode}, func(err error) { r.refusal = err })
}

// cross sends a payload until something new arrives, and returns that. pause is the wait before the second try.
func (r *route) cross(payload []byte, mode uint8, pause time.Duration) (got sim.Message, ok bool) {
	next := len(r.to.inbox)
	insist(r.s, pause, func() { r.publish(r.sentOn, payload, mode) }, func() bool {
		for ; !ok && next < len(r.to.inbox); next++ {
			got = r.to.inbox[next]
			if bridge := r.from.Bridge; bridge != nil {
				if got.Payload = bridge.Unwrap(got.Payload); got.Payload == nil {
					continue
				}
			}
			ok = !slices.ContainsFunc(r.stale, func(old []byte) bool { return bytes.Equal(old, got.Payload) })
		}
		return ok
	})
	if ok {
		r.stale = append(r.stale, got.Payload)
	}
	return got, ok
}

// pass is [route.cross] for a short text.
func (r *route) pass(text string) (sim.Message, bool) {
	return r.cross([]byte(text), r.from.surest(), r.s.Quiet())
}

// prepare is [route.pass] where the crossing is not on trial.
func (r *route) prepare(text string) {
	if _, ok := r.pass(text); !ok {
		r.s.Inconclusive("a plain message did not cross: %s", r.silence())
	}
}

// silence words why nothing arrived.
func (r *route) silence() string {
	seen := fmt.Sprintf("nothing that %s sent on %s reached %s on %s", r.from.name, r.from.spell(r.sentOn), r.to.name, r.to.spell(r.heardOn))
	if why := cmp.Or(r.from.down, r.refusal); why != nil {
		return fmt.Sprintf("%s; the sender was told: %v", seen, why)
	} else if r.to.down != nil {
		return fmt.Sprintf("%s; the subscriber lost its connection: %v", seen, r.to.down)
	}
	return seen
}

// heard returns the first message to the client that has this payload.
func (c *client) heard(payload string) (sim.Message, bool) {
	i := slices.IndexFunc(c.inbox, func(m sim.Message) bool { return string(m.Payload) == payload })
	if i < 0 {
		return sim.Message{}, false
	}
	return c.inbox[i], true
}
