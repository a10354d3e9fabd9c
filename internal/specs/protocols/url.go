package protocols

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/pacing"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// ParseURL returns the suites at an address: every version, unless the URL names one.
// The address of a profile's first node stands for its cluster, once that has been prepared for launch.
func ParseURL(raw string, profile *profiles.Profile) ([]*specs.Target, error) {
	if nodes := profile.Nodes; len(nodes) > 0 && nodes[0].Server != nil && nodes[0].URL.Text == raw {
		return parseCluster(profile)
	}
	return parseServer(raw, profile.Port, profile.Server, profile)
}

// portPlaceholder stays in a target's URL, so that the reports of two runs name the same target.
const portPlaceholder = "{port}"

func parseServer(raw string, port int, server *shell.Server, profile *profiles.Profile) ([]*specs.Target, error) {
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
	var targets []*specs.Target
	var schemes, versions []string
	var wrongParam error
	pacer := pacing.New(profile.Limits.ConnectRate)
	for _, suite := range Table() {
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
		t := &specs.Target{Suite: suite, Scheme: scheme, Side: codec.Server, Profile: profile, Pacer: pacer, Server: server}
		// A parameter of one version, such as a dialect, picks that version.
		if err := setParams(t, query); err != nil {
			wrongParam = cmp.Or(wrongParam, err)
			continue
		}
		if err := setAddress(t, u); err != nil {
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

func setParams(t *specs.Target, query url.Values) error {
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
		case name == interfaceParam || name == groupParam: // they go into the group
		case allowed == nil:
			known := append(slices.Sorted(maps.Keys(t.Suite.Params)), "version")
			if t.Scheme.Groups != nil {
				known = append(known, interfaceParam, groupParam)
			}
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
	setDialect(t)
	return nil
}

func setDialect(t *specs.Target) {
	if format, ok := t.Suite.Dialects[t.Params[Dialect]]; ok {
		t.Scheme.Format = format
	}
}

func setAddress(t *specs.Target, u *url.URL) error {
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
		t.Endpoint.WholeMessages = t.Scheme.WholeMessages
		t.Endpoint.Subprotocols, t.Endpoint.Origins = t.Suite.Subprotocols, u.Query()["origin"]
	} else {
		t.Path = u.Path
	}
	if err := setGroup(t, u.Query()); err != nil {
		return err
	}
	t.Username, t.Password = t.Profile.Credentials.Username.Text, t.Profile.Credentials.Password.Text
	if u.User != nil {
		t.Username = u.User.Username()
		if password, given := u.User.Password(); given {
			t.Password = password
		}
	}
	t.Values, t.Secrets = t.Profile.Values(t.Suite.Settings), append(t.Profile.Secrets(), t.Password)
	if !t.Scheme.Secure {
		return nil
	}
	keys := t.Profile.TLS
	if keys.ALPN == nil && t.Scheme.ALPN != "" {
		keys.ALPN = []string{t.Scheme.ALPN}
	}
	return keys.Apply(&t.Endpoint, filepath.Dir(t.Profile.Path))
}

// VersionURL is the target's URL with its suite's version named.
func VersionURL(t *specs.Target) string {
	switch {
	case len(t.Nodes) > 0:
		return VersionURL(t.Nodes[0])
	case t.Suite.Version == "" || t.Params["version"] != "":
		return t.URL
	case strings.Contains(t.URL, "?"):
		return t.URL + "&version=" + t.Suite.Version
	}
	return t.URL + "?version=" + t.Suite.Version
}

// Dialect is the URL parameter that picks a reading of a standard.
const Dialect = "dialect"
