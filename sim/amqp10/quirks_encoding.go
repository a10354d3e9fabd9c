package amqp10

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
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

// Values and frames that are written badly.
func init() {
	ofBroker.defect("writes-reserved-code", "writes a property under a format code that does not exist", "1.2-1", property(wire.Raw{0x46}))
	ofBroker.defect("truncates-numbers", "writes two bytes of a 32-bit number", "1.2-2", property(wire.Raw{0x70, 0, 1}))
	ofBroker.defect("miscounts-lists", "counts one item too few in a list", "1.2.3-1", property(wire.Raw{0xc0, 3, 1, 0x41, 0x41}))
	ofBroker.defect("miscounts-arrays", "counts one element too few in an array", "1.2.4-1", property(wire.Raw{0xe0, 4, 1, 0x50, 1, 2}))
	ofBroker.defect("writes-latin-1", "writes strings in Latin-1", "1.6.20-1", property(wire.String("caf\xe9")))
	ofBroker.defect("writes-utf-8-symbols", "writes symbols that are not ASCII", "1.6.21-1", property(wire.Symbol("café")))
	ofBroker.defect("counts-map-pairs", "gives a map's count in pairs", "1.6.23-1", property(wire.Raw{0xc1, 3, 1, 0x41, 0x41}))
	ofBroker.defect("repeats-keys", "writes a property twice", "1.6.23-2", writes(func(o *wire.Open) { o.Properties = append(o.Properties, o.Properties...) }))
	ofBroker.defect("string-keys", "writes the keys of its properties as strings", "2.8.13-1",
		writes(func(o *wire.Open) { o.Properties = wire.Map{{Key: wire.String("product")}} }))
	ofBroker.defect("container-as-symbol", "writes its container-id as a symbol", "1.3.4-1", setsField(wire.DescOpen, openContainer, wire.Symbol("broker")))
	ofBroker.defect("no-container-id", "leaves its container-id null", "1.4-2", setsField(wire.DescOpen, openContainer, nil))
	ofBroker.defect("close-as-null", "writes a close without fields as a described null", "1.4-1", recodes(wire.DescClose, func(frame []byte) []byte {
		return wire.Rewrite(frame, func(d wire.Descriptor, _ wire.List) wire.Value { return wire.Described{Descriptor: wire.Ulong(d)} })
	}))
	ofBroker.defect("size-zero", "leaves SIZE zero in a close", "2.3.1-1", recodes(wire.DescClose, func(f []byte) []byte { clear(f[:4]); return f }))
	ofBroker.defect("doff-zero", "counts DOFF from the end of the frame header", "2.3.1-2", recodes(wire.DescBegin, func(f []byte) []byte { f[4] = 0; return f }))
	ofBroker.defect("wrong-frame-type", "gives begin the frame type 2", "2.3.1-3", recodes(wire.DescBegin, func(f []byte) []byte { f[5] = 2; return f }))
	ofBroker.defect("wrong-descriptor", "gives end a descriptor that is no performative's", "2.3.2-1", recodes(wire.DescEnd, func(f []byte) []byte { f[10] = 0x19; return f }))
	ofBroker.defect("pads-frames", "pads begin with zeros", "2.3.2-2", recodes(wire.DescBegin, func(f []byte) []byte { return resized(append(f, 0, 0)) }))
	ofBroker.defect("tiny-frame-size", "announces a max-frame-size of 256", "2.8.19-1", writes(func(o *wire.Open) { o.MaxFrameSize = wire.Some[uint32](256) }))
	ofBroker.defect("snd-mode-from-one", "numbers the sender's settle modes from 1", "2.8.2-1", setsField(wire.DescAttach, attachSndMode, wire.Ubyte(3)))
	ofBroker.defect("rcv-mode-from-one", "numbers the receiver's settle modes from 1", "2.8.3-1", setsField(wire.DescAttach, attachRcvMode, wire.Ubyte(2)))
	ofBroker.defect("no-initial-count", "leaves initial-delivery-count out", "2.7.3-11", setsField(wire.DescAttach, attachCount, nil))
	ofBroker.defect("null-unsettled-key", "writes an unsettled map with a null key", "2.7.3-6", setsField(wire.DescAttach, attachUnsettled, wire.Map{{}}))
	ofBroker.defect("long-tags", "uses a UUID's 36 characters for a tag", "2.8.7-1", writes(func(t *wire.Transfer) {
		if t.DeliveryTag != nil {
			t.DeliveryTag = append(bytes.Repeat([]byte("0"), 35), t.DeliveryTag...)
		}
	}))
	ofBroker.defect("long-txn-ids", "makes transaction ids of 36 bytes", "4.5.4-1", writes(func(d *wire.Disposition) {
		if declared, ok := d.State.(*wire.Declared); ok {
			declared.TxnID = append(bytes.Repeat([]byte("0"), 35), declared.TxnID...)
		}
	}))

	for _, stray := range []struct {
		field, breaks string
		set           func(*wire.Flow)
	}{
		{"delivery-count", "2.7.4-3", func(f *wire.Flow) { f.DeliveryCount.Set = true }},
		{"link-credit", "2.7.4-7", func(f *wire.Flow) { f.LinkCredit.Set = true }},
		{"available", "2.7.4-8", func(f *wire.Flow) { f.Available.Set = true }},
		{"drain", "2.7.4-9", func(f *wire.Flow) { f.Drain = true }},
		{"properties", "2.7.4-12", func(f *wire.Flow) { f.Properties = wire.Map{{Key: wire.Symbol("active")}} }},
	} {
		ofBroker.defect("session-flow-"+stray.field, "sets "+stray.field+" in a flow that has no handle", stray.breaks, writes(func(f *wire.Flow) {
			if !f.Handle.Set {
				stray.set(f)
			}
		}))
	}
}

