package fuzz_test

import (
	"context"
	"math/rand/v2"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/fuzz"
	"github.com/mqdrill/mqdrill/runner/internal/search"
)

func TestACampaignLeavesNoSessionAndNoRetainedMessage(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"3.1.1", "5"} {
		targets, err := protocols.ParseURL("mqtt://127.0.0.1:0?version="+version, new(profiles.Profile))
		if err != nil {
			t.Fatal(err)
		}
		target := targets[0]
		ctx, stop := context.WithCancel(t.Context())
		loop := netem.NewReal(ctx)
		var retained int
		broker := mqtt.NewBroker(target.Env(loop, rand.New(rand.NewPCG(1, 1))), func(p *mqtt.Parts) {
			retain := p.Retain
			p.Retain = func(m *mqtt.Message) {
				retained += min(len(m.Payload), 1)
				retain(m)
			}
		})
		l, err := netem.Sockets{Loop: loop}.Listen(target.Endpoint, target.Scheme.Format, func(c *netem.Conn) { c.Handle(broker.Accept(c)) })
		if err != nil {
			t.Fatal(err)
		}
		target.Endpoint.Address = l.Addr().String()
		go func() {
			defer stop()
			fuzz.Live(ctx, fuzz.Options{Options: search.Options{Cases: 5000, Seed: 1}}, targets, new(results.Report))
		}()
		loop.Run(netem.Forever, nil)
		l.Close()
		for _, s := range broker.Sessions() {
			if s.Expiry > 0 {
				t.Errorf("%s: the session %q is left", version, s.ClientID)
			}
		}
		for _, m := range broker.Retained("#") {
			t.Errorf("%s: a message is left on %q", version, m.Topic)
		}
		if retained == 0 {
			t.Errorf("%s: no case retained a message, so this shows nothing", version)
		}
		loop.Close()
	}
}
