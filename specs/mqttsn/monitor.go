package mqttsn

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

var watched = []string{
	"MQTTSN-5.2.1-1", "MQTTSN-5.2.2-1", "MQTTSN-5.3.1-1", "MQTTSN-5.3.4-3", "MQTTSN-5.3.4-4", "MQTTSN-5.3.8-1",
	"MQTTSN-5.3.10-1", "MQTTSN-5.3.11-1", "MQTTSN-5.3.12-1", "MQTTSN-5.4-1", "MQTTSN-5.4-2", "MQTTSN-5.4.3-1",
	"MQTTSN-5.4.10-1", "MQTTSN-5.4.12-1", "MQTTSN-5.4.12-2", "MQTTSN-5.4.13-1", "MQTTSN-5.4.21-1", "MQTTSN-5.5-1",
	"MQTTSN-6.8-1", "MQTTSN-6.9-3", "MQTTSN-6.10-5",
}

// everyMessage is what any message that decodes has met, and met holds the rest by type.
var (
	everyMessage = []string{"MQTTSN-5.2.1-1", "MQTTSN-5.2.2-1", "MQTTSN-5.4-1", "MQTTSN-5.4-2"}
	met          = [256][]string{
		sn.CONNECT: {"MQTTSN-5.3.1-1", "MQTTSN-5.3.8-1"}, sn.CONNACK: {"MQTTSN-5.3.10-1"}, sn.WILLTOPIC: {"MQTTSN-5.3.12-1"},
		sn.REGISTER: {"MQTTSN-5.3.12-1"}, sn.REGACK: {"MQTTSN-5.3.10-1"}, sn.PUBLISH: {"MQTTSN-5.3.4-3", "MQTTSN-5.3.4-4"}, sn.PUBACK: {"MQTTSN-5.3.10-1"},
		sn.SUBSCRIBE: {"MQTTSN-5.3.4-3", "MQTTSN-5.3.4-4"}, sn.SUBACK: {"MQTTSN-5.3.10-1"},
	}
)

// monitor judges only what the messages in hand prove. Any datagram may be missing
// from a trace, so the rules that rest on one not having come are left to the specs.
type monitor struct {
	*specs.Watch
	passed [2][256]bool // the types whose format rules have been passed
}

func newMonitor(w *specs.Watch) specs.Monitor { return &monitor{Watch: w} }

// maxNodes bounds the clients that are followed behind one forwarder.
const maxNodes = 1024

// request is a message whose answer is checked against it.
type request struct {
	from           codec.Side
	kind           sn.Type
	msgID, topicID uint16
	wildcard       bool
	open           bool
}

// requests are one client's latest, in both directions.
type requests struct {
	ring [8]request
	next int
}

func (r *requests) add(q request) {
	r.ring[r.next], r.next = q, (r.next+1)%len(r.ring)
}

// judge settles the open request that an answer belongs to. A MsgId may have been
// used before, and an answer may be a late copy, so any request with that id excuses it.
func (r *requests) judge(from codec.Side, kind sn.Type, msgID uint16, fits func(request) bool) (q request, judged, ok bool) {
	for i := range r.ring {
		if c := &r.ring[i]; c.from == from && c.kind == kind && c.msgID == msgID {
			ok = ok || fits(*c)
			if c.open {
				q, judged, c.open = *c, true, false
			}
		}
	}
	return q, judged, ok
}

func (w *monitor) Flow(*netem.Flow) func(*netem.Event) {
	var direct requests
	var forwarded map[string]*requests
	var witness *checker.Witness
	if w.Witness != nil && w.Witness.Claimed && w.Judges[codec.Server] {
		witness = checker.NewWitness(w.Witness, w.Watch)
	}
	return func(e *netem.Event) {
		if e.Kind == netem.Gap {
			direct, forwarded = requests{}, nil
		}
		if e.Kind != netem.Packet {
			return
		}
		m, err := sn.Decode(e.From, e.Data)
		if err != nil && inCapturedGroup(e.Flow) {
			if _, other := sn.Decode(e.From.Other(), e.Data); other == nil {
				return
			}
		}
		if err != nil {
			w.Illegal(e, err)
			if witness != nil {
				w.Witness.Lack("a flow had an illegal message")
			}
			direct, forwarded = requests{}, nil // the other side may make something of it
			return
		}
		r := &direct
		if m.Forwarded {
			w.Pass(e.From, "MQTTSN-5.5-1")
			if r = forwarded[m.NodeID]; r == nil {
				if forwarded == nil || len(forwarded) >= maxNodes {
					forwarded = map[string]*requests{}
				}
				r = new(requests)
				forwarded[m.NodeID] = r
			}
		}
		if !w.passed[e.From][m.Type] {
			w.passed[e.From][m.Type] = true
			for _, id := range slices.Concat(everyMessage, met[m.Type]) {
				w.Pass(e.From, id)
			}
		}
		w.message(e, r, &m)
		if witness != nil {
			witness.Message(e, m)
		}
	}
}

