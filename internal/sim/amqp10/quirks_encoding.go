package amqp10

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// The positions of the fields that defects write badly.
const (
	openContainer, openProperties = 0, 9
	attachSndMode, attachRcvMode  = 3, 4
	attachUnsettled, attachCount  = 7, 9
)

func property(v wire.Value) func(*parts) {
	return setsField(wire.DescOpen, openProperties, wire.Map{{Key: wire.Symbol("build"), Value: v}})
}

// bodyOf returns a frame's performative as a plain value.
func bodyOf(frame []byte) (body wire.Described, fields wire.List) {
	if len(frame) > wire.FrameHeaderSize && frame[5] == wire.FrameAMQP {
		v, _, _ := wire.DecodeValue(frame[4*int(frame[4]):])
		body, _ = v.(wire.Described)
		fields, _ = body.Value.(wire.List)
	}
	return body, fields
}

// chokesOnField drops the connection when a field of a performative matches.
func chokesOnField(match func(wire.Value) bool) func(*parts) {
	return chokes(func(raw []byte, _ wire.Packet) bool {
		_, fields := bodyOf(raw)
		return slices.ContainsFunc(fields, match)
	})
}

func resized(frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)))
	return frame
}

// writingDefects are about values and frames that are written badly.
func writingDefects(q registry) {
	q.broker.defect("writes-reserved-code", "writes a property under a format code that does not exist", "AMQP10-1.2-1", property(wire.Raw{0x46}))
	q.broker.defect("truncates-numbers", "writes two bytes of a 32-bit number", "AMQP10-1.2-2", property(wire.Raw{0x70, 0, 1}))
	q.broker.defect("miscounts-lists", "counts one item too few in a list", "AMQP10-1.2.3-1", property(wire.Raw{0xc0, 3, 1, 0x41, 0x41}))
	q.broker.defect("miscounts-arrays", "counts one element too few in an array", "AMQP10-1.2.4-1", property(wire.Raw{0xe0, 4, 1, 0x50, 1, 2}))
	q.broker.defect("writes-latin-1", "writes strings in Latin-1", "AMQP10-1.6.20-1", property(wire.String("caf\xe9")))
	q.broker.defect("writes-utf-8-symbols", "writes symbols that are not ASCII", "AMQP10-1.6.21-1", property(wire.Symbol("café")))
	q.broker.defect("counts-map-pairs", "gives a map's count in pairs", "AMQP10-1.6.23-1", property(wire.Raw{0xc1, 3, 1, 0x41, 0x41}))
	q.broker.defect("repeats-keys", "writes a property twice", "AMQP10-1.6.23-2", writes(func(o *wire.Open) { o.Properties = append(o.Properties, o.Properties...) }))
	q.broker.defect("string-keys", "writes the keys of its properties as strings", "AMQP10-2.8.13-1",
		writes(func(o *wire.Open) { o.Properties = wire.Map{{Key: wire.String("product")}} }))
	q.broker.defect("container-as-symbol", "writes its container-id as a symbol", "AMQP10-1.3.4-1", setsField(wire.DescOpen, openContainer, wire.Symbol("broker")))
	q.broker.defect("no-container-id", "leaves its container-id null", "AMQP10-1.4-2", setsField(wire.DescOpen, openContainer, nil))
	q.broker.defect("close-as-null", "writes a close without fields as a described null", "AMQP10-1.4-1", recodes(wire.DescClose, func(frame []byte) []byte {
		return wire.Rewrite(frame, func(d wire.Descriptor, _ wire.List) wire.Value { return wire.Described{Descriptor: wire.Ulong(d)} })
	}))
	q.broker.defect("size-zero", "leaves SIZE zero in a close", "AMQP10-2.3.1-1", recodes(wire.DescClose, func(f []byte) []byte { clear(f[:4]); return f }))
	q.broker.defect("doff-zero", "counts DOFF from the end of the frame header", "AMQP10-2.3.1-2", recodes(wire.DescBegin, func(f []byte) []byte { f[4] = 0; return f }))
	q.broker.defect("wrong-frame-type", "gives begin the frame type 2", "AMQP10-2.3.1-3", recodes(wire.DescBegin, func(f []byte) []byte { f[5] = 2; return f }))
	q.broker.defect("wrong-descriptor", "gives end a descriptor that is no performative's", "AMQP10-2.3.2-1", recodes(wire.DescEnd, func(f []byte) []byte { f[10] = 0x19; return f }))
	q.broker.defect("pads-frames", "pads begin with zeros", "AMQP10-2.3.2-2", recodes(wire.DescBegin, func(f []byte) []byte { return resized(append(f, 0, 0)) }))
	q.broker.defect("tiny-frame-size", "announces a max-frame-size of 256", "AMQP10-2.8.19-1", writes(func(o *wire.Open) { o.MaxFrameSize = wire.Some[uint32](256) }))
	q.broker.defect("snd-mode-from-one", "numbers the sender's settle modes from 1", "AMQP10-2.8.2-1", setsField(wire.DescAttach, attachSndMode, wire.Ubyte(3)))
	q.broker.defect("rcv-mode-from-one", "numbers the receiver's settle modes from 1", "AMQP10-2.8.3-1", setsField(wire.DescAttach, attachRcvMode, wire.Ubyte(2)))
	q.broker.defect("no-initial-count", "leaves initial-delivery-count out", "AMQP10-2.7.3-11", setsField(wire.DescAttach, attachCount, nil))
	q.broker.defect("null-unsettled-key", "writes an unsettled map with a null key", "AMQP10-2.7.3-6", setsField(wire.DescAttach, attachUnsettled, wire.Map{{}}))
	q.broker.defect("long-tags", "uses a UUID's 36 characters for a tag", "AMQP10-2.8.7-1", writes(func(t *wire.Transfer) {
		if t.DeliveryTag != nil {
			t.DeliveryTag = append(bytes.Repeat([]byte("0"), 35), t.DeliveryTag...)
		}
	}))
	q.broker.defect("long-txn-ids", "makes transaction ids of 36 bytes", "AMQP10-4.5.4-1", writes(func(d *wire.Disposition) {
		if declared, ok := d.State.(*wire.Declared); ok {
			declared.TxnID = append(bytes.Repeat([]byte("0"), 35), declared.TxnID...)
		}
	}))

	for _, stray := range []struct {
		field, breaks string
		set           func(*wire.Flow)
	}{
		{"delivery-count", "AMQP10-2.7.4-3", func(f *wire.Flow) { f.DeliveryCount.Set = true }},
		{"link-credit", "AMQP10-2.7.4-7", func(f *wire.Flow) { f.LinkCredit.Set = true }},
		{"available", "AMQP10-2.7.4-8", func(f *wire.Flow) { f.Available.Set = true }},
		{"drain", "AMQP10-2.7.4-9", func(f *wire.Flow) { f.Drain = true }},
		{"properties", "AMQP10-2.7.4-12", func(f *wire.Flow) { f.Properties = wire.Map{{Key: wire.Symbol("active")}} }},
	} {
		q.broker.defect("session-flow-"+stray.field, "sets "+stray.field+" in a flow that has no handle", stray.breaks, writes(func(f *wire.Flow) {
			if !f.Handle.Set {
				stray.set(f)
			}
		}))
	}
}

