// Package launch runs the servers that --start and a profile's nodes name, for as long as a command needs them.
package launch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/health"
	"github.com/mqdrill/mqdrill/specs"
)

// startTime is how long a server may take to come up, if --wait is shorter.
const startTime = time.Minute

// Prepare gives a profile its servers and their ports, so that the targets that are then parsed with it have them. It starts nothing.
// line is that of --start, or "". URLs that were given take the place of the profile's nodes.
func Prepare(profile *profiles.Profile, line string, urls []string) (err error) {
	if len(urls) > 0 {
		profile.Nodes = nil
	}
	var ports []int
	switch {
	case line == "":
	case len(profile.Nodes) > 0:
		return errors.New("--start runs one server; give each of the profile's nodes a start of its own")
	case len(urls)+len(profile.URLs()) == 0 && profile.Gateway == nil:
		return errors.New("--start needs the URL at which the server will listen, such as mqtt://127.0.0.1:{port}")
	default:
		if profile.Port, err = freePort(&ports); err != nil {
			return err
		}
		profile.Server = &shell.Server{Line: withPort(line, profile.Port)}
	}
	for i := range profile.Nodes {
		node := &profile.Nodes[i]
		if node.Start.Text != "" {
			if node.Port, err = freePort(&ports); err != nil {
				return err
			}
		}
		fill := func(c profiles.Command) string { return withPort(c.Text, node.Port) }
		h := node.Hooks
		node.Server = &shell.Server{Line: fill(node.Start), Hooks: shell.Hooks{
			Start: fill(h.Start), Stop: fill(h.Stop), Kill: fill(h.Kill), Pause: fill(h.Pause), Resume: fill(h.Resume), Isolate: fill(h.Isolate), Heal: fill(h.Heal),
		}}
	}
	return nil
}

func withPort(line string, port int) string {
	if port == 0 {
		return line
	}
	return strings.ReplaceAll(line, "{port}", strconv.Itoa(port))
}

// freePort adds a port to taken that is free on loopback for both TCP and UDP. It lies below
// those that the system hands out, so no connection takes it while the server restarts.
func freePort(taken *[]int) (port int, err error) {
	const lowest, count, tries = 20_000, 12_000, 100
	for range tries {
		port = lowest + rand.IntN(count)
		if err = bindable(net.JoinHostPort("127.0.0.1", strconv.Itoa(port))); err == nil && !slices.Contains(*taken, port) {
			*taken = append(*taken, port)
			return port, nil
		}
	}
	return 0, fmt.Errorf("there is no free port: %w", err)
}

func bindable(address string) error {
	stream, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer stream.Close()
	datagrams, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	return datagrams.Close()
}

// With starts the targets' servers, does work once they answer, and ends them, whatever happens. It also undoes every disruption.
// The report is told if a server does not come up, and if one dies unnoticed by work. With no servers, it only does work.
func With(ctx context.Context, targets []*specs.Target, wait time.Duration, report *results.Report, work func()) {
	var all, owners []*specs.Target // the owners are the first target of each server
	for _, t := range targets {
		for _, part := range protocols.Servers(t) {
			if part.Server == nil {
				continue
			}
			if all = append(all, part); !slices.ContainsFunc(owners, func(o *specs.Target) bool { return o.Server == part.Server }) {
				owners = append(owners, part)
			}
		}
	}
	problem := func(t *specs.Target, err error) {
		report.Problems = append(report.Problems, t.URL+": "+t.Secrets.Scrub(err.Error()))
	}
	defer func() {
		for _, t := range owners {
			if err := t.Server.Close(); err != nil {
				problem(t, err)
			}
		}
	}()
	if t, err := bringUp(ctx, all, owners, max(wait, startTime)); err != nil {
		if ctx.Err() == nil {
			problem(t, err)
		}
		return
	}
	work()
	for _, t := range owners {
		reportDeath(t, report)
	}
}

// bringUp returns the target that could not be brought up, and why.
func bringUp(ctx context.Context, all, owners []*specs.Target, wait time.Duration) (*specs.Target, error) {
	all = slices.DeleteFunc(slices.Clone(all), func(t *specs.Target) bool { return t.Server.Line == "" })
	for _, t := range all {
		if !t.Datagram() && accepts(ctx, t) {
			return t, errors.New("something listens there already, and would be judged in place of the server that we start; stop it, or use {port}")
		}
	}
	for _, t := range owners {
		if err := t.Server.Start(); err != nil {
			return t, fmt.Errorf("cannot start the server: %w", err)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	for len(all) > 0 {
		url := all[0].URL
		elsewhere := func(t *specs.Target) bool { return t.URL != url }
		if err := await(ctx, slices.DeleteFunc(slices.Clone(all), elsewhere), wait); err != nil {
			return all[0], err
		}
		all = slices.DeleteFunc(all, func(t *specs.Target) bool { return !elsewhere(t) })
	}
	return nil, nil
}

func accepts(ctx context.Context, t *specs.Target) bool {
	conn, err := (&net.Dialer{Timeout: time.Second}).DialContext(ctx, "tcp", t.Endpoint.Address)
	return err == nil && conn.Close() == nil
}

// await returns when a server has given a definite answer in one of its versions.
func await(ctx context.Context, versions []*specs.Target, wait time.Duration) error {
	last := errors.New("it never answered")
	for turn := 0; ctx.Err() == nil; turn++ {
		t := versions[turn%len(versions)]
		hello := health.Reach(ctx, t, greet.NewPrefix(), time.Second)
		switch exit := health.Exit(t); {
		case exit != "" && t.Server.Process().Failed():
			return errors.New(exit)
		case exit != "":
			return errors.New("the server's command ended at once; it must stay in the foreground, or we can neither watch nor end the server")
		case hello.Verdict != reports.Inconclusive || hello.Trouble == trouble.Refused:
			return nil
		case hello.Trouble != trouble.Cancelled:
			last = hello.Err()
		}
	}
	return fmt.Errorf("the server did not come up in %v: %w; it last printed: %s", wait, last, versions[0].Server.Process().Output.LastWords())
}

// reportDeath adds a finding if the server has ended by itself, and the report does not say so yet.
func reportDeath(t *specs.Target, report *results.Report) {
	exit := health.Exit(t)
	told := slices.ContainsFunc(report.Findings, func(f results.Finding) bool { return strings.Contains(f.Seen, exit) }) ||
		slices.ContainsFunc(report.Problems, func(p string) bool { return strings.Contains(p, exit) })
	if exit != "" && !told {
		report.Findings = append(report.Findings, results.Finding{
			Suite: t.Suite.Name, Level: reports.Must, Side: codec.Server.String(), Kind: string(reports.Crash),
			Acceptable: "the server keeps running", Seen: exit,
		})
	}
}
