// Package fuzz looks for crashes, hangs and violations in a live server, and for
// faults and disagreements in decoders.
package fuzz

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

// Case is what one connection sends.
type Case struct {
	// Seed and Prefix made its conversation. They make a login again, which is never stored.
	Seed   uint64
	Prefix string
	Steps  []Step
}

// Step is one write.
type Step struct {
	Data  []byte
	Await bool
	Login bool // it holds the user's credentials
	Split int  // if set, the bytes from here on follow after a pause
}

// recipe makes a case under any prefix, so that a fruitful one can be varied.
type recipe struct {
	conversation uint64
	changes      []uint64
}

// cook makes cases for one target.
type cook struct {
	target *specs.Target
	// seeds are packets from a capture, to be mixed into conversations.
	seeds [][]byte
}

func (k *cook) env(prefix string, dummy bool) vectors.Env {
	t := k.target
	env := vectors.Env{Prefix: prefix, Username: t.Username, Password: t.Password, Host: t.Host, Path: t.Path, Datagram: t.Datagram(), Fixtures: t.Values}
	env.WholeMessages = t.Scheme.WholeMessages
	if dummy {
		env.Username, env.Password = "mqdrill-nobody", "not-a-password"
	}
	return env
}

// conversation returns a legal case, a packet to a step, that ends in the probe.
func (k *cook) conversation(seed uint64, prefix string) Case {
	t, r := k.target, rand.New(rand.NewPCG(seed, 0))
	// The user's own login is never broken, so some cases break a dummy one.
	hasSecret := t.Password != ""
	dummy := r.IntN(dummyShare) == 0 && hasSecret
	env := k.env(prefix, dummy)
	c := Case{Seed: seed, Prefix: prefix}
	for _, step := range append(t.Suite.Generator.Conversation(r, env), t.Suite.Generator.Probe(r, env)) {
		packets := [][]byte{step.Data}
		if !t.Datagram() && !step.Login {
			packets = codec.SplitAll(t.Scheme.Format, step.Data)
		}
		for i, p := range packets {
			c.Steps = append(c.Steps, Step{Data: p, Await: step.Await && i == len(packets)-1, Login: step.Login && hasSecret && !dummy})
		}
	}
	return c
}

func (k *cook) make(rec recipe, prefix string) Case {
	c := k.conversation(rec.conversation, prefix)
	for _, seed := range rec.changes {
		changed := Case{c.Seed, c.Prefix, slices.Clone(c.Steps)}
		k.change(rand.New(rand.NewPCG(seed, 1)), &changed)
		if _, possible := k.undo(changed); possible {
			c = changed
		}
	}
	return c
}

// change makes one deliberate break. The probe at the end stays as it is.
func (k *cook) change(r *rand.Rand, c *Case) {
	var open []int
	for i, step := range c.Steps[:len(c.Steps)-1] {
		if !step.Login {
			open = append(open, i)
		}
	}
	if len(open) == 0 {
		open = append(open, len(c.Steps)-1)
		c.Steps = append(c.Steps, c.Steps[len(c.Steps)-1])
	}
	i := chance.Pick(r, open...)
	step := &c.Steps[i]
	switch n := r.IntN(20); {
	case len(k.seeds) > 0 && r.IntN(3) == 0:
		packet := chance.Pick(r, k.seeds...)
		if r.IntN(2) == 0 {
			packet = mangle.Mutate(r, packet)
		}
		c.Steps = slices.Insert(c.Steps, i+1, Step{Data: packet})
	case n < 10 && k.legal(step.Data):
		step.Data = k.target.Suite.Generator.Break(r, bytes.Clone(step.Data))
	case n < 15:
		// A mutation must not move a name out from under our prefix.
		if mutated := mangle.Mutate(r, step.Data); bytes.Count(mutated, []byte(c.Prefix)) >= bytes.Count(step.Data, []byte(c.Prefix)) {
			step.Data = mutated
		}
	case n < 16:
		j := chance.Pick(r, open...)
		c.Steps[i], c.Steps[j] = c.Steps[j], c.Steps[i]
	case n < 17:
		c.Steps = slices.Insert(c.Steps, i+1+r.IntN(len(c.Steps)-1-i), *step)
	case n < 18:
		c.Steps = slices.Delete(c.Steps, i, i+1)
	case len(step.Data) > 1 && !k.target.Datagram() && !k.target.Scheme.WholeMessages:
		step.Split = 1 + r.IntN(min(len(step.Data)-1, chance.Pick(r, 4, 1<<20)))
	}
}

func (k *cook) legal(packet []byte) bool {
	_, err := k.target.Scheme.Format.Recode(codec.Client, packet)
	return err == nil
}

// firstFault names the first packet of a case that is illegal, and its fault.
func (k *cook) firstFault(c Case) string {
	format := k.target.Scheme.Format
	for _, step := range c.Steps {
		if _, err := format.Recode(codec.Client, step.Data); err != nil && !step.Login {
			return format.Type(codec.Client, step.Data) + " " + faultOf(err)
		}
	}
	return ""
}

// faultOf names the kind of a decoder's refusal, without the values that vary within it.
func faultOf(err error) string {
	if e, ok := errors.AsType[*codec.Error](err); ok {
		return e.Rule + " " + variable.ReplaceAllString(e.Field, "")
	}
	return "limit"
}

var variable = regexp.MustCompile(`"[^"]*"|0x[0-9a-fA-F]+|\d+`)

// prefixOf returns the prefix of a campaign's nth case. They all have one length, so a recipe fits any.
func prefixOf(seed uint64, n int) string {
	return fmt.Sprintf("mqf%04x%08x", uint16(seed*0x9e37>>3), uint32(n))
}

// logins returns the steps of a case's conversation that hold the target's credentials.
func (k *cook) logins(c Case) (logins [][]byte) {
	r := rand.New(rand.NewPCG(c.Seed, 0))
	r.IntN(dummyShare) // as conversation draws it
	for _, step := range k.target.Suite.Generator.Conversation(r, k.env(c.Prefix, false)) {
		if step.Login {
			logins = append(logins, step.Data)
		}
	}
	return logins
}

// One case in dummyShare logs in with dummy credentials.
const dummyShare = 8

// plainest returns the shortest first step and the shortest probe among some conversations.
func (k *cook) plainest(prefix string) (opening, probe Step) {
	for seed := range uint64(32) {
		steps := k.conversation(seed, prefix).Steps
		if first := steps[0]; seed == 0 || len(first.Data) < len(opening.Data) {
			opening = first
		}
		if last := steps[len(steps)-1]; seed == 0 || len(last.Data) < len(probe.Data) {
			probe = last
		}
	}
	return opening, probe
}
