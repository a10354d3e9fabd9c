package sparkplug

import (
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/sim"
)

// certificateDefects are the defects of a host's three certificates.
func certificateDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	type certificate struct {
		name string
		is   func(*draft) bool
	}
	will := certificate{"will", func(m *draft) bool { return m.Will }}
	birth := certificate{"birth", func(m *draft) bool { return m.State.Online }}
	death := certificate{"death", func(m *draft) bool { return !m.Will && !m.State.Online }}
	in := func(c certificate, edit func(*draft)) quirk {
		return editing(func(m *draft) bool { return m.Type == sp.STATE && c.is(m) }, edit)
	}
	for _, c := range []certificate{will, birth, death} {
		name, its := "host-"+c.name, "as a host, its "+c.name
		defect(name+"-old-topic", its+" is on STATE/id, as before 3.0", in(c, func(m *draft) { m.Name = strings.TrimPrefix(m.Name, sp.Namespace+"/") }))
		defect(name+"-at-qos0", its+" has QoS 0", in(c, func(m *draft) { m.QoS = mqtt.QoS0 }))
		defect(name+"-not-retained", its+" is not retained", in(c, func(m *draft) { m.Retain = false }))
		defect(name+"-as-word", its+" is ONLINE or OFFLINE, as before 3.0", in(c, func(m *draft) {
			if m.Body = []byte("OFFLINE"); m.State.Online {
				m.Body = []byte("ONLINE")
			}
		}))
	}
	defect("host-without-will", "as a host, registers no will", in(will, withheld))
	defect("host-never-born", "as a host, never publishes its birth", in(birth, withheld))
	defect("host-birth-own-time", "as a host, gives its birth a later timestamp than its will", in(birth, func(m *draft) { m.State.Timestamp += 7 }))
	defect("host-no-death", "as a host, leaves without publishing its death", in(death, withheld))
}

// hostSessionDefects are the defects of a host's session.
func hostSessionDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	defect("host-born-unsubscribed", "as a host, publishes its birth and only then subscribes", func(p *clientParts) {
		p.Host.Begin = func(h *hostApp) { h.announce(); h.begin() }
	})
	defect("host-commands-first", "as a host, asks its nodes for rebirths before its own birth", func(p *clientParts) {
		p.Host.Announce = func(h *hostApp) {
			h.request(&knownNode{Topic: sp.Topic{Group: "plant", Node: "gateway"}})
			h.announce()
		}
	})
	defect("host-stamped-once", "as a host, gives every will and birth the time at which it started", func(p *clientParts) {
		started := p.Now()
		p.Now = func() uint64 { return started }
	})
	defect("host-born-once", "as a host, publishes its birth on its first connection only", func(p *clientParts) {
		p.Host.Announce = func(h *hostApp) {
			p.Host.Announce = func(*hostApp) {}
			h.announce()
		}
	})
	defect("host-accepts-death", "as a host, does not answer its own offline STATE", func(p *clientParts) { p.Host.Contradict = func(*hostApp) {} })
	defect("host-one-timestamp", "as a host, keeps one timestamp for all its servers", func(p *clientParts) {
		p.Host.Contradict = func(h *hostApp) {
			if h.Sibling != nil {
				h.since = max(h.since, h.Sibling.since)
			}
			h.announce()
		}
	})
}

// hostCommandDefects are the defects of a host's commands, and of its watch on seq.
func hostCommandDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	as := func(kind sp.Type) func(*draft) { return func(m *draft) { m.Name = m.As(kind, m.Device).String() } }
	defect("host-writes-ndata", "as a host, writes to a node with NDATA", on(sp.NCMD, as(sp.NDATA)))
	defect("host-writes-ddata", "as a host, writes to a device with DDATA", on(sp.DCMD, as(sp.DDATA)))
	defect("host-asks-refresh", "as a host, asks for Node Control/Refresh", onFirst(sp.NCMD, func(m *sp.Metric) { m.Name.V = "Node Control/Refresh" }))
	defect("host-asks-false", "as a host, asks for a rebirth with the value false", onFirst(sp.NCMD, func(m *sp.Metric) { m.Value = sp.Bool(false) }))
	defect("host-ignores-gaps", "as a host, does not notice a missing seq", func(p *clientParts) { p.Host.Gap = func(*hostApp, *knownNode) {} })
	defect("host-impatient", "as a host, asks for a rebirth without waiting", func(p *clientParts) { p.Host.Gap = p.Host.Request })
	defect("host-timer-runs-on", "as a host, does not stop its reorder timer", func(p *clientParts) { p.Host.Healed = func(*hostApp, *knownNode) {} })
	defect("host-expects-256", "as a host, expects seq 256 after 255", func(p *clientParts) { p.Host.Follows = func(n uint64) uint64 { return n + 1 } })
}
