package mqtt

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// variants are the legal choices that brokers of either version make.
func variants(q *sim.Quirks[Parts]) {
	q.Variant("closes-with-reset", "ends connections with a reset", func(p *Parts) { p.Wrap(sim.ClosesWithReset) })
	q.Variant("answers-late", "sends everything 200 ms late", func(p *Parts) { p.Wrap(sim.Late(200 * time.Millisecond)) })
	q.Variant("routes-late", "routes and retains a message over a second after acknowledging it", func(p *Parts) {
		publish := p.Publish
		p.Publish = func(m *Message) bool {
			p.Broker.After(1200*time.Millisecond, func() { publish(m) })
			return true
		}
	})
	q.Variant("closes-late", "answers pings for a moment before its close over an illegal packet takes effect", func(p *Parts) {
		refuse := p.Refuse
		p.Refuse = func(c *Conn, code mqtt.Code) {
			if c.Session == nil || code != mqtt.MalformedPacket {
				refuse(c, code)
				return
			}
			p.Broker.After(100*time.Millisecond, func() { refuse(c, code) })
		}
	})
	q.Variant("copy-per-subscription", "sends a copy of a message for each subscription that it matches", func(p *Parts) {
		route := p.Route
		p.Route = func(m *Message, matches []*Subscription) {
			for i := range matches {
				route(m, matches[i:i+1])
			}
		}
	})
	q.Variant("forwards-at-pubrel", "passes a QoS 2 message on only at its PUBREL", forwardAtPubrel)
	q.Variant("grants-qos1", "grants subscriptions QoS 1 at most", grantAtMost(mqtt.QoS1))
	q.Variant("grants-qos0", "grants subscriptions only QoS 0", grantAtMost(mqtt.QoS0), suite311)
	q.Variant("publish-before-suback", "sends retained messages before the SUBACK", func(p *Parts) {
		var held *mqtt.Suback
		write := p.Write
		OnSend(p, func(_ *Conn, ack *mqtt.Suback) bool { held = ack; return false })
		around(p, func(c *Conn, _ *mqtt.Subscribe, handle func()) {
			held = nil
			handle()
			if held != nil {
				write(c, held)
			}
		})
	})
	q.Variant("queues-qos0", "keeps QoS 0 messages for a client that is away", func(p *Parts) { p.QueueQoS0 = true })
	q.Variant("one-in-flight", "sends a client one message at a time", func(p *Parts) { p.Window = 1 })
	q.Variant("lax-keep-alive", "drops a silent client 5 s late", func(p *Parts) {
		p.Retime(KeepAliveTimer, func(d time.Duration) time.Duration { return d + 5*time.Second })
	})
	q.Variant("redelivers-late", "takes 30 s to resend after a reconnection", redeliverLate)
	q.Variant("admits-anyone", "asks for no credentials", func(p *Parts) {
		p.Authenticate = func(*Conn, sim.Login) mqtt.Code { return mqtt.Success }
	})
	q.Variant("snubs-strangers", "closes on a wrong login without a CONNACK", sends(func(_ *Conn, a *mqtt.Connack) bool {
		return a.Code != mqtt.RefusedCredentials && a.Code != mqtt.BadUsernameOrPassword
	}))
	q.Variant("strict-client-ids", "allows only the client identifiers that it must", receives(func(c *Conn, p *mqtt.Connect) bool {
		odd := func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) }
		allowed := p.ClientID != "" && len(p.ClientID) <= 23 && !strings.ContainsFunc(p.ClientID, odd)
		if !allowed {
			c.Broker.Refuse(c, mqtt.ClientIDNotValid)
		}
		return allowed
	}))
	q.Variant("reserves-dollar-topics", "routes no client's message on a topic that starts with $",
		publishes(func(m *Message) bool { return !strings.HasPrefix(m.Topic, "$") }))
	q.Variant("declines-bad-filters", "answers an ill-formed filter with a failure code", func(p *Parts) {
		overlook(p, "MQTT-4.7.1-2 mqtt311:MQTT-4.7.1-3 mqtt5:MQTT-4.7.1-1")
		authorize := p.Authorize
		p.Authorize = func(s *Session, a Access, topic string) bool {
			return (a != Subscribing || mqtt.V311.CheckFilter(topic) == nil) && authorize(s, a, topic)
		}
	})

	q.Variant("acks-long-form", "spells out the reason code and the Property Length",
		sends(func(_ *Conn, a *mqtt.Ack) bool { a.Form = mqtt.WithLength; return true }), suite5)
	q.Variant("closes-without-disconnect", "gives no reason when it closes a connection", func(p *Parts) {
		OnSend(p, func(*Conn, *mqtt.Disconnect) bool { return false })
	}, suite5)

	q.Variant("refuses-wildcards", "refuses every filter that has a wildcard", func(p *Parts) { p.NoWildcards = true }, suite311)
	q.Variant("resends-on-timer", "resends an unacknowledged PUBLISH every second", resendOnTimer, suite311)
	q.Variant("repeats-qos1", "delivers each QoS 1 message twice", func(p *Parts) {
		deliver := p.Deliver
		p.Deliver = func(s *Session, d *Delivery) {
			if again := *d; d.QoS == mqtt.QoS1 {
				defer deliver(s, &again)
			}
			deliver(s, d)
		}
	}, suite311)
	q.Variant("closes-on-denial", "closes over a topic that a client may not use", func(p *Parts) {
		authorize := p.Authorize
		p.Authorize = func(s *Session, a Access, topic string) bool {
			allowed := authorize(s, a, topic)
			if !allowed && a != Receiving && s.Conn != nil {
				p.Close(s.Conn)
			}
			return allowed
		}
	}, suite311)

	q.Variant("repeats-pubrec", "repeats the PUBREC of each unreleased message when a session resumes", resumes(func(c *Conn) {
		for _, id := range slices.Sorted(maps.Keys(c.Session.Received)) {
			c.send(&mqtt.Ack{Kind: mqtt.PUBREC, ID: id})
		}
	}))
	q.Variant("paces-queue", "sends a returning client its queue one message every 10 s", paceQueue)
	q.Variant("small-packets", "takes no packet over 256 bytes, which it can state only in 5.0", func(p *Parts) { p.MaximumPacketSize = 256 })
	q.Variant("limits-keep-alive", "refuses a Keep Alive of over 30 s", refusesKeepAlive(func(n uint16) bool { return n == 0 || n > 30 }))
	q.Variant("needs-long-keep-alive", "refuses a Keep Alive of under 10 s", refusesKeepAlive(func(n uint16) bool { return n < 10 }))
	q.Variant("plain-topics", "does not authorise topics that have spaces or dots", func(p *Parts) {
		authorize := p.Authorize
		p.Authorize = func(s *Session, a Access, topic string) bool {
			return !strings.ContainsAny(topic, " .") && authorize(s, a, topic)
		}
	})
	q.Variant("closes-on-odd-topics", "closes on a PUBLISH whose topic has a space, a dot or a character that is not ASCII", receives(func(c *Conn, m *mqtt.Publish) bool {
		odd := strings.ContainsFunc(m.Topic, func(r rune) bool { return r == ' ' || r == '.' || r > unicode.MaxASCII })
		if odd {
			c.Broker.Refuse(c, mqtt.TopicNameInvalid)
		}
		return !odd
	}))
}

