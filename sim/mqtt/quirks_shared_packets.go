package mqtt

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// Defects in what a broker accepts. Each lets through what the decoder refuses under
// some rules, which breaks those and the duties that call on the broker to enforce them.
func init() {
	for _, d := range []struct{ name, what, rules, duties string }{
		{"ill-formed-utf8", "strings that are not UTF-8", "1.5.3-1 | 1.5.4-1",
			"3.1.3-4 3.1.3-10 3.1.3-11 3.1.4-1 | 3.1.3-4 3.1.3-11 3.1.3-12 3.1.4-1 4.13.1-1"},
		{"null-characters", "U+0000 in a string", "1.5.3-2 | 1.5.4-2", "4.7.3-2 | 4.7.3-2"},
		{"reserved-flags", "any flags in a fixed header", "2.2.2-1 3.6.1-1 3.8.1-1 3.10.1-1 | 2.1.3-1 3.6.1-1 3.8.1-1 3.10.1-1", "2.2.2-2 |"},
		{"flagged-disconnect", "a DISCONNECT with any flags", "3.14.1-1", ""},
		{"zero-ids", "the packet identifier 0", "2.3.1-1 | 2.2.1-3", ""},
		{"any-protocol-name", "any protocol name", "3.1.2-1", ""},
		{"any-protocol-level", "any protocol level", "3.1.2-2", ""},
		{"odd-connect-flags", "Connect Flags that contradict each other",
			"3.1.2-3 3.1.2-13 3.1.2-14 3.1.2-15 3.1.2-22 | 3.1.2-3 3.1.2-11 3.1.2-12 3.1.2-13", "3.1.2-11 |"},
		{"short-connect", "a CONNECT that lacks fields", "3.1.2-9 3.1.2-19 3.1.2-21 3.1.3-3 | 3.1.2-9 3.1.2-17 3.1.2-19 3.1.3-3", ""},
		{"long-connect", "a CONNECT with fields that its flags do not announce", "3.1.2-18 3.1.2-20 | 3.1.2-16 3.1.2-18", "3.1.2-11 | 3.1.4-1"},
		{"empty-persistent-id", "an empty client identifier for a kept session", "3.1.3-7 |", "3.1.3-8 |"},
		{"odd-publish-flags", "QoS 3, and DUP at QoS 0", "3.3.1-2 3.3.1-4", ""},
		{"overrunning-topics", "a topic or filter that runs past its packet", "3.3.2-1 3.8.3-1 3.10.3-1", ""},
		{"wildcard-topics", "wildcards in a topic name", "3.3.2-2 4.7.1-1 | 3.3.2-2 4.7.0-1", ""},
		{"empty-requests", "a SUBSCRIBE or UNSUBSCRIBE with no filter", "3.8.3-3 3.10.3-2 | 3.8.3-2 3.10.3-2", ""},
		{"odd-options", "any subscription options", "3.8.3-4 | 3.8.3-5 4.13.1-1", ""},
		{"bad-filters", "misplaced wildcards and empty topics", "4.7.1-2 4.7.1-3 4.7.3-1 | 4.7.1-1 4.7.1-2 4.7.3-1", ""},
	} {
		Quirks.Defect("accepts-"+d.name, "accepts "+d.what, breaking(d.rules)+" "+breaking(d.duties), func(p *Parts) { overlook(p, d.rules) })
	}

	defect("skips-illegal-packets", "passes over a packet that it cannot read, and goes on",
		"4.8.0-1 1.5.3-1 3.14.1-1 | 4.13.1-1 3.14.1-1", func(p *Parts) {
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

// Defects in the use of the stream, and of WebSocket.
func init() {
	defect("needs-whole-packets", "loses its place when a packet comes in several reads", framingRules, func(p *Parts) { p.Wrap(needsWholePackets) })
	defect("one-packet-per-read", "reads only the first of the packets that come together", "7.1.1-1 6.0.0-2 3.8.4-1 | 4.2.0-1 6.0.0-2 3.8.4-1",
		func(p *Parts) { p.Wrap(onePacketPerRead) })
	defect("accepts-text-frames", "takes packets in WebSocket text frames", "6.0.0-1", func(p *Parts) { p.Wrap(acceptsText) })
	defect("old-subprotocol", `knows only the WebSocket subprotocol "mqttv3.1"`, "6.0.0-4", func(p *Parts) { p.Subprotocols = []string{"mqttv3.1"} })
}

const framingRules = "7.1.1-1 6.0.0-2 | 4.2.0-1 6.0.0-2"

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

func onePacketPerRead(s *sim.Shim) { screen(s, func() bool { return !s.Port.Info().MergedIn }) }

func acceptsText(s *sim.Shim) { screen(s, func() bool { s.Port.Info().TextIn = false; return true }) }

// Defects in opening a connection.
func init() {
	defect("no-connack", "accepts a client without a CONNACK", "3.1.4-4 | 3.1.4-5", sends(func(_ *Conn, a *mqtt.Connack) bool { return a.Code != mqtt.Success }))
	defect("greets-before-connack", "sends a message before the CONNACK", "3.2.0-1", sends(func(c *Conn, _ *mqtt.Connack) bool {
		c.write(&mqtt.Publish{Topic: "welcome/" + c.Login.ClientID})
		return true
	}))
	defect("two-connacks", "sends its CONNACK twice", "| 3.2.0-2", sends(func(c *Conn, a *mqtt.Connack) bool { c.write(a); return true }))
	defect("connack-reserved-flags", "sets a reserved bit in CONNACK", "| 3.2.2-1", sends(func(c *Conn, a *mqtt.Connack) bool {
		data := c.Version.Encode(a)
		mqtt.Body(data)[0] |= 0x80
		c.write(mqtt.Raw(data))
		return false
	}))
	defect("serves-before-connect", "answers requests from a client that has not logged in", "3.1.0-1 4.8.0-1 | 3.1.0-1 4.13.1-1", func(p *Parts) {
		OnReceive(p, func(c *Conn, _ *mqtt.Pingreq) bool { c.write(&mqtt.Pingresp{}); return false })
		OnReceive(p, func(c *Conn, s *mqtt.Subscribe) bool {
			if c.Connect == nil {
				c.write(&mqtt.Suback{ID: s.ID, Codes: make([]mqtt.Code, len(s.Filters))})
			}
			return c.Connect != nil
		})
	})
	defect("ignores-second-connect", "passes over a second CONNECT", "3.1.0-2", receives(func(c *Conn, _ *mqtt.Connect) bool { return c.Connect == nil }))
	defect("short-client-ids", "allows client identifiers of 22 characters at most", "3.1.3-5", func(p *Parts) {
		authenticate := p.Authenticate
		p.Authenticate = func(c *Conn, login sim.Login) mqtt.Code {
			if len(login.ClientID) > 22 {
				return mqtt.ClientIDNotValid
			}
			return authenticate(c, login)
		}
	})
	defect("shares-empty-client-id", "takes all clients without an identifier for one", "3.1.3-6", func(p *Parts) {
		p.AssignID = func() string { return "anonymous" }
	})
	defect("lingers-after-refusal", "goes on answering pings after it has refused a CONNECT", "3.1.3-9 3.2.2-5 | 3.1.3-8 3.1.4-2 3.2.2-7", func(p *Parts) {
		closeConn := p.Close
		p.Close = func(c *Conn) {
			if c.Session != nil {
				closeConn(c)
			}
		}
		OnReceive(p, func(c *Conn, _ *mqtt.Pingreq) bool { c.write(&mqtt.Pingresp{}); return false })
	})
	defect("refusal-shows-session", "sets Session Present in a refusal", "3.2.2-4 | 3.2.2-6", sends(func(c *Conn, a *mqtt.Connack) bool {
		a.SessionPresent = a.SessionPresent || a.Code != mqtt.Success && c.Broker.Lookup(c.front, c.Login.ClientID) != nil
		return true
	}))
	defect("reserved-return-code", "refuses a login with a return code of its own", "3.2.2-6 |", sends(func(_ *Conn, a *mqtt.Connack) bool {
		if a.Code == mqtt.RefusedCredentials {
			a.Code = 6
		}
		return true
	}))
	defect("reads-on-after-refusal", "routes a PUBLISH that came behind a refused CONNECT", "3.1.4-5 | 3.1.4-6", func(p *Parts) {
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
	defect("no-takeover", "leaves the earlier connection of a client open", "3.1.4-2 | 3.1.4-3", func(p *Parts) { p.TakeOver = func(*Conn) {} })
	defect("takeover-before-login", "drops the earlier connection of a client before it checks the new one", "4.1.0-2 | 4.1.0-1",
		receives(func(c *Conn, p *mqtt.Connect) bool {
			if s := c.Broker.Lookup(c.front, p.ClientID); s != nil && s.Conn != nil && s.Conn != c {
				c.Broker.TakeOver(s.Conn)
			}
			return true
		}))
	defect("no-pingresp", "does not answer PINGREQ", "3.12.4-1", sends(func(*Conn, *mqtt.Pingresp) bool { return false }))
	defect("never-times-out", "never drops a silent client", "3.1.2-24 | 3.1.2-22", func(p *Parts) {
		p.Retime(KeepAliveTimer, func(time.Duration) time.Duration { return Never })
	})
}

// Defects in acknowledging SUBSCRIBE and UNSUBSCRIBE.
func init() {
	subackCodes := func(change func([]mqtt.Code) []mqtt.Code) func(*Parts) {
		return sends(func(_ *Conn, a *mqtt.Suback) bool { a.Codes = change(a.Codes); return true })
	}
	all := func(code mqtt.Code) func([]mqtt.Code) []mqtt.Code {
		return func(codes []mqtt.Code) []mqtt.Code { return slices.Repeat([]mqtt.Code{code}, len(codes)) }
	}
	defect("no-suback", "does not answer SUBSCRIBE", "3.8.4-1", sends(func(*Conn, *mqtt.Suback) bool { return false }))
	defect("suback-one-code", "gives one code for all filters", "3.8.4-5 | 3.8.4-6", subackCodes(func(c []mqtt.Code) []mqtt.Code { return c[:1] }))
	defect("suback-reversed", "gives the codes in reverse", "3.9.3-1", subackCodes(func(c []mqtt.Code) []mqtt.Code { slices.Reverse(c); return c }))
	defect("grants-qos2-unasked", "grants QoS 2 whatever was asked for", "3.8.4-5 | 3.8.4-7", subackCodes(all(mqtt.GrantedQoS2)))
	defect("suback-reserved-code", "answers with a code that the standard reserves", "3.9.3-2", subackCodes(all(3)))
	defect("no-unsuback-for-unknown", "answers an UNSUBSCRIBE only if it removes something", "3.10.4-5", receives(func(c *Conn, u *mqtt.Unsubscribe) bool {
		return c.Session == nil || slices.ContainsFunc(u.Filters, func(f string) bool { return c.Session.Subscriptions[f] != nil })
	}))
	defect("one-byte-ids", "keeps only the low byte of a packet identifier", "2.3.1-6 | 2.2.1-5", sends(func(_ *Conn, a *mqtt.Ack) bool { a.ID &= 0xFF; return true }))
	defect("one-byte-request-ids", "keeps only the low byte of a request's identifier", "2.3.1-7 3.8.4-2 3.10.4-4 | 2.2.1-6 3.8.4-2 3.10.4-4", func(p *Parts) {
		OnSend(p, func(_ *Conn, a *mqtt.Suback) bool { a.ID &= 0xFF; return true })
		OnSend(p, func(_ *Conn, a *mqtt.Unsuback) bool { a.ID &= 0xFF; return true })
	})
	defect("folds-client-ids", "takes client identifiers that differ in case for one", "3.1.3-2",
		receives(func(_ *Conn, p *mqtt.Connect) bool { p.ClientID = strings.ToLower(p.ClientID); return true }))
}
