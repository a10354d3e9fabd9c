package amqp10

import (
	"bytes"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// maxBuffered bounds the bytes of incomplete messages that are kept for one flow. Larger messages are not judged.
const maxBuffered = 1 << 20

// sending is a delivery as the monitor sees it.
type sending struct {
	link    *watchedLink
	id      uint32
	tag     string
	format  wire.Opt[uint32]
	txn     []byte
	outcome wire.Descriptor // the sender's
	payload []byte

	settled, second, resumed, unjudged bool
}

func (f *flow) onTransfer(s *watchedSession, l *watchedLink, t *wire.Transfer) {
	mine, theirs := &s.halves[f.side], &s.halves[f.side.Other()]
	if f.role(l) != wire.Sender || l.of(wire.Receiver) == nil || theirs.begin == nil {
		// A sender may pipeline what it knows its partner to take, and we cannot know what that is.
		f.lose()
		return
	}
	mine.transfers++
	if !f.holds(withinWindow, mine.transfers <= theirs.granted) {
		return
	}
	d, first := l.current, l.current == nil
	if first {
		d = f.firstTransfer(mine, l, t)
	} else {
		f.laterTransfer(d, t)
	}
	if f.lost {
		return
	}
	f.sendersState(d, t.State, first && t.Resume)
	sender, receiver := l.of(wire.Sender), l.of(wire.Receiver)
	d.settled = d.settled || t.Settled.Value
	if sender.RcvSettleMode == wire.First && receiver.RcvSettleMode == wire.First && !d.settled {
		f.holds(staysFirst, t.RcvSettleMode.Value != wire.Second)
	}
	l.current = d
	if t.More && !t.Aborted {
		f.buffer(d, t.Payload)
		return
	}
	l.current = nil
	f.buffered -= len(d.payload)
	if t.Aborted {
		f.holds(abortsAlone, !t.More)
		l.doubt++
	} else {
		f.lastTransfer(d, t)
	}
	d.payload = nil
	if d.settled || t.Aborted {
		f.forget(mine, d)
	}
}

func (f *flow) firstTransfer(mine *sessionHalf, l *watchedLink, t *wire.Transfer) *sending {
	sender, receiver := l.of(wire.Sender), l.of(wire.Receiver)
	d := &sending{link: l, id: t.DeliveryID.Value, tag: string(t.DeliveryTag), format: t.MessageFormat, resumed: t.Resume, unjudged: t.Resume}
	d.second = sender.RcvSettleMode == wire.Second && receiver.RcvSettleMode == wire.Second && t.RcvSettleMode.Or(wire.Second) == wire.Second
	if state, ok := t.State.(*wire.TransactionalState); ok {
		d.txn = bytes.Clone(state.TxnID)
	}
	l.count++
	if t.Resume {
		l.doubt++
	}
	_ = f.holds(carriesID, t.DeliveryID.Set) && f.holds(carriesTag, t.DeliveryTag != nil) &&
		f.holds(hasCredit, l.count-l.doubt <= l.granted)
	if len(mine.unsettled) > 0 && !f.lost {
		f.holds(uniqueID, mine.unsettled[d.id] == nil)
	}
	// The standard's own examples of resuming leave the format out.
	f.holds(carriesFormat, t.MessageFormat.Set || t.Resume)
	if len(l.tags) > 0 {
		f.holds(uniqueTag, !l.tags[d.tag])
	}
	if l.listed[0][d.tag] && l.listed[1][d.tag] {
		f.holds(flagsResumed, t.Resume)
		delete(l.listed[1], d.tag)
	}
	if t.Resume && !sender.IncompleteUnsettled {
		f.holds(resumesOwn, l.listed[0][d.tag])
	}
	if receiver.IncompleteUnsettled {
		f.holds(onlyResumes, t.Resume)
	}
	mine.delivered = true
	if !t.Settled.Value && !f.lost {
		if l.tags == nil {
			l.tags = map[string]bool{}
		}
		mine.unsettled[d.id], l.tags[d.tag] = d, true
		f.tracked++
	}
	return d
}

func (f *flow) laterTransfer(d *sending, t *wire.Transfer) {
	sameID, sameTag := t.DeliveryID.Or(d.id) == d.id, t.DeliveryTag == nil || string(t.DeliveryTag) == d.tag
	if !f.holds(notInterwoven, sameID || sameTag) {
		return
	}
	f.holds(carriesID, sameID)
	f.holds(carriesTag, sameTag)
	f.holds(carriesFormat, !t.MessageFormat.Set || !d.format.Set || t.MessageFormat == d.format)
	if t.Resume && !d.resumed {
		f.fail(flagsResumed)
	}
	if state, _ := t.State.(*wire.TransactionalState); (d.txn != nil || state != nil) && !t.Aborted {
		f.holds(oneTransaction, state != nil && bytes.Equal(state.TxnID, d.txn))
	}
}

func (f *flow) buffer(d *sending, payload []byte) {
	d.unjudged = d.unjudged || f.buffered+len(payload) > maxBuffered
	if !d.unjudged {
		d.payload = append(d.payload, payload...)
		f.buffered += len(payload)
	}
}

func (f *flow) lastTransfer(d *sending, t *wire.Transfer) {
	l := d.link
	sender, receiver := l.of(wire.Sender), l.of(wire.Receiver)
	// The mode is the sender's. If it went first and the receiver wished for another, peers differ on which holds.
	if mode, wish := sender.SndSettleMode.Or(wire.Mixed), receiver.SndSettleMode.Or(wire.Mixed); !d.resumed && (l.answerer == wire.Sender || wish == mode) {
		switch mode {
		case wire.Settled:
			f.holds(sendsSettled, d.settled)
		case wire.Unsettled:
			f.holds(sendsOpen, !d.settled)
		default:
		}
	}
	payload := t.Payload
	if d.payload != nil {
		payload = append(d.payload, payload...)
	}
	switch {
	case d.unjudged || d.format.Value != 0:
		f.soiled = true
		if f.side == codec.Client {
			f.witness.Abandon()
		}
	case f.side == codec.Client || !f.soiled:
		f.onMessage(d, payload)
	case f.witness != nil && f.message.Decode(payload) == nil:
		f.witnessMessage(d)
	}
}

// witnessMessage shows the checker the message that has just been decoded.
func (f *flow) witnessMessage(d *sending) {
	if f.witness == nil {
		return
	}
	m := &f.message
	var body []byte
	if len(m.Data) == 1 {
		body = m.Data[0]
	} else {
		body = (&wire.Message{Data: m.Data, Sequences: m.Sequences, Value: m.Value}).Bytes()
	}
	if f.side == codec.Client {
		f.witness.Publish(f.event, queues.Publication{Transaction: string(d.txn), Body: body})
	} else {
		f.witness.Deliver(f.event, queues.Delivery{Consumer: d.link.key.name, Body: body})
	}
}

func (f *flow) onMessage(d *sending, payload []byte) {
	m := &f.message
	if err := m.Decode(payload); err != nil {
		f.w.Illegal(f.event, err)
		f.soiled = f.soiled || f.side == codec.Client
		return
	}
	f.pass(validMessage)
	f.passIf(len(m.ApplicationProperties) > 0, validProperties)
	f.passIf(len(m.DeliveryAnnotations)+len(m.MessageAnnotations)+len(m.Footer) > 0, validAnnotation)
	f.passIf(m.DeliveryAnnotations.Get(wire.Symbol("rejected")) != nil, validRejection)
	if p := m.Properties; p != nil {
		f.passIf(p.ContentEncoding != "", validEncoding)
		if p.ContentType != "" && f.side == codec.Client {
			f.holds(typedIfData, len(m.Data) > 0)
			kind, subtype, _ := strings.Cut(string(p.ContentType), "/")
			f.holds(typedByMIME, kind != "" && subtype != "")
		}
		if encoding := strings.ToLower(string(p.ContentEncoding)); encoding != "" && f.side == codec.Client {
			f.holds(notCompress, encoding != "compress" && encoding != "x-compress")
			f.holds(oneEncoding, !strings.Contains(encoding, ","))
		}
	}
	coordinator, ok := d.link.of(wire.Receiver).Target.(*wire.Coordinator)
	if !ok {
		f.witnessMessage(d)
		return
	}
	request, err := wire.DecodeControl(m.Value)
	if discharge, ok := request.(*wire.Discharge); ok {
		f.witness.Discharge(string(discharge.TxnID), !discharge.Fail)
	}
	f.holds(validControl, err == nil)
	f.holds(controlUnsettled, !d.settled)
	if declare, ok := request.(*wire.Declare); ok && !slices.Contains(coordinator.Capabilities, wire.DistributedTransactions) {
		f.holds(localOnly, declare.GlobalID == nil)
	}
}

func (f *flow) sendersState(d *sending, state wire.State, resuming bool) {
	kind := wire.KindOf(state)
	if kind == 0 {
		return
	}
	f.holds(notReceived, kind != wire.DescReceived || resuming)
	if wire.Terminal(state) {
		f.holds(keepsOutcome, d.outcome == 0 || d.outcome == kind)
		d.outcome = kind
	}
}

func (f *flow) forget(sender *sessionHalf, d *sending) {
	if sender.unsettled[d.id] == d {
		delete(sender.unsettled, d.id)
		delete(d.link.tags, d.tag)
		f.tracked--
	}
}

// covered calls see for each unsettled delivery in a disposition's range.
func (h *sessionHalf) covered(p *wire.Disposition, see func(*sending)) {
	if span := p.Last.Or(p.First) - p.First; uint64(span) < uint64(len(h.unsettled)) {
		for i := range span + 1 {
			if d := h.unsettled[p.First+i]; d != nil {
				see(d)
			}
		}
		return
	}
	for id, d := range h.unsettled {
		if p.Covers(id) {
			see(d)
		}
	}
}

func (f *flow) onDisposition(s *watchedSession, p *wire.Disposition) {
	sender, other := &s.halves[f.side], &s.halves[f.side.Other()]
	if p.Role == wire.Receiver {
		sender, other = other, sender
	}
	// Ids in the two directions are apart, so only a direction with no delivery at all shows a wrong role.
	if !sender.delivered {
		wrong := false
		other.covered(p, func(*sending) { wrong = true })
		if wrong {
			f.fail(rightRole)
		}
		return
	}
	sender.covered(p, func(d *sending) {
		f.pass(rightRole)
		if p.Role == wire.Sender {
			f.sendersState(d, p.State, false)
			d.settled = d.settled || p.Settled
		} else if d.second && !d.settled {
			f.holds(settlesSecond, !p.Settled)
		}
		if p.Settled {
			f.forget(sender, d)
		}
	})
}
