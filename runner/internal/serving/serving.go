// Package serving makes the configuration of `serve` from a command line.
package serving

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner/serve"
)

// FromURLs returns the configuration with a gateway for each protocol among the URLs. A listener's name is its URL's
// number, from 1. Without crossing, the gateways are standalone; with it, credentials become their authenticators.
func FromURLs(urls []string, profile *profiles.Profile, crossing bool) (*serve.Config, error) {
	config := new(serve.Config)
	for n, raw := range urls {
		targets, err := protocols.ParseURL(raw, profile)
		if err != nil {
			return nil, err
		}
		name := serve.Text(targets[0].Suite.Schemes[0].Name)
		i := slices.IndexFunc(config.Gateways, func(g serve.Gateway) bool { return g.Name == name })
		if i < 0 {
			i, config.Gateways = len(config.Gateways), append(config.Gateways, serve.Gateway{Name: name, Standalone: !crossing})
		}
		g := &config.Gateways[i]
		g.Listeners = append(g.Listeners, serve.Listener{Name: serve.Text(fmt.Sprint(n + 1)), URL: serve.Text(strings.TrimSpace(raw))})
		if users := targets[0].Env(nil, nil).Users; crossing && users != nil {
			if g.Authenticators == nil {
				g.Authenticators = []serve.Authenticator{{Users: map[string]serve.Secret{}}}
			}
			for user, password := range users {
				g.Authenticators[0].Users[user] = serve.Secret(password)
			}
		}
	}
	return config, nil
}
