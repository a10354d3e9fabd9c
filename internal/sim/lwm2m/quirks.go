package lwm2m

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	serverQuirks = sim.NewQuirks(serverDefects, serverVariants)
	clientQuirks = sim.NewQuirks(applicationDefects, bootstrapDefects, registrationDefects, managementDefects, reportingDefects, formatDefects, objectDefects, clientVariants)
)

// The variants of the client that speak the earlier versions. AlternatePath speaks 1.0.
const (
	Version10     = "version-1.0"
	Version11     = "version-1.1"
	AlternatePath = "alternate-path"
)

// Without10 is the variant of the server that speaks only the later versions.
const Without10 = "without-1.0"

// manages is a quirk that sends each new client a Write-Attributes with a query, and an Execute with arguments.
func manages(query, arguments string) func(*server) {
	return func(s *server) {
		s.greet = func(r *registration) {
			s.observeAll(r)
			e, unheeded := r.peer.e, func(coap.Message, error) {}
			execute := lwm2m.Request{Op: lwm2m.Execute, Path: lwm2m.At(lwm2m.ServerObject, 0, lwm2m.UpdateTrigger)}.Message()
			execute.Payload = []byte(arguments)
			s.env.After(time.Second, func() {
				e.Request(lwm2m.Request{Op: lwm2m.WriteAttributes, Path: lwm2m.BatteryLevel}.Message(coap.URIQuery.Each(strings.Split(query, "&")...)...), unheeded)
				e.Request(execute, unheeded)
			})
		}
	}
}

// edit changes a message.
type edit func(coap.Message) coap.Message

// query replaces a parameter with others, or with none.
func query(name string, with ...string) edit {
	return func(m coap.Message) coap.Message {
		m.Options = m.Options.Filter(func(o coap.Option) bool { return !isParameter(o, name) }).Add(coap.URIQuery.Each(with...)...)
		return m
	}
}

func isParameter(o coap.Option, name string) bool {
	key, _, _ := strings.Cut(string(o.Value), "=")
	return o.Number == coap.URIQuery && key == name
}

func hasParameter(m coap.Message, name string) bool {
	return slices.ContainsFunc(m.Options, func(o coap.Option) bool { return isParameter(o, name) })
}

// links changes a payload of links.
func links(change func(*lwm2m.Directory)) edit {
	return func(m coap.Message) coap.Message {
		if d, err := lwm2m.ParseDirectory(m.Payload); err == nil && m.Options.Is(coap.ContentFormat, coap.LinkFormat) {
			change(&d)
			m.Payload = d.Encode()
		}
		return m
	}
}

func withoutLinks(drop func(lwm2m.Path) bool) edit {
	return links(func(d *lwm2m.Directory) {
		d.Links = slices.DeleteFunc(d.Links, func(l lwm2m.Link) bool { return drop(l.Path) })
	})
}

func withoutParams(drop func(lwm2m.Path, string) bool) edit {
	return links(func(d *lwm2m.Directory) {
		for i, l := range d.Links {
			d.Links[i].Params = slices.DeleteFunc(l.Params, func(p coap.Param) bool { return drop(l.Path, p.Name) })
		}
	})
}

func recode(from, to coap.Code) edit {
	return func(m coap.Message) coap.Message {
		if m.Code == from {
			m.Code = to
		}
		return m
	}
}

// onWire is a shim that sees each message that arrives or leaves, and passes on those for which pass says so.
func onWire(arriving bool, pass func(m *coap.Message) bool) sim.Wrap {
	return func(s *sim.Shim) {
		hook := &s.OnSend
		if arriving {
			hook = &s.OnReceive
		}
		next := *hook
		*hook = func(packet []byte) {
			if m, err := coap.UDP.Parse(packet); err != nil {
				next(packet)
			} else if pass(&m) {
				next(coap.UDP.Encode(m))
			}
		}
	}
}

// once is the back-off of either side that never retransmits.
func once(p coap.Parameters, _ *rand.Rand) sim.Schedule { return sim.Every(p.MaxTransmitWait(), 0) }

// dropsMalformed is the defect of either side that sends no Reset.
func dropsMalformed(s *sim.Shim) {
	next := s.OnReceive
	s.OnReceive = func(packet []byte) {
		if _, err := coap.UDP.Parse(packet); codec.RuleOf(err) == "" {
			next(packet)
		}
	}
}

// forgetsReplies is the defect of either side that takes a repeated request for a new one.
func forgetsReplies(s *sim.Shim) {
	original, last := map[uint16]uint16{}, uint16(0)
	onWire(true, func(m *coap.Message) bool {
		if m.Type == coap.CON {
			last++
			original[last], m.ID = m.ID, last
		}
		return true
	})(s)
	onWire(false, func(m *coap.Message) bool {
		if m.Type.IsReply() {
			m.ID = original[m.ID]
		}
		return true
	})(s)
}

// separately is the variant of either side that acknowledges first, and responds in a message of its own.
func separately(s *sim.Shim) {
	send, id := s.OnSend, uint16(s.Rand.Uint32())
	onWire(false, func(m *coap.Message) bool {
		if m.Type == coap.ACK && m.Code != coap.Empty {
			send(coap.UDP.Encode(coap.Message{Type: coap.ACK, ID: m.ID}))
			id++
			m.Type, m.ID = coap.NON, id
		}
		return true
	})(s)
}

