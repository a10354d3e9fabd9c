package specs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs/shell"
	"github.com/mqdrill/mqdrill/specs/userfile"
)

// Profile describes a deployment. Its zero value is a target known by its URL alone.
type Profile struct {
	Product struct {
		Name    userfile.Value `yaml:"name"`
		Version userfile.Value `yaml:"version"`
	} `yaml:"product"`
	Target      userfile.Value   `yaml:"target"`
	Targets     []userfile.Value `yaml:"targets"`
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
	} `yaml:"limits"`
	Hooks struct {
		Restart Command `yaml:"restart"`
		Reset   Command `yaml:"reset"`
	} `yaml:"hooks"`
	Actions map[string]Command `yaml:"actions"`
	Gateway *GatewayClaims     `yaml:"gateway"`

	// Path is the file that it was read from.
	Path string `yaml:"-"`
}

// TLS holds the keys of secure transports. CA, Cert and Key are PEM, or the paths of files that hold it.
// Relative paths start at the folder of the file that names them.
type TLS struct {
	CA          userfile.Value `yaml:"ca"`
	Cert        userfile.Value `yaml:"cert"`
	Key         userfile.Value `yaml:"key"`
	ServerName  userfile.Value `yaml:"server_name"`
	ALPN        []string       `yaml:"alpn"`
	Insecure    bool           `yaml:"insecure"`
	PSKIdentity userfile.Value `yaml:"psk_identity"`
	PSK         userfile.Value `yaml:"psk"`
	PSKHex      userfile.Value `yaml:"psk_hex"`
}

// LoadProfile reads a profile, or returns an empty one if path is "".
func LoadProfile(path string) (*Profile, error) {
	if path == "" {
		return new(Profile), nil
	}
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	p, err := ParseProfile(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	p.Path = path
	return p, nil
}

// ParseProfile reads a profile's text.
func ParseProfile(text string) (*Profile, error) {
	p := new(Profile)
	if err := userfile.DecodeYAML(text, p); err != nil {
		return nil, err
	}
	if p.Limits.ConnectRate < 0 || p.Limits.Parallel < 0 {
		return nil, errors.New("limits cannot be negative")
	}
	for _, section := range []string{Features, Fixtures, Timing} {
		if err := p.checkSection(section); err != nil {
			return nil, err
		}
	}
	var actions []string
	for _, suite := range table {
		for _, a := range suite.Actions {
			actions = append(actions, a.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Actions)) {
		if !slices.Contains(actions, name) {
			return nil, userfile.UnknownKey(p.Actions[name].Line, name, actions)
		}
	}
	return p, nil
}

func (p *Profile) section(name string) map[string]userfile.Value {
	return map[string]map[string]userfile.Value{Features: p.Features, Fixtures: p.Fixtures, Timing: p.Timing}[name]
}

// checkSection refuses unknown keys and wrong values, and puts the rest in their plain form.
func (p *Profile) checkSection(section string) error {
	known := map[string]*Setting{}
	for _, suite := range table {
		for _, s := range suite.AllSettings() {
			if s.Section == section {
				known[s.Key] = s
			}
		}
	}
	values := p.section(section)
	for _, key := range slices.Sorted(maps.Keys(values)) {
		v, setting := values[key], known[key]
		if setting == nil {
			return userfile.UnknownKey(v.Line, key, slices.Sorted(maps.Keys(known)))
		}
		if setting.parse != nil && v.Line > 0 {
			var want error
			if v.Text, want = setting.parse(v.Text); want != nil {
				return fmt.Errorf("line %d: %s needs %w", v.Line, key, want)
			}
			values[key] = v
		}
	}
	return nil
}

// URLs returns the targets that the profile names.
func (p *Profile) URLs() []string {
	var urls []string
	for _, v := range append([]userfile.Value{p.Target}, p.Targets...) {
		if v.Text != "" {
			urls = append(urls, v.Text)
		}
	}
	return urls
}

// Values returns a suite's settings.
func (p *Profile) Values(suite *Suite) Values {
	values := Values{}
	for _, s := range suite.AllSettings() {
		values[s.Key] = s.Default
		if v := p.section(s.Section)[s.Key]; v.Line > 0 {
			values[s.Key] = v.Text
		}
	}
	return values
}

// Secrets returns the profile's passwords and keys.
func (p *Profile) Secrets() netem.Secrets {
	secrets := netem.Secrets{p.Credentials.Password.Text, p.TLS.PSK.Text, p.TLS.PSKHex.Text}
	commands := []Command{p.Hooks.Restart, p.Hooks.Reset}
	for _, name := range slices.Sorted(maps.Keys(p.Actions)) {
		commands = append(commands, p.Actions[name])
	}
	for _, c := range commands {
		secrets = append(secrets, shell.Secrets(c.Text)...)
	}
	if p.Gateway != nil {
		for _, name := range slices.Sorted(maps.Keys(p.Gateway.Endpoints)) {
			secrets = append(secrets, p.Gateway.Endpoints[name].Password.Text)
		}
	}
	for _, suite := range table {
		for _, s := range suite.Settings {
			if v := p.section(s.Section)[s.Key].Text; s.Secret && v != "" && !slices.Contains(secrets, v) {
				secrets = append(secrets, v)
			}
		}
	}
	return secrets
}

// Apply gives an endpoint its keys. On a listener, a CA makes client certificates compulsory.
func (t *TLS) Apply(e *netem.Endpoint, dir string) (err error) {
	config := &tls.Config{ServerName: t.ServerName.Text, NextProtos: t.ALPN, InsecureSkipVerify: t.Insecure}
	if t.CA.Text != "" {
		pem, err := readPEM("tls.ca", t.CA.Text, dir)
		if err != nil {
			return err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("tls.ca holds no PEM certificate")
		}
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	if (t.Cert.Text == "") != (t.Key.Text == "") {
		return errors.New("tls.cert and tls.key go together")
	} else if t.Cert.Text != "" {
		cert, certErr := readPEM("tls.cert", t.Cert.Text, dir)
		key, keyErr := readPEM("tls.key", t.Key.Text, dir)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	e.TLS, e.PSKIdentity = config, t.PSKIdentity.Text
	if t.PSK.Text != "" {
		e.PSK = []byte(t.PSK.Text)
	} else if t.PSKHex.Text != "" {
		if e.PSK, err = hex.DecodeString(t.PSKHex.Text); err != nil {
			return errors.New("tls.psk_hex needs pairs of hex digits")
		}
	}
	return nil
}

// pemBoundary is a line that starts or ends a block. A CI system may have put spaces in place of the line breaks.
var pemBoundary = regexp.MustCompile(`[ \t]*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)[ \t]*`)

// readPEM returns the PEM that a value holds or names. An error shows the value
// only if it ends as a file's name does, since any other may be a key in another form.
func readPEM(name, value, dir string) ([]byte, error) {
	if pemBoundary.MatchString(value) {
		value = strings.NewReplacer(`\r`, "", `\n`, "\n").Replace(value)
		return []byte(pemBoundary.ReplaceAllString(value, "\n$1\n")), nil
	}
	path := value
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	text, err := userfile.Read(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && (filepath.Ext(value) == "" || len(filepath.Ext(value)) > len(".pkcs12")) {
		return nil, fmt.Errorf("%s is neither PEM nor a file that can be read: %w", name, failed.Err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return []byte(text), nil
}
