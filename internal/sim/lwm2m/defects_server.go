package lwm2m

import (
	"bytes"
	"cmp"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// around changes the requests of an operation before the server sees them, and its responses after.
func (s *server) around(op lwm2m.Operation, before, after edit) {
	next := s.serve
	s.serve = func(p *peer, q *call) coap.Message {
		if q.Op == op && before != nil {
			q.m = before(q.m)
		}
		m := next(p, q)
		if q.Op == op && after != nil {
			m = after(m)
		}
		return m
	}
}

// refuse answers some requests of an operation with a code, and does nothing.
func (s *server) refuse(op lwm2m.Operation, code coap.Code, when func(*peer, *call) bool) {
	next := s.serve
	s.serve = func(p *peer, q *call) coap.Message {
		if q.Op == op && when(p, q) {
			return status(code)
		}
		return next(p, q)
	}
}

// rewrite changes the Bootstrap-Server's requests.
func (s *server) rewrite(op lwm2m.Operation, change edit) {
	next := s.ask
	s.ask = func(p *peer, q lwm2m.Request, m coap.Message, done outcome) {
		if q.Op == op {
			m = change(m)
		}
		next(p, q, m, done)
	}
}

func (s *server) rewriteObserve(change edit) {
	s.observe = func(p *peer, m coap.Message, notify outcome) *carrier.Observation {
		return p.e.Observe(change(m), notify)
	}
}

func refusing(op lwm2m.Operation, when func(coap.Message) bool) func(*server) {
	return func(s *server) { s.refuse(op, coap.BadRequest, func(_ *peer, q *call) bool { return when(q.m) }) }
}

func reading(op lwm2m.Operation, change edit) func(*server) {
	return func(s *server) { s.around(op, change, nil) }
}

func answering(op lwm2m.Operation, change edit) func(*server) {
	return func(s *server) { s.around(op, nil, change) }
}

func listsOthers(m coap.Message) bool {
	d, _ := lwm2m.ParseDirectory(m.Payload)
	for _, l := range d.Links {
		if _, known := model[l.Path.Object()]; !known {
			return true
		}
	}
	return false
}

// assume gives a request a parameter that it lacks.
func assume(name, value string) edit {
	return func(m coap.Message) coap.Message {
		if hasParameter(m, name) {
			return m
		}
		return query(name, name+"="+value)(m)
	}
}

func onlyKnownParameters(m coap.Message) coap.Message {
	r, _ := lwm2m.ParseRegistration(lwm2m.Update, &m)
	for _, name := range r.Unknown {
		m = query(name)(m)
	}
	return m
}

func serverDefects(quirks *sim.Quirks[server]) {
	defect, register, update := quirks.Defect, lwm2m.Register, lwm2m.Update

	defect("never-expires", "keeps a registration past its lifetime", "LWM2M10-5.3-1", func(s *server) { s.keep = func(*registration, time.Duration) {} })
	defect("update-does-not-renew", "counts a lifetime from the Register alone", "LWM2M10-5.3-2", func(s *server) {
		s.keep = func(r *registration, d time.Duration) {
			if r.expiry == nil {
				s.expireIn(r, d)
			}
		}
	})
	defect("ignores-new-lifetime", "ignores lt in an Update", "LWM2M10-5.3-7", reading(update, query("lt")))
	defect("refuses-sms", "does not know the parameter sms", "LWM2M10-5.3.1-9", refusing(register, func(m coap.Message) bool { return hasParameter(m, "sms") }))
	defect("refuses-queue-mode", "refuses a client that asks for Queue Mode", "LWM2M10-8.3-1 LWM2M12-6.2.1-1", refusing(register, func(m coap.Message) bool {
		r, _ := lwm2m.ParseRegistration(register, &m)
		return r.Queued()
	}))
	defect("takes-any-version", "registers a client of any version", "LWM2M10-5.3.1-10", func(s *server) { s.newest = "9.9" })
	defect("version-is-bad-request", "refuses a version with 4.00", "LWM2M10-8.5-4", answering(register, recode(coap.PreconditionFailed, coap.BadRequest)))
	defect("refuses-unknown-objects", "refuses a list with an object that it does not know", "LWM2M10-5.3.1-11 LWM2M10-5.3.2-5", func(s *server) {
		refusing(register, listsOthers)(s)
		refusing(update, listsOthers)(s)
	})
	defect("refuses-link-parameters", "refuses a link with a parameter", "LWM2M10-5.3.1-12", refusing(register, func(m coap.Message) bool {
		return bytes.Contains(m.Payload, []byte(">;"))
	}))
	defect("keeps-old-registration", "leaves a client's earlier registration standing", "LWM2M10-5.3.1-13", func(s *server) {
		s.around(register, func(m coap.Message) coap.Message { clear(s.byName); return m }, nil)
	})
	defect("keeps-old-address", "accepts an Update from a new address, and goes on using the old one", "LWM2M10-8.3-5", func(s *server) {
		s.follow = func(*connection, *registration) {}
	})
	defect("asks-first-address", "goes on using the address of a client's first Register", "LWM2M10-5.3.1-14", func(s *server) {
		first := map[string]*peer{}
		s.observe = func(p *peer, m coap.Message, notify outcome) *carrier.Observation {
			name := p.registrations[0].Endpoint
			first[name] = cmp.Or(first[name], p)
			return first[name].e.Observe(m, notify)
		}
	})
	defect("needs-update-parameters", "refuses an Update that changes nothing", "LWM2M10-5.3.2-6", refusing(update, func(m coap.Message) bool {
		return !m.Options.Has(coap.URIQuery) && len(m.Payload) == 0
	}))
	defect("keeps-deregistered", "confirms a De-register and does nothing", "LWM2M10-5.3.3-1", func(s *server) {
		s.refuse(lwm2m.Deregister, coap.Deleted, func(_ *peer, q *call) bool { return s.byLocation[q.m.Options.Path()] != nil })
	})
	defect("observes-once", "does not observe again when a client registers again", "LWM2M10-5.5.1-4", func(s *server) {
		met := map[string]bool{}
		s.greet = func(r *registration) {
			if !met[r.Endpoint] {
				met[r.Endpoint] = true
				s.observeAll(r)
			}
		}
	})
	defect("trusts-endpoint-name", "does not hold the endpoint name to the DTLS identity", "LWM2M10-7.1.5-1", func(s *server) {
		s.around(register, query("ep", "ep="+s.env.Settings[EndpointKey]), nil)
	})
	defect("lacks-ccm8", "has no TLS_PSK_WITH_AES_128_CCM_8, nor any other suite with CCM", "LWM2M10-7.1.7-1 LWM2M10-7.1.9-1", func(s *server) {
		s.listening = func(e *netem.Endpoint) { e.CipherSuite = PSKWithAES128CBCSHA256 }
	})
	defect("lacks-cbc", "has no TLS_PSK_WITH_AES_128_CBC_SHA256", "LWM2M10-7.1.7-2", func(s *server) {
		s.listening = func(e *netem.Endpoint) { e.CipherSuite = carrier.PSKWithAES128CCM8 }
	})
	defect("crossed-thresholds", "sets lt above gt", "LWM2M10-5.1.2-8", manages("gt=10&lt=50", "0"))
	defect("writes-dim", "tries to set the attribute dim", "LWM2M10-5.4.4-3", manages("dim=2", "0"))
	defect("free-arguments", "gives an Execute plain words as arguments", "LWM2M10-5.4.5-3", manages("pmin=1", "right now"))
	defect("no-blocks", "takes no body of more than one datagram", "LWM2M10-8.1-4", func(s *server) { s.config.MaxBody = 1024 })
	defect("drops-malformed", "sends no Reset for a malformed message", "LWM2M10-8.1-5", func(s *server) { s.Wrap(dropsMalformed) })
	defect("forgets-replies", "carries out a repeated request again", "LWM2M10-8.6.1-2", func(s *server) { s.Wrap(forgetsReplies) })
	defect("never-retransmits", "sends each request once", "LWM2M10-8.6.1-1", func(s *server) { s.config.Backoff = once })
	defect("asks-unconfirmed", "sends Non-confirmable requests", "LWM2M10-8.2-1 LWM2MTR-mapping-1", func(s *server) {
		s.rewriteObserve(unconfirmed)
	})
	defect("ignores-alternate-path", "asks at the root whatever the client registered", "LWM2M10-8.2.2-2", func(s *server) {
		s.greet = func(r *registration) { r.Objects.Root = ""; s.observeAll(r) }
	})
	defect("asks-all-at-once", "does not wait for one response before the next request", "LWM2M10-8.3-4", func(s *server) {
		s.config.Parameters.NStart = 8
		s.observe = func(p *peer, m coap.Message, notify outcome) *carrier.Observation {
			s.env.After(0, func() {
				for _, r := range p.registrations {
					r.busy = false
					r.advance()
				}
			})
			return p.e.Observe(m, notify)
		}
	})
	defect("location-elsewhere", "gives a location outside /rd", "LWM2M10-8.2.4-1", func(s *server) {
		locate := s.locate
		s.locate = func() string { return strings.Replace(locate(), "/rd/", "/clients/", 1) }
	})
	defect("update-is-created", "answers an Update with 2.01", "LWM2M10-8.2.4-4 LWM2M10-8.5-1 LWM2MTR-codes-1", answering(update, recode(coap.Changed, coap.Created)))
	defect("deregister-is-changed", "answers a De-register with 2.04", "LWM2M10-8.2.4-5", answering(lwm2m.Deregister, recode(coap.Deleted, coap.Changed)))
	defect("assumes-parameters", "registers a client that leaves out what is mandatory", "LWM2M10-8.5-2", func(s *server) {
		for _, fill := range []edit{assume("ep", "unnamed"), assume("lt", "86400"), assume("lwm2m", "1.0"), assumeObjects} {
			s.around(register, fill, nil)
		}
	})
	defect("assumes-profiles", "registers a client whose objects it cannot know", "LWM2M12-6.2.1-2", reading(register, assumeObjects))
	defect("ignores-unknown-parameters", "accepts parameters that no version defines", "LWM2M10-8.5-3 LWM2M10-8.5-7", func(s *server) {
		s.around(register, onlyKnownParameters, nil)
		s.around(update, onlyKnownParameters, nil)
	})
	defect("updates-anything", "confirms an Update of no registration", "LWM2M10-8.5-5", answering(update, recode(coap.NotFound, coap.Changed)))
	defect("deregisters-anything", "confirms a De-register of no registration", "LWM2M10-8.5-6", answering(lwm2m.Deregister, recode(coap.NotFound, coap.Deleted)))

	defect("send-refuses-unknown", "refuses a Send with a Resource that it does not know", "LWM2M12-6.4.6-3", refusing(lwm2m.Send, func(m coap.Message) bool {
		rs, _ := model.Content(&m, lwm2m.Path{})
		return len(rs.Filter(func(r lwm2m.Record) bool { _, known := model.Resource(r.Path); return !known })) > 0
	}))
	defect("send-takes-anything", "accepts a Send of objects that were not registered, and in any format", "LWM2M12-6.4.6-4", func(s *server) {
		s.refuse(lwm2m.Send, coap.Changed, func(*peer, *call) bool { return true })
	})
	defect("send-json-only", "reads no CBOR in a Send", "LWM2M12-7.5-3", refusing(lwm2m.Send, func(m coap.Message) bool {
		return !m.Options.Is(coap.ContentFormat, uint32(lwm2m.SenMLJSON))
	}))

	defect("never-finishes", "sends no Bootstrap-Finish", "LWM2M10-5.2.3.3-2", func(s *server) {
		next := s.ask
		s.ask = func(p *peer, q lwm2m.Request, m coap.Message, done outcome) {
			if q.Op != lwm2m.BootstrapFinish {
				next(p, q, m, done)
			}
		}
	})
	defect("finish-with-payload", "sends a Bootstrap-Finish with a payload", "LWM2M10-5.2.3.3-2", func(s *server) {
		s.rewrite(lwm2m.BootstrapFinish, func(m coap.Message) coap.Message {
			m.Payload = []byte("done")
			return m
		})
	})
	defect("bootstrap-is-created", "answers a Bootstrap-Request with 2.01", "LWM2M10-8.2.3-2", answering(lwm2m.BootstrapRequest, recode(coap.Changed, coap.Created)))
	defect("bootstraps-anybody", "bootstraps a client with no name", "LWM2M10-8.2.3-3", reading(lwm2m.BootstrapRequest, assume("ep", "unnamed")))
	defect("bootstraps-under-a-prefix", "puts a prefix before the paths that it writes", "LWM2M10-8.2.2-3", func(s *server) {
		s.rewrite(lwm2m.Write, func(m coap.Message) coap.Message { return m.With(coap.URI("/lwm2m" + m.Options.Path())...) })
	})
	defect("bootstraps-without-settings", "writes credentials and no Server Object Instance", "LWM2M10-5.2.2-1", func(s *server) {
		next := s.ask
		s.ask = func(p *peer, q lwm2m.Request, m coap.Message, done outcome) {
			if q.Op == lwm2m.Write && q.Path.Object() == lwm2m.ServerObject {
				done(status(coap.Changed), nil)
			} else {
				next(p, q, m, done)
			}
		}
	})
}

func assumeObjects(m coap.Message) coap.Message {
	if len(m.Payload) == 0 {
		m = m.With(lwm2m.Links.ContentFormat())
		m.Payload = []byte("</1/0>,</3/0>")
	}
	return m
}
