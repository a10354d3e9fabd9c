package gateway

import (
	"bytes"
	"fmt"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

func beNoMessage() specs.Matcher[*sim.Message] {
	return specs.Matcher[*sim.Message]{Test: func(m *sim.Message) (bool, string) {
		if m == nil {
			return true, "none"
		}
		return false, fmt.Sprintf("it came as %q", m.Topic)
	}}
}

func havePayload(want []byte) specs.Matcher[*sim.Message] {
	return specs.Matcher[*sim.Message]{
		Acceptable: "the same " + words.Count(len(want), "byte"),
		Test: func(m *sim.Message) (bool, string) {
			at := 0
			for at < min(len(want), len(m.Payload)) && want[at] == m.Payload[at] {
				at++
			}
			return bytes.Equal(m.Payload, want), fmt.Sprintf("%s came, which differ from offset %d on", words.Count(len(m.Payload), "byte"), at)
		},
	}
}
