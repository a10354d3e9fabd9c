package lwm2m

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
)

// tick is how far a period may be off in a client that counts whole seconds.
const tick = time.Second

// onChange makes notifications wait for a change, and for nothing else, whatever the account's defaults.
const onChange = "pmin=0&pmax=86400"

var errNoNotification = errors.New("no notification")

// observation is one of ours, with its notifications.
type observation struct {
	*carrier.Observation
	d       *device
	path    lwm2m.Path
	first   reply
	waiting []reply
}

// tryObserve starts an observation, and returns once it is answered. It is cancelled after the spec.
func (d *device) tryObserve(p lwm2m.Path, options ...coap.Option) *observation {
	return d.tryObserveBy(p, d.message(lwm2m.Observe, p, options...))
}

func (d *device) tryObserveBy(p lwm2m.Path, m coap.Message) *observation {
	o := &observation{d: d, path: p}
	o.Observation = d.peer.Observe(m, func(m coap.Message, err error) { o.waiting = append(o.waiting, reply{m, err, d.s.Now()}) })
	o.first = o.next(d.s.Patience())
	d.s.Defer(func() {
		if o.first.err == nil && o.Active() {
			o.tryCancel()
		}
	})
	return o
}

// observe starts an observation, as a step that only prepares.
func (d *device) observe(p lwm2m.Path) *observation {
	o := d.tryObserve(p)
	d.s.assumeSuccess(o.first, "observe "+p.String())
	d.s.Assume(o.Active(), "to observe "+p.String(), "an answer as to a Read")
	return o
}

// tickingPeriod is the pmax of [device.observeTicking].
const tickingPeriod = 2 * time.Second

// observeTicking returns an observation that has been seen to notify at its pmax.
func (d *device) observeTicking() *observation {
	d.writeAttributes(lwm2m.Bindings, "pmin=0&pmax=2")
	o := d.observe(lwm2m.Bindings)
	d.s.assumeSuccess(o.next(d.s.Patience()), "get a notification at pmax")
	return o
}

// next returns the next notification.
func (o *observation) next(limit time.Duration) reply {
	if !o.d.s.listen(limit, func() bool { return len(o.waiting) > 0 }) {
		if o.d.s.Exited() {
			o.d.s.Idle("stayed to be observed")
		}
		return reply{err: fmt.Errorf("%w in %v", errNoNotification, limit.Round(100*time.Millisecond))}
	}
	r := o.waiting[0]
	o.waiting = o.waiting[1:]
	return r
}

// nextDue returns the next notification if it comes within a period of the last message.
func (o *observation) nextDue(last reply, period time.Duration) reply {
	s := o.d.s
	r := o.next(last.at + period + tick + s.Quiet() - s.Now())
	if r.err != nil {
		r = o.next(s.Slack()) // this machine may have been busy meanwhile
	}
	if r.err != nil {
		r.err = fmt.Errorf("%w in %v", errNoNotification, (s.Now() - last.at).Round(100*time.Millisecond))
	}
	return r
}

// nextWith waits for a notification that holds a value at a path. Without one, it returns the last that came, if any did.
func (o *observation) nextWith(limit time.Duration, p lwm2m.Path, want lwm2m.Value) (last reply, found bool) {
	s := o.d.s
	last.err = fmt.Errorf("%w in %v", errNoNotification, limit)
	for deadline := s.Now() + limit; !found; {
		r := o.next(deadline - s.Now())
		if r.err != nil {
			break
		}
		rs, _ := s.content(r, o.path)
		v, _ := rs.Get(p)
		last, found = r, v == want
	}
	return last, found
}

// tryCancel cancels the observation with Observe=1.
func (o *observation) tryCancel() reply {
	r := reply{err: carrier.ErrTimeout}
	o.Cancel(func(m coap.Message, err error) { r = reply{m, err, o.d.s.Now()} })
	o.d.s.listen(o.d.s.Patience(), func() bool { return r.at > 0 })
	return r
}

