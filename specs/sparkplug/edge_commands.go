package sparkplug

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
)

var rebirthRequest = sp.Metric{Name: sp.Some(sp.Rebirth), Value: sp.Bool(true)}

// commandable waits for the node's births, and for it to listen to its commands.
func (s *session) commandable() *node {
	n := s.node().settled()
	if !n.takesCommands("") {
		s.Idle("subscribed to its NCMD topic")
	}
	n.next = len(n.heard)
	return n
}

// reborn waits for an NBIRTH, also on a new connection, and returns the node as of that birth, or nil.
func (n *node) reborn() *node {
	c := n.caller
	birth := c.within(n.s.Patience(), is(sp.NBIRTH))
	if birth == nil && c.left() {
		if c = n.s.accept(n.s.Patience()); c != nil {
			birth = c.within(n.s.Patience(), is(sp.NBIRTH))
		}
	}
	if birth == nil {
		return nil
	}
	return &node{c, birth}
}

// rebirth asks for the births and requires all of them. It returns the node as of the new NBIRTH.
func (n *node) rebirth(request sp.Metric) *node {
	s, missing := n.s, n.living()
	n.command("", request)
	next := n.reborn()
	s.require(sp.RebirthComplete, next != nil, "no NBIRTH came")
	died := func(device string) bool { return next.caller == n.caller && !slices.Contains(n.living(), device) }
	for missing = slices.DeleteFunc(missing, died); len(missing) > 0; {
		h := next.within(s.Patience(), is(sp.DBIRTH, sp.DDEATH))
		s.require(sp.RebirthComplete, h != nil, "no DBIRTH of the device %s followed the NBIRTH", codec.Brief(missing[0]))
		missing = slices.DeleteFunc(missing, func(d string) bool { return d == h.Device })
	}
	return next
}

// stamped is the rebirth request in the fullest form that the standard shows.
func (s *session) stamped() sp.Metric {
	m := rebirthRequest
	m.Timestamp, m.Type = sp.Some(s.stamp()), sp.Some(sp.Boolean)
	return m
}

// writable returns the metric that the profile lets us write to.
func writable(s *session, ofDevice bool) (device, name string, given bool) {
	if !ofDevice {
		name = s.Values.Text(nodeMetric)
		return "", name, name != ""
	}
	return strings.Cut(s.Values.Text(deviceMetric), "/")
}

