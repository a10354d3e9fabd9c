package amqp10_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/amqp10"
	golden "github.com/mqdrill/mqdrill/internal/vectors/amqp10"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func randomValue(r *rand.Rand, depth int) amqp10.Value {
	n := chance.Pick(r, 0, 1, 2, 3, 250, 253, 254, 255, 256)
	switch kind := r.IntN(8); {
	case kind == 0:
		return amqp10.Long(r.Int64() >> r.IntN(64) * chance.Pick[int64](r, 1, -1))
	case kind == 1:
		return amqp10.Uint(r.Uint32() >> r.IntN(33))
	case kind == 2:
		return amqp10.Binary(chance.Bytes(r, n))
	case kind == 3 || depth == 0:
		return amqp10.String(strings.Repeat("x", n))
	case kind == 4:
		return amqp10.Described{Descriptor: amqp10.Ulong(r.Uint64()), Value: randomValue(r, depth-1)}
	case kind == 5:
		return amqp10.Map{{Key: amqp10.Int(1), Value: randomValue(r, depth-1)}, {Key: amqp10.List{randomValue(r, depth-1)}}}
	case kind == 6:
		return amqp10.Array{Code: amqp10.CodeList32, Items: []amqp10.Value{amqp10.List{randomValue(r, depth-1)}}}
	}
	return append(make(amqp10.List, n), randomValue(r, depth-1))
}

