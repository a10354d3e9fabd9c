package mqtt

import (
	"errors"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// onSend5 changes the packets of type P that go to 5.0 clients.
func onSend5[P mqtt.Packet](change func(*Conn, P)) func(*Parts) {
	return func(p *Parts) {
		OnSend(p, func(c *Conn, packet P) bool {
			if c.Version == mqtt.V5 {
				change(c, packet)
			}
			return true
		})
	}
}

// onReceive5 changes the packets of type P before the broker acts on them.
func onReceive5[P mqtt.Packet](change func(*Conn, P)) func(*Parts) {
	return func(p *Parts) { OnReceive(p, func(c *Conn, packet P) bool { change(c, packet); return true }) }
}

// encode5 writes the 5.0 packets of one type with another encoder.
func encode5(t mqtt.Type, encode func(mqtt.Packet) []byte) func(*Parts) {
	return func(p *Parts) {
		write := p.Write
		p.Write = func(c *Conn, packet mqtt.Packet) {
			if c.Version == mqtt.V5 && packet.Type() == t {
				packet = mqtt.Raw(encode(packet))
			}
			write(c, packet)
		}
	}
}

// overlook5 makes the broker act on a packet whose fault is in a field that matches.
func overlook5(match func(field string) bool) func(*Parts) {
	return func(p *Parts) {
		p.Tolerate(func(_ mqtt.Packet, err error) bool {
			e, ok := errors.AsType[*codec.Error](err)
			return ok && match(e.Field)
		})
	}
}

func oneOf5(fields ...string) func(string) bool {
	return func(field string) bool { return slices.Contains(fields, field) }
}

func isProperty5(field string) bool {
	for id := range mqtt.SharedAvailable + 1 {
		if field == id.String() {
			return true
		}
	}
	return strings.HasPrefix(field, "Propert")
}

// formDefects are the defects in the form of what the broker sends.
func formDefects(q *sim.Quirks[Parts]) {
	q.Defect("pads-remaining-length", "writes the length of a short SUBACK in two bytes", "mqtt5:MQTT-1.5.5-1", encode5(mqtt.SUBACK, func(p mqtt.Packet) []byte {
		data := mqtt.V5.Encode(p)
		if data[1] < 0x80 {
			data = slices.Replace(data, 1, 2, data[1]|0x80, 0)
		}
		return data
	}))
	q.Defect("omits-property-length", "sends UNSUBACK in the layout of 3.1.1", "mqtt5:MQTT-2.2.2-1", encode5(mqtt.UNSUBACK, mqtt.V311.Encode))
	q.Defect("refuses-with-return-code", "refuses a connection with the 3.1.1 code 5", "mqtt5:MQTT-3.2.2-8", onSend5(func(_ *Conn, p *mqtt.Connack) {
		if p.Code != mqtt.Success {
			p.Code = mqtt.RefusedNotAuthorized
		}
	}))
	for kind, rule := range map[mqtt.Type]string{mqtt.PUBACK: "mqtt5:MQTT-3.4.2-1", mqtt.PUBREC: "mqtt5:MQTT-3.5.2-1", mqtt.PUBREL: "mqtt5:MQTT-3.6.2-1", mqtt.PUBCOMP: "mqtt5:MQTT-3.7.2-1"} {
		q.Defect(strings.ToLower(kind.String())+"-code-is-qos", "gives the QoS as the reason code of "+kind.String(), rule, onSend5(func(_ *Conn, p *mqtt.Ack) {
			if p.Kind == kind {
				p.Code = min(mqtt.Code(kind-mqtt.PUBLISH), mqtt.GrantedQoS2)
			}
		}))
	}
	q.Defect("unsuback-one-code", "answers UNSUBSCRIBE with one code for all its filters", "mqtt5:MQTT-3.11.3-2",
		onSend5(func(_ *Conn, p *mqtt.Unsuback) { p.Codes = p.Codes[:min(1, len(p.Codes))] }))
	q.Defect("unsuback-reversed", "lists the codes of UNSUBACK backwards", "mqtt5:MQTT-3.11.3-1", onSend5(func(_ *Conn, p *mqtt.Unsuback) { slices.Reverse(p.Codes) }))
	q.Defect("disconnect-with-connack-code", "disconnects with a code that only CONNACK has", "mqtt5:MQTT-3.14.2-1",
		onSend5(func(_ *Conn, p *mqtt.Disconnect) { p.Code = mqtt.ServerUnavailable }))
	q.Defect("disconnect-with-session-expiry", "states the session's expiry in its DISCONNECT", "mqtt5:MQTT-3.14.2-2",
		onSend5(func(c *Conn, p *mqtt.Disconnect) { p.Props = p.Props.With(mqtt.Num(mqtt.SessionExpiry, 0)) }))
	q.Defect("refuses-with-disconnect", "refuses a CONNECT with DISCONNECT", "mqtt5:MQTT-3.14.0-1", encode5(mqtt.CONNACK, func(p mqtt.Packet) []byte {
		if ack, ok := p.(*mqtt.Connack); ok && ack.Code != mqtt.Success {
			p = &mqtt.Disconnect{Code: mqtt.NotAuthorized}
		}
		return mqtt.V5.Encode(p)
	}))
	q.Defect("volunteers-response-information", "gives every client Response Information", "mqtt5:MQTT-3.1.2-28", onSend5(func(_ *Conn, p *mqtt.Connack) {
		p.Props = p.Props.With(mqtt.Text(mqtt.ResponseInformation, "responses"))
	}))
	q.Defect("explains-unasked", "adds a Reason String although Request Problem Information is 0", "mqtt5:MQTT-3.1.2-29",
		onSend5(func(_ *Conn, p *mqtt.Ack) { p.Props = p.Props.With(mqtt.Text(mqtt.ReasonString, "ok")) }))
	q.Defect("hides-assigned-id", "does not say which client identifier it assigned", "mqtt5:MQTT-3.1.3-7 mqtt5:MQTT-3.2.2-16",
		onSend5(func(_ *Conn, p *mqtt.Connack) { p.Props = p.Props.Without(mqtt.AssignedClientID) }))
	q.Defect("explains-past-size-limit", "adds its explanations after it has checked a packet's size",
		`mqtt5:MQTT-3.1.2-24 mqtt5:MQTT-3.2.2-19 mqtt5:MQTT-3.2.2-20 mqtt5:MQTT-3.4.2-2 mqtt5:MQTT-3.4.2-3 mqtt5:MQTT-3.5.2-2 mqtt5:MQTT-3.5.2-3
			mqtt5:MQTT-3.6.2-2 mqtt5:MQTT-3.6.2-3 mqtt5:MQTT-3.7.2-2 mqtt5:MQTT-3.7.2-3 mqtt5:MQTT-3.9.2-1 mqtt5:MQTT-3.9.2-2 mqtt5:MQTT-3.11.2-1
			mqtt5:MQTT-3.11.2-2 mqtt5:MQTT-3.14.2-3 mqtt5:MQTT-3.14.2-4 mqtt5:MQTT-3.15.2-2 mqtt5:MQTT-3.15.2-3`, onSend5(func(_ *Conn, p mqtt.Packet) {
			if props := mqtt.PropsOf(p); props != nil && p.Type() != mqtt.PUBLISH {
				*props = slices.Concat(props.Without(mqtt.ReasonString, mqtt.UserProperty), explanation)
			}
		}))
}

// refusalDefects are the defects in what the broker refuses.
func refusalDefects(q *sim.Quirks[Parts]) {
	q.Defect("overlooks-property-faults", "does not check properties",
		`mqtt5:MQTT-4.13.1-1 mqtt5:MQTT-3.1.4-1 mqtt5:MQTT-1.5.7-1 mqtt5:MQTT-2.2.2-1 mqtt5:MQTT-3.3.2-13 mqtt5:MQTT-3.3.2-19 mqtt5:MQTT-3.3.2-8
			mqtt5:MQTT-3.3.2-14 mqtt5:MQTT-3.3.4-6`, overlook5(isProperty5))
	q.Defect("overlooks-subscription-options", "does not check No Local or Retain Handling", "mqtt5:MQTT-4.13.1-1 mqtt5:MQTT-3.8.3-4", overlook5(oneOf5("No Local", "Retain Handling")))
	q.Defect("overlooks-share-names", "does not check the filters of shared subscriptions", "mqtt5:MQTT-4.13.1-1 mqtt5:MQTT-4.8.2-1 mqtt5:MQTT-4.8.2-2", overlook5(oneOf5("Topic Filter")))
	q.Defect("stays-open-after-refusal", "gives its reason in CONNACK or DISCONNECT, and does not close",
		"mqtt5:MQTT-4.13.1-1 mqtt5:MQTT-4.13.2-1 mqtt5:MQTT-4.12.0-1 mqtt5:MQTT-4.12.0-4 mqtt5:MQTT-4.12.1-2", func(p *Parts) {
			var refusing bool
			refuse, end := p.Refuse, p.Close
			p.Refuse = func(c *Conn, code mqtt.Code) {
				refusing = c.Version == mqtt.V5
				c.timer.Stop()
				refuse(c, code)
				refusing = false
			}
			p.Close = func(c *Conn) {
				if !refusing {
					end(c)
				}
			}
		})
	q.Defect("ignores-own-limits", "states limits in CONNACK, and then allows everything",
		`mqtt5:MQTT-4.13.1-1 mqtt5:MQTT-3.2.2-11 mqtt5:MQTT-3.2.2-12 mqtt5:MQTT-3.2.2-13 mqtt5:MQTT-3.2.2-14 mqtt5:MQTT-3.2.2-15 mqtt5:MQTT-3.2.2-17
			mqtt5:MQTT-3.2.2-18 mqtt5:MQTT-3.3.2-9 mqtt5:MQTT-3.3.4-7`, func(p *Parts) {
			stated := p.Limits
			p.Limits = LimitsOf(mqtt.Properties{mqtt.Num(mqtt.TopicAliasMaximum, 65535)})
			onSend5(func(_ *Conn, ack *mqtt.Connack) {
				ack.Props = append(ack.Props.Without(mqtt.TopicAliasMaximum), stated.Properties()...)
			})(p)
		})
	q.Defect("hides-maximum-qos", "lacks QoS 2 and does not say so", "mqtt5:MQTT-3.2.2-9", func(p *Parts) {
		p.MaximumQoS = mqtt.QoS1
		onSend5(func(_ *Conn, ack *mqtt.Connack) { ack.Props = ack.Props.Without(mqtt.MaximumQoS) })(p)
	})
	q.Defect("refuses-subscriptions-over-maximum-qos", "disconnects a client that asks for more than its Maximum QoS", "mqtt5:MQTT-3.2.2-10", func(p *Parts) {
		OnReceive(p, func(c *Conn, s *mqtt.Subscribe) bool {
			over := slices.ContainsFunc(s.Filters, func(f mqtt.Subscription) bool { return f.QoS > p.MaximumQoS })
			if over {
				p.Refuse(c, mqtt.QoSNotSupported)
			}
			return !over
		})
	})
}

// authenticationDefects are the defects in enhanced authentication.
func authenticationDefects(q *sim.Quirks[Parts]) {
	q.Defect("ignores-authentication-method", "accepts any Authentication Method without a challenge", "mqtt5:MQTT-4.12.0-1 mqtt5:MQTT-4.12.0-5",
		onReceive5(func(_ *Conn, p *mqtt.Connect) { p.Props = p.Props.Without(mqtt.AuthMethod, mqtt.AuthData) }))
	q.Defect("ignores-auth", "takes no notice of AUTH on an accepted connection", "mqtt5:MQTT-4.13.1-1 mqtt5:MQTT-4.12.0-7 mqtt5:MQTT-4.12.1-1 mqtt5:MQTT-3.15.1-1", func(p *Parts) {
		p.Tolerate(func(packet mqtt.Packet, _ error) bool { return packet.Type() == mqtt.AUTH })
		OnReceive(p, func(c *Conn, _ *mqtt.Auth) bool { return c.Session == nil })
	})
	q.Defect("challenges-with-success", "sends its challenge with code 0", "mqtt5:MQTT-4.12.0-2", onSend5(func(_ *Conn, p *mqtt.Auth) { p.Code = mqtt.Success }))
	q.Defect("challenges-with-refusal", "sends its challenge with code 0x87", "mqtt5:MQTT-3.15.2-1", onSend5(func(_ *Conn, p *mqtt.Auth) { p.Code = mqtt.NotAuthorized }))
	q.Defect("auth-renames-method", "writes the Authentication Method of AUTH in lower case", "mqtt5:MQTT-4.12.0-5", onSend5(func(_ *Conn, p *mqtt.Auth) {
		p.Props = p.Props.With(mqtt.Text(mqtt.AuthMethod, strings.ToLower(p.Props.Text(mqtt.AuthMethod))))
	}))
	q.Defect("auth-with-flags", "sends AUTH with the flags of PUBREL", "mqtt5:MQTT-3.15.1-1", encode5(mqtt.AUTH, func(p mqtt.Packet) []byte {
		data := mqtt.V5.Encode(p)
		data[0] |= 2
		return data
	}))
	q.Defect("volunteers-authentication-method", "names an Authentication Method in every CONNACK", "mqtt5:MQTT-4.12.0-6", onSend5(func(_ *Conn, p *mqtt.Connack) {
		if !p.Props.Has(mqtt.AuthMethod) {
			p.Props = p.Props.With(mqtt.Text(mqtt.AuthMethod, "PLAIN"))
		}
	}))
}
