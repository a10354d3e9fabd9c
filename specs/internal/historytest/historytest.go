// Package historytest plays histories in a suite's tests.
package historytest

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
)

// Playing returns a spec that plays one history against a suite's server.
func Playing(suite *specs.Suite, h history.History) *specs.Spec {
	body := func(s *specs.Session) { suite.Histories.Play(s, h) }
	return &specs.Spec{Suite: suite, ID: suite.Name + "/history", Side: codec.Server, Traits: specs.Cites(suite.Histories.Cites), Body: body}
}
