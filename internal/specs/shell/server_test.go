//go:build unix

package shell

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestAServerOfOursIsStoppedInGoodOrderOrKilled(t *testing.T) {
	t.Parallel()
	began := time.Now()
	s := &Server{Line: `sh -c 'trap "sleep 0.1; echo saved; exit" TERM; echo up; while :; do sleep 0.02; done' 2>/dev/null; true`}
	printed := func(want string) {
		t.Helper()
		for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(5 * time.Millisecond) {
			var got []string
			for _, p := range s.Output(began, time.Now()) {
				got = append(got, p.Text)
			}
			if strings.Join(got, " ") == want {
				return
			} else if time.Now().After(deadline) {
				t.Fatalf("it printed %q, want %s", got, want)
			}
		}
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(s.Start())
	defer s.Close()
	printed("up")
	for _, step := range []struct {
		Disruption
		want string
	}{{Stop, "up saved up"}, {Kill, "up saved up up"}, {Pause, "up saved up up"}} {
		must(s.Disrupt(t.Context(), step.Disruption))
		must(s.Mend(t.Context()))
		printed(step.want)
	}
	must(s.Disrupt(t.Context(), Pause))
	must(s.Close())
	printed("up saved up up saved")
}

func TestWhatAHookDidIsUndoneInTheEnd(t *testing.T) {
	t.Parallel()
	log := filepath.Join(t.TempDir(), "log")
	s := &Server{Hooks: Hooks{Isolate: "echo isolate >>" + log + "; false", Heal: "echo heal >>" + log}}
	if s.Can(Kill) || s.Disrupt(t.Context(), Partition) == nil || s.Close() != nil {
		t.Error("want no way to kill it, an isolation that fails, and a clean end")
	}
	if text, _ := os.ReadFile(log); string(text) != "isolate\nheal\n" {
		t.Errorf("the hooks that ran: %q", text)
	}
}