// terminusDefects are about termini that are written badly.
func terminusDefects(q registry) {
	some := wire.Map{{Key: wire.Symbol("k")}}
	source := func(change func(*wire.Source)) func(*parts) { return writes(onSource(change)) }
	target := func(change func(*wire.Target)) func(*parts) { return writes(onTarget(change)) }
	nodeProperty := func(key wire.Symbol, v wire.Value) func(*parts) {
		return source(func(s *wire.Source) {
			if s.Dynamic {
				s.DynamicNodeProperties = wire.Map{{Key: key, Value: v}}
			}
		})
	}
	q.client.defect("names-dynamic-source", "gives an address when it asks for a dynamic source", "AMQP10-3.5.3-1", source(func(s *wire.Source) { s.Address = "temp" }))
	q.client.defect("names-dynamic-target", "gives an address when it asks for a dynamic target", "AMQP10-3.5.4-1", target(func(t *wire.Target) { t.Address = "temp" }))
	q.broker.defect("hides-dynamic-source", "does not name the source that it made", "AMQP10-3.5.3-2", source(func(s *wire.Source) { s.Address = "" }))
	q.broker.defect("hides-dynamic-target", "does not name the target that it made", "AMQP10-3.5.4-2", target(func(t *wire.Target) { t.Address = "" }))
	q.broker.defect("static-source-properties", "gives node properties for every source", "AMQP10-3.5.3-3", source(func(s *wire.Source) { s.DynamicNodeProperties = some }))
	q.broker.defect("static-target-properties", "gives node properties for every target", "AMQP10-3.5.4-3", target(func(t *wire.Target) { t.DynamicNodeProperties = some }))
	q.broker.defect("default-is-no-outcome", "gives received as its default outcome", "AMQP10-3.5.3-6", source(func(s *wire.Source) { s.DefaultOutcome = &wire.Received{} }))
	q.broker.defect("misnames-outcomes", "lists an outcome without its source type", "AMQP10-3.5.3-8", source(func(s *wire.Source) { s.Outcomes = []wire.Symbol{"amqp:accepted"} }))
	q.broker.defect("durability-from-one", "numbers the durabilities from 1", "AMQP10-3.5.5-1", source(func(s *wire.Source) { s.Durable = 3 }))
	q.broker.defect("misspells-expiry", "writes the expiry policy as session_end", "AMQP10-3.5.6-1", source(func(s *wire.Source) { s.ExpiryPolicy = "session_end" }))
	q.client.defect("plain-selector", "writes a selector as a bare string", "AMQP10-3.5.8-1", source(func(s *wire.Source) {
		s.Filter = wire.Map{{Key: wire.Symbol("selector"), Value: wire.String("a = 1")}}
	}))
	q.broker.defect("lifetime-as-symbol", "writes a lifetime policy as a symbol", "AMQP10-3.5.9-1", nodeProperty(wire.LifetimePolicy, wire.DescDeleteOnClose.Symbol()))
	q.broker.defect("modes-as-string", "writes the distribution modes as a string", "AMQP10-3.5.9-2", nodeProperty(wire.SupportedDistModes, wire.String("move")))
}

