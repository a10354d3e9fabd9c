package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/specs"
)

// planner gathers the specs of one profile.
type planner struct {
	claims *profiles.GatewayClaims
	specs  []*specs.Spec
}

// plan implements [specs.Span.Plan].
func plan(profile *profiles.Profile) (ends []*specs.Target, _ []*specs.Spec, _ error) {
	if profile.Gateway == nil {
		return nil, nil, nil
	}
	all, err := readEndpoints(profile)
	if err != nil {
		return nil, nil, err
	}
	p := &planner{claims: profile.Gateway}
	for _, a := range all {
		ends = append(ends, a.target)
		for _, b := range all {
			if a != b {
				p.pair(a, b)
			}
		}
	}
	slices.SortStableFunc(p.specs, func(a, b *specs.Spec) int { return strings.Compare(a.Section, b.Section) })
	return ends, p.specs, p.check()
}

// pair plans the specs of what passes from one endpoint to another, and of what must not.
func (p *planner) pair(from, to *endpoint) {
	if meet(from, to) {
		p.topics(from, to)
		p.payloads(from, to)
	}
	// A bridged device has no topics of its own to send to, and JSON around its payloads.
	if from.Bridge != nil || to.Bridge != nil {
		return
	}
	if meet(from, to) {
		p.payloadSizes(from, to)
		p.qos(from, to)
	}
	p.apart(from, to)
}

// check refuses a claim that no spec could test, as it would otherwise seem to have been met.
func (p *planner) check() error {
	planned := func(id string) bool {
		return slices.ContainsFunc(p.specs, func(s *specs.Spec) bool { return slices.Contains(s.Cited, id) })
	}
	switch {
	case len(p.specs) == 0:
		return errors.New("gateway.endpoints needs one whose protocol has topics")
	case p.claims.SeparateClientIDs && !planned("GATEWAY-apart-2"):
		return errors.New("gateway.separate_client_ids needs two endpoints whose protocols have client identifiers")
	case p.claims.SeparateCredentials && !planned("GATEWAY-apart-3"):
		return errors.New("gateway.separate_credentials needs two endpoints with different user names or passwords")
	}
	return nil
}

// add plans the spec of one pair of endpoints.
func (p *planner) add(section string, a, b *endpoint, slug, title string, traits specs.Traits, body func(*session)) {
	p.specs = append(p.specs, &specs.Spec{
		ID: fmt.Sprintf("%s-to-%s/%s", a.name, b.name, slug), Section: section, Title: title, Traits: traits,
		Body: func(s *specs.Session) { body(&session{s, p.claims}) },
	})
}

func way(from, to *endpoint) string { return fmt.Sprintf("from %s to %s", from.name, to.name) }
