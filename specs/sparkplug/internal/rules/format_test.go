package rules

import (
	"math/rand/v2"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	vecsparkplug "github.com/mqdrill/mqdrill/internal/vectors/sparkplug"
	"github.com/mqdrill/mqdrill/vectors"
	"github.com/mqdrill/mqdrill/vectors/vectortest"
)

func TestGolden(t *testing.T) {
	vectortest.Golden(t, Format, func(from codec.Side, data []byte) (vecsparkplug.Message, error) {
		p, _ := sp.Decode(from, data)
		return vecsparkplug.Message{Payload: p.Payload, State: p.State}, Check(from, data)
	}, vecsparkplug.Golden())
}

func TestGenerator(t *testing.T) {
	for _, births := range []string{"false", "true"} {
		vectortest.Generator(t, Format, vecsparkplug.Generator{}, vectors.Env{Prefix: "mqdrill", Fixtures: map[string]string{vecsparkplug.Births: births}})
	}
}

func FuzzFormat(f *testing.F) { vectortest.Fuzz(f, Format, vectors.Plain(vecsparkplug.Golden())) }

func TestMutatedPacketsKeepTheContract(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 10_000 {
		v := chance.Pick(r, vecsparkplug.Golden()...)
		if err := mangle.Exercise(Format, v.From, mangle.Mutate(r, v.Bytes)); err != nil {
			t.Fatal(err)
		}
	}
}

func BenchmarkInspect(b *testing.B) {
	p := &sp.Payload{Timestamp: sp.Some[uint64](1 << 40), Seq: sp.Some[uint64](9)}
	for i := range 100 {
		p.Metrics = append(p.Metrics, sp.Metric{Alias: sp.Some(uint64(i)), Timestamp: p.Timestamp, Value: sp.Float64(float64(i))})
	}
	publish := &mqtt.Publish{Topic: "spBv1.0/plant/DDATA/gateway/press", Payload: p.Marshal()}
	in := Inspector{Broken: func(r *Rule, _, _ string) { b.Fatal(r.Says) }}
	b.ReportAllocs()
	for b.Loop() {
		in.Publish(codec.Client, publish)
	}
}
