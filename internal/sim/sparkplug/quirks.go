package sparkplug

import (
	_ "embed"
	"strings"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	quirks = sim.NewQuirks(applicationDefects, commonQuirks, certificateDefects, hostSessionDefects, hostCommandDefects,
		envelopeDefects, topicDefects, metricDefects, structureDefects, templateDefects,
		willDefects, birthDefects, commandDefects, deathDefects, primaryHostDefects)
	brokerQuirks = sim.NewQuirks(awareBrokerQuirks)
)

//go:embed defects.tsv
var defectsTable string

// breaks returns the requirements that each defect breaks, by its name.
var breaks = sync.OnceValue(func() map[string]string {
	ids := map[string]string{}
	for line := range strings.Lines(defectsTable) {
		if name, broken, ok := strings.Cut(line, "\t"); ok {
			ids[name] = broken
		}
	}
	return ids
})

// defectsIn returns the word with which a group adds its defects. defects.tsv says what each one breaks.
func defectsIn[P any](q *sim.Quirks[P]) func(name, summary string, apply func(*P)) {
	return func(name, summary string, apply func(*P)) {
		if breaks()[name] == "" {
			panic("sparkplug: defects.tsv lacks " + name)
		}
		q.Defect(name, summary, breaks()[name], apply)
	}
}

// quirk changes a client's parts.
type quirk = func(*clientParts)

func both(first, second quirk) quirk { return func(p *clientParts) { first(p); second(p) } }

func editing(match func(*draft) bool, edit func(*draft)) quirk {
	return func(p *clientParts) {
		p.Edits = append(p.Edits, func(m *draft) {
			if match(m) {
				edit(m)
			}
		})
	}
}

// on edits the messages of a type that are published, and onWill the will of that type.
func on(kind sp.Type, edit func(*draft)) quirk {
	return editing(func(m *draft) bool { return m.Type == kind && !m.Will }, edit)
}

func onWill(kind sp.Type, edit func(*draft)) quirk {
	return editing(func(m *draft) bool { return m.Type == kind && m.Will }, edit)
}

// onMetric edits the metric of that name in every payload, and onFirst the first metric of a type.
func onMetric(name string, edit func(*sp.Metric)) quirk {
	return editing(func(m *draft) bool { return m.Payload != nil && m.Payload.Metric(name) != nil }, func(m *draft) { edit(m.Payload.Metric(name)) })
}

func onFirst(kind sp.Type, edit func(*sp.Metric)) quirk {
	return on(kind, func(m *draft) { edit(&m.Payload.Metrics[0]) })
}

func onPayloads(edit func(*draft)) quirk {
	return editing(func(m *draft) bool { return m.Payload != nil }, edit)
}

