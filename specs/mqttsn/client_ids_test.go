package mqttsn_test

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqttsn"
	"github.com/mqdrill/mqdrill/specs/spectest"
)

// smallGateway serves the gateway that remembers 30 client ids on loopback, and returns its URL.
func smallGateway(t *testing.T) string {
	ctx, stop := context.WithCancel(t.Context())
	loop := netem.NewReal(ctx)
	gateway := mqttsn.Suite.Reference.NewServer(&sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 1)), Quirks: []string{"remembers-30-ids"}})
	endpoint := netem.Endpoint{Transport: netem.UDP, Address: "127.0.0.1:0"}
	listener, err := netem.Sockets{Loop: loop}.Listen(endpoint, sn.Format{}, func(c *netem.Conn) { c.Handle(gateway.Accept(c)) })
	if err != nil {
		t.Fatal(err)
	}
	var serving sync.WaitGroup
	serving.Go(func() {
		defer loop.Close()
		defer listener.Close()
		loop.Run(netem.Forever, nil)
	})
	t.Cleanup(func() { stop(); serving.Wait() })
	return "mqttsn://" + listener.Addr().String()
}

func TestManySpecsAndHellosAtOnceFitAGatewayOf30ClientIDs(t *testing.T) {
	t.Parallel()
	targets, err := protocols.ParseURL(smallGateway(t), new(profiles.Profile))
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	for try := range 40 {
		running.Go(func() {
			job := specs.Job{Spec: named([]string{"qos1/delivered", "ping/answered"}[try%2]), Target: targets[0], Prefix: greet.NewPrefix(), Try: try}
			for _, o := range []*specs.Outcome{job.Run(t.Context()), greet.Hello(t.Context(), targets[0], job.Prefix, nil)} {
				if o.Verdict != reports.Pass {
					t.Error(spectest.Explain(o))
				}
			}
		})
	}
	running.Wait()
}
