package gateway

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/profiles"
)

// planner gathers the specs of one profile.
type planner struct {
	claims *profiles.GatewayClaims
	specs  []*specs.Spec
}

// plan implements [specs.Span.Plan].
func plan(profile *specs.Profile) (ends []*specs.Target, _ []*specs.Spec, _ error) {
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
				p.crossing(a, b)
				p.apart(a, b)
			}
		}
	}
	slices.SortStableFunc(p.specs, func(a, b *specs.Spec) int { return strings.Compare(a.Section, b.Section) })
	return ends, p.specs, p.check()
}

// check refuses a claim that no spec could test, as it would otherwise seem to have been met.
func (p *planner) check() error {
	planned := func(id string) bool {
		return slices.ContainsFunc(p.specs, func(s *specs.Spec) bool { return slices.Contains(s.Cited, id) })
	}
	switch {
	case len(p.specs) == 0:
		return errors.New("gateway.endpoints needs one whose protocol has topics")
	case p.claims.SeparateClientIDs && !planned(clientIDsApart):
		return errors.New("gateway.separate_client_ids needs two endpoints whose protocols have client identifiers")
	case p.claims.SeparateCredentials && !planned(credentialsApart):
		return errors.New("gateway.separate_credentials needs two endpoints with different user names or passwords")
	}
	return nil
}

// add plans the spec of one pair of endpoints.
func (p *planner) add(section string, a, b *endpoint, slug, title string, traits specs.Traits, body func(*specs.Session)) {
	p.specs = append(p.specs, &specs.Spec{
		ID: fmt.Sprintf("%s-to-%s/%s", a.name, b.name, slug), Section: section, Title: title, Traits: traits, Body: body,
	})
}

// needs makes a spec na unless the profile makes its claim.
func needs(s *specs.Session, claimed bool, key string) {
	if !claimed {
		s.NA("the profile does not claim gateway.%s", key)
	}
}
