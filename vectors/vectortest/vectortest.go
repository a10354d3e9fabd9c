// Package vectortest holds the tests that every codec and generator must pass.
package vectortest

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	"github.com/mqdrill/mqdrill/vectors"
)

// Golden checks that each legal vector decodes to its packet and encodes back,
// and that each illegal one is refused under its rule.
func Golden[P any](t *testing.T, f codec.Format, decode func(codec.Side, []byte) (P, error), golden []vectors.Golden[P], opts ...cmp.Option) {
	t.Helper()
	opts = append(opts, cmpopts.EquateEmpty(), cmpopts.EquateNaNs())
	names := map[string]bool{}
	for _, g := range golden {
		if names[g.Name] {
			t.Errorf("%s: the name is used twice", g.Name)
		}
		names[g.Name] = true
		got, err := decode(g.From, g.Bytes)
		if codec.RuleOf(err) != g.Rule || (err != nil) != (g.Rule != "") {
			t.Errorf("%s: got error %v, want rule %q", g.Name, err, g.Rule)
			continue
		}
		for n := range min(len(g.Bytes), 512) + 1 {
			if err := mangle.Exercise(f, g.From, g.Bytes[:n]); err != nil {
				t.Errorf("%s, its first %d bytes: %v", g.Name, n, err)
			}
		}
		if g.Rule != "" {
			continue
		}
		if diff := cmp.Diff(g.Packet, got, opts...); diff != "" {
			t.Errorf("%s: decoded wrongly (-want +got):\n%s", g.Name, diff)
		}
		if again, _ := f.Recode(g.From, g.Bytes); bytes.Equal(again, g.Bytes) == g.Alternative {
			t.Errorf("%s: %x is encoded as %x, with Alternative %t", g.Name, g.Bytes, again, g.Alternative)
		}
	}
}

// Fuzz is the body of a codec's Go fuzz target.
func Fuzz(f *testing.F, format codec.Format, seeds vectors.Source) {
	f.Helper()
	for _, v := range seeds.All() {
		f.Add(v.From == codec.Server, v.Bytes)
	}
	f.Fuzz(func(t *testing.T, fromServer bool, data []byte) {
		from := codec.Client
		if fromServer {
			from = codec.Server
		}
		if err := mangle.Exercise(format, from, data); err != nil {
			t.Fatal(err)
		}
	})
}

// Generator checks that a generator's conversations are well formed, that most
// of its breaks are not, and that the format keeps its contract on both.
func Generator(t *testing.T, f codec.Format, g vectors.Generator, env vectors.Env) {
	t.Helper()
	var broken, refused int
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		for _, step := range append(g.Conversation(r, env), g.Probe(r, env)) {
			packets := [][]byte{step.Data}
			if !env.Datagram {
				packets = codec.SplitAll(f, step.Data)
			}
			for _, p := range packets {
				if _, err := f.Recode(codec.Client, p); err != nil {
					t.Fatalf("seed %d: %x is illegal: %v", seed, p, err)
				}
				bad := g.Break(r, bytes.Clone(p))
				if err := mangle.Exercise(f, codec.Client, bad); err != nil {
					t.Fatalf("seed %d: %x: %v", seed, bad, err)
				}
				broken++
				if _, err := f.Recode(codec.Client, bad); err != nil {
					refused++
				}
			}
		}
	}
	if refused*2 < broken {
		t.Errorf("only %d of %d broken packets are illegal", refused, broken)
	}
}
