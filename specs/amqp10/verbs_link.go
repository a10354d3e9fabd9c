package amqp10

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
	"github.com/mqdrill/mqdrill/reports"
)

// link is our end of a link.
type link struct {
	*peers.Link
	scope
	channel *channel
	taken   int // of the messages received
}

// delivery is a message on its way to or from the target.
type delivery struct {
	*peers.Delivery
	link *link
}

func (ch *channel) link(l *peers.Link) *link {
	return &link{Link: l, channel: ch, scope: scope{ch.s, ch.peer, func() bool { return ch.over() || l.RemoteDetach() != nil }}}
}

func (l *link) answered() bool  { return l.Remote() != nil }
func (l *link) detached() bool  { return l.RemoteDetach() != nil }
func (l *link) hasCredit() bool { return l.Credit() > 0 }

// granted reports whether the target has answered our attach with a terminus.
func (l *link) granted() bool { return l.answered() && l.Remote().Local() != nil && !l.detached() }

// source returns the source that the target reports, or an empty one.
func (l *link) source() *wire.Source {
	if source, ok := l.Remote().Source.(*wire.Source); ok {
		return source
	}
	return &wire.Source{}
}

// isFlow matches the target's flows for the link.
func (l *link) isFlow(p wire.Packet) bool {
	return l.channel.isFlow(p) && p.Body.(*wire.Flow).Handle == wire.Some(l.Remote().Handle)
}

// expectDetachWith holds that the target detaches the link with an error condition.
func (l *link) expectDetachWith(condition wire.Symbol) {
	l.channel.tryAtOnce(l.detached)
	l.s.Expect(l).To(beDetachedWith(condition))
}

// tryMessage returns the next message that the target sends within d, or nil.
func (l *link) tryMessage(d time.Duration) *delivery {
	if !l.tryFor(d, func() bool { return l.taken < len(l.Received) }) {
		return nil
	}
	l.taken++
	return &delivery{l.Received[l.taken-1], l}
}

// next returns the next message that the target sends.
func (l *link) next() *delivery { return l.expectMessage(setUp) }

// expectMessage is next on trial.
func (l *link) expectMessage(acceptable string) *delivery {
	d := l.tryMessage(l.s.Patience())
	if d == nil && l.over() {
		l.peer.missed(acceptable, "sent a message", "")
	} else if d == nil {
		l.peer.missed(acceptable, "sent a message", reports.Loss)
	}
	return d
}

// expectNoMessage listens for a while, on a link that must stay attached.
func (l *link) expectNoMessage(acceptable string) {
	extra := l.tryMessage(l.s.Quiet())
	l.s.Require(extra == nil, acceptable, "one more message came")
	l.s.Require(!l.over(), acceptable, "%s", l.peer.reaction())
}

// take gives credit for one message, and returns it.
func (l *link) take() *delivery { return l.expectTaken(setUp) }

// expectTaken is take on trial.
func (l *link) expectTaken(acceptable string) *delivery {
	l.Grant(1)
	return l.expectMessage(acceptable)
}

// takeUnsettled is take for a spec that is na if the message comes settled.
func (l *link) takeUnsettled() *delivery {
	d := l.take()
	if d.Settled() {
		l.s.NA("the target sends its messages settled")
	}
	return d
}

// message decodes the payload. The monitor reports it if it is malformed.
func (d *delivery) message() *wire.Message {
	m, _ := wire.DecodeMessage(d.Payload)
	return &m
}

// header returns the message's header, or the defaults.
func (d *delivery) header() wire.Header {
	if h := d.message().Header; h != nil {
		return *h
	}
	return wire.Header{}
}

func (d *delivery) body() string { return string(bytes.Join(d.message().Data, nil)) }
func (d *delivery) accept()      { d.Settle(&wire.Accepted{}) }

// long returns a text of size bytes, or as many as the target takes in a message. It shows any part of it being lost or moved.
func (l *link) long(size int) string {
	const sectionOverhead = 8
	if limit := l.Remote().MaxMessageSize; limit > 0 && limit < uint64(size)+sectionOverhead {
		size = max(int(limit)-sectionOverhead, 1)
	}
	var b strings.Builder
	for i := 0; b.Len() < size; i++ {
		b.WriteString(strconv.Itoa(i) + " ")
	}
	return b.String()[:size]
}

// fit makes the spec na if a message is larger than the target takes.
func (l *link) fit(payload []byte) {
	if limit := l.Remote().MaxMessageSize; limit > 0 && uint64(len(payload)) > limit {
		l.s.NA("the spec needs a message of %d bytes, and the target's max-message-size is %d", len(payload), limit)
	}
}

