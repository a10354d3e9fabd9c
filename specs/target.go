package specs

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// ReferenceURL stands for the built-in peers in reports.
const ReferenceURL = "reference"

// Target is one suite at one address.
type Target struct {
	Suite  *Suite
	Scheme Scheme
	// URL is as the user gave it, without credentials.
	URL string
	// Side is the side that the target plays. For a client, Endpoint is where we listen.
	Side     codec.Side
	Endpoint netem.Endpoint
	Host     string
	// Path is the URL's, decoded. Over WebSocket it is the endpoint's, and this is ?path=.
	Path string
	// Params are the URL's parameters, with their defaults. "version" is there only if it was given.
	Params             map[string]string
	Username, Password string
	Profile            *Profile
	Values             Values
	Secrets            netem.Secrets

	// Ends are the servers that the target of a [Span] is made of. It has no scheme or endpoint of its own.
	Ends    []*Target
	planned []*Spec

	// Nodes are the servers of a cluster. The target's own endpoint is that of the first.
	Nodes []*Target
	// Server, if set, starts and stops the target.
	Server *shell.Server

	// Reference is set when the target is our own peer, in virtual time.
	Reference bool
	// Exec starts a client for each spec that the profile has no action for.
	Exec string
	// Adapter is like Exec, but starts a program that takes commands and reports what its application saw.
	Adapter string
	// Pacer spaces out our connections. The targets of one URL share it.
	Pacer *Pacer

	// Facts and RTT are what the suite's Hello learned.
	Facts map[string]string
	RTT   time.Duration
}

// ParseURL returns the suites at an address: every version, unless the URL names one.
// The address of a profile's first node stands for its cluster, once that has been prepared for launch.
func ParseURL(raw string, profile *Profile) ([]*Target, error) {
	if nodes := profile.Nodes; len(nodes) > 0 && nodes[0].Server != nil && nodes[0].URL.Text == raw {
		return parseCluster(profile)
	}
	return parseServer(raw, profile.Port, profile.Server, profile)
}

// portPlaceholder stays in a target's URL, so that the reports of two runs name the same target.
const portPlaceholder = "{port}"

func parseServer(raw string, port int, server *shell.Server, profile *Profile) ([]*Target, error) {
	filled := strings.Replace(raw, ":"+portPlaceholder, ":"+strconv.Itoa(port), 1)
	if filled != raw && port == 0 {
		return nil, errors.New("{port} stands for a free port only with --start, or in a node that has a start")
	}
	u, err := splitURL(strings.TrimSpace(filled))
	if err != nil {
		return nil, err
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, fmt.Errorf("the URL's parameters: %w", err)
	}
	var targets []*Target
	var schemes, versions []string
	var wrongParam error
	pacer := NewPacer(profile.Limits.ConnectRate)
	for _, suite := range table {
		for _, s := range suite.Schemes {
			schemes = append(schemes, s.Name)
		}
		scheme, ok := suite.Scheme(u.Scheme)
		if !ok {
			continue
		}
		if suite.Version != "" {
			versions = append(versions, suite.Version)
			if query.Has("version") && !sameVersion(query.Get("version"), suite.Version) {
				continue
			}
		}
		t := &Target{Suite: suite, Scheme: scheme, Side: codec.Server, Profile: profile, Pacer: pacer, Server: server}
		// A parameter of one version, such as a dialect, picks that version.
		if err := t.setParams(query); err != nil {
			wrongParam = cmp.Or(wrongParam, err)
			continue
		}
		if err := t.setAddress(u); err != nil {
			return nil, err
		}
		if filled != raw {
			t.URL = strings.Replace(t.URL, ":"+strconv.Itoa(port), ":"+portPlaceholder, 1)
		}
		targets = append(targets, t)
	}
	switch {
	case len(targets) > 0:
		return targets, nil
	case wrongParam != nil:
		return nil, wrongParam
	case len(versions) > 0:
		return nil, fmt.Errorf("%s has no version %q; it has %s", u.Scheme, query.Get("version"), strings.Join(versions, ", "))
	}
	slices.Sort(schemes)
	return nil, fmt.Errorf("unknown scheme %q; the schemes are %s", u.Scheme, strings.Join(slices.Compact(schemes), ", "))
}

