package mqtt

import (
	"errors"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// clientSends changes or, by returning false, drops the packets of one type that the client writes.
func clientSends[P mqtt.Packet](f func(*Client, P) bool) func(*ClientParts) {
	return func(p *ClientParts) { OnClientSend(p, f) }
}

// clientReceives is [clientSends] for the packets that it reads.
func clientReceives[P mqtt.Packet](f func(*Client, P) bool) func(*ClientParts) {
	return func(p *ClientParts) { onClientReceive(p, f) }
}

func clientResumes(f func(*Flow)) func(*ClientParts) {
	return func(p *ClientParts) {
		resume := p.Resume
		p.Resume = func(c *Client) { f(&c.Flow); resume(c) }
	}
}

func clientDropsAck(kind mqtt.Type) func(*ClientParts) {
	return clientSends(func(_ *Client, a *mqtt.Ack) bool { return a.Kind != kind })
}

func shimmed(wrap sim.Wrap) func(*ClientParts) { return func(p *ClientParts) { p.Wrap(wrap) } }

// clientVariants are the legal choices that clients make.
func clientVariants(q *sim.Quirks[ClientParts]) {
	q.Variant("closes-with-reset", "ends connections with a reset", shimmed(sim.ClosesWithReset))
	q.Variant("answers-late", "sends everything 200 ms late", shimmed(sim.Late(200*time.Millisecond)))
	q.Variant("starts-clean", "starts a new session on each connection", clientSends(func(_ *Client, c *mqtt.Connect) bool {
		c.CleanStart, c.Props = true, c.Props.Without(mqtt.SessionExpiry)
		return true
	}))
	oneInFlight := clientReceives(func(_ *Client, a *mqtt.Connack) bool {
		a.Props = a.Props.With(mqtt.Num(mqtt.ReceiveMaximum, 1))
		return true
	})
	q.Variant("one-in-flight", "publishes one message at a time", oneInFlight)
	q.Variant("repeats-itself", "publishes the same payload each time, one message after another, under the identifier 1", func(p *ClientParts) {
		p.NextID = func(*Client) uint16 { return 1 }
		oneInFlight(p)
		OnClientSend(p, func(_ *Client, m *mqtt.Publish) bool {
			if !strings.HasPrefix(m.Topic, "mqdrill/") { // behind an adapter, the payloads are not the client's to choose
				m.Payload = []byte("0")
			}
			return true
		})
	})
	q.Variant("leaves-after-a-message", "disconnects once it has acknowledged a message at QoS 1", clientSends(func(c *Client, a *mqtt.Ack) bool {
		if a.Kind == mqtt.PUBACK {
			c.After(0, c.Close)
		}
		return true
	}))
	q.Variant("labels-text", "gives its messages Payload Format Indicator 1", clientSends(func(c *Client, m *mqtt.Publish) bool {
		if utf8.Valid(m.Payload) && c.Server.MaximumPacketSize == 0 {
			m.Props = m.Props.With(mqtt.Num(mqtt.PayloadFormat, 1))
		}
		return true
	}), suite5)
	q.Variant("no-keep-alive", "turns Keep Alive off", clientSends(func(_ *Client, c *mqtt.Connect) bool { c.KeepAlive = 0; return true }))
	q.Variant("subscribes-at-qos1", "subscribes at QoS 1 at most", clientSends(func(_ *Client, s *mqtt.Subscribe) bool {
		s.Filters[0].QoS = mqtt.QoS1
		return true
	}))
	q.Variant("pings-before-connack", "sends PINGREQ without waiting for the CONNACK", clientSends(func(c *Client, p *mqtt.Connect) bool {
		c.write(p)
		if !p.Props.Has(mqtt.AuthMethod) {
			c.write(&mqtt.Pingreq{})
		}
		return false
	}))
	q.Variant("resends-on-timer", "resends an unacknowledged PUBLISH every second", clientResendOnTimer, suite311)
	q.Variant("acks-long-form", "spells out the reason code and the Property Length",
		clientSends(func(_ *Client, a *mqtt.Ack) bool { a.Form = mqtt.WithLength; return true }), suite5)
	q.Variant("uses-aliases", "gives its topic an alias where the server takes one", clientAliases(func(c *Client) uint16 { return min(c.Server.TopicAliasMaximum, 1) }), suite5)
}

var clientResendOnTimer = clientSends(func(c *Client, m *mqtt.Publish) bool {
	if d, again, port := c.Unacked[m.ID], *m, c.Port; d != nil {
		c.After(time.Second, func() {
			if again.Dup = true; c.Port == port && !d.finished && !d.Released {
				c.Write(c, &again)
			}
		})
	}
	return true
})

// clientAliases sets the alias that choose returns on each message, unless it is 0.
func clientAliases(choose func(*Client) uint16) func(*ClientParts) {
	return clientSends(func(c *Client, m *mqtt.Publish) bool {
		if alias := choose(c); alias > 0 && !m.Props.Has(mqtt.TopicAlias) {
			m.Props = m.Props.With(mqtt.Num(mqtt.TopicAlias, uint32(alias)))
		}
		return true
	})
}

// clientConnectionDefects are the defects in a client's connection.
func clientConnectionDefects(q *sim.Quirks[ClientParts]) {
	q.Defect("pings-first", "sends PINGREQ before CONNECT", "MQTT-3.1.0-1", clientSends(func(c *Client, _ *mqtt.Connect) bool { c.write(&mqtt.Pingreq{}); return true }))
	q.Defect("reserved-connect-flag", "sets the reserved flag of CONNECT", "MQTT-3.1.2-3",
		clientSends(func(_ *Client, p *mqtt.Connect) bool { p.FlipFlags = mqtt.FlagReserved; return true }))
	q.Defect("empty-persistent-id", "asks for a kept session without a client identifier", "mqtt311:MQTT-3.1.3-7",
		clientSends(func(_ *Client, p *mqtt.Connect) bool { p.ClientID, p.CleanStart = "", false; return true }))
	q.Defect("repeats-connect", "sends CONNECT again when the CONNACK is late", "MQTT-3.1.0-2", clientSends(func(c *Client, p *mqtt.Connect) bool {
		c.After(time.Second, func() {
			if !c.Up {
				c.write(p)
			}
		})
		return true
	}))
	q.Defect("pings-too-rarely", "pings at twice its Keep Alive", "mqtt311:MQTT-3.1.2-23 mqtt5:MQTT-3.1.2-20", clientReceives(func(c *Client, a *mqtt.Connack) bool {
		a.Props = a.Props.With(mqtt.Num(mqtt.ServerKeepAlive, 2*uint32(c.asked.KeepAlive)))
		return true
	}))
	q.Defect("keeps-discarded-session", "resends its messages although there is no session", "mqtt311:MQTT-3.1.2-6 mqtt5:MQTT-3.1.2-4 mqtt5:MQTT-3.2.2-5", func(p *ClientParts) { p.Forget = p.Resume })
	q.Defect("newline-in-topic", "leaves a line's end in the topic that it has read from a file", "MQTT-strings-1",
		clientSends(func(_ *Client, m *mqtt.Publish) bool { m.Topic = strings.TrimSuffix(m.Topic, "\n") + "\n"; return true }))
	q.Defect("latin-1-as-text", "labels Latin-1 as UTF-8", "mqtt5:MQTT-payload-1", clientSends(func(_ *Client, m *mqtt.Publish) bool {
		m.Props, m.Payload = m.Props.With(mqtt.Num(mqtt.PayloadFormat, 1)), []byte("21 \xb0C")
		return true
	}))
	q.Defect("stays-after-disconnect", "leaves the connection open after DISCONNECT", "mqtt311:MQTT-3.14.4-1 mqtt5:MQTT-3.14.4-2", shimmed(func(s *sim.Shim) { s.OnClose = func(bool) {} }))
	q.Defect("pings-after-disconnect", "sends PINGREQ after DISCONNECT", "mqtt311:MQTT-3.14.4-2 mqtt5:MQTT-3.14.4-1", clientSends(func(c *Client, p *mqtt.Disconnect) bool {
		c.write(p)
		c.write(&mqtt.Pingreq{})
		return false
	}))
	q.Defect("skips-illegal-packets", "passes over a packet that it cannot read, and goes on",
		"mqtt311:MQTT-1.5.3-1 mqtt311:MQTT-1.5.3-2 mqtt311:MQTT-2.2.2-2 mqtt311:MQTT-3.3.1-4 mqtt311:MQTT-4.8.0-1 mqtt5:MQTT-3.14.1-1 mqtt5:MQTT-errors-2", func(p *ClientParts) {
			p.Refuse = func(*Client, mqtt.Code, error) {}
		})
	const framing = "MQTT-6.0.0-2 mqtt311:MQTT-7.1.2-1 mqtt5:MQTT-4.2.0-1"
	q.Defect("needs-whole-packets", "loses its place when a packet comes in several reads", framing, shimmed(needsWholePackets))
	q.Defect("one-packet-per-read", "reads only the first of the packets that come together", framing, shimmed(clients.OnePacketPerRead))
	q.Defect("keeps-half-a-packet", "takes the start of a new connection for the rest of a packet that a cut has left unfinished", framing, shimmed(sim.KeepsHalfAPacket))
	q.Defect("loses-what-follows-connack", "drops the packets that come in one read with the CONNACK", "mqtt311:MQTT-7.1.2-1 mqtt5:MQTT-4.2.0-1", shimmed(func(s *sim.Shim) {
		var withConnack bool
		s.OnReceive = func(packet []byte) {
			withConnack = withConnack && s.Port.Info().MergedIn
			if !withConnack {
				s.Peer.Receive(packet)
			}
			withConnack = withConnack || mqtt.TypeOf(packet) == mqtt.CONNACK
		}
	}))
	q.Defect("heard-is-alive", "sends no PINGREQ while messages keep coming", "mqtt311:MQTT-3.1.2-23 mqtt5:MQTT-3.1.2-20",
		shimmed(clients.HeardIsAlive(func(packet []byte) bool { return mqtt.TypeOf(packet) == mqtt.PINGREQ })))
	q.Defect("never-misses-connack", "waits for the CONNACK for ever", "MQTT-connack-1", clientSends(func(c *Client, _ *mqtt.Connect) bool {
		c.timer.Stop()
		return true
	}))
	q.Defect("never-misses-pingresp", "stays on a connection whose PINGREQs go unanswered", "MQTT-pingresp-1", clientSends(func(c *Client, _ *mqtt.Pingreq) bool {
		c.pinged = false
		return true
	}))
	q.Defect("accepts-text-frames", "takes packets in WebSocket text frames", "MQTT-6.0.0-1", shimmed(acceptsText))
	q.Defect("sends-text-frames", "sends packets in WebSocket text frames", "MQTT-6.0.0-1", shimmed(func(s *sim.Shim) { s.Port.Info().TextOut = true }))
	q.Defect("old-subprotocol", `offers only the WebSocket subprotocol "mqttv3.1"`, "MQTT-6.0.0-3", shimmed(func(s *sim.Shim) { s.Port.Info().Offered = []string{"mqttv3.1"} }))
}

// clientHandshakeDefects are the defects in a client's handshakes.
func clientHandshakeDefects(q *sim.Quirks[ClientParts]) {
	q.Defect("dup-at-qos0", "sets DUP at QoS 0", "MQTT-3.3.1-2", clientSends(func(_ *Client, m *mqtt.Publish) bool { return dupAtQoS0(m) }))
	q.Defect("always-sets-dup", "sets DUP on a first transmission", startsWithNoDup, func(p *ClientParts) {
		OnClientSend(p, func(_ *Client, c *mqtt.Connect) bool { c.CleanStart = true; return true })
		OnClientSend(p, func(_ *Client, m *mqtt.Publish) bool { m.Dup = m.QoS > mqtt.QoS0; return true })
	})
	q.Defect("reuses-packet-ids", "sends every message under the identifier 1", "MQTT-4.3.2-1 mqtt311:MQTT-2.3.1-2 mqtt5:MQTT-2.2.1-3", func(p *ClientParts) {
		p.NextID = func(*Client) uint16 { return 1 }
	})
	q.Defect("no-pubrel", "never sends PUBREL", releases, clientDropsAck(mqtt.PUBREL))
	q.Defect("never-resends", "forgets its unacknowledged messages when a connection ends", resendsAll, clientResumes(abandon))
	q.Defect("drops-dup-flag", "resends a PUBLISH with DUP 0", "MQTT-3.3.1-1", clientSends(func(_ *Client, m *mqtt.Publish) bool { return withoutDup(m) }))
	q.Defect("resends-under-new-ids", "resends a PUBLISH under another identifier", "MQTT-4.4.0-1 mqtt311:MQTT-2.3.1-3", clientResumes(renumber))
	q.Defect("restarts-from-publish", "resends the PUBLISH in place of the PUBREL", staysReleased, clientResumes(unrelease))
	q.Defect("ignores-pubcomp", "keeps a message after its PUBCOMP, and resends it from the start", staysReleased, func(p *ClientParts) {
		onClientReceive(p, func(_ *Client, a *mqtt.Ack) bool { return a.Kind != mqtt.PUBCOMP })
		clientResumes(unrelease)(p)
	})
	q.Defect("resends-in-reverse", "resends its messages newest first", "MQTT-4.6.0-1", func(p *ClientParts) {
		resume := p.Resume
		p.Resume = func(c *Client) { resume(c); slices.Reverse(c.Queue) }
	})
	q.Defect("retries-while-connected", "resends an unacknowledged PUBLISH every second, as 3.1.1 allowed", "mqtt5:MQTT-4.4.0-1", clientResendOnTimer)

	q.Defect("no-puback", "never sends PUBACK", "mqtt311:MQTT-4.3.2-2 mqtt5:MQTT-4.3.2-4", clientDropsAck(mqtt.PUBACK))
	q.Defect("no-pubcomp", "never sends PUBCOMP", completes, clientDropsAck(mqtt.PUBCOMP))
	q.Defect("no-pubcomp-for-unknown-id", "ignores a PUBREL that it has already answered", completes,
		clientSends(func(_ *Client, a *mqtt.Ack) bool { return a.Kind != mqtt.PUBCOMP || a.Code == mqtt.Success }))
	q.Defect("ignores-resent-publish", "ignores a PUBLISH that has DUP 1", "mqtt311:MQTT-4.3.2-2 mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.2-4 mqtt5:MQTT-4.3.3-8",
		clientReceives(func(_ *Client, m *mqtt.Publish) bool { return !m.Dup }))
	q.Defect("ignores-unsolicited", "does not acknowledge a message that matches none of its filters", "MQTT-4.5.0-2", func(p *ClientParts) {
		var filters []mqtt.Subscription
		OnClientSend(p, func(_ *Client, s *mqtt.Subscribe) bool { filters = append(filters, s.Filters...); return true })
		onClientReceive(p, func(_ *Client, m *mqtt.Publish) bool {
			return slices.ContainsFunc(filters, func(f mqtt.Subscription) bool { return mqtt.Match(f.Filter, m.Topic) })
		})
	})
	q.Defect("acks-out-of-order", "acknowledges on two workers, one a little slower than the other", "MQTT-4.6.0-2 MQTT-4.6.0-3 MQTT-4.6.0-4",
		clientSends(func(c *Client, a *mqtt.Ack) bool {
			c.After(time.Duration(a.ID%2)*time.Millisecond, func() { c.write(a) })
			return false
		}))
}

// clientDefects5 are the defects of a 5.0 client.
func clientDefects5(q *sim.Quirks[ClientParts]) {
	ignores := func(id mqtt.PropertyID) func(*ClientParts) {
		return clientReceives(func(_ *Client, a *mqtt.Connack) bool { a.Props = a.Props.Without(id); return true })
	}
	q.Defect("ignores-maximum-qos", "takes no notice of Maximum QoS", "mqtt5:MQTT-3.2.2-11", ignores(mqtt.MaximumQoS))
	q.Defect("ignores-retain-available", "takes no notice of Retain Available", "mqtt5:MQTT-3.2.2-14", ignores(mqtt.RetainAvailable))
	q.Defect("ignores-packet-size", "takes no notice of Maximum Packet Size", "mqtt5:MQTT-3.2.2-15", ignores(mqtt.MaximumPacketSize))
	q.Defect("ignores-server-keep-alive", "takes no notice of Server Keep Alive", "mqtt5:MQTT-3.1.2-21 mqtt5:MQTT-3.2.2-21", ignores(mqtt.ServerKeepAlive))
	q.Defect("ignores-receive-maximum", "takes no notice of Receive Maximum", "mqtt5:MQTT-3.3.4-7 mqtt5:MQTT-4.9.0-1 mqtt5:MQTT-4.9.0-2", ignores(mqtt.ReceiveMaximum))
	q.Defect("ignores-session-present", "carries on with a session that it does not have", "mqtt5:MQTT-3.2.2-4",
		clientReceives(func(c *Client, a *mqtt.Connack) bool {
			a.SessionPresent = a.SessionPresent && !c.asked.CleanStart
			return true
		}))
	q.Defect("aliases-past-maximum", "uses an alias one above the server's maximum", "mqtt5:MQTT-3.2.2-17 mqtt5:MQTT-3.2.2-18 mqtt5:MQTT-3.3.2-9",
		clientAliases(func(c *Client) uint16 { return c.Server.TopicAliasMaximum + 1 }))
	q.Defect("alias-limit-off-by-one", "refuses the highest alias that it has offered to take", "mqtt5:MQTT-3.3.2-10", clientReceives(func(c *Client, m *mqtt.Publish) bool {
		highest := m.Props.Num(mqtt.TopicAlias, 0) == c.asked.Props.Num(mqtt.TopicAliasMaximum, 1)
		if highest {
			c.Refuse(c, mqtt.TopicAliasInvalid, errors.New("the alias is too high"))
		}
		return !highest
	}))
	q.Defect("stalls-at-receive-maximum", "holds its acknowledgements back while it may not publish", "mqtt5:MQTT-3.3.4-8 mqtt5:MQTT-4.9.0-3", func(p *ClientParts) {
		var held []mqtt.Packet
		OnClientSend(p, func(c *Client, a *mqtt.Ack) bool {
			full := a.Kind == mqtt.PUBACK && c.flying >= int(c.Server.ReceiveMaximum)
			if full {
				held = append(held, a)
			}
			return !full
		})
		onClientReceive(p, func(c *Client, _ *mqtt.Ack) bool {
			for _, a := range held {
				c.write(a)
			}
			held = nil
			return true
		})
	})
	q.Defect("resends-refused", "keeps a message that was refused, and resends it", "mqtt5:MQTT-4.4.0-2", clientReceives(func(_ *Client, a *mqtt.Ack) bool { return !a.Code.Failed() }))
	q.Defect("nonzero-is-failure", "takes any reason code but 0 for a refusal", "mqtt5:MQTT-4.3.3-4", clientReceives(func(_ *Client, a *mqtt.Ack) bool {
		if a.Code != mqtt.Success {
			a.Code = mqtt.UnspecifiedError
		}
		return true
	}))
	q.Defect("auth-unasked", "sends AUTH although its CONNECT names no method", "mqtt5:MQTT-4.12.0-7", clientReceives(func(c *Client, _ *mqtt.Connack) bool {
		c.write(&mqtt.Auth{Code: mqtt.Reauthenticate, Props: mqtt.Properties{mqtt.Text(mqtt.AuthMethod, "token")}})
		return true
	}))
	q.Defect("answers-with-reauthenticate", "answers a challenge with the code 0x19", "mqtt5:MQTT-4.12.0-3",
		clientSends(func(_ *Client, a *mqtt.Auth) bool { a.Code = mqtt.Reauthenticate; return true }))
	q.Defect("pings-while-authenticating", "sends PINGREQ before its authentication is complete", "mqtt5:MQTT-3.1.2-30",
		clientSends(func(c *Client, _ *mqtt.Auth) bool { c.write(&mqtt.Pingreq{}); return true }))
}