// getRoom waits until a message can go out at once.
func (l *link) getRoom() { l.needRoom(setUp) }

func (l *link) needRoom(acceptable string) {
	l.need(acceptable, "gave credit", l.hasCredit)
	l.need(acceptable, "opened its incoming window", l.channel.MayTransfer)
	l.s.sent = true
}

// send sends a message, and does not wait for its outcome.
func (l *link) send(payload []byte) *delivery { return l.sendIn(nil, payload) }

// sendIn is send for a delivery with a state.
func (l *link) sendIn(state wire.State, payload []byte) *delivery {
	l.fit(payload)
	l.getRoom()
	return &delivery{l.Deliver(payload, state), l}
}

// start begins a delivery whose frames the spec writes, and returns its first transfer, which is not sent yet.
func (l *link) start() (*delivery, *wire.Transfer) {
	l.getRoom()
	d, t := l.Start()
	return &delivery{d, l}, t
}

// transfer sends frames as the target's window has room for them. It stops if the link does.
func (l *link) transfer(frames ...*wire.Transfer) {
	for _, t := range frames {
		l.get("opened its incoming window", func() bool { return l.channel.MayTransfer() || l.over() })
		if !l.over() {
			l.Transfer(t)
		}
	}
}

// sendAltered sends a small message in one frame, with a change to its transfer.
func (l *link) sendAltered(payload []byte, change func(*wire.Transfer)) *delivery {
	l.fit(payload)
	d, t := l.start()
	t.Payload = payload
	change(t)
	l.transfer(t)
	return d
}

// sendHalf sends the first frame of a message, and returns the last.
func (l *link) sendHalf(payload []byte, changes ...func(*wire.Transfer)) (*delivery, *wire.Transfer) {
	half := len(payload) / 2
	return l.sendAltered(payload, func(t *wire.Transfer) {
		t.More, t.Payload = true, payload[:half]
		for _, change := range changes {
			change(t)
		}
	}), &wire.Transfer{Payload: payload[half:]}
}

// sendInPieces sends a message in frames with size bytes of it each.
func (l *link) sendInPieces(payload []byte, size int) *delivery {
	l.fit(payload)
	d, t := l.start()
	for len(payload) > size {
		t.Payload, t.More, payload = payload[:size], true, payload[size:]
		l.transfer(t)
		t = &wire.Transfer{}
	}
	t.Payload = payload
	l.transfer(t)
	return d
}

// decided reports whether the target has settled a delivery of ours, or given it an outcome.
func (d *delivery) decided() bool {
	kind := wire.KindOf(d.State())
	return d.Settled() || kind != 0 && kind != wire.DescReceived
}

// tryOutcome waits for the target's outcome of a delivery of ours, and returns nil if there is none.
func (d *delivery) tryOutcome() wire.State {
	d.link.try(d.decided)
	return d.State()
}

// expectAccepted waits until the target has accepted a delivery of ours.
func (d *delivery) expectAccepted(acceptable string) {
	s, p := d.link.s, d.link.peer
	if s.ofClient() && d.link.Local().SndSettleMode == wire.Some(wire.Settled) {
		s.NA("the client takes only settled messages, so it shows no outcome")
	}
	d.link.need(acceptable, "accepted our message", d.decided)
	outcome := d.State()
	// Settling without a state leaves the default outcome. A client may hand back a message that it has no use for.
	if outcome == nil || wire.KindOf(outcome) == wire.DescAccepted {
		return
	}
	if acceptable == setUp || s.ofClient() && wire.KindOf(outcome) != wire.DescRejected {
		p.missed(setUp, "accepted our message (it gave "+showState(outcome)+")", "")
	}
	s.Fail(acceptable, "%s", showState(outcome))
}

// put sends messages, and waits until the target has accepted them.
func (l *link) put(payloads ...[]byte) { l.expectAccepted(setUp, payloads...) }

// expectAccepted is put on trial.
func (l *link) expectAccepted(acceptable string, payloads ...[]byte) {
	var all []*delivery
	for _, payload := range payloads {
		l.fit(payload)
		l.needRoom(acceptable)
		all = append(all, l.send(payload))
	}
	for _, d := range all {
		d.expectAccepted(acceptable)
	}
}

// control is the body of the message with which prepare shows that a broker's link works.
const control = "control"

// prepare returns a sender that is known to work, so that the next message on it can be on trial.
func (s *session) prepare() *link {
	l := s.sender()
	if s.ofClient() { // it may leave after one message, so the ordinary one is sent only if need be
		l.peer.control = func() { s.sender().put(text(control)) }
		l.getRoom()
	} else {
		l.put(text(control))
	}
	return l
}
