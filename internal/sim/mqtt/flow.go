package mqtt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// Flow is the QoS state of one end of a session. The protocol is symmetric, so broker and client share it.
type Flow struct {
	Queue    []*Delivery          // waiting to be sent, or to be resent
	Unacked  map[uint16]*Delivery // sent above QoS 0, and not yet completely acknowledged
	Received map[uint16]bool      // incoming QoS 2 messages whose PUBREL has not come

	bytes  int // the cost of Queue and Unacked
	flying int
	lastID uint16
	serial uint64
}

// link is a connection as a Flow uses it.
type link interface {
	// quota is the peer's Receive Maximum, or -1 while no PUBLISH at all can be sent.
	quota() int
	// prepare returns a delivery's PUBLISH, or why it is never to be sent.
	prepare(*Delivery) (*mqtt.Publish, error)
	nextID() uint16
	send(mqtt.Packet)
}

// FreeID returns the next packet identifier that no unacknowledged message has.
func (f *Flow) FreeID() uint16 {
	for f.lastID++; f.lastID == 0 || f.Unacked[f.lastID] != nil; {
		f.lastID++
	}
	return f.lastID
}

// ContinueIDsAfter makes [Flow.FreeID] go on from an identifier.
func (f *Flow) ContinueIDsAfter(id uint16) { f.lastID = id }

// InOrder returns the unacknowledged messages in the order in which they are resent.
func (f *Flow) InOrder() []*Delivery {
	return slices.SortedFunc(maps.Values(f.Unacked), func(a, b *Delivery) int { return cmp.Compare(a.serial, b.serial) })
}

func (f *Flow) push(d *Delivery) {
	f.bytes += d.cost()
	f.Queue = append(f.Queue, d)
}

// pump sends what the quota allows. QoS 0 waits its turn, so that all messages stay in order.
func (f *Flow) pump(l link) {
	for len(f.Queue) > 0 {
		d, quota := f.Queue[0], l.quota()
		stale := d.finished || d.Released // acknowledged while it waited to be resent
		if quota < 0 || d.QoS > mqtt.QoS0 && f.flying >= quota && !stale {
			return
		}
		if f.Queue[0] = nil; len(f.Queue) == 1 {
			f.Queue = f.Queue[:0]
		} else {
			f.Queue = f.Queue[1:]
		}
		if !stale {
			f.transmit(d, l)
		}
	}
}

func (f *Flow) transmit(d *Delivery, l link) {
	p, err := l.prepare(d)
	switch {
	case err != nil:
		f.Finish(d, err)
		return
	case d.QoS == mqtt.QoS0:
		l.send(p)
		f.Finish(d, nil)
		return
	case d.ID == 0:
		if f.Unacked == nil {
			f.Unacked = map[uint16]*Delivery{}
		}
		f.serial++
		d.ID, d.serial = l.nextID(), f.serial
		p.ID, f.Unacked[d.ID] = d.ID, d
	}
	f.fly(d)
	l.send(p)
}

func (f *Flow) fly(d *Delivery) {
	if !d.flying {
		d.flying = true
		f.flying++
	}
}

// Finish ends a delivery, and frees its identifier and its share of the quota.
func (f *Flow) Finish(d *Delivery, err error) {
	if d.finished {
		return
	}
	if d.flying {
		f.flying--
	}
	if d.ID != 0 {
		delete(f.Unacked, d.ID)
	}
	d.finished, d.flying = true, false
	f.bytes -= d.cost()
	if d.done != nil {
		d.done(err)
	}
}

// resume resends the PUBRELs, and queues the PUBLISH packets first: the new connection's quota binds them too.
func (f *Flow) resume(l link) {
	var again []*Delivery
	f.flying = 0
	for _, d := range f.InOrder() {
		if d.flying = false; d.Released {
			f.fly(d)
			l.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: d.ID})
		} else {
			again = append(again, d)
		}
	}
	f.Queue = append(again, slices.DeleteFunc(f.Queue, func(d *Delivery) bool { return d.ID != 0 })...)
}

// acknowledge takes any of the four acknowledgements.
func (f *Flow) acknowledge(a *mqtt.Ack, l link) {
	if a.Kind == mqtt.PUBREL {
		l.send(&mqtt.Ack{Kind: mqtt.PUBCOMP, ID: a.ID, Code: found(f.Received[a.ID])})
		delete(f.Received, a.ID)
		return
	}
	d := f.Unacked[a.ID]
	fits := d != nil && (d.QoS == mqtt.QoS1) == (a.Kind == mqtt.PUBACK)
	switch {
	case a.Kind == mqtt.PUBREC && !a.Code.Failed():
		if fits && !d.Released {
			f.serial++
			d.Released, d.serial = true, f.serial
			f.fly(d)
		}
		l.send(&mqtt.Ack{Kind: mqtt.PUBREL, ID: a.ID, Code: found(fits)})
	case !fits || d.Released != (a.Kind == mqtt.PUBCOMP):
	case a.Code.Failed() && a.Kind != mqtt.PUBCOMP:
		f.Finish(d, fmt.Errorf("the message was refused: %v", a.Code))
	default:
		f.Finish(d, nil)
	}
	f.pump(l)
}

func found(ok bool) mqtt.Code {
	if ok {
		return mqtt.Success
	}
	return mqtt.PacketIDNotFound
}

// repeated reports whether a PUBLISH is a QoS 2 message that was already taken over.
func (f *Flow) repeated(p *mqtt.Publish) bool { return p.QoS == mqtt.QoS2 && f.Received[p.ID] }

// answer acknowledges a PUBLISH as its QoS demands.
func (f *Flow) answer(p *mqtt.Publish, code mqtt.Code, l link) {
	switch p.QoS {
	case mqtt.QoS0:
	case mqtt.QoS1:
		l.send(&mqtt.Ack{Kind: mqtt.PUBACK, ID: p.ID, Code: code})
	default:
		if f.Received == nil {
			f.Received = map[uint16]bool{}
		}
		if !code.Failed() {
			f.Received[p.ID] = true
		}
		l.send(&mqtt.Ack{Kind: mqtt.PUBREC, ID: p.ID, Code: code})
	}
}
