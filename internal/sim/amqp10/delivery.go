package amqp10

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
)

// maxUnsettled bounds the deliveries that one link may leave unsettled.
const maxUnsettled = 1 << 16

// delivery is one attempt to pass a message over a link (2.6.12).
type delivery struct {
	link    *link // the last that carried it
	id      uint32
	tag     string
	serial  uint64
	format  uint32
	payload []byte
	offset  int // how much of the payload is sent

	state, partners wire.State // ours, and the partner's
	settled         bool       // by the partner, or by us before sending
	first           bool       // no frame is sent yet
	second          bool       // a receiver settles only after the sender
	resume          bool       // it is sent, or came, as a resumed delivery
	ignored         bool       // its payload is not wanted

	// onUpdate is called when the receiver of a message of ours reports on it.
	onUpdate func()
}

// ledger is a terminus's unsettled deliveries. It may outlive its link.
type ledger struct {
	byTag  map[string]*delivery
	serial uint64
}

func (g *ledger) newTag() string { return string(binary.AppendUvarint(nil, g.serial)) }

func (g *ledger) inOrder() []*delivery {
	return slices.SortedFunc(maps.Values(g.byTag), func(a, b *delivery) int { return cmp.Compare(a.serial, b.serial) })
}

// unsettled returns the map for an attach that resumes the link.
func (g *ledger) unsettled(role wire.Role) []wire.UnsettledDelivery {
	list := []wire.UnsettledDelivery{}
	for _, d := range g.inOrder() {
		u := wire.UnsettledDelivery{Tag: []byte(d.tag), State: d.state}
		if role == wire.Receiver && d.state == nil {
			sections, rest := wire.Sections(d.payload)
			u.State = &wire.Received{SectionNumber: uint32(len(sections)), SectionOffset: uint64(len(rest))}
		}
		list = append(list, u)
	}
	return list
}

// resumeAt drops what a receiver has of a message from where its sender takes it up again (3.4.6).
func (d *delivery) resumeAt(senders wire.State) {
	var offset uint64
	if r, ok := senders.(*wire.Received); ok {
		sections, _ := wire.Sections(d.payload)
		for _, s := range sections[:min(int(r.SectionNumber), len(sections))] {
			offset += uint64(len(s.Bytes))
		}
		offset += min(r.SectionOffset, uint64(len(d.payload)))
	}
	d.payload = d.payload[:min(offset, uint64(len(d.payload)))]
	d.ignored = d.ignored || d.state != nil || wire.Terminal(senders)
}

func (d *delivery) byID() map[uint32]*delivery {
	if d.link.local.Role == wire.Sender {
		return d.link.s.sent
	}
	return d.link.s.received
}

// bind enters the delivery in a link's ledger and its session.
func (d *delivery) bind(l *link) {
	g := l.ledger
	if g.byTag == nil {
		g.byTag = map[string]*delivery{}
	}
	g.serial++
	d.link, d.serial = l, g.serial
	g.byTag[d.tag], d.byID()[d.id] = d, d
}

// unbind makes the delivery's id meaningless, and keeps its tag.
func (d *delivery) unbind() {
	if d.byID()[d.id] == d {
		delete(d.byID(), d.id)
	}
}

func (d *delivery) forget() {
	d.unbind()
	if d.link.ledger.byTag[d.tag] == d {
		delete(d.link.ledger.byTag, d.tag)
	}
}

func (d *delivery) tell(settled bool) {
	if s := d.link.s; !d.settled && s.live() && d.byID()[d.id] == d {
		s.send(&wire.Disposition{Role: d.link.local.Role, First: d.id, Settled: settled, State: d.state})
	}
}

// conclude gives the delivery our final state, and settles it unless we must wait for the sender.
func (d *delivery) conclude(state wire.State) {
	waits := d.second && !d.settled
	d.state = state
	d.tell(!waits)
	if !waits {
		d.forget()
	}
}

// update takes what the partner reports.
func (d *delivery) update(state wire.State, settled bool) {
	d.settled = d.settled || settled
	if state != nil {
		d.partners = state
	}
	if d.onUpdate != nil {
		d.onUpdate()
	} else if d.settled {
		d.forget()
	}
}

// outbox holds the messages that wait for each link's credit.
type outbox map[*link][]*delivery

func (o outbox) post(l *link, d *delivery) {
	o[l] = append(o[l], d)
	l.pump()
}

func (o outbox) next(l *link) *delivery {
	if len(o[l]) == 0 {
		return nil
	}
	return o[l][0]
}

func (o outbox) take(l *link, _ *delivery) { o[l][0], o[l] = nil, o[l][1:] }
