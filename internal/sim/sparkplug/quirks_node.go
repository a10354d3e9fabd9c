package sparkplug

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	simmqtt "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// willDefects are the defects of an edge node's will and bdSeq.
func willDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	will := func(edit func(*draft)) quirk { return onWill(sp.NDEATH, edit) }
	defect("node-without-will", "registers no NDEATH", will(withheld))
	defect("will-on-ndata", "registers its will on its NDATA topic", will(func(m *draft) { m.Name = m.As(sp.NDATA, "").String() }))
	defect("will-at-qos0", "registers its NDEATH at QoS 0", will(func(m *draft) { m.QoS = mqtt.QoS0 }))
	defect("will-retained", "registers a retained NDEATH", will(func(m *draft) { m.Retain = true }))
	defect("will-as-json", "registers an NDEATH in JSON", will(asJSON))
	defect("will-without-bdseq", "registers an NDEATH with no bdSeq", will(removing(sp.BdSeq)))
	defect("bdseq-unsigned", "gives bdSeq the datatype UInt64", onMetric(sp.BdSeq, func(m *sp.Metric) { m.Type.V = sp.UInt64 }))
	defect("bdseq-stuck", "keeps bdSeq at 0", func(p *clientParts) { p.Node.NextBdSeq = func(n uint64) uint64 { return n } })
	defect("bdseq-fixed", "has bdSeq 1 in every CONNECT", func(p *clientParts) {
		p.Node.FirstBdSeq, p.Node.NextBdSeq = 1, func(uint64) uint64 { return 1 }
	})
	defect("bdseq-starts-at-one", "has bdSeq 1 in its first CONNECT", func(p *clientParts) { p.Node.FirstBdSeq = 1 })
	defect("bdseq-wraps-early", "goes from bdSeq 254 to 0", func(p *clientParts) { p.Node.NextBdSeq = func(n uint64) uint64 { return (n + 1) % sp.MaxSeq } })
	defect("bdseq-ahead", "raises bdSeq between its will and its NBIRTH", onFirst(sp.NBIRTH, func(m *sp.Metric) { m.Value.Bits++ }))
	defect("ndeath-next-bdseq", "publishes its NDEATH with the next bdSeq", onFirst(sp.NDEATH, func(m *sp.Metric) { m.Value.Bits++ }))
	defect("nbirth-without-bdseq", "leaves bdSeq out of its NBIRTH", without(sp.BdSeq))
}

// birthDefects are the defects of an edge node's births and seq.
func birthDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	for _, kind := range []sp.Type{sp.DBIRTH, sp.NDATA, sp.DDATA, sp.DDEATH, sp.NCMD, sp.DCMD} {
		defect(kind.Slug()+"-time-in-seconds", "stamps "+kind.String()+" in seconds", on(kind, func(m *draft) { m.Payload.Timestamp.V /= 1000 }))
	}
	atQoS0 := func(s *mqtt.Subscription) { s.QoS = mqtt.QoS0 }
	defect("ncmd-subscription-qos0", "subscribes to NCMD at QoS 0", onFilter("/NCMD/", atQoS0))
	defect("dcmd-subscription-qos0", "subscribes to DCMD at QoS 0", onFilter("/DCMD/", atQoS0))
	defect("birth-before-connack", "publishes its births straight after CONNECT", func(p *clientParts) {
		p.Node.Made = func(n *edgeNode) {
			write := n.Client.Write
			n.Client.Write = func(c *simmqtt.Client, packet mqtt.Packet) {
				write(c, packet)
				if packet.Type() == mqtt.CONNECT {
					c.Up = true
					n.birth()
					c.Up, n.Born = false, false
				}
			}
		}
	})
	before := func(first func(*edgeNode)) quirk {
		return func(p *clientParts) { p.Node.Birth = func(n *edgeNode) { first(n); n.birth() } }
	}
	defect("data-before-birth", "flushes old data before its births", before(func(n *edgeNode) {
		n.Born = true
		n.Set("", "Count", sp.Long(-1))
		n.Set("press", "Strokes", sp.Long(-1))
	}))
	defect("dbirth-before-nbirth", "announces a device before itself", before(func(n *edgeNode) {
		n.report(sp.DBIRTH, n.Devices[1].ID, n.Devices[1].Metrics, nil)
	}))
	defect("dbirth-after-data", "publishes data between its NBIRTH and its DBIRTHs", func(p *clientParts) { p.Node.Birth = dataAmongBirths })

	defect("seq-from-one", "counts seq from 1", onPayloads(func(m *draft) { m.Payload.Seq.V = sp.Next(m.Payload.Seq.V) }))
	defect("nbirth-seq-256", "gives its NBIRTH the seq 256", on(sp.NBIRTH, func(m *draft) { m.Payload.Seq.V = sp.MaxSeq + 1 }))
	defect("seq-never-wraps", "counts seq on past 255", func(p *clientParts) { p.Node.NextSeq = func(n uint64) uint64 { return n + 1 } })
	defect("seq-wraps-to-one", "goes from seq 255 to 1", func(p *clientParts) { p.Node.NextSeq = func(n uint64) uint64 { return max(sp.Next(n), 1) } })
}