func sameVersion(given, version string) bool {
	plain := func(v string) string { return strings.TrimSuffix(strings.ReplaceAll(v, "-", "."), ".0") }
	return plain(given) == plain(version)
}

// splitURL never quotes the URL in an error, as it may hold a password.
func splitURL(raw string) (*url.URL, error) {
	if raw == "" {
		return nil, errors.New("the URL is empty")
	}
	if !strings.Contains(raw, "://") {
		return nil, errors.New("a URL starts with its scheme, as in mqtt://127.0.0.1:1883")
	}
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" || strings.Contains(u.Path+u.RawQuery, "@") {
		return nil, errors.New("the URL is malformed; want scheme://[user:password@]host[:port][/path][?version=V], " +
			"with characters such as @ / ? # % in a password percent-encoded")
	}
	if u.Hostname() == "" {
		return nil, errors.New("the URL has no host")
	}
	return u, nil
}

func (t *Target) setParams(query url.Values) error {
	t.Params = map[string]string{}
	for name, values := range t.Suite.Params {
		t.Params[name] = values[0]
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		value := query.Get(name)
		switch allowed := t.Suite.Params[name]; {
		case name == "version" && t.Suite.Version != "":
			t.Params[name] = t.Suite.Version
		case name == "path" && t.Scheme.Transport == netem.WebSocket:
			t.Path = value
		case name == "origin" && t.Scheme.Transport == netem.WebSocket: // it goes into the endpoint
		case allowed == nil:
			known := append(slices.Sorted(maps.Keys(t.Suite.Params)), "version")
			if t.Suite.Version == "" && len(known) == 1 {
				return fmt.Errorf("unknown URL parameter %q; %s takes none", name, t.Scheme.Name)
			}
			return fmt.Errorf("unknown URL parameter %q; the nearest known one is %q", name, userfile.Nearest(name, known))
		case !slices.Contains(allowed, value):
			return fmt.Errorf("%s cannot be %q; it is one of %s", name, value, strings.Join(allowed, ", "))
		default:
			t.Params[name] = value
		}
	}
	t.setDialect()
	return nil
}

func (t *Target) setDialect() {
	if format, ok := t.Suite.Dialects[t.Params[Dialect]]; ok {
		t.Scheme.Format = format
	}
}

func (t *Target) setAddress(u *url.URL) error {
	port := cmp.Or(u.Port(), strconv.Itoa(int(t.Scheme.Port)))
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("the URL's port is not from 0 to 65535")
	}
	bare := *u
	bare.User = nil
	t.URL, t.Host = bare.String(), u.Hostname()
	t.Endpoint = netem.Endpoint{Transport: t.Scheme.Transport, Secure: t.Scheme.Secure, Address: net.JoinHostPort(t.Host, port)}
	if t.Scheme.Transport == netem.WebSocket {
		t.Endpoint.Path = cmp.Or(u.EscapedPath(), t.Suite.WebSocketPath, "/")
		t.Endpoint.Subprotocols, t.Endpoint.Origins = t.Suite.Subprotocols, u.Query()["origin"]
	} else {
		t.Path = u.Path
	}
	t.Username, t.Password = t.Profile.Credentials.Username.Text, t.Profile.Credentials.Password.Text
	if u.User != nil {
		t.Username = u.User.Username()
		if password, given := u.User.Password(); given {
			t.Password = password
		}
	}
	t.Values, t.Secrets = t.Profile.Values(t.Suite), append(t.Profile.Secrets(), t.Password)
	if !t.Scheme.Secure {
		return nil
	}
	keys := t.Profile.TLS
	if keys.ALPN == nil && t.Scheme.ALPN != "" {
		keys.ALPN = []string{t.Scheme.ALPN}
	}
	return keys.Apply(&t.Endpoint, filepath.Dir(t.Profile.Path))
}

