package amqp10

import (
	"bytes"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// A history suspends a link by ending its session, and resumes it on a new session of the same connection.
// The terminus ends with the connection, as any other does, so the checker need not know of it.

// strangeTag is one that the broker has never seen.
var strangeTag = []byte("stranger")

func outlastingItsSession(a *wire.Attach) { theirNode(a).ExpiryPolicy = wire.ExpireOnConnectionClose }

func (c *historyClient) suspend(l *link) {
	if wire.NodeOf(l.Remote().Local()).ExpiryPolicy != wire.ExpireOnConnectionClose {
		c.s.NA("the broker keeps no terminus until its connection closes")
	}
	c.endSession(l.channel)
}

// resumeLink attaches a suspended link again. Its unsettled map is empty but for these changes.
func (c *historyClient) resumeLink(l *link, changes ...func(*wire.Attach)) *link {
	was := l.Local()
	var listed int
	again := c.beginSession().sendAttach(was.Role, func(a *wire.Attach) {
		a.Name, a.Source, a.Target, a.SndSettleMode, a.RcvSettleMode = was.Name, was.Source, was.Target, was.SndSettleMode, was.RcvSettleMode
		a.Unsettled = []wire.UnsettledDelivery{}
		for _, change := range changes {
			change(a)
		}
		listed = len(a.Unsettled)
	})
	again.venture("a link that is resumed")
	if again.Remote().IncompleteUnsettled || len(again.Local().Unsettled) < listed {
		c.s.NA("an unsettled map does not fit in a frame")
	}
	return again
}

// expectListed holds that the broker's attach lists a delivery which it has not settled.
func (l *link) expectListed(tag []byte) {
	if l.Remote().Unsettled == nil {
		l.s.NA("the broker answers a resuming attach without an unsettled map")
	}
	if !l.lists(tag) {
		l.s.breach("AMQP10-2.6.3-3", "the tag of each unsettled delivery in its unsettled map", "a map without one of them")
		l.s.EndIfBreached()
	}
}

// suspendReceivers suspends the client's resumable consumers until the returned function is called.
// The outcomes that it reaches meanwhile travel in the unsettled map.
func (c *historyClient) suspendReceivers(way string) (resume func()) {
	const mostListed = 8
	suspended := slices.DeleteFunc(c.consuming(), func(r *historyReceiver) bool {
		return !r.resumable || r.Remote().SndSettleMode != wire.Some(wire.Unsettled) || len(r.held) > mostListed || c.manners.Has("narrow-window")
	})
	for _, r := range suspended {
		r.suspend()
	}
	return func() {
		for _, r := range suspended {
			switch way {
			case "incomplete":
				r.resume(incomplete)
				r.Grant(1) // for a new message, which must not come
				r.suspend()
				r.resume()
			case "with-stranger":
				r.resume(listing(strangeTag, &wire.Accepted{}))
			default:
				r.resume()
			}
			r.goOn()
		}
	}
}

// suspend first brings the link to rest, as the broker could count a message that we never saw as a failed delivery.
func (r *historyReceiver) suspend() {
	r.stop()
	r.owe("AMQP10-2.6.14-3", "the rest of a message", func() bool { return !r.partial })
	r.client.suspend(r.link)
	r.doubts = slices.DeleteFunc(slices.Clone(r.held), func(h *holding) bool { return h.Settled() })
}

// resume lists our unsettled deliveries, and waits until the broker has taken up each of them.
func (r *historyReceiver) resume(changes ...func(*wire.Attach)) {
	rule := "AMQP10-2.6.13-3"
	for _, h := range r.doubts {
		changes = append(changes, listing(h.Tag(), h.outcome))
	}
	r.link, r.quiescent = r.client.resumeLink(r.link, changes...), false
	if r.Local().IncompleteUnsettled {
		rule = "AMQP10-2.6.13-4"
	}
	for _, h := range r.doubts {
		r.expectListed(h.Tag())
	}
	r.topUp()
	resumed := func() bool { return len(r.doubts) == 0 }
	// A sender that lists a state of its own may have to abort the delivery (3.4.6).
	hasState := slices.ContainsFunc(r.doubts, func(h *holding) bool { return r.listedState(h.Tag()) != nil })
	if hasState && !r.tryFor(r.s.Quiet(), resumed) {
		r.s.EndIfBreached()
		r.s.NA("the broker cannot send a delivery again, as it may")
	}
	r.owe(rule, "a resuming transfer for each delivery that both ends list", resumed)
}

func (l *link) listedState(tag []byte) wire.State {
	for _, u := range l.Remote().Unsettled {
		if bytes.Equal(u.Tag, tag) {
			return u.State
		}
	}
	return nil
}

// takeResumed gives a delivery in doubt its new id. One that we did not list is ignored (2.6.13).
func (r *historyReceiver) takeResumed(d *delivery) {
	i := slices.IndexFunc(r.doubts, func(h *holding) bool { return bytes.Equal(h.Tag(), d.Tag()) })
	if i < 0 {
		return
	}
	h := r.doubts[i]
	r.doubts = slices.Delete(r.doubts, i, i+1)
	switch final := wire.Terminal(r.listedState(d.Tag())); {
	case h.outcome != nil:
		d.Settle(h.outcome)
	case final && len(d.Payload) > 0:
		r.s.breach("AMQP10-3.4.6-6", "no terminal outcome in its unsettled map", "one, and then the message sent again")
	case final || d.Settled():
		r.client.refusal = "has taken back a delivery while its link was suspended"
	case !bytes.Equal(wire.Bare(d.Payload), wire.Bare(h.Payload)):
		r.s.breach("AMQP10-3.4.6-4", "the whole message again", "%d other bytes", len(d.Payload))
	}
	h.delivery = d
}

// mayResume reports whether a message is to be sent across a suspension. It has to fit in one frame.
func (c *historyClient) mayResume(m *queues.Message) bool {
	const mostMessages, mostBytes = 5, wire.MinMaxFrameSize * 3 / 4
	return m.Step.Has("resumed") && !c.hasOneChannel() && m.Step.Int("count", 1) <= mostMessages && len(payloadOf(m)) <= mostBytes
}

// sendResumed sends a message on a link of its own, which is suspended on the way, and returns the delivery that has its outcome.
func (c *historyClient) sendResumed(m *queues.Message) *delivery {
	way, payload := m.Step.Text("resumed"), payloadOf(m)
	l := c.attach(c.beginSession(), wire.Sender, at(c.addresses[m.Key]), outlastingItsSession, secondMode)
	l.venture("a lasting link in mode second")
	awaitOutcome := func(d *delivery) *delivery {
		d.link.owe(delivered, "an outcome of our message", d.decided)
		return d
	}
	again := func(changes ...func(*wire.Attach)) {
		c.suspend(l)
		l = c.resumeLink(l, changes...)
	}
	expectForgotten := func(rule string, tag []byte) {
		again()
		if l.lists(tag) {
			c.s.breach(rule, "an unsettled map without the delivery, at the next attach", "it still lists it")
		}
	}
	var d *delivery
	switch way {
	case "unheard":
		again(listing(strangeTag, nil))
		l.sendAltered(text(unheardText), resuming(strangeTag))
	case "half-sent":
		half, _ := l.sendHalf(payload)
		again(listing(half.Tag(), nil))
		if l.lists(half.Tag()) {
			d = awaitOutcome(l.sendAltered(payload, resuming(half.Tag())))
		}
	case "given-up":
		half, _ := l.sendHalf(text(abortedText))
		again(listing(half.Tag(), &wire.Released{}))
		l.sendAltered(nil, func(t *wire.Transfer) { t.DeliveryTag, t.Resume, t.Aborted = half.Tag(), true, true })
		expectForgotten("AMQP10-3.4.6-7", half.Tag())
	case "forgotten":
		d = awaitOutcome(l.send(payload))
		again()
		expectForgotten("AMQP10-2.6.13-2", d.Tag())
	case "accepted":
		d = awaitOutcome(l.send(payload))
		if !d.Settled() {
			again(listing(d.Tag(), nil))
			l.expectListed(d.Tag())
			awaitOutcome(l.sendAltered(payload, resuming(d.Tag()))).Settle(d.State())
		}
	}
	if d == nil {
		d = awaitOutcome(l.send(payload))
	}
	d.Settle(d.State())
	l.Detach(true, nil)
	c.endSession(l.channel)
	return d
}
