package lwm2m

import (
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
)

// watch is an observation by the server (5.5).
type watch struct {
	observer *carrier.Observer
	at       lwm2m.Path   // of the request
	paths    []lwm2m.Path // what it covers
	format   lwm2m.MediaType
	own      lwm2m.Attributes // those that came with the Observe

	sent, seen lwm2m.Records // as last notified, and as last looked at
	sentAt     time.Duration
	due        bool
	timer      *netem.Timer
}

// report answers a Read or an Observe, plain or composite.
func (c *client) report(q *call) coap.Message {
	w := &watch{at: q.Path, paths: []lwm2m.Path{q.Path}, format: c.formatFor(q), sentAt: c.env.Now()}
	if q.Path.Level == lwm2m.RootLevel {
		names, refusal := c.values(q)
		if refusal != coap.Empty {
			return status(refusal)
		} else if !w.format.Composite() {
			return status(coap.NotAcceptable)
		}
		w.paths = nil
		for _, r := range names {
			w.paths = append(w.paths, r.Path)
		}
	}
	if query := q.m.Options.Strings(coap.URIQuery); query != nil {
		own, err := lwm2m.ParseAttributes(query)
		w.own = w.own.With(own)
		if err != nil {
			return status(coap.BadRequest)
		}
	}
	w.sent = c.gather(w)
	w.seen = w.sent
	w.observer = q.x.Observe(func() {
		w.timer.Stop()
		c.watches = slices.DeleteFunc(slices.Clone(c.watches), func(other *watch) bool { return other == w })
	})
	if w.observer != nil {
		c.watches = append(c.watches, w)
	}
	return c.content(w.format, w.at, w.sent)
}

func (c *client) gather(w *watch) (rs lwm2m.Records) {
	for _, p := range w.paths {
		rs = append(rs, c.read(p)...)
	}
	rs.Sort()
	return slices.Compact(rs)
}

func (c *client) forgetObservers() {
	for _, w := range c.watches {
		w.observer.Stop()
	}
}

func (c *client) writeAttributes(q *call) coap.Code {
	change, err := lwm2m.ParseAttributes(q.m.Options.Strings(coap.URIQuery))
	merged := c.attributes[q.Path].With(change)
	_, numeric := c.store.get(q.Path).Number()
	for a := range merged {
		if a.Threshold() && !numeric {
			return coap.BadRequest
		}
	}
	if err != nil || merged.Check() != nil {
		return coap.BadRequest
	}
	c.attributes[q.Path] = merged
	return coap.Changed
}

// inherit returns the attributes at a path, with those of the levels above (5.1.1).
func (c *client) inherit(p lwm2m.Path) (as lwm2m.Attributes) {
	for l := lwm2m.ObjectLevel; l <= p.Level; l++ {
		as = as.With(c.attributes[p.Up(l)])
	}
	return as
}

// conditions returns the attributes that govern an observation, the account's defaults included.
func (c *client) conditions(w *watch) lwm2m.Attributes {
	as := lwm2m.Attributes{
		lwm2m.PMin: float64(c.store.get(c.server.Child(lwm2m.DefaultPMin)).Int),
		lwm2m.PMax: float64(c.store.get(c.server.Child(lwm2m.DefaultPMax)).Int),
	}
	if w.own != nil {
		return as.With(w.own)
	}
	for _, p := range w.paths {
		as = as.With(c.inherited(p))
	}
	return as
}

// qualifies reports whether a change is to be notified (5.1.2).
func (w *watch) qualifies(as lwm2m.Attributes, now lwm2m.Records) bool {
	if slices.Equal(w.seen, now) {
		return false
	}
	if edge, set := as[lwm2m.Edge]; set {
		v, _ := now.Get(w.at)
		return v == lwm2m.Bool(edge == 1)
	}
	number := func(rs lwm2m.Records) float64 {
		v, _ := rs.Get(w.at)
		f, _ := v.Number()
		return f
	}
	is, was := number(now), number(w.seen)
	gt, upper := as[lwm2m.GreaterThan]
	lt, lower := as[lwm2m.LessThan]
	st, step := as[lwm2m.Step]
	return !upper && !lower && !step || w.at.Level == lwm2m.RootLevel ||
		upper && (is > gt) != (was > gt) || lower && (is < lt) != (was < lt) || step && math.Abs(is-number(w.sent)) >= st
}

// review looks for changes, and sets the time of each observation's next notification.
func (c *client) review() {
	for _, w := range c.watches {
		as, now := c.governing(w), c.gather(w)
		w.due, w.seen = w.due || w.qualifies(as, now), now
		period := as.Period(lwm2m.PMin)
		w.timer.Stop()
		if !w.due {
			if as[lwm2m.PMax] <= 0 || as[lwm2m.PMax] < as[lwm2m.PMin] {
				continue
			}
			period = as.Period(lwm2m.PMax)
		}
		w.timer = c.env.After(w.sentAt+period-c.env.Now(), func() { c.fire(w) })
	}
}

func (c *client) fire(w *watch) {
	c.wake()
	w.sent, w.sentAt, w.due = c.gather(w), c.env.Now(), false
	m := c.content(w.format, w.at, w.sent)
	if w.at.Level > lwm2m.RootLevel && !c.store.has(w.at) {
		m = status(coap.NotFound)
	}
	c.notify(w, m)
	c.review()
}
