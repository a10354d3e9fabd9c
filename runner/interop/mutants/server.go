package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/specs"
)

// original is the number of no condition.
const original = -1

// What the switch writes into a condition's mark.
const (
	compiled = 1
	taken    = 2
)

// lab runs the servers of one subject. Each spec gets a fresh one, so that what the server does is that spec's doing.
type lab struct {
	subject
	program
	dir string
	// ports are those that are free. Their number bounds the servers that run at once.
	ports chan int
}

// order says which server is wanted.
type order struct {
	setup  *setup
	mutant int
	marked bool // its marks will be read
}

// server is a running subject.
type server struct {
	order
	port   int
	dir    string
	exited chan struct{}
}

// withServer starts a server, uses it and ends it. One that exits before it listens is used all the same.
func (l *lab) withServer(ctx context.Context, o order, use func(*server)) {
	s := &server{order: o, exited: make(chan struct{})}
	select {
	case s.port = <-l.ports:
		defer func() { l.ports <- s.port }()
	case <-ctx.Done():
		return
	}
	s.dir = filepath.Join(l.dir, "servers", o.setup.name, strconv.Itoa(s.port))
	if os.Mkdir(s.dir, 0o755) == nil {
		for name, text := range o.setup.files {
			must(os.WriteFile(filepath.Join(s.dir, name), []byte(s.fill(text)), 0o600))
		}
	}
	cmd := exec.Command(filepath.Join(l.dir, "source/server"))
	for _, arg := range o.setup.args {
		cmd.Args = append(cmd.Args, s.fill(arg))
	}
	cmd.Dir, cmd.Env = s.dir, []string{fmt.Sprint("MUTANT=", o.mutant)}
	if o.marked {
		must(os.WriteFile(filepath.Join(s.dir, "marks"), make([]byte, len(l.Conditions)), 0o600))
		cmd.Env = append(cmd.Env, "MUTANT_MARKS=marks")
	}
	stdout, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	_, err = stdout.Read(make([]byte, 1))
	if err != nil && o.mutant == original {
		must(fmt.Errorf("%s does not start in %s", l.name, s.dir))
	}
	go func() {
		_, _ = io.Copy(io.Discard, stdout)
		_ = cmd.Wait()
		close(s.exited)
	}()
	use(s)
	_ = cmd.Process.Kill()
	<-s.exited
}

func (s *server) fill(text string) string {
	return strings.ReplaceAll(text, "{port}", strconv.Itoa(s.port))
}

func (s *server) crashed() bool {
	select {
	case <-s.exited:
		return true
	default:
		return false
	}
}

// marks returns what the switch has noted of each condition.
func (s *server) marks() []byte {
	if !s.marked {
		return nil
	}
	marks, err := os.ReadFile(filepath.Join(s.dir, "marks"))
	must(err)
	return marks
}

// targets returns the suites that the server speaks.
func (s *server) targets(patience time.Duration) []*specs.Target {
	timing := fmt.Sprintf("timing: {patience: %v, quiet: 400ms, %s}\n", patience, s.setup.timing)
	profile, err := protocols.ParseProfile(s.setup.profile + timing)
	must(err)
	targets, err := protocols.ParseURL(s.fill(s.setup.url), profile)
	must(err)
	return targets
}

// target returns the server as one suite's target, which knows what a greeting has shown.
func (s *server) target(suite *specs.Suite, patience time.Duration, facts map[string]string) *specs.Target {
	targets := s.targets(patience)
	t := targets[slices.IndexFunc(targets, func(t *specs.Target) bool { return t.Suite == suite })]
	greet.Learn(t, &specs.Outcome{Facts: maps.Clone(facts)})
	return t
}
