package coap

import (
	"hash/crc32"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/vectors"
)

// Undo tidies up after the fuzzer. It deletes what was put. A server chooses where a POST
// ends up, and a change to a resource that is not the case's own cannot be taken back.
func (Generator) Undo(env vectors.Env, packets [][]byte) (steps []vectors.Step, possible bool) {
	format := generatorFor(env).Format
	var paths []string
	for _, packet := range packets {
		m, _ := format.Parse(packet)
		path := m.Options.Path()
		switch {
		case !slices.Contains([]coap.Code{coap.POST, coap.PUT, coap.DELETE, coap.PATCH, coap.IPATCH}, m.Code):
		case m.Code == coap.POST || !strings.Contains(path, env.Prefix):
			return nil, false
		case m.Code != coap.DELETE && !slices.Contains(paths, path):
			paths = append(paths, path)
		}
	}
	if format.Stream && len(paths) > 0 {
		steps = append(steps, vectors.Step{Data: format.Encode(coap.Message{Code: coap.CSM}), Await: true})
	}
	for i, path := range paths {
		m := coap.Request(coap.DELETE, path)
		m.ID, m.Token = uint16(crc32.ChecksumIEEE([]byte(path))), []byte{byte(i)}
		steps = append(steps, vectors.Step{Data: format.Encode(m), Await: true})
	}
	return steps, true
}
