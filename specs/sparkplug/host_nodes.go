package sparkplug

import (
	"time"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
)

// puppet is the edge node that we play towards a host. The spec chooses each seq.
type puppet struct {
	*host
	topic   sp.Topic
	aliases bool
	count   int
}

// puppet waits for the host's birth, and returns a node that it listens to. The node is not yet born.
func (s *session) puppet() *puppet {
	p := s.host().puppet()
	if !s.Wait(s.Quiet(), func() bool {
		births, _ := following(p.subscriptions, p.topic.As(sp.NBIRTH, ""))
		data, _ := following(p.subscriptions, p.topic.As(sp.NDATA, ""))
		return births && data
	}) {
		s.Skip("the host does not follow %v: set fixtures.group_id in a profile to a group that it does", p.topic.As(sp.NBIRTH, ""))
	}
	return p
}

func (h *host) puppet() *puppet {
	return &puppet{host: h, topic: sp.Topic{Group: h.s.Values.Text(groupID), Node: "node"}}
}

// stranger publishes data of a node that was never born, and returns what the host sends that node, or nil.
func (p *puppet) stranger() *heard {
	p.data(7)
	return p.reaction()
}

func (p *puppet) reaction() *heard {
	return p.within(p.s.Values.Duration(reorderTimeout)+2*p.s.Quiet(), func(h *heard) bool { return h.Type != sp.STATE && h.SameNode(p.topic) })
}

// request gives the host either cause to ask for a rebirth, and returns what it sends. The spec is na if that is nothing.
func (s *session) request() *heard {
	p := s.puppet()
	h := p.stranger()
	if h == nil {
		p.calm().data(4)
		h = p.reaction()
	}
	if h == nil {
		s.NA("it asks for no rebirths")
	}
	return h
}

func (p *puppet) say(kind sp.Type, device string, seq uint64, metrics ...sp.Metric) {
	now := sp.Some(p.s.stamp())
	for i := range metrics {
		metrics[i].Timestamp = now
	}
	p.publish(p.topic.As(kind, device), &sp.Payload{Timestamp: now, Seq: sp.Some(seq % (sp.MaxSeq + 1)), Metrics: metrics})
}

// births publishes the NBIRTH and one DBIRTH, under seq 0 and 1.
func (p *puppet) births() {
	node, device := sp.NewMetric("Setpoint", sp.Int32, sp.Int(20)), sp.NewMetric("Setpoint", sp.Int32, sp.Int(20))
	if p.aliases {
		node.Alias, device.Alias = sp.Some[uint64](1), sp.Some[uint64](2)
	}
	p.say(sp.NBIRTH, "", 0, sp.NewMetric(sp.BdSeq, sp.Int64, sp.Long(0)), sp.NewMetric(sp.Rebirth, sp.Boolean, sp.Bool(false)),
		sp.NewMetric("Count", sp.Int64, sp.Long(p.count)), node)
	p.say(sp.DBIRTH, "device", 1, device)
}

// data publishes an NDATA under each seq.
func (p *puppet) data(seqs ...uint64) {
	for _, seq := range seqs {
		p.count++
		p.say(sp.NDATA, "", seq, sp.Metric{Name: sp.Some("Count"), Value: sp.Long(p.count)})
	}
}

// asks matches a rebirth request to our node.
func (p *puppet) asks(h *heard) bool {
	m := h.payload.Metric(sp.Rebirth)
	return h.Type == sp.NCMD && h.SameNode(p.topic) && m != nil && m.Value == sp.Bool(true)
}

// calm publishes the births and one NDATA, under seq 2, until the host is content with them.
// Then a rebirth request has no cause but what the spec does next.
func (p *puppet) calm() *puppet {
	for range 3 {
		p.births()
		if p.data(2); p.within(p.s.Quiet(), p.asks) == nil {
			p.listening()
			p.next = len(p.heard)
			return p
		}
	}
	p.s.Inconclusive("the host keeps asking for rebirths of a node whose messages are in order")
	return nil
}

func (p *puppet) listening() {
	if p.ended() {
		p.s.Inconclusive("the host's connection ended")
	}
}

// reorders returns the host's reorder timeout. The spec is na unless the profile gives one.
func (s *session) reorders() time.Duration {
	if s.Target.Profile.Timing[reorderTimeout.Key].Line == 0 {
		s.NA("it applies to a host with a reorder timeout; if this has one, set timing.reorder_timeout in a profile")
	}
	return s.Values.Duration(reorderTimeout)
}

// content requires that no rebirth is asked for while a reorder timer could run out.
func (p *puppet) content(timeout time.Duration, after string) {
	p.s.require(sp.ReorderHeals, p.within(timeout+p.s.Quiet(), p.asks) == nil, "it asked for a rebirth after %s", after)
	p.listening()
	// It is still counting if a true gap has its effect.
	if p.data(100); p.within(timeout+p.s.Patience(), p.asks) == nil {
		p.s.Idle("asked for a rebirth after any gap")
	}
}

