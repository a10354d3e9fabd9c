package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// The limits of a gateway section. The specs grow with the square of the endpoints.
const (
	maxEndpoints = 16
	maxPayload   = 8 << 20
)

// endpoint is one way into the broker, with what the profile claims of it.
type endpoint struct {
	profiles.GatewayEndpoint
	sim.DeviceTraits
	name   string
	target *specs.Target
}

func names(claims *profiles.GatewayClaims) []string {
	return slices.Sorted(maps.Keys(claims.Endpoints))
}

func readEndpoints(p *profiles.Profile) (all []*endpoint, err error) {
	if n := len(p.Gateway.Endpoints); n < 2 || n > maxEndpoints {
		return nil, fmt.Errorf("gateway.endpoints needs from 2 to %d endpoints, and has %d", maxEndpoints, n)
	}
	if err := checkSize(p.Gateway.MaxPayload); err != nil {
		return nil, fmt.Errorf("gateway: %w", err)
	}
	for _, name := range names(p.Gateway) {
		e := &endpoint{GatewayEndpoint: p.Gateway.Endpoints[name], name: name}
		if err = e.locate(p); err == nil {
			err = e.check()
		}
		if err != nil {
			return nil, fmt.Errorf("the gateway endpoint %.40q: %w", name, err)
		}
		e.MaxPayload = cmp.Or(e.MaxPayload, p.Gateway.MaxPayload)
		all = append(all, e)
	}
	return all, nil
}

// A name goes into spec ids, between hyphens.
var namePattern = regexp.MustCompile(`^[a-z][a-z0-9]{0,19}$`)

// locate finds the endpoint's address, protocol and login.
func (e *endpoint) locate(p *profiles.Profile) error {
	if !namePattern.MatchString(e.name) {
		return errors.New("a name is up to 20 lower-case letters and digits, and starts with a letter")
	}
	url := e.URL.Text
	for _, target := range p.URLs() {
		if url == "" && strings.HasPrefix(strings.ToLower(strings.TrimSpace(target)), e.name+"://") {
			url = target
		}
	}
	if url == "" {
		return fmt.Errorf("give it a url, as none of the profile's targets starts with %s://", e.name)
	}
	// A fixture may change how a device spells its topics, which the endpoint alone is to say.
	plain := *p
	plain.Fixtures, plain.Nodes = nil, nil
	targets, err := protocols.ParseURL(url, &plain)
	if err != nil {
		return err
	}
	t := targets[0]
	if e.Username.Text != "" {
		t.Username, t.Password = e.Username.Text, e.Password.Text
	} else if e.Password.Text != "" {
		return errors.New("a password needs a username")
	}
	if !fits(t.Suite) {
		return fmt.Errorf("%s cannot be an endpoint, as its clients cannot send and receive a payload of our choosing", t.Suite.Standard)
	}
	e.target, e.DeviceTraits = t, t.Suite.Reference.Device
	e.Mountpoint = cmp.Or(e.Mountpoint, t.Suite.Reference.Mountpoint)
	return protocols.Override(targets[:1], e.Settings)
}

// fits reports whether a protocol can be an endpoint. One that rides on another fixes its own topics and payloads, so it needs a bridge.
func fits(protocol *specs.Suite) bool {
	r := protocol.Reference
	return r != nil && r.NewDevice != nil && r.Device.Outside == nil && (len(protocol.Carriers) == 0 || r.Device.Bridge != nil)
}

// check refuses claims that cannot be tested.
func (e *endpoint) check() error {
	standard := e.target.Suite.Standard
	switch _, named := gateways.Mount(e.Mountpoint, e.login("id")); {
	case len(e.QoS) > len(e.modes()):
		return fmt.Errorf("qos has %d entries, and %s has %d ways of sending", len(e.QoS), standard, len(e.modes()))
	case slices.ContainsFunc(e.QoS, func(qos uint8) bool { return qos > 2 }) || !slices.IsSorted(e.QoS):
		return errors.New("qos needs numbers from 0 to 2 that do not fall, such as [0, 1]")
	case !named:
		return errors.New("its mountpoint holds ${username}, so it needs a username that is one plain topic level")
	case strings.Contains(strings.ReplaceAll(e.Mountpoint, "${username}", ""), "${") && !e.ClientIDs:
		return fmt.Errorf("its mountpoint cannot hold a client identifier, as our %s client does not choose one", standard)
	case e.Bridge != nil && e.Prefix.Text+e.Separator.Text != "":
		return fmt.Errorf("%s has no topics, so it takes no prefix or separator", standard)
	}
	return cmp.Or(gateways.CheckMountpoint(e.Mountpoint), checkSize(e.MaxPayload))
}

func checkSize(size int) error {
	if size < 0 || size > maxPayload {
		return fmt.Errorf("max_payload needs a number of bytes up to %d", maxPayload)
	}
	return nil
}

// modes returns the protocol's ways of sending, as the QoS that picks each from a [sim.Device].
func (e *endpoint) modes() (modes []uint8) {
	for qos, name := range e.Modes {
		if name != "" {
			modes = append(modes, uint8(qos))
		}
	}
	return modes
}

// surest returns the surest mode that the profile claims. With no claim it is the least, which every broker has.
func (e *endpoint) surest() uint8 {
	if modes := e.modes(); len(modes) > 0 {
		return modes[max(len(e.QoS)-1, 0)]
	}
	return 0
}

func (e *endpoint) login(clientID string) sim.Login {
	login := sim.Login{ClientID: clientID}
	if e.Passwords {
		login.Username, login.Password = e.target.Username, e.target.Password
	}
	return login
}

// mount returns the mountpoint of one of the endpoint's clients.
func (e *endpoint) mount(clientID string) string {
	mountpoint, _ := gateways.Mount(e.Mountpoint, e.login(clientID))
	return mountpoint
}

// spell returns the endpoint's name for a topic.
func (e *endpoint) spell(topic string) string {
	return e.Prefix.Text + strings.ReplaceAll(topic, "/", cmp.Or(e.Separator.Text, "/"))
}

// meet reports whether clients of two endpoints have a topic in common: one's mountpoint
// lies within the other's. A protocol without topics cannot be led out of its own.
func meet(a, b *endpoint) bool {
	within := func(inner, outer *endpoint) bool {
		return outer.Bridge == nil && strings.HasPrefix(inner.mount("inner"), outer.mount("outer"))
	}
	return within(a, b) || within(b, a)
}
