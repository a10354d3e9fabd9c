package amqp10

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// maxTracked bounds the sessions, links and unsettled deliveries that are followed in one flow.
const maxTracked = 1 << 16

type monitor struct {
	w      *specs.Watch
	passed [2][]bool // by rule, to spare the watch's map
	// soiled is set once a client may have sent a malformed message, which a broker must pass on as it is.
	soiled  bool
	message wire.Message
}

func newMonitor(w *specs.Watch) specs.Monitor {
	return &monitor{w: w, passed: [2][]bool{make([]bool, len(rules)), make([]bool, len(rules))}, soiled: w.Captured}
}

// flow watches one connection.
type flow struct {
	*monitor
	ends [2]end
	// lost is set when the state is unknown, or a side has gravely broken a rule. Only a packet's own form is judged then.
	lost     bool
	opaque   bool // TLS, or another version, has begun
	mechs    []wire.Symbol
	saslLast wire.Descriptor
	tracked  int
	buffered int
	named    map[linkKey]*watchedLink
	owed     *debt
	witness  *queues.Witness

	// The packet in hand, and who sent it.
	event  *netem.Event
	packet wire.Packet
	side   codec.Side
}

// end is what one side has said on a connection.
type end struct {
	header   *wire.ProtocolHeader // nil before the first, and again after the SASL outcome
	layers   int
	open     *wire.Open
	closed   bool
	channels map[uint16]*watchedSession
	awaiting map[uint16]*watchedSession // its begins that have no answer yet
}

// debt is a breach that the other side has a duty to close the connection over.
type debt struct {
	by         codec.Side
	duty, rule string
	acceptable string
	// served recognises the answer which proves that the frame was let through.
	served func(wire.Composite) bool
	// later is the channels on which the offender has begun a session since.
	later []uint16
}

// Flow implements [specs.Monitor].
func (m *monitor) Flow(nf *netem.Flow) func(*netem.Event) {
	f := &flow{monitor: m, witness: promises.Witness(m.w)}
	if nf.Midstream {
		f.lose()
	}
	return f.observe
}

func (f *flow) lose() {
	f.witness.Abandon()
	f.lost, f.soiled, f.named = true, true, nil
	for i := range f.ends {
		f.ends[i].channels, f.ends[i].awaiting = nil, nil
	}
}

func (f *flow) observe(e *netem.Event) {
	switch {
	case e.Kind == netem.Gap:
		f.lose()
		f.owed = nil
	case e.Kind == netem.Packet && !f.opaque:
		f.event, f.side = e, e.From
		f.onPacket(e.Data)
	}
}

func (f *flow) pass(r *rule) {
	if !f.passed[f.side][r.index] {
		f.passed[f.side][r.index] = true
		for _, id := range r.ids {
			f.w.Pass(f.side, id)
		}
	}
}

func (f *flow) passIf(premise bool, r *rule) {
	if premise {
		f.pass(r)
	}
}

// holds judges the packet in hand by a rule, and returns ok.
func (f *flow) holds(r *rule, ok bool) bool {
	if ok {
		f.pass(r)
	} else {
		f.fail(r)
	}
	return ok
}

func (f *flow) fail(r *rule) {
	seen := f.packet.Name()
	if !f.packet.SASL() { // those hold secrets
		seen = f.packet.String()
	}
	for _, id := range r.ids {
		f.w.Fail(f.event, f.side, id, r.acceptable, "%s", seen)
	}
	if !r.mild {
		f.lose()
	}
}

func (f *flow) onPacket(data []byte) {
	me := &f.ends[f.side]
	p, err := wire.Decode(data)
	header, _ := p.Body.(*wire.ProtocolHeader)
	f.packet = p
	f.collect()
	switch asked := f.ends[codec.Client].header; {
	case f.side == codec.Server && me.layers == 0 && header == nil && asked != nil && !asked.Current():
		f.opaque = true // it speaks that other version too, and 0-9-1 sends no header back
		return
	case me.closed:
		if p.Body == nil && err == nil {
			f.fail(noEmptyAfter)
		}
		f.fail(closeLast)
		return
	case !f.lost && me.header == nil && me.layers == 0 && header == nil:
		if p.SASL() {
			f.fail(saslHeader)
		}
		f.fail(headerFirst)
		f.opaque = err != nil // it is some other protocol
		return
	case err != nil:
		f.w.Illegal(f.event, err)
		if p.Body == nil || !harmless(codec.RuleOf(err)) {
			f.lose()
		}
	case p.Body != nil && header == nil:
		f.credit(p.Body)
	}
	switch _, closes := p.Body.(*wire.Close); {
	case f.lost:
		me.closed = closes
	case header != nil:
		f.onHeader(header)
	case !f.holdsLayer():
	case p.SASL():
		f.onSASL(len(data))
	default:
		f.onFrame(len(data))
	}
}

