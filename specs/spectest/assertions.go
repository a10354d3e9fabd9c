package spectest

import (
	"context"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/callsite"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// assertions follows which of a suite's assertions have been seen to fail.
type assertions struct {
	mu     sync.Mutex
	specs  map[*specs.Spec]bool
	makers map[callsite.Location][]*specs.Spec // the specs that make each assertion
	failed map[callsite.Location]bool
}

func newAssertions() *assertions {
	return &assertions{specs: map[*specs.Spec]bool{}, makers: map[callsite.Location][]*specs.Spec{}, failed: map[callsite.Location]bool{}}
}

// run runs a job, and notes its assertions.
func (a *assertions) run(j specs.Job) *specs.Outcome {
	j.Asserted = func(at callsite.Location, failed bool) {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.specs[j.Spec] = true
		if failed {
			a.failed[at] = true
		} else if !slices.Contains(a.makers[at], j.Spec) {
			a.makers[at] = append(a.makers[at], j.Spec)
		}
	}
	return j.Run(context.Background())
}

// failedWithin reports whether an assertion in these lines of a file has failed.
func (a *assertions) failedWithin(from callsite.Location, lastLine int) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	for at := from; at.Line <= lastLine; at.Line++ {
		if a.failed[at] {
			return true
		}
	}
	return false
}

// report holds the assertions that lie beside the specs. Those in another suite's verbs are for that suite's proof.
func (a *assertions) report(t *testing.T) {
	byFile := map[string][]*specs.Spec{}
	folders := map[string]bool{}
	for spec := range a.specs {
		file := spec.Location().File
		byFile[file], folders[filepath.Dir(file)] = append(byFile[file], spec), true
	}
	makers := maps.Clone(a.makers)
	each(slices.Collect(maps.Keys(makers)), func(at callsite.Location) {
		if folders[filepath.Dir(at.File)] && !a.provoke(at, at.Line, makers[at]) {
			t.Errorf("%v: this assertion of %s is never seen to fail; add a defect that it catches, or remove it", at, makers[at][0].ID)
		}
	})
	for folder := range folders {
		for at, lastLine := range failCalls(folder) {
			if !a.provoke(at, lastLine, byFile[at.File]) {
				t.Errorf("%v: this failure is never seen to happen; add a defect that leads to it, or remove it", at)
			}
		}
	}
}

// provoke runs specs against every faulty peer there is, until an assertion has failed.
func (a *assertions) provoke(at callsite.Location, lastLine int, makers []*specs.Spec) bool {
	for _, spec := range makers {
		for _, j := range faultyJobs(spec) {
			if a.failedWithin(at, lastLine) {
				return true
			}
			a.run(j)
		}
	}
	return a.failedWithin(at, lastLine)
}

// mostPackets is how far into an exchange a peer is made to stop.
const mostPackets = 24

// faultyJobs returns a spec's jobs against peers that stop in mid-exchange, and against each defect.
func faultyJobs(spec *specs.Spec) (jobs []specs.Job) {
	for packets := range mostPackets {
		for _, closes := range []bool{true, false} {
			if j := job(spec); spec.Suite.Span == nil {
				j.Peers = stopping(spec.Suite.Reference, packets+1, closes)
				jobs = append(jobs, j)
			}
		}
	}
	for _, q := range protocols.Quirks(spec.Suite, spec.Side) {
		if q.Defect() {
			jobs = append(jobs, job(spec, q.Name))
		}
	}
	return jobs
}

// stopping returns peers that send only so many packets on a connection. Then they close it, or fall silent.
func stopping(sound *sim.Reference, packets int, closes bool) *sim.Reference {
	wraps := sim.Wraps{func(s *sim.Shim) {
		send, end, left := s.OnSend, s.OnClose, packets
		s.OnSend = func(data []byte) {
			if left--; left >= 0 {
				send(data)
			} else if closes {
				end(false)
			}
		}
		s.OnClose = func(reset bool) {
			if left > 0 || closes {
				end(reset)
			}
		}
	}}
	return &sim.Reference{
		NewServer: func(env *sim.Env) sim.Server { return wrappedServer{env, wraps, sound.NewServer(env)} },
		StartClient: func(env *sim.Env, dial sim.Dialer, action string) {
			sound.StartClient(env, wraps.Dialer(env, dial), action)
		},
		StartAdapter: func(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
			return sound.StartAdapter(env, wraps.Dialer(env, dial), tell)
		},
	}
}

type wrappedServer struct {
	env   *sim.Env
	wraps sim.Wraps
	sound sim.Server
}

func (s wrappedServer) Accept(port netem.Port) netem.Handler {
	return s.wraps.Accept(s.env, port, s.sound.Accept)
}

// failCalls finds each s.Fail and s.FailAs in a folder's source, with its last line. No run shows those that never happen.
func failCalls(folder string) map[callsite.Location]int {
	found := map[callsite.Location]int{}
	files, _ := filepath.Glob(filepath.Join(folder, "*.go")) // there are none after a build with -trimpath
	for _, file := range files {
		positions := token.NewFileSet()
		source, err := parser.ParseFile(positions, file, nil, parser.SkipObjectResolution)
		if err != nil {
			continue
		}
		ast.Inspect(source, func(n ast.Node) bool {
			if call, ok := n.(*ast.CallExpr); ok && isSessionFail(call.Fun) {
				found[callsite.Location{File: file, Line: positions.Position(call.Pos()).Line}] = positions.Position(call.End()).Line
			}
			return true
		})
	}
	return found
}

func isSessionFail(callee ast.Expr) bool {
	method, ok := callee.(*ast.SelectorExpr)
	if !ok || method.Sel.Name != "Fail" && method.Sel.Name != "FailAs" {
		return false
	}
	receiver := method.X
	if field, ok := receiver.(*ast.SelectorExpr); ok {
		receiver = field.Sel
	}
	name, ok := receiver.(*ast.Ident)
	return ok && name.Name == "s"
}
