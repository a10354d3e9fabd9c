package specs

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs/userfile"
)

// GatewayListener is [Listen] for a gateway: it describes one URL's targets, which their reference servers are to serve.
func GatewayListener(targets []*Target) gateway.Listener {
	l := gateway.Listener{URL: targets[0].URL, Endpoint: sharedEndpoint(targets)}
	for _, t := range targets {
		l.Protocols = append(l.Protocols, gateway.Protocol{Format: t.Scheme.Format, Reference: t.Suite.Reference, Env: *t.Env(nil, nil)})
	}
	l.Sniff = func(c *netem.Conn, choose func(int) netem.Handler) netem.Handler {
		return &sniffer{conn: c, targets: targets, accept: func(_ *netem.Conn, fits []*Target) netem.Handler {
			return choose(slices.Index(targets, fits[0]))
		}}
	}
	return l
}

// Override changes settings of one URL's targets, by key, as a profile would.
func Override(targets []*Target, settings map[string]string) error {
	known := map[string]*Setting{}
	for _, t := range targets {
		for _, s := range t.Suite.AllSettings() {
			known[s.Key] = s
		}
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		value, setting := settings[key], known[key]
		if setting == nil {
			return fmt.Errorf("unknown setting %q; the nearest known one is %q", key, userfile.Nearest(key, slices.Sorted(maps.Keys(known))))
		}
		if setting.Parse != nil {
			var want error
			if value, want = setting.Parse(value); want != nil {
				return fmt.Errorf("%s needs %w", key, want)
			}
		}
		for _, t := range targets {
			t.Values[key] = value
		}
	}
	return nil
}
