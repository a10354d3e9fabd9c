// Package protocols reads the protocol table for the commands: it finds suites by name, and turns URLs and profiles into targets.
package protocols

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// Table returns the suites that have a wire format of their own, by name.
func Table() []*specs.Suite {
	return slices.DeleteFunc(specs.Suites(), func(s *specs.Suite) bool { return s.Span != nil })
}

// Lookup returns the protocol's suite of that name.
func Lookup(name string) (*specs.Suite, error) {
	s, err := LookupAny(name)
	if err == nil && s.Span != nil {
		return nil, fmt.Errorf("the suite %s has no wire format of its own; name a protocol's suite", name)
	}
	return s, err
}

// LookupAny is [Lookup] among [specs.Suites].
func LookupAny(name string) (*specs.Suite, error) {
	var names []string
	for _, s := range specs.Suites() {
		if s.Name == name {
			return s, nil
		}
		names = append(names, s.Name)
	}
	return nil, fmt.Errorf("there is no suite %q; the suites are %s", name, strings.Join(names, ", "))
}

// Specs is [AllSpecs] without those of TLS and DTLS, which the reference cannot run.
func Specs(s *specs.Suite) []*specs.Spec {
	return slices.DeleteFunc(AllSpecs(s), func(spec *specs.Spec) bool { return spec.Secure })
}

// AllSpecs returns the suite's specs, in the order of the standard's sections. Those of a [specs.Span] are its reference's.
func AllSpecs(s *specs.Suite) []*specs.Spec {
	if s.Span != nil {
		return builtInSpan(s).Specs()
	}
	return s.Specs()
}

// Quirks returns the defects and variants of one side's reference peer.
func Quirks(s *specs.Suite, side codec.Side) []sim.Quirk {
	lister := s.Reference.ServerQuirks
	if side == codec.Client {
		lister = s.Reference.ClientQuirks
	}
	if lister == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(lister.List()), func(q sim.Quirk) bool { return !q.AppliesTo(s.Name) })
}

// Rule returns the requirement that a decoder's error names: the suite's own, or else one of a carrier's.
func Rule(s *specs.Suite, id string) (reports.Requirement, bool) {
	r, ok := s.Catalogue.Lookup(id)
	for _, name := range s.Carriers {
		carrier, err := Lookup(name)
		if !ok && err == nil {
			r, ok = Rule(carrier, id)
		}
	}
	return r, ok
}