// inCapturedGroup reports whether a flow leads to a multicast group. Gateways and clients both send there, so its sides say nothing of who is which.
func inCapturedGroup(f *netem.Flow) bool {
	return f.Server.Addr().IsMulticast() || f.Client.Addr().IsMulticast()
}

func (w *monitor) message(e *netem.Event, r *requests, m *sn.Message) {
	byGateway := e.From == codec.Server
	switch m.Type {
	case sn.CONNECT:
		*r = requests{}
	case sn.GWINFO:
		if byGateway {
			w.Pass(e.From, "MQTTSN-5.4.3-1")
		}
	case sn.DISCONNECT:
		if byGateway {
			w.Pass(e.From, "MQTTSN-5.4.21-1")
		}
	case sn.REGISTER:
		w.require(e, m, "MQTTSN-6.10-5", !sn.HasWildcard(m.TopicName), "a topic name without wildcards")
		if byGateway {
			w.assigns(e, m)
		} else {
			w.require(e, m, "MQTTSN-5.4.10-1", m.TopicID == 0, "the TopicId 0")
		}
	case sn.REGACK:
		if byGateway && m.ReturnCode == sn.Accepted {
			w.assigns(e, m)
		}
	case sn.PUBLISH:
		if m.QoS == sn.QoSMinusOne {
			w.Pass(e.From, "MQTTSN-6.8-1")
		}
		if m.QoS <= 0 {
			w.require(e, m, "MQTTSN-5.4.12-1", m.MsgID == 0, "the MsgId 0")
		} else {
			w.require(e, m, "MQTTSN-5.4.12-2", m.MsgID != 0, "a MsgId other than 0")
		}
		if m.MsgID != 0 {
			r.add(request{from: e.From, kind: m.Type, msgID: m.MsgID, topicID: m.TopicID, open: true})
		}
	case sn.PUBACK:
		q, judged, ok := r.judge(e.From.Other(), sn.PUBLISH, m.MsgID, func(q request) bool { return q.topicID == m.TopicID })
		if judged && w.Broken(e.From, "MQTTSN-5.4.13-1", ok) {
			w.Fail(e, e.From, "MQTTSN-5.4.13-1", "the TopicId of the PUBLISH", "%d in place of %d", m.TopicID, q.topicID)
		}
	case sn.SUBSCRIBE:
		r.add(request{from: e.From, kind: m.Type, msgID: m.MsgID, wildcard: sn.HasWildcard(m.TopicName), open: true})
	case sn.SUBACK:
		w.suback(e, r, m)
	default:
	}
}

func (w *monitor) suback(e *netem.Event, r *requests, m *sn.Message) {
	// A gateway may take a name of two octets for a short one, so a plain name's id is not held to 5.3.11 here.
	q, judged, ok := r.judge(codec.Client, sn.SUBSCRIBE, m.MsgID, func(q request) bool { return !q.wildcard || m.TopicID == 0 })
	if judged && q.wildcard && m.ReturnCode == sn.Accepted {
		w.require(e, m, "MQTTSN-6.9-3", ok, "the topic id 0 for a name with wildcards")
	}
}

func (w *monitor) assigns(e *netem.Event, m *sn.Message) {
	w.require(e, m, "MQTTSN-5.3.11-1", !sn.ReservedID(m.TopicID), "a topic id from 1 to 65534")
}

func (w *monitor) require(e *netem.Event, m *sn.Message, id string, ok bool, acceptable string) {
	if w.Broken(e.From, id, ok) {
		w.Fail(e, e.From, id, acceptable, "%s", m.String())
	}
}