// expectPeriod requires two notifications, each within a period of the message before.
func (o *observation) expectPeriod(period time.Duration) {
	last := o.first
	for range 2 {
		last = o.nextDue(last, period)
		o.d.s.Expect(last).To(haveCode(coap.Content), "a notification after %v", period)
	}
}

func (o *observation) isNotification(m *coap.Message) bool {
	return bytes.Equal(m.Token, o.Token()) && m.Options.Has(coap.Observe)
}

// expectNoNotificationAfter listens for a while, and requires that no new notification has come since the client was told to stop.
func (o *observation) expectNoNotificationAfter(stopped, listen time.Duration) {
	s := o.d.s
	s.Sleep(listen)
	var earlier []uint16
	for _, m := range s.seen(o.isNotification) {
		if m.at <= stopped+s.Slack() || m.Type == coap.ACK {
			earlier = append(earlier, m.ID)
		}
		s.Require(slices.Contains(earlier, m.ID), "no more notifications", "one, %v later", (m.at - stopped).Round(10*time.Millisecond))
	}
}

// stimulus is a Resource that we write to in order to draw a notification. A client need not tell a
// server of that server's own Write, so its silence counts only once a control has shown that it does.
type stimulus struct {
	variable
	notified bool
}

// stimulus returns the Resource that the profile lets us write, with the value 10. It makes the first
// control, before any attribute is set: three Writes that are notified sooner than a period could bring about.
func (d *device) stimulus() stimulus {
	s, v := d.s, stimulus{variable: d.integer(), notified: true}
	o := d.observe(v.Path)
	left := s.Quiet()
	for _, n := range []int64{11, 12, 10} {
		v.set(n)
		written := s.Now()
		if v.notified {
			_, v.notified = o.nextWith(left, v.Path, lwm2m.Int(n))
			left -= s.Now() - written
		}
	}
	o.tryCancel()
	return v
}

// skipUnlessNotified is for a Write that has drawn no notification. If need be it makes a second control, with no period or threshold in the way.
func (v stimulus) skipUnlessNotified(o *observation) {
	if v.notified {
		return
	}
	d, s := v.d, v.d.s
	s.Step("a control: is a Write of ours notified at all?")
	o.tryCancel()
	d.tryWriteAttributes(v.Path, "gt&lt&st")
	if d.tryWriteAttributes(v.Path, onChange).succeeded() {
		control := d.observe(v.Path)
		v.set(77)
		if control.next(s.Patience()).err == nil {
			return
		}
	}
	s.Skip("the client does not notify a server of that server's own Write, as it need not, and we have no other way to change %v", v.Path)
}

// expectNotified writes a number, and returns the values of the notification that must follow.
func (v stimulus) expectNotified(o *observation, n int64) lwm2m.Records {
	s := v.d.s
	v.set(n)
	r, _ := o.nextWith(s.Patience(), v.Path, lwm2m.Int(n))
	if r.err != nil {
		v.skipUnlessNotified(o)
	}
	s.Require(r.err == nil, fmt.Sprint("a notification of the value ", n), "%v", r)
	rs := s.expectValues(r, o.path)
	s.Expect(rs).To(haveValue(v.Path, lwm2m.Int(n)), "a notification of the change")
	return rs
}

// expectHeldBack changes the value just after an observation begins. It returns how long after the Observe that was notified.
func (v stimulus) expectHeldBack(pmin time.Duration) time.Duration {
	s := v.d.s
	asked := s.Now()
	o := v.d.observe(v.Path)
	v.set(42)
	s.Assume(s.Now()-asked <= pmin/2, "a Write well within pmin", "one that took %v", s.Now()-asked)
	r := o.nextDue(o.first, pmin)
	if r.err != nil {
		v.skipUnlessNotified(o)
	}
	s.Expect(r).To(haveCode(coap.Content), "a notification after %v", pmin)
	return (r.at - asked).Round(10 * time.Millisecond)
}
