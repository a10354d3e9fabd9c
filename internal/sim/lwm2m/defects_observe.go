package lwm2m

import (
	"math"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/sim"
)

// overrides is the defect that takes an attribute that is set for another value. NaN ignores it.
func overrides(a lwm2m.Attribute, v float64) func(*client) {
	return func(c *client) {
		c.governing = func(w *watch) lwm2m.Attributes {
			as := c.conditions(w)
			if _, set := as[a]; set {
				return as.With(lwm2m.Attributes{a: v})
			}
			return as
		}
	}
}

// inherits is the defect that looks for attributes at these levels, the last prevailing.
func inherits(levels ...lwm2m.Level) func(*client) {
	return func(c *client) {
		c.inherited = func(p lwm2m.Path) (as lwm2m.Attributes) {
			for _, l := range levels {
				as = as.With(c.attributes[p.Up(l)])
			}
			return as
		}
	}
}

// reportingDefects are those of the Information Reporting Interface.
func reportingDefects(quirks *sim.Quirks[client]) {
	defect, attributes := quirks.Defect, is(lwm2m.WriteAttributes)
	object, instance, resource := lwm2m.ObjectLevel, lwm2m.InstanceLevel, lwm2m.ResourceLevel

	defect("upper-attributes-prevail", "lets an Instance's attributes override a Resource's", "LWM2M10-5.1.1-1", inherits(resource, instance, object))
	defect("inherits-nothing", "applies only a Resource's own attributes", "LWM2M10-5.1.1-2 LWM2M10-5.1.1-3", inherits(resource))
	defect("no-attributes", "refuses Write-Attributes", "LWM2M10-5.1.2-1", shrugs(attributes, coap.MethodNotAllowed))
	defect("ignores-pmin", "notifies without waiting for pmin", "LWM2M10-5.1.2-2 LWM2M10-5.1.2-10", overrides(lwm2m.PMin, math.NaN()))
	defect("loses-held-changes", "drops a change that comes within pmin", "LWM2M10-5.1.2-3", func(c *client) {
		c.governing = func(w *watch) lwm2m.Attributes {
			as := c.conditions(w)
			if c.env.Now()-w.sentAt < as.Period(lwm2m.PMin) {
				w.seen = c.gather(w)
			}
			return as
		}
	})
	defect("ignores-pmax", "does not notify at pmax", "LWM2M10-5.1.2-4 LWM2M10-5.1.2-11", overrides(lwm2m.PMax, math.NaN()))
	defect("misses-gt", "does not notice a value cross gt", "LWM2M10-5.1.2-5", overrides(lwm2m.GreaterThan, math.MaxInt64))
	defect("misses-lt", "does not notice a value cross lt", "LWM2M10-5.1.2-6", overrides(lwm2m.LessThan, math.MinInt64))
	defect("inverts-edge", "takes edge=1 for the falling edge", "LWM2M12-7.3.2-3", overrides(lwm2m.Edge, 0))
	defect("misses-step", "does not notice a step", "LWM2M10-5.1.2-7", overrides(lwm2m.Step, math.MaxInt64))
	defect("ignores-gt", "notifies every change in spite of gt", "LWM2M10-5.1.2-12", overrides(lwm2m.GreaterThan, math.NaN()))
	defect("takes-one-attribute", "keeps only the first attribute of a request", "LWM2M10-5.4.4-1", func(c *client) {
		c.hear(attributes, func(m coap.Message) coap.Message { return m.With(m.Options.Only(coap.URIQuery)[0]) })
	})
	defect("cannot-unset", "confirms the unsetting of an attribute, and keeps it", "LWM2M10-5.4.4-2",
		shrugs(func(q *call) bool { return attributes(q) && !strings.Contains(q.m.Options.Target(), "=") }, coap.Changed))
	defect("takes-any-attributes", "confirms attributes that are malformed or contradictory", "LWM2M10-8.5-17 LWM2M12-7.3.2-1",
		replies(attributes, recode(coap.BadRequest, coap.Changed)))
	defect("ignores-con", "never confirms a notification", "LWM2M12-7.3.2-2", func(c *client) {
		c.notify = func(w *watch, m coap.Message) { w.observer.Notify(unconfirmed(m)) }
	})
	defect("ignores-observe-attributes", "accepts attributes in an Observe, and ignores them", "LWM2M12-6.4.1-1", func(c *client) {
		c.hear(is(lwm2m.Observe), func(m coap.Message) coap.Message { return m.Without(coap.URIQuery) })
	})
	defect("observes-nothing", "answers an Observe as a Read", "LWM2M10-5.5.1-1 LWM2M10-5.5.1-2 LWM2M10-5.5.1-3", func(c *client) {
		c.Wrap(onWire(true, func(m *coap.Message) bool { *m = m.Without(coap.Observe); return true }))
	})
	defect("notifies-old-values", "repeats the first value in each notification", "LWM2M10-5.5.2-1", func(c *client) {
		first := map[*watch]lwm2m.Records{}
		c.governing = func(w *watch) lwm2m.Attributes {
			if first[w] == nil {
				first[w] = w.sent
			}
			return c.conditions(w)
		}
		c.notify = func(w *watch, _ coap.Message) { w.observer.Notify(c.content(w.format, w.at, first[w])) }
	})
	defect("ignores-reset", "takes a Reset for an acknowledgement", "LWM2M10-8.2.6-1", func(c *client) {
		c.Wrap(onWire(true, func(m *coap.Message) bool {
			if m.Type == coap.RST {
				m.Type = coap.ACK
			}
			return true
		}))
	})
	defect("cancel-keeps-option", "answers a Cancel Observation with the Observe option", "LWM2M10-8.2.6-2",
		replies(is(lwm2m.CancelObservation), func(m coap.Message) coap.Message { return m.With(coap.Observe.Uint(1)) }))
	defect("ignores-cancel", "answers a Cancel Observation as a Read", "LWM2M10-8.2.6-2 LWM2M12-6.4.5-1", func(c *client) {
		c.Wrap(onWire(true, func(m *coap.Message) bool {
			if m.Options.Is(coap.Observe, coap.Deregister) {
				*m = m.Without(coap.Observe)
			}
			return true
		}))
	})
}