var _ = clients.Describe("5.9 Host application message ordering", func() {
	slow := 8 * time.Second
	hostSpec("order/lost", "asks for a rebirth when its reorder timeout has passed with a message missing",
		cites(sp.ReorderWaits, sp.ReorderGivesUp).CleanLink().Takes(slow), func(s *session) {
			timeout := s.reorders()
			p := s.puppet().calm()
			p.data(4)
			sent := s.Now()
			request := p.within(timeout+s.Patience(), p.asks)
			s.require(sp.ReorderGivesUp, request != nil, "seq 4 followed 2, and %s", p.silence())
			s.require(sp.ReorderWaits, request.at-sent >= timeout-s.Slack(), "it asked after %v of its %v", request.at-sent, timeout)
		})

	hostSpec("order/one-of-two-lost", "asks for a rebirth when only one of two missing messages comes", cites(sp.ReorderGivesUp).Takes(slow), func(s *session) {
		timeout := s.reorders()
		p := s.puppet().calm()
		p.data(5, 3)
		s.require(sp.ReorderGivesUp, p.within(timeout+s.Patience(), p.asks) != nil, "seq 4 never came, and %s", p.silence())
	})

	hostSpec("order/swapped", "goes on when two messages come in the wrong order", cites(sp.ReorderHeals).CleanLink().Takes(slow), func(s *session) {
		timeout := s.reorders()
		p := s.puppet().calm()
		p.data(4, 3, 5)
		p.content(timeout, "the seqs 2, 4, 3 and 5")
	})

	hostSpec("order/late", "goes on when a message comes within its reorder timeout", cites(sp.ReorderHeals).CleanLink().Takes(slow), func(s *session) {
		timeout := s.reorders()
		p := s.puppet().calm()
		p.data(4, 5)
		sent := s.Now()
		s.Sleep(timeout / 4)
		if p.data(3, 6); s.Now()-sent+s.Slack() >= timeout {
			s.Inconclusive("we could not send the missing message within the timeout")
		}
		p.content(timeout, "seq 3 had come, late but in time")
	})

	hostSpec("order/swapped-at-wrap", "goes on when seq 0 overtakes 255", cites(sp.ReorderHeals).CleanLink().Takes(slow), func(s *session) {
		timeout := s.reorders()
		p := s.puppet().calm()
		for seq := uint64(3); seq < sp.MaxSeq; seq++ {
			p.data(seq)
		}
		p.data(0, sp.MaxSeq, 1)
		p.content(timeout, "the seqs 254, 0, 255 and 1")
	})
})

var _ = clients.Describe("5.17 Commands", func() {
	hostSpec("rebirth/request", "asks for a rebirth with an NCMD that sets Node Control/Rebirth to true",
		cites(sp.RequestVerb, sp.RequestName, sp.RequestValue).Takes(5*time.Second), func(s *session) {
			h := s.request()
			s.check(sp.RequestVerb, h.Type == sp.NCMD, "it published %v", h.Type)
			m := h.payload.Metric(sp.Rebirth)
			s.require(sp.RequestName, m != nil, "its %v has no such metric", h.Type)
			s.require(sp.RequestValue, m.Value == sp.Bool(true), "the value is %s", m.Value.Show(sp.Unknown))
		})

	ncmd := sp.Of[sp.NCMD]
	for _, c := range []struct {
		slug, title string
		rules       []*sp.Rule
	}{
		{"envelope", "publishes its rebirth request at QoS 0, with a timestamp and no seq", []*sp.Rule{ncmd.Topic, ncmd.QoS, ncmd.Retain, ncmd.Timestamp, ncmd.NoSeq}},
		{"no-datatype", "leaves the datatype out of its rebirth request", []*sp.Rule{sp.DatatypeOnce}},
	} {
		hostSpec("rebirth/"+c.slug, c.title, cites(c.rules...).Takes(5*time.Second), func(s *session) {
			s.request()
			s.judged("sent an NCMD that could be read", c.rules...)
		})
	}

	// writes has our node born, and waits for the host to write to it or to its device.
	writes := func(s *session, aliases, toDevice bool) (*puppet, *heard) {
		s.Uses(featureWrites)
		p := s.puppet()
		p.aliases = aliases
		p.births()
		return p, p.did(`wrote to the metric "Setpoint"`, func(h *heard) bool {
			if p.asks(h) {
				p.births()
				return false
			}
			return h.Type != sp.STATE && h.SameNode(p.topic) && (h.Device != "") == toDevice
		})
	}
	for _, kind := range []sp.Type{sp.NCMD, sp.DCMD} {
		r, verb := sp.Of[kind], sp.NodeCommandVerb
		if kind.OfDevice() {
			verb = sp.DeviceCommandVerb
		}
		rules := []*sp.Rule{verb, r.Topic, r.QoS, r.Retain, r.Timestamp, r.NoSeq, r.Metrics, r.Values, r.Declared}
		hostSpec("write/"+kind.Slug(), "sends "+kind.String()+" with metrics that suit the birth", cites(rules...).Does(actCommand), func(s *session) {
			writes(s, false, kind.OfDevice())
			s.judged("sent a command that could be matched with its birth", rules...)
		})
		hostSpec("time/"+kind.Slug(), "stamps "+kind.String()+" with the time at which it is sent", cites(r.Timestamp).Does(actCommand), func(s *session) {
			p, command := writes(s, false, kind.OfDevice())
			s.stampedWhenSent(command, p.birth.state.Timestamp, p.birth.at)
		})
	}
	hostSpec("write/by-alias", "writes by alias to a metric that has one", cites(sp.AliasAlone).Does(actCommand), func(s *session) {
		writes(s, true, false)
		s.judged("wrote to a metric that has an alias", sp.AliasAlone)
	})
})
