package lwm2m

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

// tick is how far a period may be off in a client that counts whole seconds.
const tick = time.Second

// onChange makes notifications wait for a change, and for nothing else, whatever the account's defaults.
const onChange = "pmin=0&pmax=86400"

// due returns the next notification if it comes within a period of the last message.
func (o *Observation) due(last reply, period time.Duration) reply {
	s := o.d.s
	r := o.Next(last.at + period + tick + s.Quiet() - s.Now())
	if r.err != nil {
		r = o.Next(s.Slack()) // this machine may have been busy meanwhile
	}
	if r.err != nil {
		r.err = fmt.Errorf("none in %v", (s.Now() - last.at).Round(100*time.Millisecond))
	}
	return r
}

// periodic fails the spec unless two notifications come, each within a period.
func (o *Observation) periodic(period time.Duration) {
	last := o.First
	for range 2 {
		last = o.due(last, period)
		o.d.s.Require(last.is(coap.Content), fmt.Sprint("a notification after ", period), "%v", last)
	}
}

// value returns the next notification that holds a number at a path.
func (o *Observation) value(at, p lwm2m.Path, n int64) (reply, lwm2m.Records) {
	s := o.d.s
	for deadline := s.Now() + s.Patience(); ; {
		r := o.Next(deadline - s.Now())
		s.Require(r.err == nil, fmt.Sprint("a notification of the value ", n), "none in %v", s.Patience())
		rs := o.d.values(r, at)
		if v, _ := rs.Get(p); v == lwm2m.Int(n) {
			return r, rs
		}
	}
}

// ended fails the spec if a new notification comes well after the client has been told to stop.
func (o *Observation) ended(since, listen time.Duration) {
	s := o.d.s
	o.d.wait(listen, func() bool { return false })
	var earlier []uint16
	for _, m := range s.seen(codec.Client, func(m *coap.Message) bool { return bytes.Equal(m.Token, o.Token()) && m.Options.Has(coap.Observe) }) {
		if m.at <= since+s.Slack() || m.Type == coap.ACK {
			earlier = append(earlier, m.ID)
		}
		s.Require(slices.Contains(earlier, m.ID), "no more notifications", "one, %v later", (m.at - since).Round(10*time.Millisecond))
	}
}

// ticking returns an observation that has been seen to notify every two seconds.
func (d *Device) ticking() *Observation {
	d.Attach(lwm2m.Bindings, "pmin=0&pmax=2")
	o := d.Watch(lwm2m.Bindings)
	if r := o.Next(d.s.Patience()); !r.is(coap.Content) {
		d.s.Inconclusive("no notification came at pmax: %v", r)
	}
	return o
}

// held changes a value just after an observation begins, and judges when that is notified.
func (d *Device) held(v Variable, pmin time.Duration, early, late string) {
	s := d.s
	asked := s.Now()
	o := d.Watch(v.Path)
	if v.Set(42); s.Now()-asked > pmin/2 {
		s.Inconclusive("the Write took too long to fall within pmin")
	}
	r := o.due(o.First, pmin)
	if s.Judging(late); r.err != nil && early == late {
		s.Inconclusive("no notification came: %v", r)
	}
	s.Require(r.is(coap.Content), fmt.Sprint("a notification after ", pmin), "%v", r)
	s.Judging(early)
	s.Require(r.at-asked >= pmin-tick, fmt.Sprint("no notification before ", pmin), "one after %v", (r.at - o.First.at).Round(10*time.Millisecond))
}

func timed(ids ...string) specs.Traits { return cites(ids...).CleanLink().Takes(6 * time.Second) }

