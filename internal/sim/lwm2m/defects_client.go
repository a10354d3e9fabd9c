package lwm2m

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/sim"
)

// selector picks the requests that a defect acts on.
type selector func(*call) bool

func is(op lwm2m.Operation) selector { return func(q *call) bool { return q.Op == op } }

func at(op lwm2m.Operation, l lwm2m.Level) selector {
	return func(q *call) bool { return q.Op == op && q.Path.Level == l }
}

func on(op lwm2m.Operation, p lwm2m.Path) selector {
	return func(q *call) bool { return q.Op == op && q.Path == p }
}

// intercept puts a handler before the client's own, for some requests.
func (c *client) intercept(which selector, h func(q *call, next handler) coap.Message) {
	next := c.serve
	c.serve = func(q *call) coap.Message {
		if which(q) {
			return h(q, next)
		}
		return next(q)
	}
}

// hear changes requests before the client sees them.
func (c *client) hear(which selector, change edit) {
	c.intercept(which, func(q *call, next handler) coap.Message { q.m = change(q.m); return next(q) })
}

// replies is the defect that changes responses.
func replies(which selector, change edit) func(*client) {
	return func(c *client) {
		c.intercept(which, func(q *call, next handler) coap.Message { return change(next(q)) })
	}
}

// shrugs is the defect that answers with a code, and does nothing.
func shrugs(which selector, code coap.Code) func(*client) {
	return func(c *client) { c.intercept(which, func(*call, handler) coap.Message { return status(code) }) }
}

// asks is the defect that changes the client's own requests.
func asks(op lwm2m.Operation, change edit) func(*client) {
	return func(c *client) {
		next := c.ask
		c.ask = func(asked lwm2m.Operation, m coap.Message, done outcome) {
			if asked == op {
				m = change(m)
			}
			next(asked, m, done)
		}
	}
}

// skips is the defect that takes one of the client's own requests as done, and does not send it.
func skips(op lwm2m.Operation) func(*client) {
	return func(c *client) {
		next := c.ask
		c.ask = func(asked lwm2m.Operation, m coap.Message, done outcome) {
			if asked == op {
				done(status(coap.Changed), nil)
			} else {
				next(asked, m, done)
			}
		}
	}
}

// inBootstrap makes a defect act on the Bootstrap-Server's requests alone.
func inBootstrap(defect func(*client)) func(*client) {
	return func(c *client) {
		sound := c.serve
		defect(c)
		c.intercept(func(*call) bool { return c.phase != bootstrapping }, func(q *call, _ handler) coap.Message { return sound(q) })
	}
}

// refusesUnknown is the defect that refuses a payload with a Resource that the client does not know.
func refusesUnknown(op lwm2m.Operation) func(*client) {
	return shrugs(func(q *call) bool {
		rs, _ := model.Content(&q.m, q.Path)
		return q.Op == op && len(rs.Filter(func(r lwm2m.Record) bool { _, known := model.Resource(r.Path); return !known })) > 0
	}, coap.BadRequest)
}

// idle is the defect that confirms the execution of a Resource, and does nothing.
func idle(object, resource uint16) func(*client) {
	return shrugs(on(lwm2m.Execute, lwm2m.At(object, 0, resource)), coap.Changed)
}

func withSecurity(d *lwm2m.Directory) {
	d.Links = append(d.Links, lwm2m.LinkTo("", lwm2m.At(lwm2m.SecurityObject, 0)))
}

func unconfirmed(m coap.Message) coap.Message {
	m.Type = coap.NON
	return m
}

func elsewhere(m coap.Message) coap.Message { return m.With(coap.URI("/rd/0")...) }

