package mqtt

import (
	"hash/maphash"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

// ledger is the handshakes that are open in one session. It outlives a connection if the session does.
type ledger struct {
	sent   [2]outbox
	latest uint32 // the newest connection that was given the session
}

// outbox is the messages that one side has sent above QoS 0.
type outbox struct {
	flying    map[uint16]handshake
	sequence  uint32
	low, high uint16 // the range of the identifiers that it has used
}

// handshake is one message whose last acknowledgement has not been seen.
type handshake struct {
	content  uint32 // a digest of the payload
	stream   uint32 // a digest of the topic
	original uint32 // its place among the first transmissions, or 0 if that was not seen
	place    uint32 // its latest step's place among the steps on the connection
	flow     uint32
	qos      mqtt.QoS
	stage    mqtt.Type // PUBLISH, PUBREC or PUBREL
	repeated bool      // a step came twice on one connection, so its order means nothing
}

// ordering is how far one side has got, on one connection, in the sequences of section 4.6.
type ordering struct {
	acked  [mqtt.PUBREL + 1]uint32
	resent map[uint32]uint32 // by topic and QoS for a server, which orders nothing else
}

// request is a SUBSCRIBE or UNSUBSCRIBE that has not been answered.
type request struct {
	answer  mqtt.Type
	content uint32
	asked   []mqtt.QoS // for each filter
}

var seed = maphash.MakeSeed()

// digest tells packets apart by their length and their start.
func digest(data []byte) uint32 {
	return uint32(maphash.Bytes(seed, data[:min(len(data), 256)])) + uint32(len(data))
}

// superseded reports whether a later connection has the session, and if so forgets a handshake. The last
// packets of a connection may be seen after the first of the next, so there is no telling where they belong.
func (f *flow) superseded(out *outbox, id uint16) bool {
	if f.serial >= f.ledger.latest {
		return false
	}
	delete(out.flying, id)
	return true
}

func (f *flow) publish(e *netem.Event, p *mqtt.Publish) {
	out := &f.ledger.sent[e.From]
	if p.QoS == mqtt.QoS0 || f.superseded(out, p.ID) {
		return
	}
	if out.flying == nil {
		out.flying, out.low, out.high = map[uint16]handshake{}, 1<<16-1, 0
	}
	out.sequence++
	h, open := out.flying[p.ID]
	content := digest(p.Payload)
	if open && h.content == content && h.qos == p.QoS {
		if h.stage == mqtt.PUBREL {
			f.fail(e, noPublishAfterPubrel, "only the PUBREL to be resent once it has been sent", "the PUBLISH with the identifier %d again", p.ID)
			f.doubt()
			return
		}
		f.resend(e, p, &h)
		h.place, h.flow = out.sequence, f.serial
		out.flying[p.ID] = h
		return
	}
	_, asking := f.requests[p.ID]
	// A message from an earlier connection may have expired, or been acknowledged out of sight.
	if taken := open && h.flow == f.serial || asking && e.From == codec.Client; taken && f.whole {
		f.fail(e, unusedID[e.From], "an identifier that is not in use", "a new message with the identifier %d, which is not yet acknowledged", p.ID)
		f.fail(e, unusedIDAt[p.QoS], "an identifier that is not in use", "a new message with the identifier %d, which is not yet acknowledged", p.ID)
		f.doubt()
		return
	}
	f.pass(e.From, unusedID[e.From])
	f.pass(e.From, unusedIDAt[p.QoS])
	// Only on a session's first connection can no earlier attempt have been lost.
	if f.whole && f.begins(e.From) && (p.ID < out.low || p.ID > out.high) && f.broken(e.From, firstWithNoDup[p.QoS], !p.Dup) {
		f.fail(e, firstWithNoDup[p.QoS], "DUP 0 on a first transmission", "DUP 1 on the new message with the identifier %d", p.ID)
	}
	out.low, out.high = min(out.low, p.ID), max(out.high, p.ID)
	h = handshake{
		content: content, stream: uint32(maphash.String(seed, p.Topic))<<1 | uint32(p.QoS&1),
		original: out.sequence, place: out.sequence, flow: f.serial, qos: p.QoS, stage: mqtt.PUBLISH,
	}
	if p.Dup { // its acknowledgement never reached the sender, or its first transmission never reached us
		h.original = 0
	}
	out.flying[p.ID] = h
}

// begins reports whether a side started this connection with no messages of its own. Before
// 5.0, Session Present 0 does not settle that: some brokers send it for sessions that they have.
func (f *flow) begins(side codec.Side) bool {
	if f.connect == nil || f.connect.CleanStart {
		return f.connect != nil
	}
	return side == codec.Server && f.connack != nil && !f.connack.SessionPresent && f.version == mqtt.V5
}

func (f *flow) resend(e *netem.Event, p *mqtt.Publish, h *handshake) {
	again := h.flow == f.serial
	h.repeated = again
	switch {
	case f.broken(e.From, resentWithDup, p.Dup):
		f.fail(e, resentWithDup, "DUP 1 on a PUBLISH that is sent again", "DUP 0 on the one with the identifier %d", p.ID)
	case again:
		f.fail(e, resentOnlyOnResume, "resending only after a reconnection", "the PUBLISH with the identifier %d twice on one connection", p.ID)
	}
	if again {
		return
	}
	// 5.0 holds a server only to each publisher's order, and a connection does not show whose a message was.
	if h.stage = mqtt.PUBLISH; h.original == 0 || e.From == codec.Server && f.version == mqtt.V5 {
		return
	}
	order, stream := &f.sides[e.From].order, h.stream
	if e.From == codec.Client {
		stream = 0
	}
	last, second := order.resent[stream]
	if second && f.broken(e.From, resentInOrder, h.original > last) {
		f.fail(e, resentInOrder, "messages resent in their first order", "the one with the identifier %d after a later one", p.ID)
	}
	if order.resent == nil {
		order.resent = map[uint32]uint32{}
	}
	order.resent[stream] = max(last, h.original)
}

func (f *flow) ack(e *netem.Event, a *mqtt.Ack) {
	sender := e.From.Other()
	if a.Kind == mqtt.PUBREL {
		sender = e.From
	}
	out := &f.ledger.sent[sender]
	if f.superseded(out, a.ID) {
		return
	}
	h, open := out.flying[a.ID]
	if !open {
		f.stray(e, a, sender)
		return
	}
	f.pass(e.From, ackHasID)
	if !f.step(e, a, &h) {
		f.doubt()
		return
	}
	if a.Kind == mqtt.PUBACK || a.Kind == mqtt.PUBCOMP || a.Kind == mqtt.PUBREC && a.Code.Failed() {
		delete(out.flying, a.ID)
		return
	}
	// A PUBREC for a repeated PUBLISH may follow the PUBREL.
	if h.repeated = h.repeated || a.Kind <= h.stage && h.flow == f.serial; a.Kind > h.stage {
		out.sequence++
		h.stage, h.place = a.Kind, out.sequence
	}
	out.flying[a.ID] = h
}

// step judges an acknowledgement of an open handshake, and reports whether it fits.
func (f *flow) step(e *netem.Event, a *mqtt.Ack, h *handshake) bool {
	switch {
	case a.Kind == mqtt.PUBREL && f.whole && f.broken(e.From, pubrelAfterPubrec, h.stage != mqtt.PUBLISH || h.repeated):
		f.fail(e, pubrelAfterPubrec, "PUBREL only after PUBREC", "PUBREL %d before any PUBREC", a.ID)
		return false
	case a.Kind > mqtt.PUBREC:
	case f.broken(e.From, ackFitsQoS, a.Kind == answerTo(h.qos)):
		if f.whole {
			f.fail(e, ackFitsQoS, answerTo(h.qos).String()+" for a PUBLISH at QoS "+itoa(h.qos), "%v", a.Kind)
		}
		return false
	}
	if e.From == codec.Client && a.Kind != mqtt.PUBCOMP && a.Kind > h.stage && h.flow == f.serial && !h.repeated && f.whole {
		last := &f.sides[e.From].order.acked[a.Kind]
		if *last != 0 && f.broken(e.From, ackInOrder[a.Kind], h.place > *last) {
			f.fail(e, ackInOrder[a.Kind], a.Kind.String()+" packets in the order of what they answer", "%v %d after one for a later packet", a.Kind, a.ID)
		}
		*last = max(*last, h.place)
	}
	return true
}

// stray takes an acknowledgement of no open handshake. It may answer a second copy, or a packet
// that crossed the end of the last connection, so it is wrong only if the identifier was never used.
func (f *flow) stray(e *netem.Event, a *mqtt.Ack, sender codec.Side) {
	out := &f.ledger.sent[sender]
	if unused := out.flying == nil || a.ID < out.low || a.ID > out.high; unused && f.whole && f.begins(sender) {
		f.fail(e, ackHasID, "the identifier of a PUBLISH that was sent", "%v with the identifier %d", a.Kind, a.ID)
		f.doubt() // the other side may have to answer it
	}
}

func (f *flow) request(e *netem.Event, p mqtt.Packet) {
	id, r := mqtt.IDOf(p), request{answer: p.Type() + 1, content: digest(e.Data)}
	if s, ok := p.(*mqtt.Subscribe); ok {
		for _, filter := range s.Filters {
			r.asked = append(r.asked, filter.QoS)
		}
	} else {
		r.asked = make([]mqtt.QoS, len(p.(*mqtt.Unsubscribe).Filters))
	}
	earlier, asking := f.requests[id]
	h, flying := f.ledger.sent[codec.Client].flying[id]
	switch {
	case asking && earlier.content == r.content:
		f.doubt() // a resend, which may get one answer or two
		return
	case f.whole && f.broken(e.From, unusedID[e.From], !asking && (!flying || h.flow != f.serial)):
		f.fail(e, unusedID[e.From], "an identifier that is not in use", "%v with the identifier %d, which is not yet acknowledged", p.Type(), id)
		f.doubt()
		return
	case f.requests == nil:
		f.requests = map[uint16]request{}
	}
	f.requests[id] = r
}

func (f *flow) reply(e *netem.Event, p mqtt.Packet, codes []mqtt.Code) {
	t, id := p.Type(), mqtt.IDOf(p)
	r := f.requests[id]
	delete(f.requests, id)
	switch {
	case !f.whole:
	case f.broken(e.From, replyHasID[t], r.answer == t):
		f.fail(e, replyHasID[t], "the identifier of an unanswered "+(t-1).String(), "%v with the identifier %d", t, id)
	case t == mqtt.UNSUBACK && f.version != mqtt.V5:
	case len(codes) != len(r.asked):
		f.fail(e, codePerFilter[t], "a code for each of the "+itoa(len(r.asked))+" filters", "%d codes", len(codes))
	case t == mqtt.SUBACK:
		f.pass(e.From, codePerFilter[t])
		within := slices.EqualFunc(codes, r.asked, func(c mqtt.Code, asked mqtt.QoS) bool { return c.Failed() || mqtt.QoS(c) <= asked })
		if f.broken(e.From, grantsNoMore, within) {
			f.fail(e, grantsNoMore, "a failure, or a QoS no higher than was asked for", "%d granted for %d", codes, r.asked)
		}
	}
}