// harmless reports whether a frame that the decoder refuses under this rule still means what it seems to.
func harmless(rule string) bool {
	return slices.Contains(sessionFlow.ids, rule) || slices.Contains(validSource.ids, rule) || slices.Contains(validTarget.ids, rule) ||
		slices.Contains(validOutcomes.ids, rule)
}

func (f *flow) onHeader(h *wire.ProtocolHeader) {
	me, other := &f.ends[f.side], &f.ends[f.side.Other()]
	if me.header != nil {
		// A client may pipeline its next header behind sasl-init, or follow its last response with it.
		if me.header.Protocol != wire.ProtocolSASL || f.side != codec.Client {
			f.fail(sameLayer)
			return
		}
	}
	f.pass(headerFirst)
	f.passIf(me.layers > 0, headerAgain)
	me.header = h
	if me.layers > 0 && h.Protocol == wire.ProtocolSASL {
		f.lose() // one layer within another is legal (5.1), and is not followed
	}
	me.layers++
	if other.layers == me.layers && other.header != nil {
		f.opaque = *h == *other.header && (h.Protocol == wire.ProtocolTLS || !h.Current())
		if *h != *other.header {
			f.lose()
		}
	}
}

func (f *flow) holdsLayer() bool {
	h := f.ends[f.side].header
	switch sasl := f.packet.SASL(); {
	case h == nil:
		f.fail(headerAgain)
	case sasl && h.Protocol == wire.ProtocolAMQP:
		f.fail(saslHeader)
		f.fail(sameLayer)
	default:
		f.passIf(sasl, saslHeader)
		return f.holds(sameLayer, sasl == (h.Protocol == wire.ProtocolSASL))
	}
	return false
}

func (f *flow) onSASL(size int) {
	f.holds(saslPlain, f.packet.Channel == 0 && len(f.packet.Extended) == 0)
	f.holds(saslSize, size <= wire.MinMaxFrameSize)
	d, last := f.packet.Body.Descriptor(), f.saslLast
	server := f.side == codec.Server
	if server && f.mechs == nil && !f.holds(saslAnnounce, d == wire.DescSASLMechanisms) {
		return
	}
	switch body := f.packet.Body.(type) {
	case *wire.SASLMechanisms:
		// A client that knows the mechanisms may have sent its choice already.
		f.holds(saslTurns, server && f.mechs == nil)
		f.mechs = body.Mechanisms
		return
	case *wire.SASLInit:
		if f.holds(saslTurns, !server && last == 0) && f.mechs != nil {
			f.holds(saslChoice, slices.Contains(f.mechs, body.Mechanism))
		}
	case *wire.SASLResponse:
		f.holds(saslTurns, !server && last == wire.DescSASLChallenge)
	case *wire.SASLChallenge, *wire.SASLOutcome:
		f.holds(saslTurns, server && (last == wire.DescSASLInit || last == wire.DescSASLResponse))
	}
	f.saslLast = d
	if d == wire.DescSASLOutcome {
		for i := range f.ends {
			if f.ends[i].layers == 1 {
				f.ends[i].header = nil
			}
		}
	}
}

