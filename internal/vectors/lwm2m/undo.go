package lwm2m

import (
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. A registration that has lost its short lifetime is replaced by one of a second.
func (Generator) Undo(env vectors.Env, packets [][]byte) (steps []vectors.Step, possible bool) {
	short := func(query string) bool { return query == "lt=1" || query == "lt=2" || query == "lt=3" }
	for _, packet := range packets {
		m, _ := coap.UDP.Parse(packet)
		queries := m.Options.Strings(coap.URIQuery)
		lifetimes := slices.DeleteFunc(slices.Clone(queries), func(query string) bool { return !strings.HasPrefix(query, "lt") })
		if len(lifetimes) == 1 && short(lifetimes[0]) {
			continue
		}
		for _, query := range queries {
			name, named := strings.CutPrefix(query, "ep=")
			if !named || name == "" {
				continue
			}
			if !strings.Contains(name, env.Prefix) {
				return nil, false
			}
			objects := &lwm2m.Directory{Links: []lwm2m.Link{lwm2m.LinkTo("", lwm2m.At(1, 0)), lwm2m.LinkTo("", lwm2m.Device)}}
			brief := lwm2m.Registration{Endpoint: name, Lifetime: new(uint32(1)), Version: lwm2m.V10, Objects: objects}
			steps = append(steps, step(rand.New(rand.NewPCG(uint64(crc32.ChecksumIEEE(packet)), 0)), brief.Request("/rd")))
		}
	}
	return steps, true
}