// bootstrapDefects are those of the Bootstrap Interface.
func bootstrapDefects(quirks *sim.Quirks[client]) {
	defect, discover, finish := quirks.Defect, is(lwm2m.Discover), is(lwm2m.BootstrapFinish)
	isAccount := func(p lwm2m.Path) bool { return p.Object() == lwm2m.SecurityObject }

	defect("bootstraps-unnamed", "asks to be bootstrapped without its name", "LWM2M10-5.2.3.3-1", asks(lwm2m.BootstrapRequest, query("ep")))
	defect("prefers-text", "asks to be bootstrapped in plain text", "LWM2M12-6.1.7.1-1", asks(lwm2m.BootstrapRequest, query("pct", "pct=0")))
	defect("hides-inconsistency", "does not answer a Bootstrap-Finish after a configuration that it cannot use", "LWM2M10-5.2.6-1", func(c *client) {
		c.Wrap(onWire(false, func(m *coap.Message) bool { return m.Code != coap.NotAcceptable || c.phase != bootstrapping }))
	})
	defect("hides-accounts", "leaves the Security Object out of a Bootstrap-Discover", "LWM2M10-5.2.7.3-1", inBootstrap(replies(discover, withoutLinks(isAccount))))
	defect("hides-enabler", "names no version in a Bootstrap-Discover", "LWM2M10-5.2.7.3-2",
		inBootstrap(replies(discover, links(func(d *lwm2m.Directory) { d.Enabler = "" }))))
	defect("hides-short-ids", "gives no ssid in a Bootstrap-Discover", "LWM2M10-5.2.7.3-3",
		inBootstrap(replies(discover, withoutParams(func(_ lwm2m.Path, name string) bool { return name == "ssid" }))))
	defect("numbers-bootstrap-account", "gives the Bootstrap-Server's account an ssid", "LWM2M10-5.2.7.3-4", inBootstrap(replies(discover, links(func(d *lwm2m.Directory) {
		for i, l := range d.Links {
			if isAccount(l.Path) && !l.Has("ssid") {
				d.Links[i] = lwm2m.LinkTo("", l.Path, "ssid=0")
			}
		}
	}))))
	defect("bootstrap-needs-instances", "lets a Bootstrap-Server write only to Instances that exist", "LWM2M10-5.2.7.4-1", func(c *client) {
		inBootstrap(shrugs(func(q *call) bool { return q.Op == lwm2m.Write && !c.store.has(q.Path) }, coap.BadRequest))(c)
	})
	defect("bootstrap-forgets-writes", "confirms a Bootstrap-Write and does nothing", "LWM2M10-5.2.7.4-1", inBootstrap(shrugs(is(lwm2m.Write), coap.Changed)))
	defect("bootstrap-refuses-unknown", "refuses an account with a Resource that it does not know", "LWM2M10-5.2.7.4-2", inBootstrap(refusesUnknown(lwm2m.Write)))
	defect("bootstrap-refuses-objects", "lets no Bootstrap-Server write to a whole Object", "LWM2M10-5.2.7.4-3",
		inBootstrap(shrugs(at(lwm2m.Write, lwm2m.ObjectLevel), coap.BadRequest)))
	defect("bootstrap-deletes-nothing", "confirms a Bootstrap-Delete and does nothing", "LWM2M10-5.2.7.5-1", inBootstrap(shrugs(is(lwm2m.Delete), coap.Deleted)))
	defect("bootstrap-deletes-all", "spares nothing in a Bootstrap-Delete", "LWM2M10-5.2.7.5-2 LWM2M10-5.2.7.5-3", inBootstrap(func(c *client) {
		c.intercept(is(lwm2m.Delete), func(q *call, _ handler) coap.Message { c.store.remove(q.Path); return status(coap.Deleted) })
	}))
	defect("bootstrap-adds-defaults", "gives a new account a Default Minimum Period", "LWM2M10-5.2.7.4-4", func(c *client) {
		c.intercept(finish, func(q *call, next handler) coap.Message {
			for _, server := range c.store.instances(lwm2m.ServerObject) {
				c.store.put(server.Child(lwm2m.DefaultPMin), lwm2m.Int(0))
			}
			return next(q)
		})
	})
	defect("refuses-finish", "refuses a sound configuration", "LWM2M10-8.2.3-1", shrugs(finish, coap.NotAcceptable))
	defect("idles-after-bootstrap", "does not register once it is bootstrapped", "LWM2M10-5.3.1-1", shrugs(finish, coap.Changed))
	defect("no-bootstrap-read", "lets no Bootstrap-Server read", "LWM2M12-6.1.7.4-1", inBootstrap(shrugs(is(lwm2m.Read), coap.MethodNotAllowed)))
	defect("bootstrap-reads-all", "lets a Bootstrap-Server read any Object", "LWM2M12-6.1.7.4-2", inBootstrap(func(c *client) {
		c.intercept(is(lwm2m.Read), func(q *call, _ handler) coap.Message { return c.content(c.formatFor(q), q.Path, c.read(q.Path)) })
	}))
	defect("ignores-bootstrap-trigger", "does nothing on the Bootstrap-Request Trigger", "LWM2M12-E.2-1", idle(lwm2m.ServerObject, lwm2m.BootstrapTrigger))
}