func grantAtMost(qos mqtt.QoS) func(*Parts) {
	return receives(func(_ *Conn, p *mqtt.Subscribe) bool {
		for i := range p.Filters {
			p.Filters[i].QoS = min(p.Filters[i].QoS, qos)
		}
		return true
	})
}

func forwardAtPubrel(p *Parts) {
	type key struct {
		*Session
		id uint16
	}
	held, current, publish := map[key]*Message{}, key{}, p.Publish
	p.Publish = func(m *Message) bool {
		if current.Session == nil {
			return publish(m)
		}
		held[current] = m
		return true
	}
	around(p, func(c *Conn, m *mqtt.Publish, handle func()) {
		if m.QoS == mqtt.QoS2 && !c.Ended && c.checkPublish(m) == mqtt.Success {
			current = key{c.Session, m.ID}
		}
		handle()
		current = key{}
	})
	around(p, func(c *Conn, a *mqtt.Ack, handle func()) {
		if k := (key{c.Session, a.ID}); a.Kind == mqtt.PUBREL && held[k] != nil {
			m := held[k]
			delete(held, k)
			publish(m)
		}
		handle()
	})
}

// redeliverLate holds newer messages back too, so that they stay in order.
func redeliverLate(p *Parts) {
	held, write := map[*Conn][]mqtt.Packet{}, p.Write
	resumes(func(c *Conn) {
		if len(c.Session.Unacked) > 0 {
			held[c] = []mqtt.Packet{}
			p.Broker.After(30*time.Second, func() {
				for _, packet := range held[c] {
					write(c, packet)
				}
				delete(held, c)
			})
		}
	})(p)
	p.Write = func(c *Conn, packet mqtt.Packet) {
		if t := packet.Type(); held[c] != nil && (t == mqtt.PUBLISH || t == mqtt.PUBREL) {
			held[c] = append(held[c], packet)
		} else {
			write(c, packet)
		}
	}
}

