package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
)

// route is a sender, and a subscriber to what the profile says is the same topic.
type route struct {
	s        *session
	from, to *peer
	// sentOn and heardOn are the topic, each without its client's mountpoint.
	sentOn, heardOn string

	refusal error    // the broker's, of the latest message
	stale   [][]byte // the payloads of earlier crossings, of which copies may still come
}

func (s *session) newRoute(from, to *endpoint) *route {
	r := &route{s: s, to: s.login(to, "to")}
	r.from = s.login(from, "from")
	near, far := r.from.mountpoint(), r.to.mountpoint()
	var topic string
	switch {
	case from.Bridge != nil:
		topic, _ = r.from.bridged()
	case to.Bridge != nil:
		_, topic = r.to.bridged()
	default:
		topic = max(near, far) + s.ownTopic() // one starts with the other
	}
	r.sentOn, r.heardOn = strings.TrimPrefix(topic, near), strings.TrimPrefix(topic, far)
	r.to.subscribe(r.heardOn)
	return r
}

// openRoute returns a route that a message has been seen to cross.
func (s *session) openRoute(from, to *endpoint) *route {
	r := s.newRoute(from, to)
	r.prepare("first")
	return r
}

// loopback returns the route from a client to itself, which shows that it is served.
func (p *peer) loopback(topic string) *route {
	return &route{s: p.s, from: p, to: p, sentOn: topic, heardOn: topic}
}

// openLoopback returns the loopback of a new client, once a message has gone round it.
func (s *session) openLoopback(e *endpoint, label string) *route {
	r := s.login(e, label).loopback(s.ownTopic())
	r.to.subscribe(r.heardOn)
	r.prepare("first at " + e.name)
	return r
}

func (r *route) publish(topic string, payload []byte, mode uint8) {
	if bridge := r.to.Bridge; bridge != nil {
		payload = bridge.Wrap(payload)
	}
	r.from.device.Publish(sim.Message{Topic: r.from.spell(topic), Payload: payload, QoS: mode}, func(err error) { r.refusal = err })
}

// tryCross sends a payload until something new arrives, and returns that, or nil. pause is the wait before the second try.
// A message may be lost at QoS 0, or while a new subscription spreads, so no verdict rests on one alone.
func (r *route) tryCross(payload []byte, mode uint8, pause time.Duration) *sim.Message {
	next := len(r.to.inbox)
	var got *sim.Message
	send := func(int) { r.publish(r.sentOn, payload, mode) }
	defer sim.Retransmit(r.s, sim.Doubling(pause, sim.Endless), send, nil).Stop()
	r.s.Await(func() bool {
		for ; got == nil && next < len(r.to.inbox); next++ {
			got = r.fresh(r.to.inbox[next])
		}
		return got != nil
	})
	if got != nil {
		r.stale = append(r.stale, got.Payload)
	}
	return got
}

// fresh returns a message with the payload that its sender gave it, or nil if it is no new crossing.
func (r *route) fresh(m sim.Message) *sim.Message {
	if bridge := r.from.Bridge; bridge != nil {
		if m.Payload = bridge.Unwrap(m.Payload); m.Payload == nil {
			return nil
		}
	}
	if slices.ContainsFunc(r.stale, func(old []byte) bool { return bytes.Equal(old, m.Payload) }) {
		return nil
	}
	return &m
}

// tryText is [route.tryCross] for a short text.
func (r *route) tryText(text string) *sim.Message {
	return r.tryCross([]byte(text), r.from.surest(), r.s.Quiet())
}

// prepare is [route.tryText] where the crossing is not on trial.
func (r *route) prepare(text string) {
	if r.tryText(text) == nil {
		r.s.Inconclusive("a plain message did not cross: %s", r.silence())
	}
}

// expectArrived requires that a try brought a message.
func (r *route) expectArrived(got *sim.Message, acceptable string) *sim.Message {
	if got == nil {
		r.s.FailAs(reports.Loss, acceptable, "%s", r.silence())
	}
	return got
}

// connected reports whether both ends still have their connections.
func (r *route) connected() bool { return r.from.down == nil && r.to.down == nil }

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
