// Package historytest plays histories in a suite's tests.
package historytest

import (
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// Playing returns a spec that plays one history against a suite's server.
func Playing(suite *specs.Suite, h history.History) *specs.Spec {
	body := func(s *specs.Session) { suite.Histories.Play(s, h) }
	return &specs.Spec{Suite: suite, ID: suite.Name + "/history", Side: codec.Server, Traits: specs.Cites(suite.Histories.Cites), Body: body}
}

// Parse is [Playing] for steps that are separated by semicolons.
func Parse(t *testing.T, suite *specs.Suite, steps string) *specs.Spec {
	t.Helper()
	h, err := suite.Histories.Vocabulary.Parse(strings.Split(steps, ";"))
	if err != nil {
		t.Fatal(err)
	}
	return Playing(suite, h)
}

// Behind returns a suite's peers, with a shim before each connection of its server.
func Behind(suite *specs.Suite, wrap sim.Wrap) *sim.Reference {
	peers := *suite.Reference
	peers.NewServer = func(env *sim.Env) sim.Server { return shimmed{suite.Reference.NewServer(env), env, wrap} }
	return &peers
}

type shimmed struct {
	sim.Server
	env  *sim.Env
	wrap sim.Wrap
}

func (s shimmed) Accept(port netem.Port) netem.Handler {
	return sim.Wraps{s.wrap}.Accept(s.env, port, s.Server.Accept)
}