var _ = Describe("5.1 Attributes", func() {
	for _, c := range []struct {
		slug, title, id string
		at              lwm2m.Path
	}{
		{"pmax", "notifies at pmax", "LWM2M10-5.1.2-4", lwm2m.Bindings},
		{"instance-pmax", "applies an Instance's pmax to its Resources", "LWM2M10-5.1.1-2", lwm2m.Device},
		{"object-pmax", "applies an Object's pmax to its Resources", "LWM2M10-5.1.1-3", deviceObject},
	} {
		DeviceSpec("notify/"+c.slug, c.title, timed(c.id).Covers(oma(301, 660)...), func(_ *Session, d *Device) {
			d.Attach(c.at, "pmin=0&pmax=2")
			d.Watch(lwm2m.Bindings).periodic(2 * time.Second)
		})
	}

	DeviceSpec("notify/precedence", "lets a Resource's pmax prevail over its Instance's", timed("LWM2M10-5.1.1-1").Covers(oma(661)...), func(_ *Session, d *Device) {
		d.Attach(lwm2m.Bindings, "pmin=0&pmax=2")
		d.Attach(lwm2m.Device, "pmax=600")
		d.Watch(lwm2m.Bindings).periodic(2 * time.Second)
	})

	DeviceSpec("notify/default-pmax", "notifies at the account's Default Maximum Period", timed("LWM2M10-5.1.2-11"), func(_ *Session, d *Device) {
		d.Setting(lwm2m.DefaultPMin).Set(0)
		d.Setting(lwm2m.DefaultPMax).Set(2)
		d.Watch(lwm2m.Bindings).periodic(2 * time.Second)
	})

	DeviceSpec("notify/pmin", "holds a change back until pmin is over", timed("LWM2M10-5.1.2-2", "LWM2M10-5.1.2-3").Covers(oma(301)...), func(_ *Session, d *Device) {
		v := d.Integer()
		d.Attach(v.Path, "pmin=4&pmax=86400")
		d.held(v, 4*time.Second, "LWM2M10-5.1.2-2", "LWM2M10-5.1.2-3")
	})

	DeviceSpec("notify/default-pmin", "holds a change back for the account's Default Minimum Period", timed("LWM2M10-5.1.2-10"), func(_ *Session, d *Device) {
		v := d.Integer()
		d.Setting(lwm2m.DefaultPMax).Set(86400)
		d.Setting(lwm2m.DefaultPMin).Set(4)
		d.held(v, 4*time.Second, "LWM2M10-5.1.2-10", "LWM2M10-5.1.2-10")
	})

	for _, c := range []struct {
		name, id, threshold string
		from, to            int64
	}{
		{"gt", "LWM2M10-5.1.2-5", "gt=50", 10, 60},
		{"lt", "LWM2M10-5.1.2-6", "lt=50", 60, 10},
		{"st", "LWM2M10-5.1.2-7", "st=20", 10, 30},
	} {
		DeviceSpec("notify/"+c.name, "notifies a change that meets "+c.name, cites(c.id).Covers(oma(661)...), func(_ *Session, d *Device) {
			v := d.Integer()
			v.Set(c.from)
			d.Attach(v.Path, onChange+"&"+c.threshold)
			o := d.Watch(v.Path)
			v.Set(c.to)
			o.value(v.Path, v.Path, c.to)
		})
	}

	DeviceSpec("notify/below-threshold", "does not notify a change that crosses no threshold", cites("LWM2M10-5.1.2-12").Takes(3*time.Second), func(s *Session, d *Device) {
		v := d.Integer()
		d.Attach(v.Path, onChange+"&gt=50")
		o := d.Watch(v.Path)
		v.Set(20)
		s.Require(o.Next(tick+s.Quiet()).err != nil, "no notification", "one, for a change from 10 to 20 with gt=50")
		if v.Set(60); o.Next(s.Patience()).err != nil {
			s.Inconclusive("a change across the threshold was not notified either")
		}
	})

	DeviceSpec("notify/confirmable", "confirms its notifications with con=1", timed("LWM2M12-7.3.2-2"), func(s *Session, d *Device) {
		d.Since(lwm2m.V12)
		d.Attach(lwm2m.Bindings, "con=1")
		r := d.ticking().Next(s.Patience())
		s.Require(s.given(r, "get a second notification").Type == coap.CON, "a Confirmable notification", "%v", r.Type)
	})
})