var referenceProfiles sync.Map // by *Suite

// ReferenceTarget returns the built-in peer that a spec applies to.
func ReferenceTarget(spec *Spec) *Target {
	suite := spec.Suite
	if suite.Span != nil {
		t := *suite.Span.reference(suite)
		return &t
	}
	profile, ok := referenceProfiles.Load(suite)
	if !ok {
		p, err := ParseProfile(suite.ReferenceProfile)
		if err != nil {
			panic(fmt.Sprintf("specs: the reference profile of %s: %v", suite.Name, err))
		}
		profile, _ = referenceProfiles.LoadOrStore(suite, p)
	}
	t := &Target{Suite: suite, Scheme: suite.Schemes[0], Side: spec.Side, Profile: profile.(*Profile), Reference: true}
	if len(spec.Schemes) > 0 {
		t.Scheme, _ = suite.Scheme(spec.Schemes[0])
	}
	// Neither can fail: the parameters are defaults and the address is fixed.
	_ = t.setParams(nil)
	_ = t.setAddress(&url.URL{Scheme: t.Scheme.Name, Host: "127.0.0.1"})
	maps.Copy(t.Params, spec.Params)
	t.setDialect()
	if suite.Version != "" {
		t.Params["version"] = suite.Version
	}
	t.URL, t.RTT = ReferenceURL, 2*netem.Latency
	return t
}

// Specs returns the specs that are meant for the target.
func (t *Target) Specs() []*Spec {
	if t.Suite.Span != nil {
		return slices.Clone(t.planned)
	}
	return slices.DeleteFunc(t.Suite.AllSpecs(), func(s *Spec) bool { return !t.Selects(s) })
}

// Selects reports whether a spec is meant for the target's side, dialect and role.
func (t *Target) Selects(spec *Spec) bool {
	if spec.Secure && (t.Reference || !slices.Contains(spec.Schemes, t.Scheme.Name)) {
		return false
	}
	for param, value := range spec.Params {
		if t.Params[param] != value {
			return false
		}
	}
	return spec.Side == t.Side
}

// VersionURL is the target's URL with its suite's version named.
func (t *Target) VersionURL() string {
	switch {
	case len(t.Nodes) > 0:
		return t.Nodes[0].VersionURL()
	case t.Suite.Version == "" || t.Params["version"] != "":
		return t.URL
	case strings.Contains(t.URL, "?"):
		return t.URL + "&version=" + t.Suite.Version
	}
	return t.URL + "?version=" + t.Suite.Version
}

// Datagram reports whether the transport is UDP or DTLS.
func (t *Target) Datagram() bool { return t.Scheme.Transport == netem.UDP }

// Loopback reports whether the target is on this machine.
func (t *Target) Loopback() bool {
	addr, err := netip.ParseAddr(t.Host)
	return t.Host == "localhost" || err == nil && addr.IsLoopback()
}

// Physical reports whether the target is a client that we do not start ourselves.
func (t *Target) Physical() bool {
	return t.Side == codec.Client && !t.Reference && t.Exec == "" && t.Adapter == "" && len(t.Profile.Actions) == 0
}

// Env returns the surroundings of a reference peer that talks to the target or stands in for it.
func (t *Target) Env(clock netem.Clock, r *rand.Rand) *sim.Env {
	env := &sim.Env{
		Clock: clock, Rand: r, Params: t.Params, Path: t.Path, Settings: t.Values,
		Login: sim.Login{Username: t.Username, Password: t.Password},
	}
	if t.Username != "" {
		env.Users = map[string]string{t.Username: t.Password}
		if second := t.Values[SecondUsername.Key]; second != "" {
			env.Users[second] = t.Values[SecondPassword.Key]
		}
	}
	return env
}
