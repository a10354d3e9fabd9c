// Package listeners binds the address of a URL for all the versions that it stands for.
package listeners

import (
	"net/url"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs"
)

// Listen binds the address of one URL's targets. Where those are several
// versions, a connection's first packet says which of them it fits, and gives it its format.
func Listen(network netem.Network, targets []*specs.Target, handshakes func(*netem.Handshake), accept func(c *netem.Conn, fits []*specs.Target) netem.Handler) (netem.Listener, error) {
	e := sharedEndpoint(targets)
	e.Handshakes = handshakes
	if len(targets) == 1 {
		return network.Listen(e, targets[0].Scheme.Format, func(c *netem.Conn) { c.Handle(accept(c, targets)) })
	}
	return network.Listen(e, nil, func(c *netem.Conn) { c.Handle(&sniffer{conn: c, targets: targets, accept: accept}) })
}

func sharedEndpoint(targets []*specs.Target) netem.Endpoint {
	e := targets[0].Endpoint
	e.Subprotocols, e.ConnectionIDs = nil, true
	for _, t := range slices.Backward(targets) { // the newest version is preferred
		e.Subprotocols = append(e.Subprotocols, t.Endpoint.Subprotocols...)
	}
	return e
}

// BoundURL is the target's URL with the port that its listener got.
func BoundURL(t *specs.Target, l netem.Listener) string {
	u, _ := url.Parse(t.URL) // it was parsed before
	u.Host = l.Addr().String()
	return u.String()
}

// sniffer gathers a connection's first bytes until they tell the versions apart.
type sniffer struct {
	conn    *netem.Conn
	targets []*specs.Target
	accept  func(*netem.Conn, []*specs.Target) netem.Handler
	opening []byte
}

func (s *sniffer) Receive(data []byte) {
	const enough = 256
	s.opening = append(s.opening, data...)
	var fits []*specs.Target
	var best codec.Confidence
	whole := len(s.opening) >= enough
	for _, t := range s.targets {
		n, err := t.Scheme.Format.Split(s.opening, 0)
		whole = whole || err != nil || n > 0 && n <= len(s.opening)
		if c := t.Scheme.Format.Recognise(codec.Client, s.opening); c > best {
			best, fits = c, []*specs.Target{t}
		} else if c == best {
			fits = append(fits, t)
		}
	}
	if whole || best == codec.Certain {
		s.conn.Adopt(fits[0].Scheme.Format, s.opening, func() netem.Handler { return s.accept(s.conn, fits) })
	}
}

func (*sniffer) Closed(error) {}

// ForGateway is [Listen] for a gateway: it describes one URL's targets, which their reference servers are to serve.
func ForGateway(targets []*specs.Target) gateway.Listener {
	l := gateway.Listener{URL: targets[0].URL, Endpoint: sharedEndpoint(targets)}
	l.Endpoint.Group = targets[0].Group
	for _, t := range targets {
		l.Protocols = append(l.Protocols, gateway.Protocol{Format: t.Scheme.Format, Reference: t.Suite.Reference, Env: *t.Env(nil, nil)})
	}
	l.Sniff = func(c *netem.Conn, choose func(int) netem.Handler) netem.Handler {
		return &sniffer{conn: c, targets: targets, accept: func(_ *netem.Conn, fits []*specs.Target) netem.Handler {
			return choose(slices.Index(targets, fits[0]))
		}}
	}
	return l
}
