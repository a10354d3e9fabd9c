package gateways

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/hosted"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// BoundListener is a gateway's listener. Once it has a port it keeps it, and its URL and Endpoint name it.
type BoundListener struct {
	gateway.Listener
	gateway *Gateway
	servers []sim.Server // one for each protocol
	socket  netem.Listener
}

// Listeners returns the gateway's listeners.
func (g *Gateway) Listeners() (all []gateway.Listener) {
	for _, l := range g.listeners {
		all = append(all, l.Listener)
	}
	return all
}

// Listener returns the listener of that name, or nil.
func (g *Gateway) Listener(name string) *BoundListener {
	if i := slices.IndexFunc(g.listeners, func(l *BoundListener) bool { return l.Name == name }); i >= 0 {
		return g.listeners[i]
	}
	return nil
}

// Listen adds a listener, or replaces the one of the same name and closes its connections.
// If the new one cannot be bound, the old one is bound again.
func (g *Gateway) Listen(config gateway.Listener) (*BoundListener, error) {
	for n := 1; config.Name == ""; n++ {
		if name := strconv.Itoa(n); g.Listener(name) == nil {
			config.Name = name
		}
	}
	if err := checkName(config.Name); err != nil {
		return nil, err
	}
	if len(config.Protocols) == 0 || len(config.Protocols) > 1 && config.Sniff == nil {
		return nil, errors.New("a listener needs one protocol, or several and Sniff")
	}
	l := &BoundListener{Listener: config, gateway: g}
	for _, p := range config.Protocols {
		server := g.serverOf(p)
		if own, ok := server.(hosted.Listener); ok {
			own.Listening(&l.Endpoint)
		}
		l.servers = append(l.servers, server)
	}
	old := g.Listener(l.Name)
	if g.running {
		if err := l.takeOver(old); err != nil {
			return nil, err
		}
	}
	if i := slices.Index(g.listeners, old); i >= 0 {
		g.listeners[i] = l
	} else {
		g.listeners = append(g.listeners, l)
	}
	return l, nil
}

// takeOver binds l in place of old, which may be nil. Old's clients are disturbed only if l works.
func (l *BoundListener) takeOver(old *BoundListener) error {
	err := l.bind()
	if old == nil {
		return err
	}
	if errors.Is(err, syscall.EADDRINUSE) && l.port() == old.port() {
		old.unbind()
		if err = l.bind(); err != nil {
			return errors.Join(err, old.bind())
		}
	}
	if err == nil {
		old.unbind()
	}
	return err
}

func (l *BoundListener) port() string {
	return l.Endpoint.Address[strings.LastIndex(l.Endpoint.Address, ":")+1:]
}

// Unlisten removes a listener and closes its connections.
func (g *Gateway) Unlisten(l *BoundListener) {
	l.unbind()
	g.listeners = slices.DeleteFunc(slices.Clone(g.listeners), func(other *BoundListener) bool { return other == l })
}

func (l *BoundListener) bind() error {
	var format codec.Format
	if len(l.Protocols) == 1 {
		format = l.Protocols[0].Format
	}
	e := l.Endpoint
	e.Handshakes = l.gateway.impairHandshake
	socket, err := l.gateway.server.network.Listen(e, format, l.accept)
	if err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(l.URL, l.Name), err)
	}
	l.socket, l.Endpoint.Address = socket, socket.Addr().String()
	if u, err := url.Parse(l.URL); err == nil && u.Host != "" {
		u.Host = l.Endpoint.Address
		l.URL = u.String()
	}
	return nil
}

func (l *BoundListener) unbind() {
	if l.socket == nil {
		return
	}
	for _, c := range l.gateway.connections() {
		if c.listener == l {
			c.Close()
		}
	}
	l.socket.Close()
	l.socket = nil
}
