package sparkplug

import (
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/sim"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
)

// quirk changes a client's parts.
type quirk = func(*Parts)

func defect(name, summary string, apply quirk, breaks ...*sp.Rule) {
	quirks.Defect(name, summary, strings.Join(sp.IDs(breaks...), " "), apply)
}

func both(first, second quirk) quirk { return func(p *Parts) { first(p); second(p) } }

func editing(match func(*Message) bool, edit func(*Message)) quirk {
	return func(p *Parts) {
		p.Edits = append(p.Edits, func(m *Message) {
			if match(m) {
				edit(m)
			}
		})
	}
}

// on edits the messages of a type that are published, and onWill the will of that type.
func on(kind sp.Type, edit func(*Message)) quirk {
	return editing(func(m *Message) bool { return m.Type == kind && !m.Will }, edit)
}

func onWill(kind sp.Type, edit func(*Message)) quirk {
	return editing(func(m *Message) bool { return m.Type == kind && m.Will }, edit)
}

// onMetric edits the metric of that name in every payload, and onFirst the first metric of a type.
func onMetric(name string, edit func(*sp.Metric)) quirk {
	return editing(func(m *Message) bool { return m.Payload != nil && m.Payload.Metric(name) != nil }, func(m *Message) { edit(m.Payload.Metric(name)) })
}

func onFirst(kind sp.Type, edit func(*sp.Metric)) quirk {
	return on(kind, func(m *Message) { edit(&m.Payload.Metrics[0]) })
}

func onPayloads(edit func(*Message)) quirk {
	return editing(func(m *Message) bool { return m.Payload != nil }, edit)
}

// onPacket edits the MQTT packets of a type, and drops those for which it reports false.
func onPacket[P mqtt.Packet](edit func(P) bool) quirk {
	return func(p *Parts) {
		p.Carrier = append(p.Carrier, func(c *simmqtt.ClientParts) {
			simmqtt.OnClientSend(c, func(_ *simmqtt.Client, packet P) bool { return edit(packet) })
		})
	}
}

// onFilter edits the subscriptions whose filters hold part.
func onFilter(part string, edit func(*mqtt.Subscription)) quirk {
	return onPacket(func(s *mqtt.Subscribe) bool {
		for i := range s.Filters {
			if strings.Contains(s.Filters[i].Filter, part) {
				edit(&s.Filters[i])
			}
		}
		return true
	})
}

// renaming replaces text in every topic at the last moment, past the MQTT client's own checks.
func renaming(from, to string) quirk {
	return both(
		onPacket(func(c *mqtt.Connect) bool { c.Will.Topic = strings.Replace(c.Will.Topic, from, to, 1); return true }),
		onPacket(func(p *mqtt.Publish) bool { p.Topic = strings.Replace(p.Topic, from, to, 1); return true }),
	)
}

func withheld(m *Message) { m.Withheld = true }

func mqtt5(p *Parts) { p.Version = mqtt.V5 }

var noDisconnect = onPacket(func(*mqtt.Disconnect) bool { return false })

func init() {
	quirks.Variant("mqtt5", "speaks MQTT 5.0", mqtt5)
	quirks.Variant("leaves-without-disconnect", "closes after its death certificate, with no DISCONNECT", noDisconnect)
	quirks.Variant("answers-late", "takes 300 ms over everything", func(p *Parts) { p.Wrap(sim.Late(300 * time.Millisecond)) })
	quirks.Variant("clock-a-little-off", "has a clock that is 5 s fast", shifted(5*time.Second))
	quirks.Variant("wildcard-subscriptions", "subscribes to its commands and to STATE with wildcards", both(
		onFilter("/NCMD/", func(s *mqtt.Subscription) { s.Filter += "/#" }), onFilter("/STATE/", anyHost)))
	quirks.Variant("death-at-qos1", "publishes its NDEATH at QoS 1, with no timestamp", on(sp.NDEATH, func(m *Message) {
		m.QoS, m.Payload.Timestamp = mqtt.QoS1, sp.Opt[uint64]{}
	}))
	quirks.Variant("uint32-as-long", "puts a UInt32 in long_value, and does not extend the sign of an Int8", both(
		onMetric("Samples/UInt32", func(m *sp.Metric) { m.Value.Kind = sp.LongValue }),
		onMetric("Samples/Int8", func(m *sp.Metric) { m.Value.Bits &= 0xFF })))
	quirks.Variant("extensions", "adds a field of its own to each payload, and a key to STATE", both(
		onPayloads(func(m *Message) { m.Body = append(m.Payload.Marshal(), 0x32, 1, 'x') }),
		editing(func(m *Message) bool { return m.Type == sp.STATE }, func(m *Message) {
			m.Body = append([]byte(`{ "site": "north", `), m.State.Marshal()[1:]...)
		})))
	quirks.Variant("backfills", "adds an older, historical value to its data", on(sp.NDATA, func(m *Message) {
		old := m.Payload.Metrics[0]
		old.Timestamp.V, old.IsHistorical = old.Timestamp.V-3_600_000, sp.Some(true)
		m.Payload.Metrics = append(m.Payload.Metrics, old)
	}))
	quirks.Variant("walks-while-waiting", "leaves a server whose host is offline also before its births", func(p *Parts) {
		heed := p.Node.Heed
		p.Node.Heed = func(n *Node, host string, s sp.State) {
			if host == n.PrimaryHost && !s.Online && !n.Born {
				p.Node.Walk(n)
			} else {
				heed(n, host, s)
			}
		}
	})
	quirks.Variant("reconnects-for-rebirth", "answers a rebirth request with a new session", func(p *Parts) { p.Node.Rebirth = p.Node.Walk })
	quirks.Variant("does-not-await-suback", "publishes its host birth straight after its SUBSCRIBE", func(p *Parts) {
		p.Host.Begin = func(h *Host) {
			h.subscribe([]string{sp.Namespace + "/#"}, func() {})
			p.Host.Announce(h)
		}
	})

	persistent := onPacket(func(c *mqtt.Connect) bool { c.CleanStart = false; return true })
	defect("keeps-session", "does not set Clean Session", persistent, sp.EdgeClean311, sp.HostClean311)
	defect("session-expires-later", "sets a Session Expiry Interval on MQTT 5.0", onPacket(func(c *mqtt.Connect) bool {
		c.Props = mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, 60)}
		return true
	}), sp.EdgeClean5, sp.HostClean5)
	defect("local-time", "stamps everything with the time two hours east of UTC", shifted(2*time.Hour),
		sp.ClockUTC, sp.MetricUTC, sp.HostWillTime, sp.HostDeathCleanly, sp.HostDeathClosing)
}

func anyHost(s *mqtt.Subscription) { s.Filter = sp.StateTopic("+").String() }

func shifted(by time.Duration) quirk {
	return func(p *Parts) { p.Now = func() uint64 { return sp.Millis(p.Env.Time().Add(by)) } }
}
