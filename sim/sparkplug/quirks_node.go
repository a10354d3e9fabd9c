package sparkplug

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/sim"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
)

// The defects of an edge node's will and bdSeq.
func init() {
	will := func(edit func(*Message)) quirk { return onWill(sp.NDEATH, edit) }
	defect("node-without-will", "registers no NDEATH", will(withheld), sp.EdgeWill)
	defect("will-on-ndata", "registers its will on its NDATA topic", will(func(m *Message) { m.Name = m.As(sp.NDATA, "").String() }), sp.EdgeWillTopic)
	defect("will-at-qos0", "registers its NDEATH at QoS 0", will(func(m *Message) { m.QoS = mqtt.QoS0 }), sp.EdgeWillQoS)
	defect("will-retained", "registers a retained NDEATH", will(func(m *Message) { m.Retain = true }), sp.EdgeWillRetain)
	defect("will-as-json", "registers an NDEATH in JSON", will(asJSON), sp.EdgeWillBody)
	defect("will-without-bdseq", "registers an NDEATH with no bdSeq", will(removing(sp.BdSeq)), sp.WillBdSeq, sp.DeathBdSeq)
	defect("bdseq-unsigned", "gives bdSeq the datatype UInt64", onMetric(sp.BdSeq, func(m *sp.Metric) { m.Type.V = sp.UInt64 }), sp.WillBdSeq, sp.BirthBdSeqType)
	defect("bdseq-stuck", "keeps bdSeq at 0", func(p *Parts) { p.Node.NextBdSeq = func(n uint64) uint64 { return n } }, sp.NextBdSeq)
	quirks.Defect("bdseq-starts-at-one", "has bdSeq 1 in its first CONNECT", sp.NextBdSeq.IDs[0], func(p *Parts) { p.Node.FirstBdSeq = 1 })
	defect("bdseq-wraps-early", "goes from bdSeq 254 to 0", func(p *Parts) { p.Node.NextBdSeq = func(n uint64) uint64 { return (n + 1) % sp.MaxSeq } }, sp.NextBdSeq)
	defect("bdseq-ahead", "raises bdSeq between its will and its NBIRTH", onFirst(sp.NBIRTH, func(m *sp.Metric) { m.Value.Bits++ }), sp.BirthMatches)
	defect("ndeath-next-bdseq", "publishes its NDEATH with the next bdSeq", onFirst(sp.NDEATH, func(m *sp.Metric) { m.Value.Bits++ }), sp.DeathBdSeq)
	defect("nbirth-without-bdseq", "leaves bdSeq out of its NBIRTH", without(sp.BdSeq), sp.BirthHasBdSeq)
}