func serverVariants(quirks *sim.Quirks[server]) {
	quirks.Variant("answers-late", "takes 300 ms over everything", func(s *server) { s.Wrap(sim.Late(300 * time.Millisecond)) })
	quirks.Variant("responds-separately", "never piggybacks a response", func(s *server) { s.Wrap(separately) })
	quirks.Variant("long-locations", "gives locations of several segments", func(s *server) {
		locate := s.locate
		s.locate = func() string { return locate() + "/0/x" }
	})
	quirks.Variant("grants-grace", "keeps a registration for 15 s past its lifetime", func(s *server) {
		s.keep = func(r *registration, d time.Duration) { s.expireIn(r, d+15*time.Second) }
	})
	quirks.Variant(Without10, "takes no client of 1.0", func(s *server) {
		s.refuse(lwm2m.Register, coap.PreconditionFailed, func(_ *peer, q *call) bool {
			return slices.Contains(q.m.Options.Strings(coap.URIQuery), "lwm2m=1.0")
		})
	})
	quirks.Variant("manages-clients", "writes attributes and executes a Resource when a client registers", manages("pmin=1&lt=10&gt=90&st=5", "0='now'"))
	quirks.Variant("limits-bodies", "takes no body of more than 1,200 bytes, and says so", func(s *server) { s.config.MaxBody = 1200 })
	quirks.Variant("binds-addresses", "makes a client with a new address register again", func(s *server) {
		s.follow = func(*connection, *registration) {}
		s.refuse(lwm2m.Update, coap.NotFound, func(p *peer, _ *call) bool { return len(p.registrations) == 0 })
	})
}

func clientVariants(quirks *sim.Quirks[client]) {
	quirks.Variant("names-profile", "gives a Profile ID beside its list", asks(lwm2m.Register, func(m coap.Message) coap.Message {
		if hasParameter(m, "pid") {
			return m
		}
		return query("pid", "pid=v:meter")(m)
	}))
	quirks.Variant(Version10, "speaks LwM2M 1.0", func(c *client) { c.version, c.preferred = lwm2m.V10, lwm2m.TLV })
	quirks.Variant(AlternatePath, "speaks LwM2M 1.0, under an alternate path", func(c *client) {
		c.version, c.root, c.preferred = lwm2m.V10, "/lwm2m", lwm2m.TLV
	})
	quirks.Variant(Version11, "speaks LwM2M 1.1, under an alternate path, with SenML JSON and no TLV", func(c *client) {
		c.version, c.root, c.preferred = lwm2m.V11, "/lwm2m", lwm2m.SenMLJSON
		c.speaks = func(t lwm2m.MediaType) bool { return t == c.preferred || t == lwm2m.Text || t == lwm2m.Octets }
	})
	quirks.Variant("short-lifetime", "registers for 10 s at a time", func(c *client) {
		c.store.put(lwm2m.At(lwm2m.ServerObject, 0, lwm2m.Lifetime), lwm2m.Int(10))
	})
	quirks.Variant("tlv-only", "speaks 1.0 with TLV alone, whatever Accept asks for, in blocks of 64 bytes", func(c *client) {
		c.version, c.preferred, c.config.BlockSize = lwm2m.V10, lwm2m.TLV, 64
		c.speaks = func(t lwm2m.MediaType) bool { return t == lwm2m.TLV }
		c.hear(func(q *call) bool { return q.Op.Reads() }, func(m coap.Message) coap.Message { return m.Without(coap.Accept) })
	})
	quirks.Variant("answers-late", "takes 300 ms over everything, and never piggybacks a response", func(c *client) {
		c.Wrap(sim.Late(300 * time.Millisecond))
		c.Wrap(separately)
	})
	quirks.Variant("keeps-own-writes-quiet", "does not notify a server of that server's own Write", func(c *client) {
		c.intercept(is(lwm2m.Write), func(q *call, next handler) coap.Message {
			m := next(q)
			for _, w := range c.watches {
				w.seen = c.gather(w)
			}
			return m
		})
	})
	quirks.Variant("refuses-bad-firmware", "answers 4.00 to a bad URI or package, and sets the Update Result", func(c *client) {
		c.intercept(is(lwm2m.Write), func(q *call, next handler) coap.Message {
			m := next(q)
			if (q.Path == lwm2m.PackageURI || q.Path == lwm2m.Package) && c.store.get(lwm2m.UpdateResult).Int > lwm2m.Updated {
				return status(coap.BadRequest)
			}
			return m
		})
	})
	quirks.Variant("bootstraps-again", "confirms a configuration with no usable server, and asks to be bootstrapped again", func(c *client) {
		c.intercept(is(lwm2m.BootstrapFinish), func(q *call, next handler) coap.Message {
			if next(q).Code != coap.Changed {
				c.schedule(time.Second, c.start)
			}
			return status(coap.Changed)
		})
	})
	quirks.Variant("earlier-update", "still has Updates under way for a registration from before the spec", func(c *client) {
		next := c.ask
		c.ask = func(op lwm2m.Operation, m coap.Message, done outcome) {
			if op != lwm2m.Register && op != lwm2m.Update {
				next(op, m, done)
				return
			}
			e := c.e
			next(lwm2m.Update, coap.Request(coap.POST, "/rd/earlier"), func(coap.Message, error) {
				if c.e == e {
					next(op, m, done)
				}
			})
		}
	})
	quirks.Variant("notifies-unconfirmed", "sends Non-confirmable notifications unless con=1", func(c *client) {
		c.notify = func(w *watch, m coap.Message) {
			if c.governing(w)[lwm2m.Confirmable] == 0 {
				m.Type = coap.NON
			}
			w.observer.Notify(m)
		}
	})
}
