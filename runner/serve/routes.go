package serve

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/runner/internal/httpapi"
)

// GatewayState is a gateway as the API shows it. Secrets are null.
type GatewayState struct {
	Gateway
	Connections int             `json:"connections"`
	Clients     int             `json:"clients"`
	Counts      gateways.Counts `json:"counts"`
}

func (s *Service) routes() *http.ServeMux {
	const one, client = " /v1/gateways/{gateway}", " /v1/gateways/{gateway}/clients/{client}"
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.Handler{
		"GET /metrics":      s.metrics(),
		"GET /v1/gateways":  call(s, s.listGateways),
		"POST /v1/gateways": call(s, s.addGateway),

		"GET" + one:                              change(s, func(*http.Request, *gateways.Gateway, none) error { return nil }),
		"DELETE" + one:                           onGateway(s, s.removeGateway),
		"POST" + one + "/start":                  change(s, func(_ *http.Request, g *gateways.Gateway, _ none) error { return g.Start() }),
		"POST" + one + "/stop":                   change(s, func(_ *http.Request, g *gateways.Gateway, _ none) error { g.Stop(); return nil }),
		"PUT" + one + "/listeners/{listener}":    change(s, s.putListener),
		"DELETE" + one + "/listeners/{listener}": change(s, s.removeListener),
		"PUT" + one + "/authenticators":          change(s, s.putAuthenticators),
		"PUT" + one + "/limits":                  change(s, s.putLimits),
		"PUT" + one + "/faults":                  change(s, s.putFaults),
		"GET" + one + "/clients":                 onGateway(s, listClients),

		"GET" + client:                       onClient(s, func(_ *http.Request, c *gateways.Client, _ none) (httpapi.ClientState, error) { return stateOf(c), nil }),
		"DELETE" + client:                    onClient(s, func(_ *http.Request, c *gateways.Client, _ none) (none, error) { c.Kick(); return none{}, nil }),
		"POST" + client + "/subscriptions":   onClient(s, subscribe),
		"DELETE" + client + "/subscriptions": onClient(s, unsubscribe),
	} {
		mux.Handle(pattern, handler)
	}
	return mux
}

func onGateway[In, Out any](s *Service, f func(*http.Request, *gateways.Gateway, In) (Out, error)) http.Handler {
	return call(s, func(r *http.Request, in In) (out Out, err error) {
		g := s.server.Gateway(r.PathValue("gateway"))
		if g == nil {
			return out, notFound("gateway", r.PathValue("gateway"))
		}
		return f(r, g, in)
	})
}

// change is a call that answers with the gateway as it then is.
func change[In any](s *Service, f func(*http.Request, *gateways.Gateway, In) error) http.Handler {
	return onGateway(s, func(r *http.Request, g *gateways.Gateway, in In) (GatewayState, error) {
		err := f(r, g, in)
		return s.state(g), err
	})
}

func onClient[In, Out any](s *Service, f func(*http.Request, *gateways.Client, In) (Out, error)) http.Handler {
	return onGateway(s, func(r *http.Request, g *gateways.Gateway, in In) (out Out, err error) {
		c := g.Client(r.PathValue("client"))
		if c == nil {
			return out, notFound("client", r.PathValue("client"))
		}
		return f(r, c, in)
	})
}

// record returns what is known of a gateway's configuration. A program may have added it by itself.
func (s *Service) record(g *gateways.Gateway) *record {
	if s.records[g] == nil {
		s.records[g] = &record{Gateway: Gateway{Standalone: g.Standalone()}, protocol: "a protocol of its own"}
	}
	return s.records[g]
}

func (s *Service) state(g *gateways.Gateway) GatewayState {
	r := s.record(g)
	state := GatewayState{Gateway: r.Gateway, Connections: g.Connections(), Clients: g.ClientCount(), Counts: g.Counts}
	state.Name, state.Stopped, state.Listeners = Text(g.Name()), !g.Running(), []Listener{}
	state.Mountpoint, state.Settings = Text(g.Mountpoint()), shown(r.Settings)
	for _, l := range g.Listeners() {
		state.Listeners = append(state.Listeners, Listener{Name: Text(l.Name), URL: Text(l.URL)})
	}
	return state
}

