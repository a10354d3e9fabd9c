package fuzz

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

// Input is one packet for a decoder.
type Input struct {
	From   codec.Side
	Packet []byte
}

// String is the input's line in the pipe protocol.
func (in Input) String() string { return fmt.Sprintf("%s %x", in.From, in.Packet) }

// Inputs makes packets of one wire format, legal and not.
type Inputs struct {
	suite  *specs.Suite
	scheme specs.Scheme
	// Corpus starts as the golden vectors, and grows with the inputs that reach something new.
	Corpus []Input
	golden int
	env    vectors.Env
}

// NewInputs returns the inputs for a suite's format over a scheme.
func NewInputs(suite *specs.Suite, scheme specs.Scheme) *Inputs {
	in := &Inputs{suite: suite, scheme: scheme, env: vectors.Env{
		Prefix: "fuzz", Username: "user", Password: "word", Host: "localhost",
		Datagram: scheme.Transport == netem.UDP, WholeMessages: scheme.WholeMessages, Fixtures: new(profiles.Profile).Values(suite.Settings),
	}}
	for _, v := range suite.Vectors.All() {
		own, special := suite.Scheme(v.Scheme)
		if !special {
			own = suite.Schemes[0]
		}
		if own.Format == scheme.Format {
			in.Corpus = append(in.Corpus, Input{v.From, v.Bytes})
		}
	}
	in.golden = len(in.Corpus)
	return in
}

// Nth returns a seed's nth input: first the golden vectors, then variations.
func (s *Inputs) Nth(seed uint64, n int) Input {
	if n < s.golden {
		return s.Frame(s.Corpus[n])
	}
	r := rand.New(rand.NewPCG(seed, uint64(n)))
	var in Input
	if g := s.suite.Generator; g != nil && (len(s.Corpus) == 0 || r.IntN(3) == 0) {
		in.Packet = chance.Pick(r, append(g.Conversation(r, s.env), g.Probe(r, s.env))...).Data
		if !s.env.Datagram {
			in.Packet = chance.Pick(r, codec.SplitAll(s.scheme.Format, in.Packet)...)
		}
		switch r.IntN(4) {
		case 0:
			return in
		case 1, 2:
			in.Packet = g.Break(r, bytes.Clone(in.Packet))
			return s.Frame(in)
		}
	} else {
		in = chance.Pick(r, s.Corpus...)
	}
	for range chance.Pick(r, 1, 1, 1, 2, 4) {
		in.Packet = mangle.Mutate(r, in.Packet)
	}
	return s.Frame(in)
}

// Frame cuts an input to one packet, since decoders differ in what they do with the bytes after it.
func (s *Inputs) Frame(in Input) Input {
	if !s.env.Datagram {
		if n, err := s.scheme.Format.Split(in.Packet, 0); err == nil && n > 0 && n < len(in.Packet) {
			in.Packet = in.Packet[:n]
		}
	}
	return in
}

// Disagreement words how another decoder's answer differs from ours, or is "" if it does not.
// rule is the requirement that makes the packet illegal, if we refuse it.
func (s *Inputs) Disagreement(in Input, theirs error) (how, rule string) {
	d, ours := s.scheme.Format.Dissect(in.From, in.Packet)
	switch {
	case errors.Is(ours, codec.ErrLimit), errors.Is(theirs, errors.ErrUnsupported), (ours == nil) == (theirs == nil):
		return "", ""
	case ours == nil && s.outOfPlace(in):
		return "", ""
	case ours == nil:
		return fmt.Sprintf("it rejects a legal %s from the %s: %v", d.Summary, in.From, theirs), ""
	}
	return fmt.Sprintf("it accepts an illegal %s from the %s: %v", s.scheme.Format.Type(in.From, in.Packet), in.From, ours), codec.RuleOf(ours)
}

// outOfPlace reports whether a well-formed packet has a place in no legal conversation. A decoder may refuse it, or leave that to its caller.
func (s *Inputs) outOfPlace(in Input) (broken bool) {
	if s.suite.Stray != nil && s.suite.Stray(in.Packet) {
		return true
	}
	w := specs.NewWatch(s.suite, s.env.Fixtures, func(v specs.Violation) { broken = broken || v.Level == reports.Must })
	w.Captured = true
	flow := &netem.Flow{ID: 1, Info: &netem.Info{Transport: s.scheme.Transport}, Midstream: true}
	w.Observe(&netem.Event{Flow: flow, Kind: netem.Opened})
	w.Observe(&netem.Event{Flow: flow, Kind: netem.Packet, From: in.From, Data: in.Packet})
	return broken
}
