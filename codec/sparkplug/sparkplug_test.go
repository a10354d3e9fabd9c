package sparkplug_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	vecsparkplug "github.com/mqdrill/mqdrill/internal/vectors/sparkplug"
	"github.com/mqdrill/mqdrill/vectors"
)

func Example() {
	node := sp.Topic{Group: "plant", Node: "gateway"}
	data := &sp.Payload{Timestamp: sp.Some[uint64](1000), Metrics: []sp.Metric{
		{Name: sp.Some("Level"), Timestamp: sp.Some[uint64](990), Value: sp.Float32(1.5)},
	}}
	packet := mqtt.V311.Encode(&mqtt.Publish{Topic: node.As(sp.NDATA, "tank").String(), Payload: data.Marshal()})

	d, _ := sp.Format.Dissect(codec.Client, packet)
	fmt.Println(d.Summary)
	// Output:
	// PUBLISH qos=0 topic="spBv1.0/plant/DDATA/gateway/tank" metrics=["Level"=1.5]
}

func TestPayloadsSurviveEncoding(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		want := &sp.Payload{Seq: sp.Some(r.Uint64()), Metrics: vecsparkplug.Metrics(r, r.IntN(8))}
		got, err := sp.Unmarshal(want.Marshal())
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Fatalf("seed %d: %v\n%s", seed, err, diff)
		}
	}
}

func TestLimits(t *testing.T) {
	var deep sp.Value
	for range codec.MaxDepth + 1 {
		deep = sp.Structure(&sp.Template{Metrics: []sp.Metric{{Value: deep}}})
	}
	emptyMetric := []byte{0x12, 0}
	cells := &sp.DataSet{Types: make([]sp.DataType, sp.MaxItems)}
	for name, data := range map[string][]byte{
		"depth": (&sp.Payload{Metrics: []sp.Metric{{Value: deep}}}).Marshal(),
		"items": append((&sp.Payload{Metrics: []sp.Metric{{Value: sp.Table(cells)}}}).Marshal(), emptyMetric...),
	} {
		if _, err := sp.Decode(codec.Client, mqtt.V311.Encode(&mqtt.Publish{Topic: "spBv1.0/g/NDATA/n", Payload: data})); !errors.Is(err, codec.ErrLimit) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestArraysUnpack(t *testing.T) {
	numbers, ok1 := sp.Elements[int16](sp.Blob(vectors.Hex("d08a 3075")))
	flags, ok2 := sp.Blob(vectors.Hex("03000000 bf")).Bools() // the spare bits may be anything
	texts, ok3 := sp.Blob(vectors.Hex("'ab' 00 00")).Strings()
	if !ok1 || !ok2 || !ok3 || !slices.Equal(numbers, []int16{-30000, 30000}) || !slices.Equal(flags, []bool{true, false, true}) || !slices.Equal(texts, []string{"ab", ""}) {
		t.Errorf("got %v, %v and %q", numbers, flags, texts)
	}
	_, ok1 = sp.Elements[int16](sp.Blob([]byte{1}))
	_, ok2 = sp.Blob(vectors.Hex("09000000 ff")).Bools()
	if _, ok3 = sp.Blob([]byte("a")).Strings(); ok1 || ok2 || ok3 {
		t.Errorf("broken arrays were unpacked: %t, %t, %t", ok1, ok2, ok3)
	}
}

func TestIntegersAreShownByTheirDatatype(t *testing.T) {
	for _, c := range []struct {
		v    sp.Value
		t    sp.DataType
		want string
	}{{sp.Int(-23), sp.Int8, "-23"}, {sp.Int(0xe9), sp.Int8, "-23"}, {sp.Int(0xe9), sp.UInt8, "233"}, {sp.Long(-1), sp.Int32, "-1"}, {sp.Int(300), sp.Int8, "300"}} {
		if got := c.v.Show(c.t); got != c.want {
			t.Errorf("%#x as %v is %s, want %s", c.v.Bits, c.t, got, c.want)
		}
	}
}

func TestRecognise(t *testing.T) {
	will := &mqtt.Will{Topic: "spBv1.0/g/NDEATH/n"}
	for _, v := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		for want, p := range map[codec.Confidence]mqtt.Packet{
			codec.Certain:   &mqtt.Connect{CleanStart: true, Will: will},
			codec.Likely:    &mqtt.Publish{Topic: "spBv1.0/g/NDATA/n"},
			codec.Plausible: &mqtt.Connect{CleanStart: true, Will: &mqtt.Will{Topic: "status"}},
			codec.Foreign:   mqtt.Raw("GET / HTTP/1.1\r\n"),
		} {
			if got := sp.Format.Recognise(codec.Client, v.Encode(p)); got != want {
				t.Errorf("%s: confidence %d, want %d", v.Summary(p), got, want)
			}
		}
	}
}

func TestRedact(t *testing.T) {
	for _, v := range []mqtt.Version{mqtt.V311, mqtt.V5} {
		packet := v.Encode(&mqtt.Connect{ClientID: "c", Username: new("u"), Password: new("hunter2"), Will: &mqtt.Will{Topic: "spBv1.0/g/NDEATH/n"}})
		if sp.Format.Redact(codec.Client, packet); bytes.Contains(packet, []byte("hunter2")) || !bytes.Contains(packet, []byte("NDEATH")) {
			t.Errorf("%v: %q", v, packet)
		}
	}
}

func BenchmarkPayload(b *testing.B) {
	for _, n := range []int{1, 100} {
		p := &sp.Payload{Timestamp: sp.Some[uint64](1 << 40), Seq: sp.Some[uint64](9)}
		for i := range n {
			p.Metrics = append(p.Metrics, sp.Metric{Alias: sp.Some(uint64(i)), Timestamp: p.Timestamp, Value: sp.Float64(float64(i))})
		}
		data := p.Marshal()
		var into sp.Payload
		for name, f := range map[string]func(){
			"encode": func() { data = p.Append(data[:0]) },
			"decode": func() { _ = into.Borrow(data) },
		} {
			b.Run(fmt.Sprintf("%s/%d-metrics", name, n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					f()
				}
			})
		}
	}
}
