package mqtt

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// leniencyDefects are the defects in what a broker accepts. Each lets through what the decoder refuses under
// some rules, which breaks those and the duties that call on the broker to enforce them.
func leniencyDefects(q *sim.Quirks[Parts]) {
	for _, d := range []struct{ name, what, rules, duties string }{
		{"ill-formed-utf8", "strings that are not UTF-8", "mqtt311:MQTT-1.5.3-1 mqtt5:MQTT-1.5.4-1",
			"MQTT-3.1.3-4 MQTT-3.1.3-11 MQTT-3.1.4-1 mqtt311:MQTT-3.1.3-10 mqtt5:MQTT-3.1.3-12 mqtt5:MQTT-4.13.1-1"},
		{"null-characters", "U+0000 in a string", "mqtt311:MQTT-1.5.3-2 mqtt5:MQTT-1.5.4-2", "MQTT-4.7.3-2"},
		{"reserved-flags", "any flags in a fixed header", "MQTT-3.6.1-1 MQTT-3.8.1-1 MQTT-3.10.1-1 mqtt311:MQTT-2.2.2-1 mqtt5:MQTT-2.1.3-1", "mqtt311:MQTT-2.2.2-2"},
		{"flagged-disconnect", "a DISCONNECT with any flags", "MQTT-3.14.1-1", ""},
		{"zero-ids", "the packet identifier 0", "mqtt311:MQTT-2.3.1-1 mqtt5:MQTT-2.2.1-3", ""},
		{"any-protocol-name", "any protocol name", "MQTT-3.1.2-1", ""},
		{"any-protocol-level", "any protocol level", "MQTT-3.1.2-2", ""},
		{"odd-connect-flags", "Connect Flags that contradict each other",
			`MQTT-3.1.2-3 MQTT-3.1.2-13 mqtt311:MQTT-3.1.2-14 mqtt311:MQTT-3.1.2-15 mqtt311:MQTT-3.1.2-22 mqtt5:MQTT-3.1.2-11 mqtt5:MQTT-3.1.2-12`, "mqtt311:MQTT-3.1.2-11"},
		{"short-connect", "a CONNECT that lacks fields", "MQTT-3.1.2-9 MQTT-3.1.2-19 MQTT-3.1.3-3 mqtt311:MQTT-3.1.2-21 mqtt5:MQTT-3.1.2-17", ""},
		{"long-connect", "a CONNECT with fields that its flags do not announce", "MQTT-3.1.2-18 mqtt311:MQTT-3.1.2-20 mqtt5:MQTT-3.1.2-16", "mqtt311:MQTT-3.1.2-11 mqtt5:MQTT-3.1.4-1"},
		{"empty-persistent-id", "an empty client identifier for a kept session", "mqtt311:MQTT-3.1.3-7", "mqtt311:MQTT-3.1.3-8"},
		{"odd-publish-flags", "QoS 3, and DUP at QoS 0", "MQTT-3.3.1-2 MQTT-3.3.1-4", ""},
		{"overrunning-topics", "a topic or filter that runs past its packet", "MQTT-3.3.2-1 MQTT-3.8.3-1 MQTT-3.10.3-1", ""},
		{"wildcard-topics", "wildcards in a topic name", "MQTT-3.3.2-2 mqtt311:MQTT-4.7.1-1 mqtt5:MQTT-4.7.0-1", ""},
		{"empty-requests", "a SUBSCRIBE or UNSUBSCRIBE with no filter", "MQTT-3.10.3-2 mqtt311:MQTT-3.8.3-3 mqtt5:MQTT-3.8.3-2", ""},
		{"odd-options", "any subscription options", "mqtt311:MQTT-3.8.3-4 mqtt5:MQTT-3.8.3-5 mqtt5:MQTT-4.13.1-1", ""},
		{"bad-filters", "misplaced wildcards and empty topics", "MQTT-4.7.1-2 MQTT-4.7.3-1 mqtt311:MQTT-4.7.1-3 mqtt5:MQTT-4.7.1-1", ""},
	} {
		q.Defect("accepts-"+d.name, "accepts "+d.what, d.rules+" "+d.duties, func(p *Parts) { overlook(p, d.rules) })
	}

	q.Defect("skips-illegal-packets", "passes over a packet that it cannot read, and goes on",
		"MQTT-3.14.1-1 mqtt311:MQTT-4.8.0-1 mqtt311:MQTT-1.5.3-1 mqtt5:MQTT-4.13.1-1", func(p *Parts) {
			decode := p.Decode
			p.Decode = func(c *Conn, data []byte) (mqtt.Packet, error) {
				packet, err := decode(c, data)
				if err != nil && c.Session != nil {
					return mqtt.Raw(nil), nil
				}
				return packet, err
			}
			OnReceive(p, func(*Conn, mqtt.Raw) bool { return false })
		})
}