func resendOnTimer(p *Parts) {
	OnSend(p, func(c *Conn, m *mqtt.Publish) bool {
		if d, again := c.Session.Unacked[m.ID], *m; d != nil {
			p.Broker.After(time.Second, func() {
				if again.Dup = true; !c.Ended && !d.finished && !d.Released {
					p.Write(c, &again)
				}
			})
		}
		return true
	})
}

// overlook makes the broker act on what it can read of a packet that breaks one of the rules.
func overlook(p *Parts, rules string) {
	decode := p.Decode
	p.Decode = func(c *Conn, data []byte) (mqtt.Packet, error) {
		packet, err := decode(c, data)
		if packet != nil && codec.RuleOf(err) != "" && cites(c.Version, err, rules) {
			err = nil
		}
		if m, ok := packet.(*mqtt.Publish); ok {
			m.QoS = min(m.QoS, mqtt.QoS2)
		} else if login, ok := packet.(*mqtt.Connect); ok && login.Will != nil {
			login.Will.QoS = min(login.Will.QoS, mqtt.QoS2)
		}
		return packet, err
	}
}

// refusesKeepAlive turns a CONNECT away over its Keep Alive, for which there is no code: 3.1.1's is that of a rejected identifier.
func refusesKeepAlive(refuses func(seconds uint16) bool) func(*Parts) {
	return receives(func(c *Conn, p *mqtt.Connect) bool {
		if refuses(p.KeepAlive) {
			c.Broker.Refuse(c, mqtt.ClientIDNotValid)
		}
		return !c.Ended
	})
}

// paceQueue holds newer messages behind those that were queued, so that they stay in order.
func paceQueue(p *Parts) {
	backlog, deliver := map[*Session][]*Delivery{}, p.Deliver
	p.Deliver = func(s *Session, d *Delivery) {
		if away := s.Conn == nil && d.QoS > mqtt.QoS0; away || len(backlog[s]) > 0 {
			backlog[s] = append(backlog[s], d)
		} else {
			deliver(s, d)
		}
	}
	resumes(func(c *Conn) {
		var next func()
		next = func() {
			if s := c.Session; !c.Ended && len(backlog[s]) > 0 {
				d := backlog[s][0]
				backlog[s] = backlog[s][1:]
				pause := 10 * time.Second
				if d.Props.Has(mqtt.MessageExpiry) || !c.Client.Fits(d.publish()) { // it may not be sent
					pause = 0
				}
				deliver(s, d)
				p.Broker.After(pause, next)
			}
		}
		p.Broker.After(0, next)
	})(p)
}
