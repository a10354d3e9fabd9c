// Package lwm2m is the conformance suite for Lightweight M2M 1.0 to 1.2: clients,
// servers and Bootstrap-Servers.
//
// Each file that is named for a section of the 1.0 text, or of Core, holds its specs for all
// versions. verbs*.go have their steps, and monitor.go the rules that traffic alone can show.
// draft.go lists the rules that, after 1.0, only a draft supports.
package lwm2m

import (
	_ "embed"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	material "github.com/mqdrill/mqdrill/internal/vectors/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	coapsuite "github.com/mqdrill/mqdrill/specs/coap"
	"github.com/mqdrill/mqdrill/specs/internal/application"
	"github.com/mqdrill/mqdrill/specs/internal/transmission"
	"github.com/mqdrill/mqdrill/vectors"
)

//go:embed catalogue.tsv
var catalogue string

var (
	hasSend      = specs.Feature("lwm2m_has_send", "uses or accepts LwM2M's Send operation")
	manages      = specs.Feature("lwm2m_manages", "is an LwM2M server that sends each client a Write-Attributes and an Execute when it registers")
	hasBootstrap = specs.Feature("lwm2m_has_bootstrap", "is an LwM2M client that can be bootstrapped")

	endpoint  = specs.Fixture(peers.EndpointKey, "", "the endpoint name that the LwM2M server knows us by, if it takes no other")
	version   = specs.Fixture(material.VersionKey, "", "the newest LwM2M version that the server supports: 1.0, 1.1 or 1.2").Checked(isVersion)
	observed  = specs.Fixture(peers.ObservedKey, "", "two or more paths, separated by spaces, that the LwM2M server observes on each client that registers").Checked(arePaths)
	serverURI = specs.Fixture(peers.URIKey, "", "the URI at which a client that we bootstrap is to register; by default our own address")
	integer   = specs.Fixture("lwm2m_integer", "", "an integer Resource, such as /1/0/5, that we may set to values from 10 to 100").Checked(isInteger)
	creatable = specs.Fixture("lwm2m_creatable", "", "an integer Resource, such as /31024/20/1, of an Object Instance that we may create with that Resource alone").Checked(isInteger)
	firmware  = specs.Fixture("lwm2m_firmware", "", "a file with a firmware package that the device accepts")
	uplink    = specs.Fixture(peers.UplinkKey, peers.DefaultUplink, "the topic beneath which the LwM2M gateway publishes")
	downlink  = specs.Fixture(peers.DownlinkKey, peers.DefaultDownlink, "the topic filter from which the LwM2M gateway takes commands")

	mayWrite     = specs.Permission("lwm2m_allow_writes", "true to let us set attributes on the device, and try Writes, Executes, Creates and Deletes that it must refuse")
	mayChange    = specs.Permission("lwm2m_allow_changes", "true to let us change the device's server settings and statistics, and try to delete its core objects")
	mayReboot    = specs.Permission("lwm2m_allow_reboot", "true to let us reboot the device")
	mayReset     = specs.Permission("lwm2m_allow_factory_reset", "true to let us reset the device to its factory settings")
	mayBootstrap = specs.Permission("lwm2m_allow_bootstrap", "true to let us bootstrap the device, which deletes its accounts and other Object Instances")
	mayUpdate    = specs.Permission("lwm2m_allow_firmware", "true to let us load firmware into the device, and install it")
)

func isVersion(text string) error {
	if !slices.Contains([]lwm2m.Version{lwm2m.V10, lwm2m.V11, lwm2m.V12}, lwm2m.Version(text)) {
		return errors.New("1.0, 1.1 or 1.2")
	}
	return nil
}

func arePaths(text string) error {
	for _, word := range strings.Fields(text) {
		if p, err := lwm2m.ParsePath(word); err != nil || p.Level == lwm2m.RootLevel {
			return errors.New("paths such as /3/0/9, with spaces between them")
		}
	}
	return nil
}

func isInteger(text string) error {
	p, err := lwm2m.ParsePath(text)
	def, known := lwm2m.Core.Resource(p)
	if err != nil || p.Level != lwm2m.ResourceLevel || p.Credentials() || known && (def.Type != lwm2m.Integer || def.Is(lwm2m.Multiple)) {
		return errors.New("the path of a single integer Resource, such as /1/0/5")
	}
	return nil
}

const referenceProfile = `
tls: {psk_identity: password, psk: sesame}
features: {lwm2m_manages: true}
fixtures:
  lwm2m_endpoint: mqdrill-device
  lwm2m_version: "1.2"
  lwm2m_observed: /3/0/9 /3/0/0
  lwm2m_integer: /32769/0/1
  lwm2m_creatable: /32769/20/1
  lwm2m_firmware: firmware.bin
  lwm2m_allow_writes: true
  lwm2m_allow_changes: true
  lwm2m_allow_reboot: true
  lwm2m_allow_factory_reset: true
  lwm2m_allow_bootstrap: true
  lwm2m_allow_firmware: true
`