var _ = clients.Describe("5.17 Commands", func() {
	watch("rebirth/offered", "offers Node Control/Rebirth, a Boolean that is false and has no alias", actConnect, isBorn,
		sp.RebirthOffered, sp.RebirthBoolean, sp.RebirthFalse, sp.RebirthNoAlias)

	edgeSpec("rebirth/complete", "answers a rebirth request with all its births", cites(sp.RebirthComplete), func(s *session) {
		s.commandable().rebirth(s.stamped())
	})

	edgeSpec("rebirth/same-bdseq", "keeps its bdSeq through two rebirths", cites(sp.RebirthMatches).Also(sp.RebirthComplete.IDs...), func(s *session) {
		n := s.commandable()
		if n.rebirth(s.stamped()).caller != n.caller {
			s.NA("it answers with a new session")
		}
		s.Sleep(s.Quiet())
		if n.command("", s.stamped()); n.within(2*s.Quiet(), is(sp.NBIRTH)) == nil {
			s.Note("it did not answer a second request at once")
		}
		s.judged("had a bdSeq in its will and its NBIRTH", sp.RebirthMatches)
	})

	edgeSpec("rebirth/pauses-data", "sends no data from a rebirth request to the last of its births",
		cites(sp.RebirthPauses).Also(sp.RebirthComplete.IDs...).Does(actReport).CleanLink(), func(s *session) {
			n := s.commandable()
			n.next = 0
			n.did("published data", is(sp.NDATA, sp.DDATA))
			n.next = len(n.heard)
			asked := s.Now()
			next := n.rebirth(s.stamped())
			// Data that was already on its way is no fault.
			for _, h := range n.heard {
				if h.Type.IsData() && h.at < next.birth.at {
					s.require(sp.RebirthPauses, h.at-asked <= s.Quiet()+s.Slack(), "%v came %v after the request, and before the NBIRTH", h.Type, h.at-asked)
				}
			}
			sequence := next.heard[slices.Index(next.heard, next.birth):next.next]
			s.require(sp.RebirthPauses, !slices.ContainsFunc(sequence, is(sp.NDATA, sp.DDATA)), "data came between the NBIRTH and a DBIRTH")
		})

	edgeSpec("rebirth/after-unknown-metric", "still answers a rebirth request after a command that it does not know", cites(sp.RebirthComplete), func(s *session) {
		n := s.commandable()
		n.command("", sp.Metric{Name: sp.Some(s.Name("unknown")), Timestamp: sp.Some(s.stamp()), Type: sp.Some(sp.Boolean), Value: sp.Bool(false)})
		n.rebirth(s.stamped())
	})

	edgeSpec("rebirth/no-metric-timestamp", "takes a request whose metric has no timestamp", cites(sp.CommandTime).Also(sp.RebirthComplete.IDs...), func(s *session) {
		n, bare := s.commandable(), s.stamped()
		bare.Timestamp = sp.Opt[uint64]{}
		n.command("", bare)
		if n.reborn() == nil {
			n.rebirth(s.stamped()) // which fails if the timestamp was not the cause
			s.require(sp.CommandTime, false, "it answered only the request whose metric had a timestamp")
		}
	})

	for _, kind := range []sp.Type{sp.NDATA, sp.DDATA} {
		rule, fixture := sp.Of[kind].Metrics, nodeMetric
		if kind.OfDevice() {
			fixture = deviceMetric
		}
		edgeSpec("write/"+kind.Slug(), "reports a metric that a command has changed", cites(rule), func(s *session) {
			if s.Uses(featureWrites); kind.OfDevice() {
				s.Uses(featureDevices)
			}
			s.Need(fixture)
			device, name, _ := writable(s, kind.OfDevice())
			n := s.commandable()
			birth := n.birth
			if n.next = 0; kind.OfDevice() {
				birth = n.did("published the DBIRTH of fixtures.device_metric", func(h *heard) bool { return h.Type == sp.DBIRTH && h.Device == device })
			}
			old := birth.payload.Metric(name)
			if old == nil || !old.Value.IsInteger() && old.Value.Kind != sp.BooleanValue {
				s.Skip("its %v has no Boolean or integer %s: correct fixtures.%s", birth.Type, codec.Brief(name), fixture.Key)
			}
			if !n.takesCommands(device) {
				s.Idle("subscribed to the commands of %s", codec.Brief(device))
			}
			n.write(kind, device, *old)
		})
	}
})

// write changes a metric by the least step, requires the report of that, and puts the old value back.
func (n *node) write(kind sp.Type, device string, declared sp.Metric) {
	s := n.s
	same := func(m sp.Metric) bool { return m.Alias.Set && m.Alias == declared.Alias || m.Name == declared.Name }
	restore := sp.Metric{Alias: declared.Alias, Timestamp: sp.Some(s.stamp()), Type: declared.Type, Value: declared.Value}
	if !declared.Alias.Set {
		restore.Name = declared.Name
	}
	for _, h := range n.heard {
		for _, m := range h.payload.Metrics {
			if h.Type == kind && h.Device == device && same(m) && !m.IsHistorical.V && m.Value.Kind != sp.NoValue {
				restore.Value = m.Value
			}
		}
	}
	change := restore
	change.Value.Bits ^= 1
	n.next = len(n.heard)
	n.command(device, change)
	s.Defer(func() { n.command(device, restore); s.Sleep(s.Quiet() / 4) })
	h := n.within(s.Patience(), func(h *heard) bool {
		return h.Device == device && slices.ContainsFunc(h.payload.Metrics, func(m sp.Metric) bool { return same(m) && m.Value.Bits == change.Value.Bits })
	})
	s.require(sp.Of[kind].Metrics, h != nil, "no %v had the value that was written to %s", kind, declared.Label())
}
