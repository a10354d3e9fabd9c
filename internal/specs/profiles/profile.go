// Package profiles reads the file that describes a deployment.
package profiles

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
)

// Profile describes a deployment. Its zero value is a target known by its URL alone.
type Profile struct {
	Product struct {
		Name    userfile.Value `yaml:"name"`
		Version userfile.Value `yaml:"version"`
	} `yaml:"product"`
	Target      userfile.Value   `yaml:"target"`
	Targets     []userfile.Value `yaml:"targets"`
	Nodes       []Node           `yaml:"nodes"`
	Credentials struct {
		Username userfile.Value `yaml:"username"`
		Password userfile.Value `yaml:"password"`
	} `yaml:"credentials"`
	TLS      TLS                       `yaml:"tls"`
	Features map[string]userfile.Value `yaml:"features"`
	Fixtures map[string]userfile.Value `yaml:"fixtures"`
	Timing   map[string]userfile.Value `yaml:"timing"`
	Limits   struct {
		// ConnectRate is the most connections that we open in a second.
		ConnectRate float64 `yaml:"connect_rate"`
		// Parallel is the most specs that run at once, as -j.
		Parallel int `yaml:"parallel"`
		// SourcePort is the port that our datagrams come from, and ClientIDPool the only client ids that we use.
		SourcePort   uint16   `yaml:"source_port"`
		ClientIDPool []string `yaml:"client_id_pool"`
	} `yaml:"limits"`
	Hooks struct {
		Restart Command `yaml:"restart"`
		Reset   Command `yaml:"reset"`
	} `yaml:"hooks"`
	Actions    map[string]Command `yaml:"actions"`
	Gateway    *GatewayClaims     `yaml:"gateway"`
	Durability Durability         `yaml:"durability"`

	// Path is the file that it was read from.
	Path string `yaml:"-"`
	// Server is the one that --start runs, and Port is what {port} stands for in its line and its URLs.
	Server *shell.Server `yaml:"-"`
	Port   int           `yaml:"-"`

	secretFixtures []string
}

// Keys are what the suites add to a profile.
type Keys struct {
	Settings []*Setting
	Actions  []string
}

// Load reads a profile, or returns an empty one if path is "".
func Load(path string, keys Keys) (*Profile, error) {
	if path == "" {
		return new(Profile), nil
	}
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	p, err := Parse(text, keys)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p.Path = path
	return p, nil
}

// Parse reads a profile's text.
func Parse(text string, keys Keys) (*Profile, error) {
	p := new(Profile)
	if err := userfile.DecodeYAML(text, p); err != nil {
		return nil, err
	}
	if err := p.checkLimits(); err != nil {
		return nil, err
	}
	for _, section := range []string{Features, Fixtures, Timing} {
		if err := p.checkSection(section, keys.Settings); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Actions)) {
		if !slices.Contains(keys.Actions, name) {
			return nil, userfile.UnknownKey(p.Actions[name].Line, name, keys.Actions)
		}
	}
	if err := p.checkNodes(); err != nil {
		return nil, err
	}
	if err := p.Durability.check(); err != nil {
		return nil, fmt.Errorf("durability: %w", err)
	}
	return p, nil
}

func (p *Profile) section(name string) map[string]userfile.Value {
	return map[string]map[string]userfile.Value{Features: p.Features, Fixtures: p.Fixtures, Timing: p.Timing}[name]
}

// checkSection refuses unknown keys and wrong values, and puts the rest in their plain form.
func (p *Profile) checkSection(section string, settings []*Setting) error {
	known := map[string]*Setting{}
	for _, s := range settings {
		if s.Section == section {
			known[s.Key] = s
		}
	}
	values := p.section(section)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		v, setting := values[key], known[key]
		if setting == nil {
			return userfile.UnknownKey(v.Line, key, slices.Sorted(maps.Keys(known)))
		}
		if setting.Secret {
			p.secretFixtures = append(p.secretFixtures, v.Text)
		}
		if setting.Parse != nil && v.Line > 0 {
			var want error
			if v.Text, want = setting.Parse(v.Text); want != nil {
				return fmt.Errorf("line %d: %s needs %w", v.Line, key, want)
			}
			values[key] = v
		}
	}
	return nil
}

// URLs returns the targets that the profile names. Of a cluster, that is its first node.
func (p *Profile) URLs() []string {
	if len(p.Nodes) > 0 {
		return []string{p.Nodes[0].URL.Text}
	}
	var urls []string
	for _, v := range append([]userfile.Value{p.Target}, p.Targets...) {
		if v.Text != "" {
			urls = append(urls, v.Text)
		}
	}
	return urls
}

// Values returns a suite's settings by key, with their defaults.
func (p *Profile) Values(own []*Setting) map[string]string {
	values := map[string]string{}
	for _, s := range WithGeneral(own) {
		values[s.Key] = s.Default
		if v := p.section(s.Section)[s.Key]; v.Line > 0 {
			values[s.Key] = v.Text
		}
	}
	return values
}

// Secrets returns the profile's passwords and keys.
func (p *Profile) Secrets() traces.Secrets {
	secrets := traces.Secrets{p.Credentials.Password.Text, p.TLS.PSK.Text, p.TLS.PSKHex.Text}
	commands := []Command{p.Hooks.Restart, p.Hooks.Reset}
	for _, name := range slices.Sorted(maps.Keys(p.Actions)) {
		commands = append(commands, p.Actions[name])
	}
	for _, node := range p.Nodes {
		commands = append(commands, node.commands()...)
	}
	if p.Server != nil {
		commands = append(commands, Command{Text: p.Server.Line})
	}
	for _, c := range commands {
		secrets = append(secrets, shell.Secrets(c.Text)...)
	}
	if p.Gateway != nil {
		for _, name := range slices.Sorted(maps.Keys(p.Gateway.Endpoints)) {
			secrets = append(secrets, p.Gateway.Endpoints[name].Password.Text)
		}
	}
	return append(secrets, p.secretFixtures...)
}

// Small reports whether all specs come from one port, or use the same client ids, and so must take turns.
func (p *Profile) Small() bool { return p.Limits.SourcePort != 0 || len(p.Limits.ClientIDPool) > 0 }

func (p *Profile) checkLimits() error {
	const highestSourcePort = 65520 // a spec may use the next 15 too
	l := &p.Limits
	switch {
	case l.ConnectRate < 0 || l.Parallel < 0:
		return errors.New("limits cannot be negative")
	case l.SourcePort > highestSourcePort:
		return fmt.Errorf("limits.source_port is at most %d", highestSourcePort)
	case slices.Contains(l.ClientIDPool, "") || len(slices.Compact(slices.Sorted(slices.Values(l.ClientIDPool)))) < len(l.ClientIDPool):
		return errors.New("limits.client_id_pool needs ids that differ, and none that is empty")
	case p.Small() && l.Parallel > 1:
		return errors.New("with limits.source_port or limits.client_id_pool, specs take turns: leave limits.parallel out")
	case p.Small():
		l.Parallel = 1
	}
	return nil
}