// The defects of an edge node's births and seq.
func init() {
	for _, kind := range []sp.Type{sp.DBIRTH, sp.NDATA, sp.DDATA, sp.DDEATH, sp.NCMD, sp.DCMD} {
		defect(kind.Slug()+"-time-in-seconds", "stamps "+kind.String()+" in seconds", on(kind, func(m *Message) { m.Payload.Timestamp.V /= 1000 }), sp.Of[kind].Timestamp)
	}
	atQoS0 := func(s *mqtt.Subscription) { s.QoS = mqtt.QoS0 }
	defect("ncmd-subscription-qos0", "subscribes to NCMD at QoS 0", onFilter("/NCMD/", atQoS0), sp.NodeSubscribes)
	defect("dcmd-subscription-qos0", "subscribes to DCMD at QoS 0", onFilter("/DCMD/", atQoS0), sp.DeviceSubscribes)
	defect("birth-before-connack", "publishes its births straight after CONNECT", func(p *Parts) {
		p.Node.Made = func(n *Node) {
			write := n.Client.Write
			n.Client.Write = func(c *simmqtt.Client, packet mqtt.Packet) {
				if write(c, packet); packet.Type() == mqtt.CONNECT {
					c.Up = true
					n.birth()
					c.Up, n.Born = false, false
				}
			}
		}
	}, sp.SessionFirst)
	before := func(first func(*Node)) quirk {
		return func(p *Parts) { p.Node.Birth = func(n *Node) { first(n); n.birth() } }
	}
	defect("data-before-birth", "flushes old data before its births", before(func(n *Node) {
		n.Born = true
		n.Set("", "Count", sp.Long(-1))
		n.Set("press", "Strokes", sp.Long(-1))
	}), sp.EdgeBirthFirst, sp.Of[sp.NDATA].Order, sp.Of[sp.DDATA].Order)
	defect("dbirth-before-nbirth", "announces a device before itself", before(func(n *Node) {
		n.report(sp.DBIRTH, n.Devices[1].ID, n.Devices[1].Metrics, nil)
	}), sp.NodeBeforeDevice)
	defect("dbirth-after-data", "publishes data between its NBIRTH and its DBIRTHs", func(p *Parts) { p.Node.Birth = dataAmongBirths },
		sp.Of[sp.DBIRTH].Order, sp.Of[sp.NDATA].Order)

	defect("seq-from-one", "counts seq from 1", onPayloads(func(m *Message) { m.Payload.Seq.V = sp.Next(m.Payload.Seq.V) }), sp.BirthSeqZero)
	defect("nbirth-seq-256", "gives its NBIRTH the seq 256", on(sp.NBIRTH, func(m *Message) { m.Payload.Seq.V = sp.MaxSeq + 1 }), sp.Of[sp.NBIRTH].NextSeq)
	defect("seq-never-wraps", "counts seq on past 255", func(p *Parts) { p.Node.NextSeq = func(n uint64) uint64 { return n + 1 } }, sp.Of[sp.DDATA].NextSeq)
	defect("seq-wraps-to-one", "goes from seq 255 to 1", func(p *Parts) { p.Node.NextSeq = func(n uint64) uint64 { return max(sp.Next(n), 1) } }, sp.Of[sp.DDATA].NextSeq)
}

// dataAmongBirths is a birth sequence with an NDATA after the NBIRTH.
func dataAmongBirths(n *Node) {
	devices := n.Devices
	n.Devices = nil
	n.birth()
	n.Devices = devices
	n.Set("", "Setpoint", sp.Int(uint32(n.Now())))
	for _, d := range devices {
		n.report(sp.DBIRTH, d.ID, d.Metrics, nil)
	}
}

// The defects in how an edge node takes commands.
func init() {
	rebirth := func(edit func(*sp.Metric)) quirk {
		return on(sp.NBIRTH, func(m *Message) { edit(m.Payload.Metric(sp.Rebirth)) })
	}
	defect("no-rebirth-metric", "does not offer Node Control/Rebirth", without(sp.Rebirth), sp.RebirthOffered)
	defect("rebirth-metric-number", "offers Node Control/Rebirth as an Int8", rebirth(func(m *sp.Metric) { m.Type.V, m.Value = sp.Int8, sp.Int(0) }), sp.RebirthBoolean)
	defect("rebirth-metric-true", "offers Node Control/Rebirth as true", rebirth(func(m *sp.Metric) { m.Value = sp.Bool(true) }), sp.RebirthFalse)
	defect("rebirth-metric-aliased", "gives Node Control/Rebirth an alias", rebirth(func(m *sp.Metric) { m.Alias = sp.Some[uint64](0) }), sp.RebirthNoAlias)

	answers := func(f func(*Node)) quirk { return func(p *Parts) { p.Node.Rebirth = f } }
	defect("ignores-rebirth", "ignores rebirth requests", answers(func(*Node) {}), sp.RebirthComplete)
	defect("rebirth-without-devices", "answers a rebirth request with its NBIRTH alone", answers(func(n *Node) {
		devices := n.Devices
		n.Devices = nil
		n.birth()
		n.Devices = devices
	}), sp.RebirthComplete)
	defect("rebirth-at-leisure", "goes on with its data for 10 s before a rebirth", answers(func(n *Node) { n.Env.After(10*time.Second, n.birth) }), sp.RebirthPauses)
	defect("rebirth-among-data", "lets data out in the middle of a rebirth", answers(dataAmongBirths), sp.RebirthPauses)
	defect("rebirth-raises-bdseq", "raises bdSeq for a rebirth", answers(func(n *Node) { n.bdSeq++; n.birth() }), sp.RebirthMatches)

	heeds := func(only func(device string, p *sp.Payload) bool) quirk {
		return func(p *Parts) {
			p.Node.Command = func(n *Node, device string, command *sp.Payload) {
				if only(device, command) {
					n.command(device, command)
				}
			}
		}
	}
	defect("commands-need-timestamps", "drops a command whose metric has no timestamp", heeds(func(_ string, p *sp.Payload) bool {
		return len(p.Metrics) > 0 && p.Metrics[0].Timestamp.Set
	}), sp.CommandTime)
	defect("writes-go-unreported", "does not report a value that was written", func(p *Parts) {
		p.Node.Command = func(n *Node, device string, command *sp.Payload) {
			n.Born = false
			n.command(device, command)
			n.Born = true
		}
	}, sp.Of[sp.NDATA].Metrics, sp.Of[sp.DDATA].Metrics)
}