func TestEveryEncodingOfAValueDecodesToIt(t *testing.T) {
	for seed := range uint64(1000) {
		want := randomValue(rand.New(rand.NewPCG(seed, 0)), 3)
		for _, data := range [][]byte{amqp10.AppendValue(nil, want), amqp10.Wide(want)} {
			got, rest, err := amqp10.DecodeValue(data)
			if err != nil || len(rest) > 0 || amqp10.Show(got) != amqp10.Show(want) {
				t.Fatalf("seed %d: %x gave %s, %x, %v", seed, data, amqp10.Show(got), rest, err)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	nest := func(depth int, wrap func(amqp10.Value) amqp10.Value) []byte {
		var v amqp10.Value
		for range depth {
			v = wrap(v)
		}
		return amqp10.AppendValue(nil, v)
	}
	inList := func(v amqp10.Value) amqp10.Value { return amqp10.List{v} }
	if _, _, err := amqp10.DecodeValue(nest(codec.MaxDepth, inList)); err != nil {
		t.Errorf("the deepest nesting allowed: %v", err)
	}
	for name, data := range map[string][]byte{
		"lists":          nest(codec.MaxDepth+1, inList),
		"descriptors":    make([]byte, 1<<20),
		"empty elements": vectors.Hex("f0 00000005 ffffffff 40"),
	} {
		if _, _, err := amqp10.DecodeValue(data); !errors.Is(err, codec.ErrLimit) {
			t.Errorf("%s: got %v, want a limit", name, err)
		}
	}
}

func TestRepeatedKeyInALargeMap(t *testing.T) {
	var m amqp10.Map
	for i := range 100 {
		m = append(m, amqp10.Pair{Key: amqp10.Int(i % 99)})
	}
	if _, _, err := amqp10.DecodeValue(amqp10.AppendValue(nil, m)); codec.RuleOf(err) != "AMQP10-1.6.23-2" {
		t.Errorf("got %v", err)
	}
}

func TestRedact(t *testing.T) {
	login := amqp10.Packet{Body: amqp10.Login("alice", "hunter2")}.Bytes()
	symbolic := amqp10.Rewrite(login, func(d amqp10.Descriptor, fields amqp10.List) amqp10.Value {
		return amqp10.Described{Descriptor: d.Symbol(), Value: fields}
	})
	for name, packet := range map[string][]byte{
		"plain":      login,
		"symbolic":   symbolic,
		"response":   amqp10.Packet{Body: &amqp10.SASLResponse{Response: []byte("hunter2")}}.Bytes(),
		"truncated":  login[:len(login)-1],
		"wrong type": amqp10.RawFrame(amqp10.FrameAMQP, 0, login[8:]),
		"unframed":   append([]byte("garbage!"), symbolic...),
	} {
		packet = bytes.Clone(packet)
		(amqp10.Format{}).Redact(codec.Client, packet)
		if bytes.Contains(packet, []byte("hunt")) {
			t.Errorf("%s: the password shows in %q", name, packet)
		}
	}
	amqp10.Format{}.Redact(codec.Client, login)
	if want := (amqp10.Packet{Body: amqp10.Login("alice", "*******")}).Bytes(); !bytes.Equal(login, want) {
		t.Errorf("got %q, want %q", login, want)
	}
}

func TestRecognise(t *testing.T) {
	for literal, want := range map[string]codec.Confidence{
		"'AMQP' 03010000 000000":     codec.Certain,
		"'AMQP' 03010100":            codec.Likely,
		"'AMQP' 0101000a":            codec.Foreign,
		"'AMQP' 00000901":            codec.Foreign,
		"00000100 02000000 005314c0": codec.Likely,
		"00000008 02000000":          codec.Plausible,
		"'GET / HTTP/1.1'":           codec.Foreign,
		"08 0000 00000000 ce":        codec.Foreign,
	} {
		if got := (amqp10.Format{}).Recognise(codec.Client, vectors.Hex(literal)); got != want {
			t.Errorf("%s: got %d, want %d", literal, got, want)
		}
	}
}

func TestSectionsOfAPartialMessage(t *testing.T) {
	whole := typical.Bytes()
	sections, rest := amqp10.Sections(whole[:len(whole)-1])
	if len(sections) != 3 || len(rest) != 3+2+63 {
		t.Errorf("got %d sections and %d bytes more", len(sections), len(rest))
	}
	if bare := amqp10.Bare(whole); !bytes.Equal(bare, whole[len(sections[0].Bytes):]) {
		t.Errorf("the bare message of %x is given as %x", whole, bare)
	}
}

func FuzzFrame(f *testing.F) { vectortest.Fuzz(f, amqp10.Format{}, vectors.Plain(golden.Golden())) }

func FuzzMessage(f *testing.F) {
	for _, g := range golden.Messages() {
		f.Add(g.Bytes)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		_, rest := amqp10.Sections(data)
		m, err := amqp10.DecodeMessage(data)
		if err != nil {
			return
		}
		again, err := amqp10.DecodeMessage(m.Bytes())
		if err != nil || len(rest) > 0 || !bytes.Equal(again.Bytes(), m.Bytes()) {
			t.Fatalf("%x became %x, with %x left over: %v", data, m.Bytes(), rest, err)
		}
	})
}

var typical = amqp10.Message{
	Header:                &amqp10.Header{Durable: true},
	Properties:            &amqp10.Properties{MessageID: amqp10.String("message-1"), Subject: "temperature"},
	ApplicationProperties: amqp10.Map{{Key: amqp10.String("sensor"), Value: amqp10.Int(7)}},
	Data:                  [][]byte{make([]byte, 64)},
}

func BenchmarkDecodeMessage(b *testing.B) {
	data := typical.Bytes()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := amqp10.DecodeMessage(data); err != nil {
			b.Fatal(err)
		}
	}
}

func BenchmarkEncodeMessage(b *testing.B) {
	var buf []byte
	b.ReportAllocs()
	for b.Loop() {
		buf = typical.Append(buf[:0])
	}
}

func BenchmarkDecodeTransfer(b *testing.B) {
	data := amqp10.Packet{Body: &amqp10.Transfer{DeliveryID: amqp10.Some[uint32](1000), DeliveryTag: []byte("tag"), Payload: typical.Bytes()}}.Bytes()
	b.ReportAllocs()
	for b.Loop() {
		if _, err := amqp10.Decode(data); err != nil {
			b.Fatal(err)
		}
	}
}
