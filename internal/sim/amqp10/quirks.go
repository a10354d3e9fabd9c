package amqp10

import (
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	serverQuirks = sim.NewQuirks(func(q *sim.Quirks[parts]) { register(registry{broker: lister{q}, both: lister{q}}) })
	clientQuirks = sim.NewQuirks(func(q *sim.Quirks[parts]) { register(registry{client: lister{q}, both: lister{q}}) }, applicationDefects)
)

func register(q registry) {
	for _, group := range []func(registry){
		headerDefects, openingDefects, idleDefects, sessionDefects, writingDefects, terminusDefects, readingDefects,
		attachDefects, creditDefects, transferDefects, resumeDefects, messageDefects, messageHeaderDefects, nodeDefects, transactionDefects,
		combinationDefects, variants,
	} {
		group(q)
	}
}

// registry lists the quirks of one peer, and passes over those that are only for the other.
type registry struct{ broker, client, both lister }

type lister struct{ quirks *sim.Quirks[parts] }

func (l lister) defect(name, summary, breaks string, apply func(*parts)) {
	if l.quirks != nil {
		l.quirks.Defect(name, summary, breaks, apply)
	}
}

func (l lister) variant(name, summary string, apply func(*parts)) {
	if l.quirks != nil {
		l.quirks.Variant(name, summary, apply)
	}
}

// tap is a shim that sees decoded frames.
type tap struct {
	*sim.Shim
	channel uint16 // of the frame in hand; a hook may change it
	raw     []byte // that frame, as it came
}

// tapped is a quirk that sets up a tap on each connection.
func tapped(setUp func(*tap)) func(*parts) {
	return func(p *parts) { p.Wrap(func(s *sim.Shim) { setUp(&tap{Shim: s}) }) }
}

// hook shows each frame of type T to see, which may change it, and passes it on if see reports true.
func hook[T wire.Composite](t *tap, next func([]byte), see func(T) bool) func([]byte) {
	return func(data []byte) {
		p, err := wire.Decode(data)
		body, ok := p.Body.(T)
		if err != nil || !ok {
			next(data)
			return
		}
		before := p.Bytes()
		t.channel, t.raw = p.Channel, data
		if !see(body) {
			return
		}
		// A frame that was only looked at keeps its encoding.
		p.Channel = t.channel
		if string(p.Bytes()) != string(before) {
			data = p.Bytes()
		}
		next(data)
	}
}

func onSend[T wire.Composite](t *tap, see func(T) bool)    { t.OnSend = hook(t, t.OnSend, see) }
func onReceive[T wire.Composite](t *tap, see func(T) bool) { t.OnReceive = hook(t, t.OnReceive, see) }

// emit sends a frame to the partner on the channel in hand, and inject hands one to the peer.
func (t *tap) emit(body wire.Composite) {
	t.Port.Send(wire.Packet{Channel: t.channel, Body: body}.Bytes())
}
func (t *tap) inject(body wire.Composite) {
	t.Peer.Receive(wire.Packet{Channel: t.channel, Body: body}.Bytes())
}

func always[T wire.Composite](change func(T)) func(T) bool {
	return func(body T) bool { change(body); return true }
}

// writes is a quirk that changes the frames of one type that the peer sends.
func writes[T wire.Composite](change func(T)) func(*parts) {
	return tapped(func(t *tap) { onSend(t, always(change)) })
}

// reads is a quirk that changes them before the peer reads them.
func reads[T wire.Composite](change func(T)) func(*parts) {
	return tapped(func(t *tap) { onReceive(t, always(change)) })
}

// withholds is a quirk that does not send the frames that match.
func withholds[T wire.Composite](match func(T) bool) func(*parts) {
	return tapped(func(t *tap) { onSend(t, func(body T) bool { return !match(body) }) })
}

// overlooks is a quirk that does not read the frames that match.
func overlooks[T wire.Composite](match func(T) bool) func(*parts) {
	return tapped(func(t *tap) { onReceive(t, func(body T) bool { return !match(body) }) })
}

// follows is a quirk that sends something more after each frame of a type.
func follows[T wire.Composite](more func(*tap, T)) func(*parts) {
	return tapped(func(t *tap) {
		onSend(t, func(body T) bool {
			t.emit(body)
			more(t, body)
			return false
		})
	})
}

// chokes is a quirk that drops the connection when it reads a packet that matches.
func chokes(match func(raw []byte, p wire.Packet) bool) func(*parts) {
	return tapped(func(t *tap) {
		receive := t.OnReceive
		t.OnReceive = func(data []byte) {
			if p, err := wire.Decode(data); err == nil && match(data, p) {
				t.Port.Reset()
			} else {
				receive(data)
			}
		}
	})
}

// recodes is a quirk that changes the bytes of the frames with one descriptor.
func recodes(d wire.Descriptor, change func(frame []byte) []byte) func(*parts) {
	return tapped(func(t *tap) {
		send := t.OnSend
		t.OnSend = func(data []byte) {
			if p, _ := wire.Decode(data); p.Body != nil && p.Body.Descriptor() == d {
				data = change(append([]byte(nil), data...))
			}
			send(data)
		}
	})
}

// setsField is a quirk that writes a value of any type into one field of a performative.
func setsField(d wire.Descriptor, index int, v wire.Value) func(*parts) {
	return recodes(d, func(frame []byte) []byte {
		return wire.Rewrite(frame, func(d wire.Descriptor, fields wire.List) wire.Value {
			fields = append(fields, make(wire.List, max(index+1-len(fields), 0))...)
			fields[index] = v
			return wire.Described{Descriptor: wire.Ulong(d), Value: fields}
		})
	})
}

// ignores is a quirk that lets the faults go that call for one error.
func ignores(condition wire.Symbol) func(*parts) {
	return func(p *parts) {
		enforces := p.enforces
		p.enforces = func(c wire.Symbol) bool { return c != condition && enforces(c) }
	}
}

// onMessages changes each message that lies whole in a transfer.
func onMessages(change func(*wire.Message)) func(*wire.Transfer) {
	return func(t *wire.Transfer) {
		if m, err := wire.DecodeMessage(t.Payload); err == nil && !t.More && t.DeliveryID.Set {
			change(&m)
			t.Payload = m.Bytes()
		}
	}
}

// onHeaders changes the header of each such message, and leaves the rest as it is.
func onHeaders(change func(*wire.Header)) func(*wire.Transfer) {
	return func(t *wire.Transfer) {
		if m, err := wire.DecodeMessage(t.Payload); err == nil && m.Header != nil {
			sections, _ := wire.Sections(t.Payload)
			change(m.Header)
			t.Payload = append(wire.Encode(m.Header), t.Payload[len(sections[0].Bytes):]...)
		}
	}
}

func onSource(change func(*wire.Source)) func(*wire.Attach) {
	return func(a *wire.Attach) {
		if s, ok := a.Source.(*wire.Source); ok {
			change(s)
		}
	}
}

func onTarget(change func(*wire.Target)) func(*wire.Attach) {
	return func(a *wire.Attach) {
		if t, ok := a.Target.(*wire.Target); ok {
			change(t)
		}
	}
}

func lacks(f feature) func(*parts) {
	return func(p *parts) {
		offers := p.offers
		p.offers = func(other feature) bool { return other != f && offers(other) }
	}
}