// onPacket edits the MQTT packets of a type, and drops those for which it reports false.
func onPacket[P mqtt.Packet](edit func(P) bool) quirk {
	return func(p *clientParts) {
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

func withheld(m *draft) { m.Withheld = true }

func mqtt5(p *clientParts) { p.Version = mqtt.V5 }

var noDisconnect = onPacket(func(*mqtt.Disconnect) bool { return false })

func commonQuirks(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	q.Variant("mqtt5", "speaks MQTT 5.0", mqtt5)
	q.Variant("leaves-without-disconnect", "closes after its death certificate, with no DISCONNECT", noDisconnect)
	q.Variant("answers-late", "takes 300 ms over everything", func(p *clientParts) { p.Wrap(sim.Late(300 * time.Millisecond)) })
	q.Variant("clock-a-little-off", "has a clock that is 5 s fast", shifted(5*time.Second))
	q.Variant("wildcard-subscriptions", "subscribes to its commands and to STATE with wildcards", both(
		onFilter("/NCMD/", func(s *mqtt.Subscription) { s.Filter += "/#" }), onFilter("/STATE/", anyHost)))
	q.Variant("death-at-qos1", "publishes its NDEATH at QoS 1, with no timestamp", on(sp.NDEATH, func(m *draft) {
		m.QoS, m.Payload.Timestamp = mqtt.QoS1, sp.Opt[uint64]{}
	}))
	q.Variant("uint32-as-long", "puts a UInt32 in long_value, and does not extend the sign of an Int8", both(
		onMetric("Samples/UInt32", func(m *sp.Metric) { m.Value.Kind = sp.LongValue }),
		onMetric("Samples/Int8", func(m *sp.Metric) { m.Value.Bits &= 0xFF })))
	q.Variant("extensions", "adds a field of its own to each payload, and a key to STATE", both(
		onPayloads(func(m *draft) { m.Body = append(m.Payload.Marshal(), 0x32, 1, 'x') }),
		editing(func(m *draft) bool { return m.Type == sp.STATE }, func(m *draft) {
			m.Body = append([]byte(`{ "site": "north", `), m.State.Marshal()[1:]...)
		})))
	q.Variant("backfills", "adds an older, historical value to its data", on(sp.NDATA, func(m *draft) {
		old := m.Payload.Metrics[0]
		old.Timestamp.V, old.IsHistorical = old.Timestamp.V-3_600_000, sp.Some(true)
		m.Payload.Metrics = append(m.Payload.Metrics, old)
	}))
	q.Variant("walks-while-waiting", "leaves a server whose host is offline also before its births", func(p *clientParts) {
		heed := p.Node.Heed
		p.Node.Heed = func(n *edgeNode, host string, s sp.State) {
			if host == n.PrimaryHost && !s.Online && !n.Born {
				p.Node.Walk(n)
			} else {
				heed(n, host, s)
			}
		}
	})
	q.Variant("reconnects-for-rebirth", "answers a rebirth request with a new session", func(p *clientParts) { p.Node.Rebirth = p.Node.Walk })
	q.Variant("does-not-await-suback", "publishes its host birth straight after its SUBSCRIBE", func(p *clientParts) {
		p.Host.Begin = func(h *hostApp) {
			h.subscribe([]string{sp.Namespace + "/#"}, func() {})
			p.Host.Announce(h)
		}
	})

	persistent := onPacket(func(c *mqtt.Connect) bool { c.CleanStart = false; return true })
	defect("keeps-session", "does not set Clean Session", persistent)
	defect("session-expires-later", "sets a Session Expiry Interval on MQTT 5.0", onPacket(func(c *mqtt.Connect) bool {
		c.Props = mqtt.Properties{mqtt.Num(mqtt.SessionExpiry, 60)}
		return true
	}))
	defect("local-time", "stamps everything with the time two hours east of UTC", shifted(2*time.Hour))
	defect("local-time-west", "stamps everything with the time five hours west of UTC", shifted(-5*time.Hour))
	const fiveHours = 5 * 60 * 60 * 1000
	defect("metrics-in-local-time", "stamps its payloads in UTC, and its readings five hours west of it", metricsBehind(func(now uint64) uint64 { return now - fiveHours }))
	q.Variant("old-readings", "reports values that were read five hours before it started", func(p *clientParts) {
		read := p.Now() - fiveHours
		metricsBehind(func(uint64) uint64 { return read })(p)
	})
}

// metricsBehind moves the timestamps of all metrics but bdSeq into the past.
func metricsBehind(by func(now uint64) uint64) quirk {
	return onPayloads(func(m *draft) {
		for i := range m.Payload.Metrics {
			if metric := &m.Payload.Metrics[i]; metric.Name.V != sp.BdSeq && metric.Timestamp.Set {
				metric.Timestamp.V = by(metric.Timestamp.V)
			}
		}
	})
}

func anyHost(s *mqtt.Subscription) { s.Filter = sp.StateTopic("+").String() }

func shifted(by time.Duration) quirk {
	return func(p *clientParts) { p.Now = func() uint64 { return sp.Millis(p.Env.Time().Add(by)) } }
}