var _ = Describe("5.5 Information Reporting Interface", func() {
	for i, p := range []lwm2m.Path{lwm2m.Bindings, lwm2m.Device, deviceObject} {
		level, id := []string{"resource", "instance", "object"}[i], []string{"LWM2M10-5.5.1-1", "LWM2M10-5.5.1-2", "LWM2M10-5.5.1-3"}[i]
		DeviceSpec("observe/"+level, "lets a whole "+level+" be observed", cites(id).Covers(oma(301, 660)...), func(s *Session, d *Device) {
			o := d.Observe(d.message(lwm2m.Observe, p))
			rs := d.values(o.First, p)
			s.Require(o.Active(), "the Observe option in the response", "none")
			s.Require(rs.Has(lwm2m.Bindings), "the value of /3/0/16", "%v", rs)
		})
	}

	DeviceSpec("observe/executable", "refuses to let an executable Resource be observed", cites("LWM2M12-6.4.1-2"), func(s *Session, d *Device) {
		d.Optional(lwm2m.Reboot)
		s.want(d.Observe(d.message(lwm2m.Observe, lwm2m.Reboot)).First, coap.MethodNotAllowed)
	})

	DeviceSpec("observe/attributes", "applies the attributes in an Observe, or refuses it", timed("LWM2M12-6.4.1-1"), func(s *Session, d *Device) {
		d.Since(lwm2m.V12)
		if o := d.Observe(d.message(lwm2m.Observe, lwm2m.Bindings, coap.URIQuery.Each("pmin=0", "pmax=2")...)); o.First.refused() {
			s.Note("the client refuses attributes in an Observe")
		} else {
			o.periodic(2 * time.Second)
		}
	})

	DeviceSpec("notify/change", "notifies the new value of a Resource", cites("LWM2M10-5.5.2-1").Covers(oma(301)...), func(_ *Session, d *Device) {
		v := d.Integer()
		d.WriteAttributes(v.Path, onChange)
		o := d.Watch(v.Path)
		v.Set(42)
		o.value(v.Path, v.Path, 42)
	})

	DeviceSpec("cancel/reset", "stops notifying after a Reset", timed("LWM2M10-8.2.6-1").Covers(oma(302)...).Takes(9*time.Second), func(s *Session, d *Device) {
		o := d.ticking()
		o.Forget()
		var resets []sighting
		if !d.wait(s.Patience(), func() bool {
			resets = s.seen(codec.Server, func(m *coap.Message) bool { return m.Type == coap.RST })
			return resets != nil
		}) {
			s.Inconclusive("no further notification came that we could reset")
		}
		o.ended(resets[0].at+s.Quiet()/2, 2*time.Second+tick+s.Quiet())
	})

	DeviceSpec("cancel/get", "stops notifying after a GET with Observe=1", timed("LWM2M10-8.2.6-2").Covers(oma(303)...), func(s *Session, d *Device) {
		o := d.ticking()
		r := s.want(o.Stop(), coap.Content)
		o.ended(r.at, 2*time.Second+tick+s.Quiet())
		// Only a piggybacked response can be told from a notification that crossed our request.
		for _, get := range s.seen(codec.Server, is(codec.Server, lwm2m.CancelObservation)) {
			renewed := s.seen(codec.Client, func(m *coap.Message) bool { return m.Type == coap.ACK && m.ID == get.ID && m.Options.Has(coap.Observe) })
			s.Require(renewed == nil, "a response without the Observe option", "one with it")
		}
	})

	watchBoth := func(s *Session, d *Device) (Variable, *Observation) {
		d.senML()
		v := d.Integer()
		d.WriteAttributes(v.Path, onChange)
		o := d.Observe(d.composite(lwm2m.ObserveComposite, lwm2m.Bindings, v.Path))
		if s.optional(o.First, lwm2m.ObserveComposite); !o.Active() {
			s.NA("the client answers an Observe-Composite as a Read-Composite")
		}
		v.Set(42)
		return v, o
	}

	DeviceSpec("composite/observe", "notifies all the paths of an Observe-Composite", cites("LWM2M12-6.4.4-1"), func(s *Session, d *Device) {
		v, o := watchBoth(s, d)
		_, rs := o.value(root, v.Path, 42)
		s.Require(rs.Has(lwm2m.Bindings), "the unchanged /3/0/16 too", "%v", rs)
	})

	DeviceSpec("composite/cancel", "stops notifying when an Observe-Composite is cancelled", timed("LWM2M12-6.4.5-1"), func(s *Session, d *Device) {
		v, o := watchBoth(s, d)
		s.given(o.Next(s.Patience()), "get a notification")
		stopped := s.want(o.Stop(), coap.Content).at
		s.Sleep(2 * s.Slack())
		v.Set(43)
		o.ended(stopped, tick+s.Quiet())
	})

	ServerSpec("observe/again", "observes again, at the new address, when a client registers again", cites("LWM2M10-5.5.1-4", "LWM2M10-5.3.1-14"), func(s *Session) {
		s.Need(observed)
		before := s.Joined()
		before.Observed()
		s.Sleep(s.Quiet())
		asked := len(before.asked)
		if s.Client("rebooted").Join().Awaits(lwm2m.Observe) == nil {
			if s.Judging("LWM2M10-5.5.1-4"); len(before.asked) > asked {
				s.Judging("LWM2M10-5.3.1-14")
				s.Fail("an Observe at the new address", "a request at the old one")
			}
			s.Fail("an Observe", "none came")
		}
	})
})