// streamDefects are the defects in the use of the stream, and of WebSocket.
func streamDefects(q *sim.Quirks[Parts]) {
	q.Defect("needs-whole-packets", "loses its place when a packet comes in several reads", framingRules, func(p *Parts) { p.Wrap(needsWholePackets) })
	q.Defect("one-packet-per-read", "reads only the first of the packets that come together", "MQTT-6.0.0-2 MQTT-3.8.4-1 mqtt311:MQTT-7.1.1-1 mqtt5:MQTT-4.2.0-1",
		func(p *Parts) { p.Wrap(clients.OnePacketPerRead) })
	q.Defect("accepts-text-frames", "takes packets in WebSocket text frames", "MQTT-6.0.0-1", func(p *Parts) { p.Wrap(acceptsText) })
	q.Defect("old-subprotocol", `knows only the WebSocket subprotocol "mqttv3.1"`, "MQTT-6.0.0-4", func(p *Parts) { p.Subprotocols = []string{"mqttv3.1"} })
	q.Defect("busy-needs-whole-packets", "reads only every 300 ms, and loses its place when a packet comes in several reads", framingRules, func(p *Parts) {
		const busy = 300 * time.Millisecond
		p.Wrap(sim.Late(busy))
		p.Wrap(func(s *sim.Shim) {
			screen(s, func() bool {
				apart := s.Port.Info().SplitIn && s.Port.Info().SplitOver >= busy
				if apart {
					s.Port.Close()
				}
				return !apart
			})
		})
	})
}

const framingRules = "MQTT-6.0.0-2 mqtt311:MQTT-7.1.1-1 mqtt5:MQTT-4.2.0-1"

func screen(s *sim.Shim, lets func() bool) {
	receive := s.OnReceive
	s.OnReceive = func(packet []byte) {
		if lets() {
			receive(packet)
		}
	}
}

func needsWholePackets(s *sim.Shim) {
	screen(s, func() bool {
		if s.Port.Info().SplitIn {
			s.Port.Close()
		}
		return !s.Port.Info().SplitIn
	})
}

func acceptsText(s *sim.Shim) { screen(s, func() bool { s.Port.Info().TextIn = false; return true }) }