// readingDefects are about legal encodings that are not read.
func readingDefects(q registry) {
	q.both.defect("short-lists-only", "cannot read a performative in a list32", "AMQP10-1.2-3", chokes(func(raw []byte, p wire.Packet) bool {
		return p.Body != nil && len(raw) > 18 && raw[9] == byte(wire.CodeUlong) && raw[18] == byte(wire.CodeList32)
	}))
	q.both.defect("no-decimals", "cannot read decimals among a link's properties", "AMQP10-1.2-3", chokesOnField(func(v wire.Value) bool {
		return wire.TypeOf(v) == wire.TypeMap && strings.Contains(wire.Show(v), "decimal")
	}))
	q.both.defect("no-trailing-nulls", "cannot read a performative that ends in null", "AMQP10-1.4-1", chokes(func(raw []byte, _ wire.Packet) bool {
		_, fields := bodyOf(raw)
		return len(fields) > 0 && fields[len(fields)-1] == nil
	}))
	q.both.defect("no-empty-arrays", "cannot read an empty array", "AMQP10-1.4-3", chokesOnField(func(v wire.Value) bool {
		a, ok := v.(wire.Array)
		return ok && len(a.Items) == 0
	}))
	q.both.defect("arrays-only", "cannot read one symbol where there may be several", "AMQP10-1.4-3",
		chokesOnField(func(v wire.Value) bool { return wire.TypeOf(v) == wire.TypeSymbol }))
	q.both.defect("numeric-descriptors-only", "knows no symbolic descriptor", "AMQP10-1.5-1", chokes(func(raw []byte, p wire.Packet) bool {
		body, _ := bodyOf(raw)
		t, _ := p.Body.(*wire.Transfer)
		return wire.TypeOf(body.Descriptor) == wire.TypeSymbol || t != nil && bytes.HasPrefix(t.Payload, []byte{0, byte(wire.CodeSym8)})
	}))
	q.both.defect("no-extended-header", "takes a frame's body to start at byte 8", "AMQP10-2.3.2-3",
		chokes(func(_ []byte, p wire.Packet) bool { return len(p.Extended) > 0 && !p.SASL() }))
	q.both.defect("stalls-on-extended-header", "waits for ever for the rest of an attach with an extended header", "AMQP10-2.3.2-3", tapped(func(t *tap) {
		onReceive(t, func(*wire.Attach) bool { return 4*int(t.raw[4]) == wire.FrameHeaderSize })
	}))
	q.client.defect("first-frame-only", "reads only the first of the frames that come together", "AMQP10-2.3.2-4", func(p *parts) { p.Wrap(clients.OnePacketPerRead) })
	q.client.defect("keeps-half-a-frame", "takes the start of a new connection for the rest of a frame that a cut has left unfinished", "AMQP10-2.3.2-4",
		func(p *parts) { p.Wrap(sim.KeepsHalfAPacket) })
	q.both.defect("one-frame-per-read", "loses its place when a frame comes in two segments", "AMQP10-2.3.2-4", tapped(func(t *tap) {
		receive := t.OnReceive
		t.OnReceive = func(data []byte) {
			if t.Port.Info().SplitIn {
				t.Port.Reset()
			} else {
				receive(data)
			}
		}
	}))
}
