package lwm2m_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

func Example() {
	records, _ := lwm2m.Core.Decode(lwm2m.TLV, lwm2m.Device, []byte{0xc1, 0x09, 0x64, 0x83, 0x0b, 0x41, 0x00, 0x00})
	fmt.Println(records)
	senML, _ := lwm2m.Encode(lwm2m.SenMLJSON, lwm2m.Device, records)
	fmt.Println(string(senML))
	// Output:
	// {/3/0/9=100 /3/0/11/0=0}
	// [{"bn":"/3/0/","n":"9","v":100},{"n":"11/0","v":0}]
}

var structured = []lwm2m.MediaType{lwm2m.TLV, lwm2m.JSON, lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR}

func randomValue(r *rand.Rand, t lwm2m.Type) lwm2m.Value {
	switch t {
	case lwm2m.String:
		return lwm2m.Str(strings.Repeat(chance.Pick(r, "a", "é\"", "\x00"), chance.Pick(r, 0, 1, 7, 8, 256)))
	case lwm2m.Opaque:
		return lwm2m.Bytes(chance.Bytes(r, chance.Pick(r, 0, 1, 2, 255, 300)))
	case lwm2m.Float:
		return lwm2m.Real(chance.Pick(r, 0, 1.5, -0.1, 1e21, math.MaxFloat64, r.NormFloat64()))
	case lwm2m.Boolean:
		return lwm2m.Bool(r.IntN(2) == 0)
	case lwm2m.Objlnk:
		return lwm2m.ObjectLink(uint16(r.Uint32()), uint16(r.Uint32()))
	case lwm2m.Unsigned:
		return lwm2m.Value{Type: t, Int: int64(r.Uint64() >> r.IntN(64))}
	default:
		return lwm2m.Value{Type: t, Int: int64(r.Uint64()) >> r.IntN(64)}
	}
}

func randomObject(r *rand.Rand, id uint16) (rs lwm2m.Records) {
	object := lwm2m.Core[id]
	for _, instance := range []uint16{0, 300} {
		for _, resource := range object.With(0) {
			def, p := object.Resources[resource], lwm2m.At(id, instance, resource)
			if def.Is(lwm2m.Multiple) {
				rs = append(rs, lwm2m.Record{Path: p.Child(0), Value: randomValue(r, def.Type)})
				p = p.Child(256)
			}
			if def.Type != lwm2m.None {
				rs = append(rs, lwm2m.Record{Path: p, Value: randomValue(r, def.Type)})
			}
		}
	}
	return rs
}

func TestEveryFormatKeepsEveryValueAtEveryLevel(t *testing.T) {
	for seed := range uint64(64) {
		r := rand.New(rand.NewPCG(seed, 0))
		all := randomObject(r, uint16(seed%8))
		one := all[r.IntN(len(all))].Path
		for level := lwm2m.ObjectLevel; level <= one.Level; level++ {
			at, formats := one.Up(level), structured
			if at == one {
				formats = append([]lwm2m.MediaType{lwm2m.Text, lwm2m.CBOR}, formats...)
			}
			for _, format := range formats {
				payload, err := lwm2m.Encode(format, at, all.Under(at))
				got, unreadable := lwm2m.Core.Decode(format, at, payload)
				if diff := cmp.Diff(all.Under(at), got); diff != "" || err != nil || unreadable != nil {
					t.Fatalf("seed %d, %v at %v: %v, %v\n%s", seed, format, at, err, unreadable, diff)
				}
			}
		}
	}
}

func TestTLVLengths(t *testing.T) {
	for size, header := range map[int]string{7: "c7 00", 8: "c8 00 08", 255: "c8 00 ff", 256: "d0 00 0100", 65536: "d8 00 010000", 65537: "d8 00 010001"} {
		value := bytes.Repeat([]byte{1}, size)
		got, _ := lwm2m.Encode(lwm2m.TLV, lwm2m.Package, lwm2m.Records{{Path: lwm2m.Package, Value: lwm2m.Bytes(value)}})
		if !bytes.Equal(got, append(vectors.Hex(header), value...)) {
			t.Errorf("%d bytes start with %x, want %s", size, got[:6], header)
		}
	}
}

func TestPaths(t *testing.T) {
	for text, want := range map[string]string{"": "/", "3/0/": "/3/0", "/65535/0/1/2": "/65535/0/1/2", "/03": "", "/65536": "", "/3//0": "", "/1/2/3/4/5": "", "/-1": ""} {
		if p, err := lwm2m.ParsePath(text); (err != nil) != (want == "") || err == nil && p.String() != want {
			t.Errorf("%q is read as %v, %v", text, p, err)
		}
	}
}

func TestKeysAreMaskedInEveryFormat(t *testing.T) {
	at, key := lwm2m.At(0, 1), []byte("a secret key")
	credentials, _ := lwm2m.Account(at, lwm2m.At(1, 0), 1, 60, "coaps://example", "me", key)
	for _, format := range structured {
		m, _ := lwm2m.Carrying(lwm2m.Request{Op: lwm2m.Write, Path: at}.Message(), format, at, credentials)
		whole := coap.UDP.Encode(m)
		for _, packet := range [][]byte{bytes.Clone(whole), bytes.Clone(whole[:len(whole)-2])} {
			lwm2m.UDP.Redact(codec.Server, packet)
			if bytes.Contains(packet, key) || bytes.Contains(packet, []byte("YSBzZWNyZXQga2V5")) {
				t.Errorf("%v keeps the key: %q", format, packet)
			}
			if _, err := lwm2m.UDP.Recode(codec.Server, packet); err != nil {
				t.Errorf("%v is illegal once masked: %v", format, err)
			}
		}
	}
	update := coap.UDP.Encode((&lwm2m.Registration{Objects: &lwm2m.Directory{Root: "/a"}}).Request("/rd/0"))
	lwm2m.UDP.Redact(codec.Client, update)
	if bytes.Contains(update, []byte("*")) {
		t.Errorf("the location /rd/0 is taken for the Security Object: %q", update)
	}
}

func FuzzPayloads(f *testing.F) {
	for i, format := range structured {
		payload, _ := lwm2m.Encode(format, lwm2m.At(3), randomObject(rand.New(rand.NewPCG(1, 0)), 3).Under(lwm2m.At(3, 0, 22)))
		f.Add(uint8(i), payload)
	}
	f.Fuzz(func(t *testing.T, i uint8, payload []byte) {
		format := structured[int(i)%len(structured)]
		rs, err := lwm2m.Core.Decode(format, lwm2m.At(3), payload)
		if err != nil && codec.RuleOf(err) == "" {
			t.Fatalf("the error names no rule: %v", err)
		}
		_, _ = lwm2m.Encode(format, lwm2m.At(3), rs)
	})
}

func BenchmarkDeviceObject(b *testing.B) {
	rs := randomObject(rand.New(rand.NewPCG(1, 0)), 3).Under(lwm2m.Device)
	for _, format := range structured {
		payload, _ := lwm2m.Encode(format, lwm2m.Device, rs)
		b.Run("decode/"+format.String(), func(b *testing.B) {
			for b.Loop() {
				_, _ = lwm2m.Core.Decode(format, lwm2m.Device, payload)
			}
		})
		b.Run("encode/"+format.String(), func(b *testing.B) {
			for b.Loop() {
				_, _ = lwm2m.Encode(format, lwm2m.Device, rs)
			}
		})
	}
}