func (s *Service) listGateways(*http.Request, none) ([]GatewayState, error) {
	states := []GatewayState{}
	for _, g := range s.server.Gateways() {
		states = append(states, s.state(g))
	}
	return states, nil
}

func (s *Service) addGateway(_ *http.Request, config Gateway) (GatewayState, error) {
	g, err := s.configure(config)
	if err != nil {
		return GatewayState{}, err
	}
	return s.state(g), nil
}

func (s *Service) removeGateway(_ *http.Request, g *gateways.Gateway, _ none) (none, error) {
	s.server.Remove(g)
	delete(s.records, g)
	return none{}, nil
}

func (s *Service) putListener(r *http.Request, g *gateways.Gateway, config Listener) error {
	name := Text(r.PathValue("listener"))
	if config.Name = cmp.Or(config.Name, name); config.Name != name {
		return errors.New("the body and the path name different listeners")
	}
	l, err := s.listener(s.record(g), config)
	if err == nil {
		_, err = g.Listen(l)
	}
	return err
}

func (s *Service) removeListener(r *http.Request, g *gateways.Gateway, _ none) error {
	l := g.Listener(r.PathValue("listener"))
	if l == nil {
		return notFound("listener", r.PathValue("listener"))
	}
	g.Unlisten(l)
	return nil
}

func (s *Service) putAuthenticators(_ *http.Request, g *gateways.Gateway, config []Authenticator) error {
	chain, err := resolveChain(config)
	if err != nil {
		return err
	}
	if err = g.SetAuthenticators(chain); err == nil {
		s.record(g).Authenticators = config
	}
	return err
}

func (s *Service) putLimits(_ *http.Request, g *gateways.Gateway, config Limits) error {
	limits, err := config.resolve()
	if err != nil {
		return err
	}
	if err = g.SetLimits(limits); err == nil {
		s.record(g).Limits = config
	}
	return err
}

func (s *Service) putFaults(_ *http.Request, g *gateways.Gateway, config Faults) error {
	faults, err := config.resolve()
	if err == nil {
		g.SetFaults(faults)
		s.record(g).Faults = config
	}
	return err
}

func stateOf(c *gateways.Client) httpapi.ClientState {
	return httpapi.ClientState{
		ClientID: c.ID, Username: c.Username, Address: c.Address, Mountpoint: c.Mountpoint, Connected: c.Connected(),
		Since: c.Since.UTC(), Subscriptions: c.Subscriptions(), Counts: c.Counts,
	}
}

func listClients(r *http.Request, g *gateways.Gateway, _ none) (httpapi.ClientPage, error) {
	page, query := httpapi.ClientPage{Clients: []httpapi.ClientState{}}, r.URL.Query()
	limit, _ := strconv.Atoi(cmp.Or(query.Get("limit"), strconv.Itoa(httpapi.MaxPage)))
	if limit < 1 || limit > httpapi.MaxPage {
		return page, fmt.Errorf("limit is from 1 to %d", httpapi.MaxPage)
	}
	after := query.Get("after")
	clients := slices.DeleteFunc(g.Clients(), func(c *gateways.Client) bool { return c.ID <= after })
	if len(clients) > limit {
		clients, page.Next = clients[:limit], clients[limit-1].ID
	}
	for _, c := range clients {
		page.Clients = append(page.Clients, stateOf(c))
	}
	return page, nil
}

func subscribe(_ *http.Request, c *gateways.Client, s gateways.Subscription) (httpapi.ClientState, error) {
	err := c.Subscribe(s)
	return stateOf(c), err
}

func unsubscribe(r *http.Request, c *gateways.Client, _ none) (httpapi.ClientState, error) {
	if filter := r.URL.Query().Get("filter"); !c.Unsubscribe(filter) {
		return httpapi.ClientState{}, notFound("subscription", filter)
	}
	return stateOf(c), nil
}
