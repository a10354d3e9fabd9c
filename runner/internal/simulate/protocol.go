package simulate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/sim/fleet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/specs"
)

// protocolURL returns the built-in gateway's URL for a protocol, which is a suite's name or a URL scheme.
func protocolURL(protocol string, port int) string {
	if suite, err := protocols.Lookup(protocol); err == nil && suite.Schemes[0].Name != protocol {
		return fmt.Sprintf("%s://127.0.0.1:%d?version=%s", suite.Schemes[0].Name, port, suite.Version)
	}
	return fmt.Sprintf("%s://127.0.0.1:%d", protocol, port)
}

// named returns the targets that a group's protocol stands for.
func named(g Group, port int) ([]*specs.Target, error) {
	protocol := strings.ToLower(strings.TrimSpace(string(cmp.Or(g.Protocol, "mqtt"))))
	targets, err := protocols.ParseURL(protocolURL(protocol, port), new(profiles.Profile))
	if err != nil || strings.ContainsAny(protocol, ":/") {
		var known []string
		for _, suite := range protocols.Table() {
			if suite.Reference != nil && suite.Reference.NewDevice != nil {
				known = append(known, suite.Schemes[0].Name, suite.Name)
			}
		}
		slices.Sort(known)
		return nil, fmt.Errorf("group %s: the protocol is a URL scheme or one of %s; a server's URL goes on the command line",
			g.Name, strings.Join(slices.Compact(known), ", "))
	}
	return targets, nil
}

// usual picks among the versions of a protocol: the latest, but of the two AMQPs the first. Only
// in MQTT 5 can a broker say how many messages it takes at once, and some drop those beyond.
func usual(targets []*specs.Target) *specs.Target {
	if i := slices.IndexFunc(targets, func(t *specs.Target) bool { return t.Suite.Name == "mqtt5" || t.Suite.Name == "stomp12" }); i >= 0 {
		return targets[i]
	}
	return targets[0]
}

func protocolOf(t *specs.Target) fleet.Protocol {
	p := fleet.Protocol{Name: t.Suite.Name, Reference: t.Suite.Reference, Format: t.Scheme.Format, Endpoint: t.Endpoint, Env: *t.Env(nil, nil)}
	if p.Env.Params = maps.Clone(t.Params); t.Suite.Version != "" {
		p.Env.Params["version"] = t.Suite.Version
	}
	if t.Scheme.Name != t.Suite.Schemes[0].Name {
		p.Name += " over " + t.Scheme.Name
	}
	return p
}

// targets returns those of each URL.
func (o *Options) targets() (all [][]*specs.Target, err error) {
	for _, raw := range o.URLs {
		targets, err := protocols.ParseURL(raw, o.Profile)
		if err != nil {
			return nil, err
		}
		all = append(all, targets)
	}
	return all, nil
}

// among returns the targets of the first URL that has a group's protocol, and best its transport too.
func among(all [][]*specs.Target, g Group) (fitting []*specs.Target, err error) {
	wanted, err := named(g, 1)
	if err != nil {
		return nil, err
	}
	for _, targets := range all {
		same := slices.DeleteFunc(slices.Clone(targets), func(t *specs.Target) bool {
			return !slices.ContainsFunc(wanted, func(w *specs.Target) bool { return w.Suite == t.Suite })
		})
		if len(same) > 0 && same[0].Scheme.Name == wanted[0].Scheme.Name {
			return same, nil
		} else if len(fitting) == 0 {
			fitting = same
		}
	}
	if len(fitting) == 0 {
		return nil, fmt.Errorf("group %s speaks %s, and no URL does; give one for each protocol", g.Name, g.Protocol)
	}
	return fitting, nil
}
