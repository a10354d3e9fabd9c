// Package lwm2m is the conformance suite for Lightweight M2M 1.0 to 1.2: clients,
// servers and Bootstrap-Servers.
//
// Files named for a section of the 1.0 text hold its specs, with those of the
// later versions beside them. as_server.go has the verbs with which we drive a
// client, as_client.go those for a server, and monitor.go the rules that traffic alone can show.
// draft.go turns a failure into a warning where, after 1.0, only a draft supports it.
package lwm2m

import (
	_ "embed"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	carrier "github.com/mqdrill/mqdrill/sim/coap"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
	coapsuite "github.com/mqdrill/mqdrill/specs/coap"
	"github.com/mqdrill/mqdrill/specs/replays"
	"github.com/mqdrill/mqdrill/vectors"
	material "github.com/mqdrill/mqdrill/vectors/lwm2m"
)

//go:embed catalogue.tsv
var catalogue string

var (
	hasSend      = specs.Feature("lwm2m_has_send", "uses or accepts LwM2M's Send operation")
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
fixtures:
  lwm2m_endpoint: mqdrill-device
  lwm2m_version: "1.2"
  lwm2m_observed: /3/0/9 /3/0/0
  lwm2m_integer: /32769/0/1
  lwm2m_creatable: /32769/20/1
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
	Format:   lwm2m.UDP, Vectors: vectors.Plain(material.Golden()), Generator: material.Generator{},
	Reference: peers.Reference, ReferenceProfile: referenceProfile, Replay: replays.Protocol(Replay),
	Settings: append([]*specs.Setting{
		hasSend, hasBootstrap, endpoint, version, observed, serverURI, integer, creatable, firmware, uplink, downlink,
		mayWrite, mayChange, mayReboot, mayReset, mayBootstrap, mayUpdate,
	}, coapsuite.TransmissionSettings...),
	Actions: []specs.Action{
		{Name: peers.Register, Help: "register, and stay"},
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
	dsl      = specs.NewDSL(Suite, newSession)
	Describe = dsl.Describe
	cites    = specs.Cites
)

// ServerSpec adds a spec of a server.
func ServerSpec(slug, title string, traits specs.Traits, body func(*Session)) {
	asClient("server", "server/"+slug, title, traits, body)
}

// BootstrapSpec adds a spec of a Bootstrap-Server.
func BootstrapSpec(slug, title string, traits specs.Traits, body func(*Session)) {
	asClient("bootstrap", "bootstrap-server/"+slug, title, traits, body)
}

// DeviceSpec adds a spec of a client that starts once the client has registered.
func DeviceSpec(slug, title string, traits specs.Traits, body func(*Session, *Device)) {
	ClientSpec("client/"+slug, title, traits, func(s *Session) { body(s, s.Registered()) })
}

// oma names cases of OMA's interoperability test specification.
func oma(numbers ...int) []string {
	cases := make([]string, len(numbers))
	for i, n := range numbers {
		cases[i] = fmt.Sprint("LightweightM2M-1.0-int-", n)
	}
	return cases
}

// Identifiers that no device has: the last of the ranges for Objects, and for private Resources.
const noObject, noInstance, noResource = 42799, 65000, 32767

// Session is a run of one LwM2M spec.
type Session struct {
	*specs.Session
	parameters coap.Parameters
	model      lwm2m.Model
	ids        *rand.Rand // of messages and tokens

	focus []string // the requirements being judged
	// spoken is the version of the exchange. It is tentative while a later server has yet to accept 1.0.
	spoken    lwm2m.Version
	tentative bool
}

func newSession(s *specs.Session) *Session {
	return &Session{Session: s, parameters: carrier.ParametersOf(s.Values), model: lwm2m.Core, ids: s.Fresh()}
}

func (s *Session) config(h carrier.Handler) carrier.Config {
	return carrier.Config{Rand: s.ids, Parameters: s.parameters, Handler: h}
}

// fixturePath returns a fixture that names an integer Resource, and adds that to the model.
func (s *Session) fixturePath(fixture *specs.Setting) lwm2m.Path {
	p, _ := lwm2m.ParsePath(s.Need(fixture)) // checked when the profile was read
	if _, known := s.model[p.Object()]; !known {
		s.model = s.model.With(p.Object(), lwm2m.Object{Resources: map[uint16]lwm2m.Resource{
			p.Resource(): {Type: lwm2m.Integer, Traits: lwm2m.Readable | lwm2m.Writable},
		}})
	}
	return p
}

// reply is how a request ended.
type reply struct {
	coap.Message
	err error
	at  time.Duration
}

func (r reply) is(codes ...coap.Code) bool { return r.err == nil && slices.Contains(codes, r.Code) }

func (r reply) refused() bool { return r.err == nil && r.Code.IsError() }

func (r reply) String() string {
	if r.err != nil {
		return r.err.Error()
	}
	return r.Code.String()
}

// exchange makes a request, and waits for its end.
func (s *Session) exchange(e *carrier.Endpoint, m coap.Message, wait func(time.Duration, func() bool) bool) reply {
	var r *reply
	call := e.Request(m, func(m coap.Message, err error) { r = &reply{m, err, s.Now()} })
	const bytesPerSecond = 256 // at least, for a body in blocks
	if !wait(s.Patience()+time.Duration(len(m.Payload)/bytesPerSecond)*time.Second, func() bool { return r != nil }) {
		call.Cancel()
		return reply{err: carrier.ErrTimeout}
	}
	return *r
}

// want fails the spec unless a reply has one of the codes. Core asks only for a success,
// so after 1.0 which one it is is left to the monitor's warning.
func (s *Session) want(r reply, codes ...coap.Code) reply {
	if s.spoken > lwm2m.V10 && r.err == nil && r.Code.IsSuccess() && codes[0].IsSuccess() &&
		!slices.ContainsFunc(s.focus, func(id string) bool { return draftOf(id) != "" || id == ruleDraftCodes }) {
		return r
	}
	var names []string
	for _, c := range codes {
		names = append(names, c.String())
	}
	s.Require(r.is(codes...), strings.Join(names, " or "), "%v", r)
	return r
}

// given ends the spec without a verdict unless a step that only prepares has succeeded.
func (s *Session) given(r reply, what string) reply {
	if r.err != nil || !r.Code.IsSuccess() {
		s.Inconclusive("could not %s: %v", what, r)
	}
	return r
}

// sighting is a message at our socket.
type sighting struct {
	coap.Message
	at time.Duration
}

// seen returns the messages of a side that match, those that a fault of ours then dropped included.
func (s *Session) seen(from codec.Side, match func(*coap.Message) bool) (all []sighting) {
	for _, e := range s.Events() {
		if e.Kind != netem.Packet || e.From != from {
			continue
		}
		if m, err := coap.UDP.Parse(e.Data); err == nil && match(&m) {
			all = append(all, sighting{m, e.At})
		}
	}
	return all
}

// aim picks a side's requests of one operation.
func aim(from codec.Side, op lwm2m.Operation) netem.Aim {
	return netem.From(from, "").Where(func(packet []byte) bool {
		m, err := coap.UDP.Parse(packet)
		return err == nil && lwm2m.Classify(from, &m).Op == op
	})
}
