package runner_test

import (
	"bufio"
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/listeners"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner"
	_ "github.com/mqdrill/mqdrill/runner/examples/echo"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

// TestMain lets more tests run at once than there are cores, as these mostly wait.
func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // the command line, which is read next, can still change it
	os.Exit(m.Run())
}

// ending is how a command that writes a report ended.
type ending struct {
	t      *testing.T
	code   int
	output string
	dir    string
	*results.Report
}

func judge(t *testing.T, args ...string) ending { return judgeUntil(t.Context(), t, args...) }

func judgeUntil(ctx context.Context, t *testing.T, args ...string) ending {
	var out bytes.Buffer
	e := ending{t: t, dir: t.TempDir()}
	e.code = runner.Execute(ctx, append(args, "--out", e.dir), nil, &out, &out)
	e.output = out.String()
	e.Report, _ = results.Load(e.dir)
	return e
}

// want checks the exit code, and that the output holds each text.
func (e ending) want(code int, texts ...string) ending {
	e.t.Helper()
	if e.code != code || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(e.output, text) }) {
		e.t.Fatalf("exit code %d, want %d and %q in:\n%s", e.code, code, texts, e.output)
	}
	return e
}

func (e ending) count(v reports.Verdict) (n int) {
	for _, s := range e.Specs {
		if s.Verdict == v {
			n++
		}
	}
	return n
}

// wantNoTrace checks that a secret is in no output, as text or as hex.
func (e ending) wantNoTrace(secret string) {
	e.t.Helper()
	check := func(name string, data []byte) {
		for _, form := range []string{"%s", "%x", "% x"} {
			if bytes.Contains(data, fmt.Appendf(nil, form, secret)) {
				e.t.Errorf("%s holds the secret", name)
			}
		}
	}
	check("the output", []byte(e.output))
	if err := filepath.WalkDir(e.dir, func(path string, d fs.DirEntry, err error) error {
		if data, readErr := os.ReadFile(path); readErr == nil {
			check(d.Name(), data)
		}
		return err
	}); err != nil {
		e.t.Error(err)
	}
}

func file(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// background starts a command that listens, and returns its URLs and what stops it and gives the rest of its output.
func background(t *testing.T, listeners int, args ...string) (urls []string, stop func() (code int, output string)) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	r, w := io.Pipe()
	exit := make(chan int, 1)
	go func() {
		exit <- runner.Execute(ctx, args, nil, w, w)
		w.Close()
	}()
	lines := bufio.NewReader(r)
	for range listeners {
		line, _ := lines.ReadString('\n')
		url, ok := strings.CutPrefix(strings.TrimSpace(line), "listening on ")
		if !ok {
			t.Fatalf("%v printed %q", args, line)
		}
		urls = append(urls, url)
	}
	rest := make(chan string, 1)
	go func() {
		text, _ := io.ReadAll(lines)
		rest <- string(text)
	}()
	t.Cleanup(cancel)
	return urls, func() (int, string) {
		cancel()
		return <-exit, <-rest
	}
}

func serve(t *testing.T, url string, flags ...string) string {
	t.Helper()
	urls, _ := background(t, 1, append([]string{"serve", url}, flags...)...)
	return urls[0]
}

// mock is a reference server on a real socket, with a test's own shim on each connection.
type mock struct {
	URL  string
	loop *netem.Loop

	target   *specs.Target
	wrap     func(*mock, *sim.Shim)
	server   sim.Server
	listener netem.Listener
	conns    []*netem.Conn
}

func startMock(t *testing.T, url string, wrap func(*mock, *sim.Shim)) *mock {
	t.Helper()
	targets, err := protocols.ParseURL(url, new(profiles.Profile))
	if err != nil {
		t.Fatal(err)
	}
	m, ready := &mock{target: targets[0], wrap: wrap}, make(chan error)
	go func() {
		m.loop = netem.NewReal(t.Context())
		defer m.loop.Close()
		ready <- m.start()
		m.loop.Run(netem.Forever, nil)
		m.crash()
	}()
	if err := <-ready; err != nil {
		t.Fatal(err)
	}
	return m
}

// start listens: on a free port at first, and on the same one after a crash.
func (m *mock) start() (err error) {
	env := m.boot()
	wraps := sim.Wraps{func(s *sim.Shim) { m.wrap(m, s) }}
	m.listener, err = netem.Sockets{Loop: m.loop}.Listen(m.target.Endpoint, m.target.Scheme.Format, func(c *netem.Conn) {
		if m.listener == nil {
			c.Reset()
			return
		}
		m.conns = append(m.conns, c)
		c.Handle(wraps.Accept(env, c, m.server.Accept))
	})
	if err == nil && m.URL == "" {
		m.URL, m.target.Endpoint.Address = listeners.BoundURL(m.target, m.listener), m.listener.Addr().String()
	}
	return err
}

func (m *mock) boot() *sim.Env {
	env := m.target.Env(m.loop, rand.New(rand.NewPCG(1, 1)))
	m.server = m.target.Suite.Reference.NewServer(env)
	return env
}

// restartBehindItsPort loses every connection and all state, and refuses nobody, as a server behind a proxy does.
func (m *mock) restartBehindItsPort() {
	for _, c := range m.conns {
		c.Reset()
	}
	m.conns = nil
	m.boot()
}

func (m *mock) crash() {
	if m.listener != nil {
		m.listener.Close()
	}
	for _, c := range m.conns {
		c.Reset()
	}
	m.listener, m.conns = nil, nil
}

// supervise starts the server again soon after each crash, as a service manager would.
func (m *mock) supervise() {
	m.crash()
	m.loop.After(100*time.Millisecond, func() {
		if m.listener == nil {
			_ = m.start() // if the port has gone, the test fails on the lost target
		}
	})
}