// Suite is LwM2M's row in the protocol table.
var Suite = specs.Register(&specs.Suite{
	Name: "lwm2m", Standard: "LwM2M 1.0 to 1.2", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{
		{Name: "lwm2m", Transport: netem.UDP, Port: 5683},
		{Name: "lwm2ms", Transport: netem.UDP, Secure: true, Port: 5684},
	},
	Params:   map[string][]string{"role": {"server", "bootstrap"}},
	Carriers: []string{coapsuite.Suite.Name},
	Format:   lwm2m.UDP, Vectors: vectors.Built(material.Golden), Generator: material.Generator{},
	Reference: peers.Reference, ReferenceProfile: referenceProfile, Replay: replays.Protocol(newReplayer),
	Settings: append([]*specs.Setting{
		hasSend, hasBootstrap, manages, endpoint, version, observed, serverURI, integer, creatable, firmware, uplink, downlink,
		mayWrite, mayChange, mayReboot, mayReset, mayBootstrap, mayUpdate,
	}, transmission.Settings...),
	Actions: []specs.Action{
		{Name: peers.Register, Help: "register, and stay", Commands: application.Connect(adapter.Connection{Clean: true, KeepAlive: 30})},
		{Name: peers.Deregister, Help: "register, and shut down in good order a few seconds later"},
		{Name: peers.Bootstrap, Help: "ask to be bootstrapped"},
		{Name: peers.Queue, Help: "register in Queue Mode, sleep, and wake"},
		{Name: peers.Send, Help: "register, and use Send every few seconds"},
	},
	Hello:   func(s *specs.Session) { newSession(s).hello() },
	Probe:   func(s *specs.Session) { newSession(s).probe() },
	Monitor: newMonitor, Watched: watched,
})

var (
	dsl             = specs.NewDSL(Suite, newSession)
	describe, cites = dsl.Describe, specs.Cites
)

// spec adds a spec of a server.
func spec(slug, title string, traits specs.Traits, body func(*session)) {
	serverSpec(slug, title, traits.When("role", "server"), body)
}

// bootstrapServerSpec adds a spec of a Bootstrap-Server.
func bootstrapServerSpec(slug, title string, traits specs.Traits, body func(*session)) {
	serverSpec(slug, title, traits.When("role", "bootstrap"), body)
}

// oneEndpoint reports whether the server knows us by one name only, so that its specs have to take turns.
func oneEndpoint(t *specs.Target) bool { return t.Values.Text(endpoint) != "" || t.Scheme.Secure }

// serverSpec adds a spec of a server in either role.
// Where a later version would leave only the draft to judge by, we speak 1.0 if the server lets us.
func serverSpec(slug, title string, traits specs.Traits, body func(*session)) {
	standIns := draftsOf(traits)
	dsl.Spec(slug, title, traits.Also(standIns...).HoldsIf(peers.EndpointKey, oneEndpoint), func(s *session) {
		s.speak(s.newest())
		if standIns != nil && s.Fact(oldestKey) == "" && s.newest() > lwm2m.V10 {
			s.speak(lwm2m.V10)
			s.tentative = true
		}
		body(s)
	})
}

// clientSpec adds a spec of a client. The reference speaks 1.0 in it if a later version would leave only the draft to judge by.
func clientSpec(slug, title string, traits specs.Traits, body func(*session)) {
	standIns := draftsOf(traits)
	if standIns != nil && traits.Variants == nil {
		traits = traits.Against(peers.Version10)
	}
	dsl.ClientSpec(slug, title, traits.Also(standIns...), body)
}

// session is a run of one LwM2M spec.
type session struct {
	*specs.Session
	parameters coap.Parameters
	model      lwm2m.Model
	ids        *rand.Rand // of messages and tokens

	// spoken is the version of the exchange. It is tentative while a later server has yet to accept 1.0.
	spoken    lwm2m.Version
	tentative bool
}

// speak settles the version of the exchange, and with it whether the draft stands in.
func (s *session) speak(v lwm2m.Version) {
	s.spoken, s.tentative, s.StandIn = v, false, nil
	if v > lwm2m.V10 {
		s.StandIn = draftOf
	}
}

func newSession(s *specs.Session) *session {
	return &session{Session: s, parameters: carrier.ParametersOf(s.Values), model: lwm2m.Core, ids: s.Fresh()}
}

func (s *session) config(h carrier.Handler) carrier.Config {
	return carrier.Config{Rand: s.ids, Parameters: s.parameters, Handler: h}
}

// fixturePath returns a fixture that names an integer Resource, and adds that to the model.
func (s *session) fixturePath(fixture *specs.Setting) lwm2m.Path {
	p, _ := lwm2m.ParsePath(s.Need(fixture)) // checked when the profile was read
	if _, known := s.model[p.Object()]; !known {
		s.model = s.model.With(p.Object(), lwm2m.Object{Resources: map[uint16]lwm2m.Resource{
			p.Resource(): {Type: lwm2m.Integer, Traits: lwm2m.Readable | lwm2m.Writable},
		}})
	}
	return p
}
