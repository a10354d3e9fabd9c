package protocols

import (
	"fmt"
	"maps"
	"net/netip"
	"net/url"
	"sync"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// ReferenceURL stands for the built-in peers in reports.
const ReferenceURL = "reference"

var referenceProfiles sync.Map // by *Suite

// ReferenceTarget returns the built-in peer that a spec applies to.
func ReferenceTarget(spec *specs.Spec) *specs.Target {
	suite := spec.Suite
	if suite.Span != nil {
		t := *builtInSpan(suite)
		return &t
	}
	t := &specs.Target{Suite: suite, Scheme: suite.Schemes[0], Side: spec.Side, Profile: referenceProfile(suite), Reference: true}
	if len(spec.Schemes) > 0 {
		t.Scheme, _ = suite.Scheme(spec.Schemes[0])
	}
	// Neither can fail: the parameters are defaults and the address is fixed.
	_ = setParams(t, nil)
	_ = setAddress(t, &url.URL{Scheme: t.Scheme.Name, Host: "127.0.0.1"})
	if spec.Multicast {
		t.Group = netem.Group{Interface: "virtual", Address: netip.AddrPortFrom(t.Scheme.Groups[0], 0)}
	}
	maps.Copy(t.Params, spec.Params)
	setDialect(t)
	if suite.Version != "" {
		t.Params["version"] = suite.Version
	}
	t.URL, t.RTT = ReferenceURL, 2*netem.Latency
	return t
}

func referenceProfile(suite *specs.Suite) *profiles.Profile {
	profile, ok := referenceProfiles.Load(suite)
	if !ok {
		p, err := ParseProfile(suite.ReferenceProfile)
		if err != nil {
			panic(fmt.Sprintf("specs: the reference profile of %s: %v", suite.Name, err))
		}
		profile, _ = referenceProfiles.LoadOrStore(suite, p)
	}
	return profile.(*profiles.Profile)
}