// connectDefects are the defects in opening a connection.
func connectDefects(q *sim.Quirks[Parts]) {
	q.Defect("no-connack", "accepts a client without a CONNACK", "mqtt311:MQTT-3.1.4-4 mqtt5:MQTT-3.1.4-5", sends(func(_ *Conn, a *mqtt.Connack) bool { return a.Code != mqtt.Success }))
	q.Defect("greets-before-connack", "sends a message before the CONNACK", "MQTT-3.2.0-1", sends(func(c *Conn, _ *mqtt.Connack) bool {
		c.write(&mqtt.Publish{Topic: "welcome/" + c.Login.ClientID})
		return true
	}))
	q.Defect("leaves-closing-to-the-client", "keeps a connection open after its DISCONNECT", "MQTT-disconnect-1",
		receives(func(c *Conn, _ *mqtt.Disconnect) bool { c.Will = nil; return false }))
	q.Defect("vague-reasons", "gives Unspecified error as its reason for every DISCONNECT", "mqtt5:MQTT-errors-1",
		sends(func(_ *Conn, d *mqtt.Disconnect) bool { d.Code = mqtt.UnspecifiedError; return true }))
	q.Defect("two-connacks", "sends its CONNACK twice", "mqtt5:MQTT-3.2.0-2", sends(func(c *Conn, a *mqtt.Connack) bool { c.write(a); return true }))
	q.Defect("connack-reserved-flags", "sets a reserved bit in CONNACK", "mqtt311:MQTT-acknowledge-flags-1 mqtt5:MQTT-3.2.2-1", sends(func(c *Conn, a *mqtt.Connack) bool {
		data := c.Version.Encode(a)
		mqtt.Body(data)[0] |= 0x80
		c.write(mqtt.Raw(data))
		return false
	}))
	q.Defect("serves-before-connect", "answers requests from a client that has not logged in", "MQTT-3.1.0-1 mqtt311:MQTT-4.8.0-1 mqtt5:MQTT-4.13.1-1", func(p *Parts) {
		OnReceive(p, func(c *Conn, _ *mqtt.Pingreq) bool { c.write(&mqtt.Pingresp{}); return false })
		OnReceive(p, func(c *Conn, s *mqtt.Subscribe) bool {
			if c.Connect == nil {
				c.write(&mqtt.Suback{ID: s.ID, Codes: make([]mqtt.Code, len(s.Filters))})
			}
			return c.Connect != nil
		})
	})
	q.Defect("ignores-second-connect", "passes over a second CONNECT", "MQTT-3.1.0-2", receives(func(c *Conn, _ *mqtt.Connect) bool { return c.Connect == nil }))
	q.Defect("short-client-ids", "allows client identifiers of 22 characters at most", "MQTT-3.1.3-5", func(p *Parts) {
		authenticate := p.Authenticate
		p.Authenticate = func(c *Conn, login sim.Login) mqtt.Code {
			if len(login.ClientID) > 22 {
				return mqtt.ClientIDNotValid
			}
			return authenticate(c, login)
		}
	})
	q.Defect("shares-empty-client-id", "takes all clients without an identifier for one", "MQTT-3.1.3-6", func(p *Parts) {
		p.AssignID = func() string { return "anonymous" }
	})
	q.Defect("lingers-after-refusal", "goes on answering pings after it has refused a CONNECT", "mqtt311:MQTT-3.1.3-9 mqtt311:MQTT-3.2.2-5 mqtt5:MQTT-3.1.3-8 mqtt5:MQTT-3.1.4-2 mqtt5:MQTT-3.2.2-7", func(p *Parts) {
		closeConn := p.Close
		p.Close = func(c *Conn) {
			if c.Session != nil {
				closeConn(c)
			}
		}
		OnReceive(p, func(c *Conn, _ *mqtt.Pingreq) bool { c.write(&mqtt.Pingresp{}); return false })
	})
	q.Defect("refusal-shows-session", "sets Session Present in a refusal", "mqtt311:MQTT-3.2.2-4 mqtt5:MQTT-3.2.2-6", sends(func(c *Conn, a *mqtt.Connack) bool {
		a.SessionPresent = a.SessionPresent || a.Code != mqtt.Success && c.Broker.Lookup(c.front, c.Login.ClientID) != nil
		return true
	}))
	q.Defect("reserved-return-code", "refuses a login with a return code of its own", "mqtt311:MQTT-3.2.2-6", sends(func(_ *Conn, a *mqtt.Connack) bool {
		if a.Code == mqtt.RefusedCredentials {
			a.Code = 6
		}
		return true
	}))
	q.Defect("reads-on-after-refusal", "routes a PUBLISH that came behind a refused CONNECT", "mqtt311:MQTT-3.1.4-5 mqtt5:MQTT-3.1.4-6", func(p *Parts) {
		p.Wrap(func(s *sim.Shim) {
			sim.Late(time.Millisecond)(s)
			receive, end, ending := s.OnReceive, s.OnClose, false
			s.OnClose = func(reset bool) { ending = true; end(reset) }
			s.OnReceive = func(data []byte) {
				packet, err := preferredVersion(s.Env).Decode(codec.Client, data)
				if m, ok := packet.(*mqtt.Publish); ok && err == nil && ending {
					p.Publish(newMessage(m.Topic, m.Payload, m.QoS, false))
				}
				receive(data)
			}
		})
	})
	q.Defect("no-takeover", "leaves the earlier connection of a client open", "mqtt311:MQTT-3.1.4-2 mqtt5:MQTT-3.1.4-3", func(p *Parts) { p.TakeOver = func(*Conn) {} })
	q.Defect("takeover-before-login", "drops the earlier connection of a client before it checks the new one", "mqtt311:MQTT-4.1.0-2 mqtt5:MQTT-4.1.0-1",
		receives(func(c *Conn, p *mqtt.Connect) bool {
			if s := c.Broker.Lookup(c.front, p.ClientID); s != nil && s.Conn != nil && s.Conn != c {
				c.Broker.TakeOver(s.Conn)
			}
			return true
		}))
	q.Defect("no-pingresp", "does not answer PINGREQ", "MQTT-3.12.4-1", sends(func(*Conn, *mqtt.Pingresp) bool { return false }))
	q.Defect("never-times-out", "never drops a silent client", "mqtt311:MQTT-3.1.2-24 mqtt5:MQTT-3.1.2-22", func(p *Parts) {
		p.Retime(KeepAliveTimer, func(time.Duration) time.Duration { return neverDue })
	})
	q.Defect("ignores-keep-alive", "drops every client after 30 s of silence, whatever its Keep Alive", "mqtt311:MQTT-3.1.2-24 mqtt5:MQTT-3.1.2-22", func(p *Parts) {
		p.Retime(KeepAliveTimer, func(time.Duration) time.Duration { return 30 * time.Second })
	})
	q.Defect("refuses-takeover", "turns a client away while its earlier connection is open", "mqtt311:MQTT-3.1.4-2 mqtt5:MQTT-3.1.4-3", receives(func(c *Conn, p *mqtt.Connect) bool {
		if s := c.Broker.Lookup(c.front, p.ClientID); s != nil && s.Conn != nil && s.Conn != c {
			c.Broker.Refuse(c, mqtt.ServerUnavailable)
		}
		return !c.Ended
	}))
	q.Defect("closes-on-unknown-level", "closes on an unknown protocol level without a CONNACK", "mqtt311:MQTT-3.1.2-2",
		sends(func(_ *Conn, a *mqtt.Connack) bool { return a.Code != mqtt.RefusedProtocolVersion }))
	q.Defect("one-return-code", "gives the return code 5 for every refusal", "mqtt311:MQTT-3.1.2-2", sends(func(_ *Conn, a *mqtt.Connack) bool {
		if a.Code != mqtt.Success {
			a.Code = mqtt.RefusedNotAuthorized
		}
		return true
	}))
}