// dataAmongBirths is a birth sequence with an NDATA after the NBIRTH.
func dataAmongBirths(n *edgeNode) {
	devices := n.Devices
	n.Devices = nil
	n.birth()
	n.Devices = devices
	n.Set("", "Setpoint", sp.Int(uint32(n.Now())))
	for _, d := range devices {
		n.report(sp.DBIRTH, d.ID, d.Metrics, nil)
	}
}

// commandDefects are the defects in how an edge node takes commands.
func commandDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	rebirth := func(edit func(*sp.Metric)) quirk {
		return on(sp.NBIRTH, func(m *draft) { edit(m.Payload.Metric(sp.Rebirth)) })
	}
	defect("no-rebirth-metric", "does not offer Node Control/Rebirth", without(sp.Rebirth))
	defect("rebirth-metric-number", "offers Node Control/Rebirth as an Int8", rebirth(func(m *sp.Metric) { m.Type.V, m.Value = sp.Int8, sp.Int(0) }))
	defect("rebirth-metric-true", "offers Node Control/Rebirth as true", rebirth(func(m *sp.Metric) { m.Value = sp.Bool(true) }))
	defect("rebirth-metric-aliased", "gives Node Control/Rebirth an alias", rebirth(func(m *sp.Metric) { m.Alias = sp.Some[uint64](0) }))

	answers := func(f func(*edgeNode)) quirk { return func(p *clientParts) { p.Node.Rebirth = f } }
	defect("ignores-rebirth", "ignores rebirth requests", answers(func(*edgeNode) {}))
	defect("rebirth-without-devices", "answers a rebirth request with its NBIRTH alone", answers(func(n *edgeNode) {
		devices := n.Devices
		n.Devices = nil
		n.birth()
		n.Devices = devices
	}))
	defect("rebirth-at-leisure", "goes on with its data for 10 s before a rebirth", answers(func(n *edgeNode) { n.Env.After(10*time.Second, n.birth) }))
	defect("rebirth-among-data", "lets data out in the middle of a rebirth", answers(dataAmongBirths))
	defect("rebirth-raises-bdseq", "raises bdSeq for a rebirth", answers(func(n *edgeNode) { n.bdSeq++; n.birth() }))

	heeds := func(only func(device string, p *sp.Payload) bool) quirk {
		return func(p *clientParts) {
			p.Node.Command = func(n *edgeNode, device string, command *sp.Payload) {
				if only(device, command) {
					n.command(device, command)
				}
			}
		}
	}
	defect("commands-need-timestamps", "drops a command whose metric has no timestamp", heeds(func(_ string, p *sp.Payload) bool {
		return len(p.Metrics) > 0 && p.Metrics[0].Timestamp.Set
	}))
	defect("writes-go-unreported", "does not report a value that was written", func(p *clientParts) {
		p.Node.Command = func(n *edgeNode, device string, command *sp.Payload) {
			n.Born = false
			n.command(device, command)
			n.Born = true
		}
	})
}

// deathDefects are the defects in how an edge node and its devices die.
func deathDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	defect("no-ddeath", "says nothing when it loses a device", on(sp.DDEATH, withheld))
	defect("no-ndeath", "leaves without publishing its NDEATH", on(sp.NDEATH, withheld))
	defect("disconnects-normally", "sends a DISCONNECT on MQTT 5.0 that discards its will", onPacket(func(d *mqtt.Disconnect) bool {
		d.Code = mqtt.Success
		return true
	}))
}

// primaryHostDefects are the defects in how an edge node follows its primary host.
func primaryHostDefects(q *sim.Quirks[clientParts]) {
	defect := defectsIn(q)
	believes := func(twist func(n *edgeNode, host *string, s *sp.State)) quirk {
		return func(p *clientParts) {
			p.Node.Heed = func(n *edgeNode, host string, s sp.State) { twist(n, &host, &s); n.heed(host, s) }
		}
	}
	defect("ignores-primary-host", "neither follows nor waits for its primary host", func(p *clientParts) {
		p.Node.Begin = func(n *edgeNode) { n.PrimaryHost = ""; n.begin() }
	})
	defect("any-host-will-do", "takes any host's STATE for that of its own", both(onFilter("/STATE/", anyHost),
		believes(func(n *edgeNode, host *string, _ *sp.State) { *host = n.PrimaryHost })))
	defect("any-state-is-online", "takes any STATE for its host's birth", believes(func(_ *edgeNode, _ *string, s *sp.State) { s.Online = true }))
	defect("ignores-state-time", "does not compare the timestamps of STATE", believes(func(n *edgeNode, _ *string, _ *sp.State) { n.stateTime = 0 }))
	defect("state-must-be-newer", "ignores a STATE whose timestamp equals the last one", believes(func(n *edgeNode, host *string, s *sp.State) {
		if s.Timestamp == n.stateTime {
			*host = ""
		}
	}))
	defect("quits-with-host", "does not come back after its host went offline", func(p *clientParts) { p.Node.Walk = (*edgeNode).leave })
	defect("leaks-connections", "leaves the old connection open when it moves to the next server", both(noDisconnect, func(p *clientParts) {
		p.Wrap(func(s *sim.Shim) { s.OnClose = func(bool) {} })
	}))
}
