//go:build unix

package runner_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs/stomp"
)

const listenSTOMP = "stomp://127.0.0.1:0?version=1.2"

// referenceAdapter returns the command that starts STOMP's reference client behind an adapter.
func referenceAdapter(quirk string) string {
	return fmt.Sprintf("exec '%s' -test.run='^TestReferenceAdapterInAProcess$' %s", os.Args[0], quirk)
}

func TestReferenceAdapterInAProcess(t *testing.T) {
	if os.Getenv("MQDRILL_PORT") == "" {
		t.Skip("it serves other tests")
	}
	loop := netem.NewReal(context.Background())
	dial := func(h netem.Handler) netem.Port {
		c := netem.Sockets{Loop: loop}.Dial(netem.Endpoint{Address: net.JoinHostPort(os.Getenv("MQDRILL_HOST"), os.Getenv("MQDRILL_PORT"))}, stomp.Suite12.Format)
		c.Handle(h)
		return c
	}
	env := &sim.Env{Clock: loop, Rand: rand.New(rand.NewPCG(1, 1)), Quirks: flag.Args(), Params: map[string]string{"version": "1.2"}}
	obey := stomp.Suite12.Reference.StartAdapter(env, dial, func(e adapter.Event) { _ = json.NewEncoder(os.Stdout).Encode(e) })
	go func() {
		for commands := json.NewDecoder(os.Stdin); ; {
			var c adapter.Command
			if commands.Decode(&c) != nil {
				os.Exit(0)
			}
			loop.Do(func() { obey(c) })
		}
	}()
	loop.Run(netem.Forever, nil)
}

func TestExploreShrinksAHistoryOfAClientThatReplayPlays(t *testing.T) {
	t.Parallel()
	broken, sound := referenceAdapter("truncates-topics"), referenceAdapter("")
	e := judge(t, "explore", "--listen", listenSTOMP, "--adapter", broken, "--cases", "3", "--seed", "1")
	e.want(results.ExitPassed, "STOMP-application-3") // it is a warning
	if len(e.Findings) != 1 || e.Findings[0].Impact != reports.Corruption || !strings.Contains(e.Findings[0].Rerun, "--listen") {
		t.Fatalf("the findings are %v", e.Findings)
	}
	saved := filepath.Join(e.dir, e.Findings[0].File)
	text, err := os.ReadFile(saved)
	if steps := strings.Count(string(text), "\n  - "); err != nil || steps != 1 {
		t.Fatalf("%v, %d steps:\n%s", err, steps, text)
	}
	judge(t, "replay", saved, "--listen", listenSTOMP, "--adapter", broken, "--strict").want(results.ExitFailed, "under the topic")
	judge(t, "replay", saved, "--listen", listenSTOMP, "--adapter", sound).want(results.ExitPassed, "did not occur")
	judge(t, "replay", saved, listenSTOMP).want(results.ExitUsage, "a history of a client")

	var source strings.Builder
	runner.Execute(t.Context(), []string{"explore", "--spec", saved}, nil, &source, &source)
	if !strings.Contains(source.String(), `specs.Cites("STOMP-application-3").Adapted()`) {
		t.Error(source.String())
	}
}

func TestExploringAClientTakesListenAndAdapterAlone(t *testing.T) {
	t.Parallel()
	judge(t, "explore", "--listen", listenSTOMP).want(results.ExitUsage, "go together")
	judge(t, "explore", listenSTOMP, "--listen", listenSTOMP, "--adapter", "true").want(results.ExitUsage, "not both")
	judge(t, "explore", "--listen", "coap://127.0.0.1:0", "--adapter", "true", "--net", "lossy").want(results.ExitUsage, "over UDP")
	judge(t, "replay", "testdata/history-format1.yaml", "--listen", listenMQTT, "--adapter", "true").want(results.ExitUsage, "against a server")
}