// registrationDefects are those of the Client Registration Interface, Send, Queue Mode and CoAP.
func registrationDefects(quirks *sim.Quirks[client]) {
	defect, register, update := quirks.Defect, lwm2m.Register, lwm2m.Update

	defect("registers-unnamed", "registers without its name", "LWM2M10-5.3.1-2 LWM2M12-6.2.1-3", asks(register, query("ep")))
	defect("registers-without-lifetime", "registers without lt", "LWM2M10-5.3.1-3", asks(register, query("lt")))
	defect("registers-without-version", "registers without lwm2m", "LWM2M10-5.3.1-4", asks(register, query("lwm2m")))
	defect("misstates-lifetime", "registers with a lifetime that is not its Resource's", "LWM2M10-5.3-5", asks(register, query("lt", "lt=86400")))
	defect("misstates-binding", "registers with a binding that is not its Resource's", "LWM2M10-5.3.1-5 LWM2M12-6.2.1-5", asks(register, query("b", "b=US")))
	defect("bare-profile-id", "gives a Profile ID with no prefix", "LWM2M12-6.2.1-6", asks(register, query("pid", "pid=meter")))
	defect("lower-case-binding", "writes its binding in lower case", "LWM2M10-5.3.1.1-1", asks(register, query("b", "b=u")))
	defect("lists-security", "lists the Security Object", "LWM2M10-5.3.1-6", asks(register, links(withSecurity)))
	defect("updates-with-security", "lists the Security Object in an Update", "LWM2M10-5.3.2-4", asks(update, links(withSecurity)))
	defect("omits-server-object", "does not list the Server Object", "LWM2M10-5.3.1-7",
		asks(register, withoutLinks(lwm2m.At(lwm2m.ServerObject).Contains)))
	defect("lists-as-text", "labels its list of objects as text", "LWM2M10-5.3.1-8",
		asks(register, func(m coap.Message) coap.Message { return m.With(lwm2m.Text.ContentFormat()) }))
	defect("lists-unlabelled", "sends its list of objects with no Content-Format", "LWM2M10-6.4-2",
		asks(register, func(m coap.Message) coap.Message { return m.Without(coap.ContentFormat) }))
	defect("lists-phantoms", "lists an Instance that it does not have", "LWM2M10-5.3.1-15", asks(register, links(func(d *lwm2m.Directory) {
		d.Links = append(d.Links, lwm2m.LinkTo("", lwm2m.At(lwm2m.AccessControlObject, 1)))
	})))
	defect("numbered-alternate-path", "has a number in its alternate path", "LWM2M10-8.2.2-1", func(c *client) { c.root = "/v/1" })
	defect("registers-unconfirmed", "sends a Non-confirmable Register", "LWM2M10-8.2-1 LWM2MTR-mapping-1", asks(register, unconfirmed))
	defect("renews-late", "sends its Update after the lifetime", "LWM2M10-5.3-3", func(c *client) {
		c.renewal = func(lifetime time.Duration) time.Duration { return 2 * lifetime }
	})
	defect("ignores-update-errors", "takes any answer to an Update for a success", "LWM2M10-5.3-4", func(c *client) {
		next := c.ask
		c.ask = func(op lwm2m.Operation, m coap.Message, done outcome) {
			next(op, m, func(m coap.Message, err error) { done(recode(coap.NotFound, coap.Changed)(m), err) })
		}
	})
	defect("never-deregisters", "leaves without a De-register", "LWM2M10-5.3-6 LWM2M10-E.2-3", skips(lwm2m.Deregister))
	defect("keeps-changes-quiet", "sends no Update when its registration changes", "LWM2M10-5.3.2-1", func(c *client) { c.announce = func() {} })
	defect("updates-everything", "repeats its binding in each Update", "LWM2M10-5.3.2-2", asks(update, query("b", "b=U")))
	defect("updates-only-new-objects", "leaves the core objects out of an Update", "LWM2M10-5.3.2-3",
		asks(update, withoutLinks(func(p lwm2m.Path) bool { return p.Object() <= lwm2m.StatisticsObject })))
	defect("updates-elsewhere", "sends its Update to a location of its own", "LWM2M10-8.2.4-2", asks(update, elsewhere))
	defect("deregisters-elsewhere", "sends its De-register to a location of its own", "LWM2M10-8.2.4-3", asks(lwm2m.Deregister, elsewhere))
	defect("serves-unregistered", "serves requests before its Register is answered", "LWM2M10-5.4-1", func(c *client) {
		c.ignores = func(lwm2m.Operation) bool { return false }
	})
	defect("ignores-update-trigger", "does nothing on the Registration Update Trigger", "LWM2M10-E.2-2", idle(lwm2m.ServerObject, lwm2m.UpdateTrigger))
	defect("ignores-disable-timeout", "registers again at once when it is disabled", "LWM2M10-E.2-4", func(c *client) {
		c.intercept(is(lwm2m.Execute), func(q *call, next handler) coap.Message {
			c.store.put(c.server.Child(lwm2m.DisableTimeout), lwm2m.Int(0))
			return next(q)
		})
	})
	defect("sleeps-at-once", "sleeps 5 s after its last message", "LWM2M10-8.3-2", func(c *client) { c.awake = 5 * time.Second })
	defect("wakes-deaf", "does not listen after the Update with which it wakes", "LWM2M10-8.3-3", func(c *client) {
		asks(update, func(m coap.Message) coap.Message {
			c.ignores = func(lwm2m.Operation) bool { return c.queue }
			return m
		})(c)
	})

	defect("sends-tlv", "labels a Send as TLV", "LWM2M12-6.4.6-1", asks(lwm2m.Send, func(m coap.Message) coap.Message { return m.With(lwm2m.TLV.ContentFormat()) }))
	defect("sends-unregistered", "reports an Object that it did not register", "LWM2M12-6.4.6-2", asks(lwm2m.Send, func(m coap.Message) coap.Message {
		m, _ = lwm2m.Carrying(m, lwm2m.SenMLCBOR, lwm2m.Path{}, lwm2m.Records{{Path: lwm2m.At(3303, 0, 5700), Value: lwm2m.Real(21.5)}})
		return m
	}))
	defect("ignores-mute", "goes on sending when it is muted", "LWM2M12-E.2-2", func(c *client) { c.muted = func() bool { return false } })

	defect("drops-malformed", "sends no Reset for a malformed message", "LWM2M10-8.1-5", func(c *client) { c.Wrap(dropsMalformed) })
	defect("forgets-replies", "carries out a repeated request again", "LWM2M10-8.6.1-2", func(c *client) { c.Wrap(forgetsReplies) })
	defect("never-retransmits", "sends each message once", "LWM2M10-8.6.1-1", func(c *client) { c.config.Backoff = once })
	defect("long-tokens", "sends tokens of 9 bytes", "LWM2M10-8.1-1", func(c *client) { c.config.Token = func() []byte { return []byte("123456789") } })
}