// sender returns a client whose Send the server has accepted.
func (s *Session) sender() *Client {
	s.serverSince(lwm2m.V11)
	s.Uses(hasSend)
	c := s.Joined()
	if r := c.Send(lwm2m.SenMLJSON, ourValues[:2]); r.refused() && c.Send(lwm2m.SenMLCBOR, ourValues[:2]).refused() {
		s.Lacks(hasSend, "it answers %v", r)
	} else if r.err != nil {
		s.Inconclusive("Send: %v", r)
	}
	return c
}

// sends returns the client's next Send.
func (d *Device) sends() *request {
	d.Since(lwm2m.V11)
	d.s.Uses(hasSend)
	q := d.Next(d.s.Initiative(), lwm2m.Send)
	if q == nil {
		d.s.Idle("used Send")
	}
	return q
}

var _ = Describe("Core 6.4.6 Send", func() {
	DeviceSpec("send/values", "sends what it has registered, in a format for it", cites(lwm2m.RuleSendFormat).Also("LWM2M12-6.4.6-2").Does(peers.Send), func(s *Session, d *Device) {
		q := d.sends()
		rs, err := q.Check(&q.m)
		s.Require(codec.RuleOf(err) != lwm2m.RuleSendFormat, "SenML or LwM2M CBOR", "%v", err)
		stray := rs.Filter(func(r lwm2m.Record) bool {
			def, known := lwm2m.Core.Resource(r.Path)
			return !d.listed().Has(r.Path.Up(lwm2m.InstanceLevel)) || known && !def.Is(lwm2m.Readable)
		})
		if err == nil {
			s.Check("LWM2M12-6.4.6-2", stray == nil, "readable Resources of registered Instances", "%v", stray.Paths(lwm2m.ResourceLevel))
		}
	})

	DeviceSpec("send/muted", "does not send while it is muted", timed("LWM2M12-E.2-2").Does(peers.Send), func(s *Session, d *Device) {
		first, second := d.sends(), d.sends()
		muted := s.given(d.Setting(lwm2m.MuteSend).Write(lwm2m.Bool(true)), "mute it").at
		s.Sleep(s.Quiet() / 2) // for one that was on its way
		d.fromNow()
		if q := d.Next(2*(second.at-first.at)+s.Quiet(), lwm2m.Send); q != nil {
			s.Fail("no Send", "one, %v later", (q.at - muted).Round(10*time.Millisecond))
		}
	})

	ServerSpec("send/formats", "accepts a Send in each format of its version", cites("LWM2M12-7.5-3"), func(s *Session) {
		c := s.sender()
		for _, t := range []lwm2m.MediaType{lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR} {
			if t != lwm2m.LwM2MCBOR || s.version() >= lwm2m.V12 {
				r := c.Send(t, ourValues)
				s.Require(r.is(coap.Changed), "2.04 for "+t.String(), "%v", r)
			}
		}
	})

	ServerSpec("send/unknown-resource", "accepts a Send with a Resource that it does not know", cites("LWM2M12-6.4.6-3"), func(s *Session) {
		s.want(s.sender().Send(lwm2m.SenMLJSON, lwm2m.Records{ourValues[0], record(lwm2m.Device.Child(noResource), lwm2m.Int(1))}), coap.Changed)
	})

	ServerSpec("send/wrong-format", "refuses a Send in the JSON of 1.0", cites("LWM2M12-6.4.6-4"), func(s *Session) {
		r := s.sender().Send(lwm2m.JSON, ourValues[:2])
		s.Require(r.refused(), "an error", "%v", r)
	})
})