// requestDefects are the defects in acknowledging SUBSCRIBE and UNSUBSCRIBE.
func requestDefects(q *sim.Quirks[Parts]) {
	subackCodes := func(change func([]mqtt.Code) []mqtt.Code) func(*Parts) {
		return sends(func(_ *Conn, a *mqtt.Suback) bool { a.Codes = change(a.Codes); return true })
	}
	all := func(code mqtt.Code) func([]mqtt.Code) []mqtt.Code {
		return func(codes []mqtt.Code) []mqtt.Code { return slices.Repeat([]mqtt.Code{code}, len(codes)) }
	}
	q.Defect("no-suback", "does not answer SUBSCRIBE", "MQTT-3.8.4-1", sends(func(*Conn, *mqtt.Suback) bool { return false }))
	q.Defect("suback-one-code", "gives one code for all filters", "mqtt311:MQTT-3.8.4-5 mqtt5:MQTT-3.8.4-6", subackCodes(func(c []mqtt.Code) []mqtt.Code { return c[:1] }))
	q.Defect("suback-reversed", "gives the codes in reverse", "MQTT-3.9.3-1", subackCodes(func(c []mqtt.Code) []mqtt.Code { slices.Reverse(c); return c }))
	q.Defect("grants-qos2-unasked", "grants QoS 2 whatever was asked for", "mqtt311:MQTT-3.8.4-5 mqtt5:MQTT-3.8.4-7", subackCodes(all(mqtt.GrantedQoS2)))
	q.Defect("suback-reserved-code", "answers with a code that the standard reserves", "MQTT-3.9.3-2", subackCodes(all(3)))
	q.Defect("no-unsuback-for-unknown", "answers an UNSUBSCRIBE only if it removes something", "MQTT-3.10.4-5", receives(func(c *Conn, u *mqtt.Unsubscribe) bool {
		return c.Session == nil || slices.ContainsFunc(u.Filters, func(f string) bool { return c.Session.Subscriptions[f] != nil })
	}))
	q.Defect("one-byte-ids", "keeps only the low byte of a packet identifier", "mqtt311:MQTT-2.3.1-6 mqtt5:MQTT-2.2.1-5", sends(func(_ *Conn, a *mqtt.Ack) bool { a.ID &= 0xFF; return true }))
	q.Defect("one-byte-request-ids", "keeps only the low byte of a request's identifier", "MQTT-3.8.4-2 MQTT-3.10.4-4 mqtt311:MQTT-2.3.1-7 mqtt5:MQTT-2.2.1-6", func(p *Parts) {
		OnSend(p, func(_ *Conn, a *mqtt.Suback) bool { a.ID &= 0xFF; return true })
		OnSend(p, func(_ *Conn, a *mqtt.Unsuback) bool { a.ID &= 0xFF; return true })
	})
	q.Defect("folds-client-ids", "takes client identifiers that differ in case for one", "MQTT-3.1.3-2",
		receives(func(_ *Conn, p *mqtt.Connect) bool { p.ClientID = strings.ToLower(p.ClientID); return true }))
	q.Defect("unsuback-per-filter", "sends an UNSUBACK for each filter", "MQTT-3.10.4-6", sends(func(c *Conn, a *mqtt.Unsuback) bool {
		for range len(a.Codes) - 1 {
			c.write(a)
		}
		return true
	}))
}