// Termini that are written badly.
func init() {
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
	ofClient.defect("names-dynamic-source", "gives an address when it asks for a dynamic source", "3.5.3-1", source(func(s *wire.Source) { s.Address = "temp" }))
	ofClient.defect("names-dynamic-target", "gives an address when it asks for a dynamic target", "3.5.4-1", target(func(t *wire.Target) { t.Address = "temp" }))
	ofBroker.defect("hides-dynamic-source", "does not name the source that it made", "3.5.3-2", source(func(s *wire.Source) { s.Address = "" }))
	ofBroker.defect("hides-dynamic-target", "does not name the target that it made", "3.5.4-2", target(func(t *wire.Target) { t.Address = "" }))
	ofBroker.defect("static-source-properties", "gives node properties for every source", "3.5.3-3", source(func(s *wire.Source) { s.DynamicNodeProperties = some }))
	ofBroker.defect("static-target-properties", "gives node properties for every target", "3.5.4-3", target(func(t *wire.Target) { t.DynamicNodeProperties = some }))
	ofBroker.defect("default-is-no-outcome", "gives received as its default outcome", "3.5.3-6", source(func(s *wire.Source) { s.DefaultOutcome = &wire.Received{} }))
	ofBroker.defect("misnames-outcomes", "lists an outcome without its source type", "3.5.3-8", source(func(s *wire.Source) { s.Outcomes = []wire.Symbol{"amqp:accepted"} }))
	ofBroker.defect("durability-from-one", "numbers the durabilities from 1", "3.5.5-1", source(func(s *wire.Source) { s.Durable = 3 }))
	ofBroker.defect("misspells-expiry", "writes the expiry policy as session_end", "3.5.6-1", source(func(s *wire.Source) { s.ExpiryPolicy = "session_end" }))
	ofClient.defect("plain-selector", "writes a selector as a bare string", "3.5.8-1", source(func(s *wire.Source) {
		s.Filter = wire.Map{{Key: wire.Symbol("selector"), Value: wire.String("a = 1")}}
	}))
	ofBroker.defect("lifetime-as-symbol", "writes a lifetime policy as a symbol", "3.5.9-1", nodeProperty(wire.LifetimePolicy, wire.DescDeleteOnClose.Symbol()))
	ofBroker.defect("modes-as-string", "writes the distribution modes as a string", "3.5.9-2", nodeProperty(wire.SupportedDistModes, wire.String("move")))
}

// Legal encodings that are not read.
func init() {
	ofBoth.defect("short-lists-only", "cannot read a performative in a list32", "1.2-3", chokes(func(raw []byte, p wire.Packet) bool {
		return p.Body != nil && len(raw) > 18 && raw[9] == byte(wire.CodeUlong) && raw[18] == byte(wire.CodeList32)
	}))
	ofBoth.defect("no-decimals", "cannot read decimals among a link's properties", "1.2-3", chokesOnField(func(v wire.Value) bool {
		return wire.TypeOf(v) == wire.TypeMap && strings.Contains(wire.Show(v), "decimal")
	}))
	ofBoth.defect("no-trailing-nulls", "cannot read a performative that ends in null", "1.4-1", chokes(func(raw []byte, _ wire.Packet) bool {
		_, fields := bodyOf(raw)
		return len(fields) > 0 && fields[len(fields)-1] == nil
	}))
	ofBoth.defect("no-empty-arrays", "cannot read an empty array", "1.4-3", chokesOnField(func(v wire.Value) bool {
		a, ok := v.(wire.Array)
		return ok && len(a.Items) == 0
	}))
	ofBoth.defect("arrays-only", "cannot read one symbol where there may be several", "1.4-3",
		chokesOnField(func(v wire.Value) bool { return wire.TypeOf(v) == wire.TypeSymbol }))
	ofBoth.defect("numeric-descriptors-only", "knows no symbolic descriptor", "1.5-1", chokes(func(raw []byte, p wire.Packet) bool {
		body, _ := bodyOf(raw)
		t, _ := p.Body.(*wire.Transfer)
		return wire.TypeOf(body.Descriptor) == wire.TypeSymbol || t != nil && bytes.HasPrefix(t.Payload, []byte{0, byte(wire.CodeSym8)})
	}))
	ofBoth.defect("no-extended-header", "takes a frame's body to start at byte 8", "2.3.2-3",
		chokes(func(_ []byte, p wire.Packet) bool { return len(p.Extended) > 0 && !p.SASL() }))
	ofBoth.defect("one-frame-per-read", "loses its place when a frame comes in two segments", "2.3.2-4", tapped(func(t *tap) {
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