func (f *flow) onFrame(size int) {
	me, other, channel := &f.ends[f.side], &f.ends[f.side.Other()], f.packet.Channel
	if me.open == nil {
		open, _ := f.packet.Body.(*wire.Open)
		if !f.holds(openFirst, open != nil) || !f.holds(openOnZero, channel == 0) {
			return
		}
		me.open, me.channels, me.awaiting = open, map[uint16]*watchedSession{}, map[uint16]*watchedSession{}
		return
	}
	if limits := other.open; limits != nil {
		if !f.holds(withinSize, uint64(size) <= uint64(limits.FrameLimit())) {
			f.owe("AMQP10-2.7.1-4", "AMQP10-2.7.1-3", "a close with framing-error", nil)
			return
		}
		if !f.holds(withinChannels, channel <= limits.ChannelLimit()) {
			f.owe("AMQP10-2.7.1-7", "AMQP10-2.7.1-6", "a close with framing-error", nil)
			return
		}
	}
	switch body := f.packet.Body.(type) {
	case nil:
		f.holds(emptyOnZero, channel == 0)
		if other.open == nil {
			f.holds(earlyEmpty, channel == 0)
		}
	case *wire.Open:
		f.lose()
	case *wire.Close:
		f.holds(closeOnZero, channel == 0)
		if other.open == nil {
			f.holds(earlyClose, channel == 0)
		}
		me.closed = true
		f.pass(closeLast)
		f.passIf(other.open != nil && other.open.IdleTimeOut > 0, noEmptyAfter)
	case *wire.Begin:
		f.onBegin(body)
	default:
		if s := me.channels[channel]; f.holds(inSession, s != nil) {
			f.onSessionFrame(s, body)
		}
	}
	if f.tracked > maxTracked {
		f.lose()
	}
}

func (f *flow) owe(duty, rule, acceptable string, served func(wire.Composite) bool) {
	f.owed = &debt{by: f.side, duty: duty, rule: rule, acceptable: acceptable, served: served}
}

// collect reports a side that goes on serving a connection which it had to close.
func (f *flow) collect() {
	d := f.owed
	if d == nil {
		return
	}
	begin, _ := f.packet.Body.(*wire.Begin)
	_, closes := f.packet.Body.(*wire.Close)
	switch {
	case closes:
		f.owed = nil
	case f.side == d.by:
		if begin != nil && len(d.later) < 16 {
			d.later = append(d.later, f.packet.Channel)
		}
	case d.served != nil && d.served(f.packet.Body),
		d.served == nil && begin != nil && begin.RemoteChannel.Set && slices.Contains(d.later, begin.RemoteChannel.Value):
		f.w.Unenforced(f.event, f.side, d.duty, d.rule, d.acceptable, "it went on with %s", f.packet)
		f.owed = nil
	}
}

// credit passes the decoder's rules whose premise a legal frame fulfils.
func (f *flow) credit(body wire.Composite) {
	f.pass(wellFormed)
	f.passIf(!f.packet.SASL(), performative)
	f.passIf(f.packet.SASL(), validSASL)
	switch body := body.(type) {
	case *wire.SASLMechanisms:
		f.pass(validMechanisms)
		f.pass(validSymbol)
		f.passIf(len(body.Mechanisms) > 1, validArray)
	case *wire.SASLOutcome:
		f.pass(validCode)
		f.passIf(body.Code != wire.SASLOK, validFailure)
	case *wire.Open:
		f.pass(validString)
		f.pass(validFrameSize)
		f.passIf(len(body.Properties) > 0, validFields)
		f.passIf(len(body.Properties) > 0, validSymbol)
	case *wire.Attach:
		f.creditAttach(body)
	case *wire.Flow:
		f.passIf(!body.Handle.Set, sessionFlow)
	case *wire.Transfer:
		f.passIf(body.DeliveryTag != nil, validTag)
	case *wire.Disposition:
		f.passIf(wire.KindOf(body.State) == wire.DescDeclared, validTxnID)
	}
}

func (f *flow) creditAttach(a *wire.Attach) {
	sender := a.Role == wire.Sender
	f.pass(validModes)
	f.passIf(sender, validCount)
	f.passIf(len(a.Unsettled) > 0, validUnsettled)
	node := func(n wire.Node, valid, asked, made *rule, makes bool) {
		f.pass(validNode)
		f.pass(valid)
		f.passIf(n.Dynamic && !makes, asked)
		f.passIf(n.Dynamic && makes, made)
		f.passIf(n.DynamicNodeProperties.Get(wire.LifetimePolicy) != nil, validLifetime)
		f.passIf(n.DynamicNodeProperties.Get(wire.SupportedDistModes) != nil, validDistModes)
	}
	if s, ok := a.Source.(*wire.Source); ok {
		node(s.Node, validSource, askedSource, madeSource, sender)
		f.passIf(s.DefaultOutcome != nil, validDefault)
		f.passIf(len(s.Outcomes) > 0, validOutcomes)
		f.passIf(len(s.Outcomes) > 1, validArray)
		f.passIf(len(s.Filter) > 0, validFilter)
	}
	if t, ok := a.Target.(*wire.Target); ok {
		node(t.Node, validTarget, askedTarget, madeTarget, !sender)
	}
}
