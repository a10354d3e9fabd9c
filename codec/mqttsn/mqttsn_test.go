package mqttsn_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	golden "github.com/mqdrill/mqdrill/internal/vectors/mqttsn"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func Example() {
	datagram := mqttsn.Message{Type: mqttsn.PUBLISH, QoS: 1, TopicID: 3, MsgID: 7, Data: []byte("on")}.Encode()
	fmt.Printf("%x\n", datagram)
	fmt.Println(mqttsn.Decode(codec.Client, datagram))
	// Output:
	// 090c20000300076f6e
	// PUBLISH qos=1 topic=3 id=7 data="on" <nil>
}

func TestWhatParsesIsWrittenBackUnchanged(t *testing.T) {
	r, parsed := rand.New(rand.NewPCG(1, 1)), 0
	for range 20000 {
		b := chance.Bytes(r, 2+r.IntN(9))
		b[0], b[1] = byte(len(b)), b[1]&31
		if r.IntN(3) == 0 {
			b = append([]byte{1, 0, b[0] + 2}, b[1:]...)
		}
		if r.IntN(3) == 0 {
			b = append([]byte{4, 0xfe, byte(r.Uint32()), 'n'}, b...)
		}
		if m, err := mqttsn.Parse(b); err == nil {
			if parsed++; !bytes.Equal(m.Encode(), b) {
				t.Fatalf("%x became %x", b, m.Encode())
			}
		}
		if err := mangle.Exercise(mqttsn.Format{}, codec.Side(r.IntN(2)), mangle.Mutate(r, b)); err != nil {
			t.Fatal(err)
		}
	}
	if parsed < 5000 {
		t.Errorf("only %d parsed", parsed)
	}
}

func TestPredefined(t *testing.T) {
	want := []mqttsn.Topic{{ID: 1, Name: "a/b"}, {ID: 20, Name: "c d"}}
	for _, list := range []string{"1=a/b,20=c d", " 1 = a/b , 20 = c d, ", "1=a/b\r\n20=c d\r\n"} {
		if got, err := mqttsn.ParsePredefined(list); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: %v, %v", list, got, err)
		}
	}
	for _, list := range []string{"a/b", "0=a", "65535=a", "70000=a", "1=", "1=a/#", "1=a,1=b"} {
		if _, err := mqttsn.ParsePredefined(list); err == nil {
			t.Errorf("%q is accepted", list)
		}
	}
}

func FuzzDecode(f *testing.F) { vectortest.Fuzz(f, mqttsn.Format{}, vectors.Plain(golden.Golden())) }

func BenchmarkMQTTSNCodec(b *testing.B) {
	m := mqttsn.Message{Type: mqttsn.PUBLISH, QoS: 1, TopicID: 3, MsgID: 7, Data: make([]byte, 64)}
	datagram := m.Encode()
	b.Run("decode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if _, err := mqttsn.Decode(codec.Client, datagram); err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("encode", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			datagram = m.Append(datagram[:0])
		}
	})
}