// The defects in how an edge node and its devices die.
func init() {
	defect("no-ddeath", "says nothing when it loses a device", on(sp.DDEATH, withheld), sp.DeviceDeath)
	defect("no-ndeath", "leaves without publishing its NDEATH", on(sp.NDEATH, withheld), sp.DeathOnLeaving, sp.DeathNotLeftOver, sp.DeathBefore311, sp.DiesWithHost)
	defect("disconnects-normally", "sends a DISCONNECT on MQTT 5.0 that discards its will", onPacket(func(d *mqtt.Disconnect) bool {
		d.Code = mqtt.Success
		return true
	}), sp.DisconnectsWill5)
}

// The defects in how an edge node follows its primary host.
func init() {
	believes := func(twist func(n *Node, host *string, s *sp.State)) quirk {
		return func(p *Parts) {
			p.Node.Heed = func(n *Node, host string, s sp.State) { twist(n, &host, &s); n.heed(host, s) }
		}
	}
	defect("ignores-primary-host", "neither follows nor waits for its primary host", func(p *Parts) {
		p.Node.Begin = func(n *Node) { n.PrimaryHost = ""; n.begin() }
	}, sp.FollowsState, sp.WaitsForHost)
	defect("any-host-will-do", "takes any host's STATE for that of its own", both(onFilter("/STATE/", anyHost),
		believes(func(n *Node, host *string, _ *sp.State) { *host = n.PrimaryHost })), sp.ChecksHostID)
	defect("any-state-is-online", "takes any STATE for its host's birth", believes(func(_ *Node, _ *string, s *sp.State) { s.Online = true }), sp.ChecksOnline, sp.LeavesServer)
	defect("ignores-state-time", "does not compare the timestamps of STATE", believes(func(n *Node, _ *string, _ *sp.State) { n.stateTime = 0 }), sp.ChecksTime, sp.IgnoresStale)
	defect("state-must-be-newer", "ignores a STATE whose timestamp equals the last one", believes(func(n *Node, host *string, s *sp.State) {
		if s.Timestamp == n.stateTime {
			*host = ""
		}
	}), sp.LeavesServer, sp.ChecksTime)
	defect("quits-with-host", "does not come back after its host went offline", func(p *Parts) { p.Node.Walk = (*Node).leave }, sp.TriesNext)
	defect("leaks-connections", "leaves the old connection open when it moves to the next server", both(noDisconnect, func(p *Parts) {
		p.Wrap(func(s *sim.Shim) { s.OnClose = func(bool) {} })
	}), sp.OneConnection)
}
