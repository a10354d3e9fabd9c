package interop

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/listeners"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/protocols/protocolstest"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// loginPackets is how many packets a client sends to log in, for the suites that have a target which does no more.
var loginPackets = map[string]int{"mqtt5": 1, "stomp12": 1, "amqp091": 4, "amqp10": 4}

// BenchmarkFaulty times each suite against a sound server, against a random mix of defects, and against one that only logs in.
func BenchmarkFaulty(b *testing.B) {
	for _, name := range []string{"mqtt5", "stomp12", "amqp091", "amqp10", "mqttsn", "lwm2m", "jt808"} {
		suite, err := protocols.Lookup(name)
		must(b, err)
		b.Run(name, func(b *testing.B) {
			timeCommand(b, "sound", "run", serve(b, protocolstest.AnyPort(suite))[0])
			timeCommand(b, "mix", "run", serveMix(b, suite))
			if packets := loginPackets[name]; packets > 0 {
				timeCommand(b, "login-only", "run", serveLoginOnly(b, suite, packets))
			}
		})
	}
}

// serveMix serves the first mix of defects that still lets a client log in.
func serveMix(b *testing.B, suite *specs.Suite) string {
	const mixed = 8
	defects := slices.DeleteFunc(protocols.Quirks(suite, codec.Server), func(q sim.Quirk) bool { return !q.Defect() })
	random := rand.New(rand.NewPCG(1, 1))
	for {
		args := []string{protocolstest.AnyPort(suite)}
		for _, i := range random.Perm(len(defects))[:mixed] {
			args = append(args, fmt.Sprint("--defect=", defects[i].Name))
		}
		url := serve(b, args...)[0]
		if exec.Command(binary, "probe", url).Run() == nil {
			return url
		}
	}
}

// serveLoginOnly serves the reference, which is shown only the first packets of each connection.
func serveLoginOnly(b *testing.B, suite *specs.Suite, packets int) string {
	targets, err := protocols.ParseURL(protocolstest.AnyPort(suite), new(profiles.Profile))
	must(b, err)
	t := targets[0]
	deafen := sim.Wraps{func(s *sim.Shim) {
		left := packets
		s.OnReceive = func(packet []byte) {
			if left--; left >= 0 {
				s.Peer.Receive(packet)
			}
		}
	}}
	ctx, stop := context.WithCancel(context.Background())
	b.Cleanup(stop)
	loop := netem.NewReal(ctx)
	env := t.Env(loop, rand.New(rand.NewPCG(1, 1)))
	server := suite.Reference.NewServer(env)
	listener, err := netem.Sockets{Loop: loop}.Listen(t.Endpoint, t.Scheme.Format, func(c *netem.Conn) {
		c.Handle(deafen.Accept(env, c, server.Accept))
	})
	must(b, err)
	go func() {
		defer loop.Close()
		defer listener.Close()
		loop.Run(netem.Forever, nil)
	}()
	return listeners.BoundURL(t, listener)
}
