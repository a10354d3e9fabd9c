package sparkplug

import (
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("4.2 Message types", func() {
	for _, c := range []struct {
		kind    sp.Type
		action  string
		provoke func(*session)
	}{
		{sp.NBIRTH, actConnect, isBorn},
		{sp.DBIRTH, actConnect, hasDevice},
		{sp.NDATA, actReport, func(s *session) { s.node().publishOrSkip(sp.NDATA) }},
		{sp.DDATA, actReport, func(s *session) { s.node().publishOrSkip(sp.DDATA) }},
	} {
		r, slug, name := rules.Of[c.kind], c.kind.Slug(), c.kind.String()
		monitoredEdge(slug+"/envelope", "publishes "+name+" on its topic, at QoS 0, with a timestamp and a seq", c.action, c.provoke,
			r.Topic, r.QoS, r.Retain, r.Encoding, r.Timestamp, r.Seq, r.NextSeq)
		monitoredEdge(slug+"/metrics", "puts the right metrics in "+name, c.action, c.provoke, r.Metrics, r.Values, r.Declared, r.Chronology)
		if c.kind.IsData() {
			monitoredEdge(slug+"/after-births", "publishes "+name+" only after its births", c.action, c.provoke, r.Order)
			monitoredEdge(slug+"/by-exception", "publishes "+name+" for what has changed", c.action, func(s *session) {
				c.provoke(s)
				s.Sleep(s.Quiet())
			}, r.Changed)
		}
	}

	monitoredEdge("nbirth/seq-zero", "starts its seq at 0", actConnect, isBorn, rules.BirthSeqZero)
})

// publishOrSkip returns the node's first message of a type. If that is a device's, the spec is na for a node without devices.
func (n *node) publishOrSkip(kind sp.Type) *message {
	if kind.OfDevice() {
		n.firstDevice()
	}
	return n.firstOrSkip("published "+kind.String(), is(kind))
}
