package mqtt

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// variants5 are the legal choices that only 5.0 leaves a broker.
func variants5(q *sim.Quirks[Parts]) {
	variant5 := func(name, summary string, apply func(*Parts)) { q.Variant(name, summary, apply, suite5) }
	variant5("every-version", "speaks 3.1 and 3.1.1 beside 5.0, whatever the URL says", func(p *Parts) {
		p.Versions = []mqtt.Version{mqtt.V31, mqtt.V311, mqtt.V5}
	})
	variant5("maximum-qos-1", "states that it has no QoS 2", func(p *Parts) { p.MaximumQoS = mqtt.QoS1 })
	variant5("maximum-qos-0", "states that it has only QoS 0", func(p *Parts) { p.MaximumQoS = mqtt.QoS0 })
	variant5("retain-unavailable", "states that it has no retained messages", func(p *Parts) { p.NoRetain = true })
	variant5("wildcards-unavailable", "states that it has no wildcards", func(p *Parts) { p.NoWildcards = true })
	variant5("shared-unavailable", "states that it has no shared subscriptions", func(p *Parts) { p.NoShared = true })
	variant5("subscription-ids-unavailable", "states that it has no subscription identifiers", func(p *Parts) { p.NoSubscriptionIDs = true })
	variant5("aliases-unavailable", "takes no topic aliases", func(p *Parts) { p.TopicAliasMaximum = 0 })
	variant5("small-limits", "states a Receive Maximum of 10 and a Maximum Packet Size of 128 KiB", func(p *Parts) {
		p.ReceiveMaximum, p.MaximumPacketSize = 10, 128<<10
	})
	variant5("receive-maximum-1", "states a Receive Maximum of 1", func(p *Parts) { p.ReceiveMaximum = 1 })
	variant5("server-keep-alive", "imposes a Keep Alive of 20 s", func(p *Parts) { p.ServerKeepAlive = 20 })
	variant5("caps-session-expiry", "keeps sessions for two minutes at most", func(p *Parts) { p.MaxSessionExpiry = 120 })
	variant5("keeps-every-session", "gives a session that has no expiry interval one of 5 s", sends(func(c *Conn, a *mqtt.Connack) bool {
		if c.Version == mqtt.V5 && a.Code == mqtt.Success && c.Session.Expiry == 0 {
			c.Session.Expiry = 5
			a.Props = a.Props.With(mqtt.Num(mqtt.SessionExpiry, c.Session.Expiry))
		}
		return true
	}))
	variant5("explains-everything", "adds a Reason String and a User Property wherever it may", explain)
	variant5("uses-aliases", "sends topic aliases to clients that take them", func(p *Parts) {
		useAliases(p, func(c *Conn) uint16 { return c.Client.TopicAliasMaximum }, false)
	})
	variant5("reorders-properties", "sends the properties of a message in another order", func(p *Parts) {
		OnSend(p, func(_ *Conn, m *mqtt.Publish) bool {
			others := m.Props.Without(mqtt.UserProperty)
			slices.Reverse(others)
			m.Props = append(m.Props.Only(mqtt.UserProperty), others...)
			return true
		})
	})
	variant5("shares-with-first-member", "gives a shared subscription's messages to its oldest member", func(p *Parts) {
		rematch(p, func(sub *Subscription) []*Subscription {
			if sub.Group != nil {
				return sub.Group.Members[:1]
			}
			return []*Subscription{sub}
		})
	})
	variant5("validates-payload-format", "refuses a payload that is marked as UTF-8 and is not", func(p *Parts) {
		OnReceive(p, func(c *Conn, m *mqtt.Publish) bool {
			valid := m.Props.Num(mqtt.PayloadFormat, 0) == 0 || strings.ToValidUTF8(string(m.Payload), "") == string(m.Payload)
			if !valid {
				p.Refuse(c, mqtt.PayloadFormatInvalid)
			}
			return valid
		})
	})
}

// explanation is longer than the small Maximum Packet Sizes that clients state.
var explanation = mqtt.Properties{
	mqtt.Text(mqtt.ReasonString, "this is what became of the request, in far more words than anybody had asked to be given"),
	mqtt.User("details", "there is nothing further to say about it, and yet a talkative broker says it at some length"),
}

func explain(p *Parts) {
	send := p.Send
	p.Send = func(c *Conn, packet mqtt.Packet) {
		if props := mqtt.PropsOf(packet); props != nil && packet.Type() != mqtt.PUBLISH {
			*props = slices.Concat(props.Without(mqtt.ReasonString), explanation)
		}
		send(c, packet)
	}
}

// useAliases gives each new topic the next alias, up to a maximum. With outlive,
// the aliases belong to the session and not to the connection.
func useAliases(p *Parts, maximum func(*Conn) uint16, outlive bool) {
	type owner struct {
		*Conn
		*Session
	}
	tables := map[owner]map[string]uint32{}
	OnSend(p, func(c *Conn, m *mqtt.Publish) bool {
		key := owner{c, c.Session}
		if outlive {
			key.Conn = nil
		}
		if tables[key] == nil {
			tables[key] = map[string]uint32{}
		}
		aliased, table := *m, tables[key]
		alias := table[m.Topic]
		if alias == 0 {
			alias = uint32(len(table) + 1)
		} else {
			aliased.Topic = ""
		}
		aliased.Props = m.Props.With(mqtt.Num(mqtt.TopicAlias, alias))
		if c.Version == mqtt.V5 && !m.Props.Has(mqtt.TopicAlias) && alias <= uint32(maximum(c)) && c.Client.Fits(&aliased) {
			table[m.Topic], *m = alias, aliased
		}
		return true
	})
}

// rematch puts other subscriptions in the place of each one that a topic matches.
func rematch(p *Parts, change func(*Subscription) []*Subscription) {
	match := p.Match
	p.Match = func(into []*Subscription, topic string) []*Subscription {
		for _, sub := range match(nil, topic) {
			into = append(into, change(sub)...)
		}
		return into
	}
}
