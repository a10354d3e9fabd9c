package sparkplug

import (
	"slices"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/netem"
)

// node is an edge node under test, once it has been born.
type node struct {
	*caller
	birth *heard
}

// node waits for the edge node to connect and to publish its NBIRTH.
func (s *session) node(faults ...*netem.Fault) *node { return s.client(faults...).born() }

func (c *caller) born() *node {
	if birth := c.within(c.s.Initiative(), is(sp.NBIRTH)); birth != nil {
		return &node{c, birth}
	}
	if c.host == "" && !c.ended() {
		c.s.Skip("the edge node published no NBIRTH: if it waits for a primary host, set fixtures.primary_host in a profile")
	}
	c.s.Idle("published an NBIRTH")
	return nil
}

// settled waits for the rest of the births: until data follows them, or for a while.
func (n *node) settled() *node {
	n.s.Wait(n.s.Quiet(), func() bool { return n.ended() || slices.ContainsFunc(n.heard, is(sp.NDATA, sp.DDATA)) })
	return n
}

// device returns the node's first DBIRTH. The spec is na if there is none, unless the profile claims devices.
func (n *node) device() *heard {
	s := n.s
	s.Uses(featureDevices)
	if s.Values.On(featureDevices) {
		return n.did("published a DBIRTH", is(sp.DBIRTH))
	}
	birth := n.within(2*s.Quiet(), is(sp.DBIRTH))
	if birth == nil {
		s.Lacks(featureDevices, "no DBIRTH followed its NBIRTH")
	}
	return birth
}

// living returns the devices whose latest certificate on the connection is a birth.
func (c *caller) living() (devices []string) {
	alive := map[string]bool{}
	for _, h := range c.heard {
		if h.Type == sp.DBIRTH || h.Type == sp.DDEATH {
			alive[h.Device] = h.Type == sp.DBIRTH
			devices = append(devices, h.Device)
		}
	}
	slices.Sort(devices)
	return slices.DeleteFunc(slices.Compact(devices), func(d string) bool { return !alive[d] })
}

// willBdSeq returns the bdSeq in the connection's will, or skips the spec.
func (c *caller) willBdSeq() uint64 {
	if c.connect.Will != nil {
		if p, err := sp.Unmarshal(c.connect.Will.Payload); err == nil && p.BdSeq().Set {
			return p.BdSeq().V
		}
	}
	c.s.Idle("put a bdSeq in its will")
	return 0
}

// command sends the node or a device one metric.
func (n *node) command(device string, m sp.Metric) {
	n.publish(n.birth.As(sp.NCMD, device), &sp.Payload{Timestamp: sp.Some(n.s.stamp()), Metrics: []sp.Metric{m}})
}

// takesCommands waits for a subscription that may follow the birth.
func (n *node) takesCommands(device string) bool {
	return n.s.Wait(n.s.Quiet(), func() bool {
		follows, _ := following(n.subscriptions, n.birth.As(sp.NCMD, device))
		return follows
	})
}

// watch adds a spec that leaves the judging to the monitor. provoke brings about the premise of the rules.
func watch(slug, title, action string, provoke func(*session), rules ...*sp.Rule) {
	rules = present(rules...)
	edgeSpec(slug, title, cites(rules...).Does(action), func(s *session) {
		provoke(s)
		s.judged("sent a message that could be read", rules...)
	})
}

func connects(s *session) { s.client() }
func isBorn(s *session)   { s.node().settled() }
func hasDevice(s *session) {
	n := s.node()
	n.device()
	n.settled()
}

// optional adds a spec of something that births need not have. It is na if they do not.
func optional(slug, title, what string, rules ...*sp.Rule) {
	edgeSpec(slug, title, cites(rules...), func(s *session) {
		if isBorn(s); !s.witnessed(rules...) {
			s.NA("its births have no %s", what)
		}
	})
}
