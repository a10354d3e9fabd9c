package serve

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/glob"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Each part of the configuration resolves to what the gateways work with, or says what is wrong with it.

// resolveAll resolves a list, and names an item that fails by its number.
func resolveAll[From, To any](what string, list []From, resolve func(From) (To, error)) ([]To, error) {
	var all []To
	for i, item := range list {
		resolved, err := resolve(item)
		if err != nil {
			return nil, fmt.Errorf("%s %d: %w", what, i+1, err)
		}
		all = append(all, resolved)
	}
	return all, nil
}

var actions = map[string]gateways.Action{"publish": gateways.Publish, "subscribe": gateways.Subscribe, "all": gateways.Publish | gateways.Subscribe}

func (r Rule) resolve() (rule gateways.Rule, err error) {
	rule.Allow, rule.Actions = r.Allow != "", actions[strings.ToLower(string(cmp.Or(r.Allow, r.Deny)))]
	if rule.Actions == 0 || r.Allow != "" && r.Deny != "" {
		return rule, errors.New("it needs either allow or deny, with publish, subscribe or all")
	}
	for _, topic := range r.Topics {
		rule.Topics = append(rule.Topics, string(topic))
	}
	if len(r.Topics) == 0 || slices.Contains(r.Topics, "") {
		return rule, errors.New(`it needs topics, such as ["#"]; a # that is not in quotes starts a comment`)
	}
	if r.For != nil {
		rule.Clients, err = r.For.resolve()
	}
	return rule, err
}

func (m Match) resolve() (func(gateway.Attempt) bool, error) {
	if m == (Match{}) {
		return nil, errors.New(`it names no client; all of them are {clientid: "*"}`)
	}
	if strings.Contains(string(m.Gateway+m.ClientID+m.Username), "${") {
		return nil, errors.New("placeholders are for topics; in a name, * stands for any text")
	}
	var network netip.Prefix
	if m.Address != "" {
		var err error
		if address, notOne := netip.ParseAddr(string(m.Address)); notOne == nil {
			network = netip.PrefixFrom(address, address.BitLen())
		} else if network, err = netip.ParsePrefix(string(m.Address)); err != nil {
			return nil, errors.New("address needs an IP address or a network, such as 10.0.0.0/8")
		}
	}
	name, id, user := matcher(m.Gateway), matcher(m.ClientID), matcher(m.Username)
	return func(a gateway.Attempt) bool {
		return name(a.Gateway) && id(a.ClientID) && user(a.Username) &&
			(m.Address == "" || network.Contains(a.Address.Addr().WithZone(""))) &&
			(m.Anonymous == nil || *m.Anonymous == (a.Username == ""))
	}, nil
}

// matcher matches any name if the pattern is empty.
func matcher(pattern Text) glob.Pattern { return glob.Name(cmp.Or(string(pattern), "*")) }

func (a Authenticator) resolve() (gateway.Authenticator, error) {
	match, verdict := a.Allow, gateway.Allow
	switch {
	case len(a.Users) > 0 && a.Allow == nil && a.Deny == nil:
		passwords := map[string]string{}
		for _, user := range slices.Sorted(maps.Keys(a.Users)) {
			if passwords[user] = string(a.Users[user]); passwords[user] == "" {
				return nil, fmt.Errorf("the user %q has no password", user)
			}
			if strings.Contains(user, "${") {
				return nil, fmt.Errorf("the user %q: a name is not taken from the environment", user)
			}
		}
		return gateways.Users(passwords), nil
	case a.Users != nil || (a.Allow == nil) == (a.Deny == nil):
		return nil, errors.New("it needs one of users, allow and deny, not empty; each authenticator starts with a dash of its own")
	case a.Deny != nil:
		match, verdict = a.Deny, gateway.Deny
	}
	matches, err := match.resolve()
	return func(attempt gateway.Attempt) gateway.Verdict {
		if matches(attempt) {
			return verdict
		}
		return gateway.Pass
	}, err
}

func resolveChain(chain []Authenticator) ([]gateway.Authenticator, error) {
	return resolveAll("authenticator", chain, Authenticator.resolve)
}

func (l Limits) resolve() (gateway.Limits, error) {
	idle, err := time.ParseDuration(strings.ReplaceAll(cmp.Or(string(l.IdleTimeout), "0"), " ", ""))
	if err != nil {
		return gateway.Limits{}, errors.New("idle_timeout needs a duration with its unit, such as 5m")
	}
	return gateway.Limits{MaxConnections: l.MaxConnections, ConnectionRate: l.ConnectionRate, PacketRate: l.PacketRate, ByteRate: l.ByteRate, IdleTimeout: idle}, nil
}

func (f Faults) resolve() (faults gateway.Faults, err error) {
	if faults.Link, err = netem.ParseLink(string(f.Net)); err != nil {
		return faults, fmt.Errorf("net: %w", err)
	}
	faults.Aimed, err = resolveAll("aimed", f.Aimed, func(spec Text) (*netem.Fault, error) { return netem.ParseFault(string(spec)) })
	return faults, err
}
