// Package mqtt holds what the suites of MQTT 3.1.1 and 5.0 have in common: the
// verbs that specs are written in, the monitor, and the chapters of specs that
// apply to both. Each suite lists those chapters under its own standard's headings.
package mqtt

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	simmqtt "github.com/mqdrill/mqdrill/sim/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/replays"
	"github.com/mqdrill/mqdrill/vectors"
	vecmqtt "github.com/mqdrill/mqdrill/vectors/mqtt"
)

// Rules names requirements by their numbers in both standards: those of 3.1.1,
// a bar, and those of 5.0, as in "3.1.2-4 | 3.1.2-5 3.1.2-23". Either side may be
// empty. Without a bar the numbers are the same in both.
type Rules string

// In returns the ids that the rules have in one version.
func (r Rules) In(v mqtt.Version) []string {
	numbers, v5, differ := strings.Cut(string(r), "|")
	if differ && v == mqtt.V5 {
		numbers = v5
	}
	ids := strings.Fields(numbers)
	for i := range ids {
		ids[i] = "MQTT-" + ids[i]
	}
	return ids
}

// The features that a broker may lack. A 3.1.1 broker shows it only in what it grants to a subscription.
var (
	FeatureQoS1      = specs.Feature("qos1", "it delivers messages at QoS 1")
	FeatureQoS2      = specs.Feature("qos2", "it delivers messages at QoS 2")
	FeatureRetain    = specs.Feature("retain", "it keeps retained messages; only a 5.0 broker may lack this")
	FeatureWildcards = specs.Feature("wildcards", "it takes filters with + and #")
	FeatureDurable   = specs.Feature("durable", "its sessions and retained messages survive a restart")
	FeatureAccess    = specs.Feature("access_control", "it can tell users apart, and deny them topics")
)

var (
	rootWildcard  = specs.Permission("root_wildcard", `we may subscribe to "#", which brings us every client's messages for a moment`)
	devicePayload = specs.Fixture("device_payload", "mqdrill", "a payload that is harmless on the topics that the device subscribes to")
	resendWatch   = specs.Interval("resend_watch", 3*time.Second, "how long an acknowledgement is withheld to see whether the sender resends")
)

// The actions that client specs ask of a device.
const (
	ActConnect   = "connect"
	ActSubscribe = "subscribe"
	ActQoS0      = "publish_qos0"
	ActQoS1      = "publish_qos1"
	ActQoS2      = "publish_qos2"
	ActLeave     = "disconnect"
)

var actions = []specs.Action{
	{Name: ActConnect, Help: "connect, and stay connected"},
	{Name: ActSubscribe, Help: "subscribe at QoS 2, and stay connected"},
	{Name: ActQoS0, Help: "publish at QoS 0"},
	{Name: ActQoS1, Help: "publish several messages at QoS 1"},
	{Name: ActQoS2, Help: "publish several messages at QoS 2"},
	{Name: ActLeave, Help: "connect, and then disconnect"},
}

const referenceProfile = `
credentials: {username: tester, password: tester-secret}
features: {durable: true}
fixtures:
  denied_topic: restricted/topic
  second_username: colleague
  second_password: colleague-secret
  root_wildcard: true
`

// Extension is what one version adds to the shared suite.
type Extension struct {
	// Rules, if set, returns what else watches a flow. That sees each legal packet
	// after the shared rules have, and the flow's other events with a nil packet.
	// The packet is borrowed.
	Rules   func(*Flow) func(*netem.Event, mqtt.Packet)
	Watched []string

	Settings []*specs.Setting
	// Profile is added to the reference's profile, whose last section is its fixtures.
	Profile string
	// Learn, if set, reads the CONNACK of the hello.
	Learn func(*Session, *mqtt.Connack)
}

// Book is one version's suite, with the words that add specs to it.
type Book struct {
	*specs.DSL[*Session]
	Suite *specs.Suite
	V     mqtt.Version
}

// Schemes are MQTT's URL schemes.
var Schemes = []specs.Scheme{
	{Name: "mqtt", Port: 1883},
	{Name: "mqtts", Secure: true, Port: 8883},
	{Name: "mqtt+ws", Transport: netem.WebSocket, Port: 80},
	{Name: "mqtt+wss", Transport: netem.WebSocket, Secure: true, Port: 443},
}

// subprotocol is MQTT's name in a WebSocket handshake.
const subprotocol = "mqtt"

// NewBook registers the suite of a version, as yet without specs.
func NewBook(v mqtt.Version, catalogue string, ext Extension) *Book {
	suite := &specs.Suite{
		Name: "mqtt311", Version: "3.1.1", Standard: "MQTT " + v.String(), Catalogue: specs.MustParseCatalogue(catalogue),
		Schemes: slices.Clone(Schemes), Subprotocols: []string{subprotocol}, WebSocketPath: "/mqtt",
		Format: v, Vectors: vectors.Plain(vecmqtt.Golden(v)), Generator: vecmqtt.Generator{Version: v},
		Stray:     answersNothing,
		Reference: simmqtt.Reference, ReferenceProfile: referenceProfile + ext.Profile,
		Settings: append([]*specs.Setting{
			FeatureQoS1, FeatureQoS2, FeatureRetain, FeatureWildcards, FeatureDurable, FeatureAccess,
			specs.TopicPrefix, specs.DeniedTopic, specs.SecondUsername, specs.SecondPassword,
			rootWildcard, devicePayload, resendWatch,
		}, ext.Settings...),
		Actions: slices.Clone(actions),
		Hello:   func(s *specs.Session) { NewSession(s, v).hello(ext) },
		Probe:   func(s *specs.Session) { ownSession(s, v).probe(ext) },
		Monitor: func(w *specs.Watch) specs.Monitor { return newMonitor(w, v, ext) },
		Watched: append(watched(v), ext.Watched...),
		Replay:  replays.Protocol(Replay),
	}
	if v == mqtt.V5 {
		suite.Name, suite.Version = "mqtt5", "5"
	}
	slices.Sort(suite.Watched)
	suite.Watched = slices.Compact(suite.Watched)
	return &Book{DSL: specs.NewDSL(specs.Register(suite), func(s *specs.Session) *Session { return ownSession(s, v) }), Suite: suite, V: v}
}

// Chapter adds groups of specs under one of the standard's headings. It returns true, like Describe.
func (b *Book) Chapter(heading string, groups ...func(*Book)) bool {
	return b.Describe(heading, func() {
		for _, add := range groups {
			add(b)
		}
	})
}

// Cites is [specs.Cites] with the book's own ids for the rules.
func (b *Book) Cites(r Rules) specs.Traits { return specs.Cites(r.In(b.V)...) }

// Spec adds a spec of a broker, unless it cites nothing in this version.
func (b *Book) Spec(slug, title string, traits specs.Traits, body func(*Session)) {
	if len(traits.Cited) > 0 {
		b.DSL.Spec(slug, title, traits, body)
	}
}

// ClientSpec is [Book.Spec] for a device.
func (b *Book) ClientSpec(slug, title string, traits specs.Traits, body func(*Session)) {
	if len(traits.Cited) > 0 {
		b.DSL.ClientSpec("client/"+slug, title, traits, body)
	}
}
