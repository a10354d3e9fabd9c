package checker

import (
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

type recorder struct{ broken []string }

func (*recorder) Now() time.Duration   { return 0 }
func (*recorder) Slack() time.Duration { return 0 }
func (*recorder) Reached(...int)       {}

func (r *recorder) Breach(_ *netem.Event, f reports.Failure) {
	r.broken = append(r.broken, f.Requirement)
}

func TestABlockMayShowOnlyIfTheServerActsOnEach(t *testing.T) {
	for answer, want := range map[coap.Code][]string{coap.Changed: nil, coap.Continue: {Atomic}} {
		host, flow, block := new(recorder), new(netem.Flow), []byte("the first block.")
		c := New(host, Config{Format: coap.TCP})
		c.Add("a", "/a")
		var frame int
		send := func(from codec.Side, token string, m coap.Message, payload []byte) {
			frame++
			m.Token, m.Payload = []byte(token), payload
			c.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: from, Frame: frame, Data: coap.TCP.Encode(m)})
		}
		send(codec.Client, "put", coap.Request(coap.PUT, "/a", coap.Block1.Block(coap.Block{More: true})), block)
		send(codec.Client, "get", coap.Request(coap.GET, "/a"), nil)
		send(codec.Server, "get", coap.Message{Code: coap.Content}, block)
		if !c.HoldsFailures() {
			t.Error("before the block is answered, the checker does not say that it holds a failure")
		}
		send(codec.Server, "put", coap.Message{Code: answer}, nil)
		if !slices.Equal(host.broken, want) {
			t.Errorf("with %v for the block: got %v, want %v", answer, host.broken, want)
		}
	}
}
