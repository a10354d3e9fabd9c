package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// controlled returns what stops and starts each of the target's servers, or nil unless all of them have a way.
func controlled(t *specs.Target, how shell.Disruption) (servers []*shell.Server) {
	for _, part := range protocols.Servers(t) {
		if !part.Server.Can(how) {
			return nil
		}
		if !slices.Contains(servers, part.Server) {
			servers = append(servers, part.Server)
		}
	}
	return servers
}

// Restartable reports whether we have a way to restart the target.
func Restartable(t *specs.Target) bool {
	return controlled(t, shell.Stop) != nil || t.Profile.Hooks.Restart.Text != ""
}

// Restart ends the target by a stop or a kill, or runs its restart hook, and returns when it answers again.
func Restart(ctx context.Context, t *specs.Target, how shell.Disruption) (err error) {
	servers := controlled(t, how)
	if servers == nil {
		servers = controlled(t, shell.Stop)
		how = shell.Stop
	}
	if servers == nil {
		if err = t.Profile.Hooks.Restart.Run(ctx); err != nil {
			err = fmt.Errorf("the restart hook: %w", err)
		}
	}
	for _, server := range servers {
		err = errors.Join(err, server.Disrupt(ctx, how))
	}
	for _, server := range slices.Backward(servers) { // a cluster waits for the node that was last to stop
		err = errors.Join(err, server.Mend(ctx))
	}
	if err != nil {
		return errors.New(t.Secrets.Scrub(err.Error()))
	}
	return Reach(ctx, t, greet.NewPrefix(), shell.HookTimeout).Err()
}

// Exit says how a process of ours that serves the target has ended by itself, or is "".
func Exit(t *specs.Target) string {
	for _, part := range protocols.Servers(t) {
		if p := part.Server.Process(); p != nil && p.Status() != "" {
			const longest = 500
			exit := t.Secrets.Scrub(fmt.Sprintf("the server ended with %s: %s", p.Status(), cmp.Or(p.Output.LastWords(), "it printed nothing")))
			return strings.ToValidUTF8(exit[:min(len(exit), longest)], "")
		}
	}
	return ""
}

// Reach repeats [greet.Hello] until the server gives a definite answer or its process has ended, or for as long as wait.
func Reach(ctx context.Context, t *specs.Target, prefix string, wait time.Duration) *specs.Outcome {
	deadline := time.Now().Add(wait)
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, 200*time.Millisecond) {
		o := greet.Hello(ctx, t, prefix, nil)
		if o.Verdict != reports.Inconclusive || o.Trouble == trouble.Refused || ctx.Err() != nil || time.Now().After(deadline) {
			return o
		}
		if exit := Exit(t); exit != "" {
			o.Trouble, o.Message = trouble.Unreachable, exit
			return o
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}
