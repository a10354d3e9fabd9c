package stomp_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/stomp"
)

// watch plays a captured flow to a monitor, and returns what it finds. A step is "> frame" from the client or
// "< frame" from the server, with spaces for line ends; "gap"; or a duration that passes.
func watch(suite *specs.Suite, midstream bool, steps ...string) (found []string) {
	w := specs.NewWatch(suite, new(profiles.Profile).Values(suite.Settings), func(v specs.Violation) {
		found = append(found, v.Side.String()+" "+strings.TrimPrefix(v.Requirement, "STOMP-"))
	})
	w.Captured = true
	flow, now := &netem.Flow{Info: &netem.Info{}, Midstream: midstream}, time.Duration(0)
	for _, step := range steps {
		pause, _ := time.ParseDuration(step)
		switch now += pause; step[0] {
		case '>', '<':
			from := map[byte]codec.Side{'>': codec.Client, '<': codec.Server}[step[0]]
			w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, At: now, From: from, Data: []byte(strings.ReplaceAll(step[2:], " ", "\n") + "\n\n\x00")})
		case 'g':
			w.Observe(&netem.Event{Flow: flow, Kind: netem.Gap, At: now})
		}
	}
	w.Observe(&netem.Event{Flow: flow, Kind: netem.Ended, At: now})
	return found
}

func TestMonitor(t *testing.T) {
	login := func(steps ...string) []string {
		return append([]string{"> CONNECT accept-version:1.2 host:h heart-beat:0,1000", "< CONNECTED version:1.2 heart-beat:1000,0"}, steps...)
	}
	const subscribe, message = "> SUBSCRIBE id:0 destination:d", "< MESSAGE subscription:0 message-id:1 destination:d"
	for _, c := range []struct {
		name        string
		midstream   bool
		steps, want []string
	}{
		{"a flow seen from its middle, in any version", true, []string{message, "> ACK message-id:9", "< RECEIPT receipt-id:a:b", "> COMMIT transaction:t"}, nil},
		{"a frame that no version allows", true, []string{"> SEND"}, []string{"client send-1"}},
		{"after a gap", false, login("gap", "9s", message, "> UNSUBSCRIBE id:7"), nil},
		{"a 1.0 server", false, []string{"> CONNECT accept-version:1.2 host:h", "< CONNECTED session:s", "> SUBSCRIBE destination:d"}, nil},
		{"a message that crosses UNSUBSCRIBE", false, login(subscribe, "> UNSUBSCRIBE id:0 receipt:r", message, "< RECEIPT receipt-id:r"), nil},
		{"a message after its receipt", false, login(subscribe, "> UNSUBSCRIBE id:0 receipt:r", "< RECEIPT receipt-id:r", message), []string{"server unsubscribe-3"}},
		{"an id used again at once", false, login(subscribe, "> UNSUBSCRIBE id:0 receipt:r", subscribe+" ack:client", message, "< RECEIPT receipt-id:r", message+" ack:1"), nil},
		{"a reply on RabbitMQ's temporary queue", false, login("> SEND destination:d reply-to:0", message), nil},
		{"one receipt for two frames", false, login("> BEGIN transaction:t receipt:r", "> SEND receipt:r", "< RECEIPT receipt-id:r"), []string{"client send-1"}},
		{"a confirmed SEND to nowhere", false, login("> SEND receipt:r", "< RECEIPT receipt-id:r"), []string{"client send-1", "server send-3", "server send-1"}},
		{"a server that lets a missing id pass", false, login("> SUBSCRIBE destination:d", message), []string{"client subscribe-id-1"}},
		{"a heart-beat that the network delayed", false, login(subscribe, "1900ms", message, "1h"), nil},
		{"a long silence", false, login(subscribe, "3s", message), []string{"server heart-beating-4"}},
	} {
		if got := watch(stomp.Suite12, c.midstream, c.steps...); !slices.Equal(got, c.want) {
			t.Errorf("%s: found %q, want %q", c.name, got, c.want)
		}
	}
}
