// Package mqtt holds the specs of MQTT 3.1.1 and 5.0, the verbs that they are written in, and the monitor.
//
// Each numbered file is a section of the 5.0 standard. A spec runs in both versions unless it is marked
// In("5") or In("3.1.1"). Where the standards number a rule differently, its ids stand with their suites'
// names, as in "mqtt311:MQTT-4.3.3-2 mqtt5:MQTT-4.3.3-10". The suites themselves are specs/mqtt311 and specs/mqtt5.
package mqtt

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	vecmqtt "github.com/mqdrill/mqdrill/internal/vectors/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/secure"
	"github.com/mqdrill/mqdrill/specs/mqtt/internal/histories"
	"github.com/mqdrill/mqdrill/vectors"
)

// The features that a broker may lack. A 3.1.1 broker shows it only in what it grants to a subscription.
var (
	featureDurable = specs.Feature("durable", "its sessions and retained messages survive a restart")
	featureAccess  = specs.Feature("access_control", "it can tell users apart, and deny them topics")

	featureShared          = specs.Feature("shared_subscriptions", "it has 5.0's shared subscriptions")
	featureSubscriptionIDs = specs.Feature("subscription_identifiers", "it has 5.0's subscription identifiers")
	featureAliases         = specs.Feature("topic_aliases", "it takes 5.0's topic aliases")
	featureEnhancedAuth    = specs.Feature("enhanced_authentication", "it has an Authentication Method of 5.0")
)

var (
	dsl = specs.NewSharedDSL(ownSession)

	describe, spec, clientSpec, cites = dsl.Describe, dsl.Spec, dsl.ClientSpec, specs.Cites
)

var (
	rootWildcard  = specs.Permission("root_wildcard", `we may subscribe to "#", which brings us every client's messages for a moment`)
	devicePayload = specs.Fixture("device_payload", "mqdrill", "a payload that is harmless on the topics that the device subscribes to")
	authMethod    = specs.Fixture("auth_method", "", "SCRAM-SHA-1, SCRAM-SHA-256 or SCRAM-SHA-512, if our user may log in by that Authentication Method")
	resendWatch   = specs.Interval("resend_watch", 3*time.Second, "how long an acknowledgement is withheld to see whether the sender resends")
)

// The actions that client specs ask of a device.
const (
	actConnect      = "connect"
	actSubscribe    = "subscribe"
	actQoS0         = "publish_qos0"
	actQoS1         = "publish_qos1"
	actQoS2         = "publish_qos2"
	actLeave        = "disconnect"
	actRetain       = "publish_retained"
	actAuthenticate = "authenticate"
)

const referenceProfile = `
credentials: {username: tester, password: tester-secret}
features: {durable: true}
fixtures:
  denied_topic: restricted/topic
  second_username: colleague
  second_password: colleague-secret
  root_wildcard: true
`

// subprotocol is MQTT's name in a WebSocket handshake.
const subprotocol = "mqtt"

// Register adds a version's suite, with its specs, to the protocol table.
func Register(v mqtt.Version, catalogue string, headings map[string]string) *specs.Suite {
	suite := &specs.Suite{
		Name: suiteName(v), Version: "3.1.1", Standard: "MQTT " + v.String(), Catalogue: specs.MustParseCatalogue(catalogue), Headings: headings,
		Schemes: []specs.Scheme{
			{Name: "mqtt", Port: 1883},
			{Name: "mqtts", Secure: true, Port: 8883},
			{Name: "mqtt+ws", Transport: netem.WebSocket, Port: 80},
			{Name: "mqtt+wss", Transport: netem.WebSocket, Secure: true, Port: 443},
		},
		Subprotocols: []string{subprotocol}, WebSocketPath: "/mqtt",
		Format: v, Vectors: func() []vectors.Vector { return vectors.Plain(vecmqtt.Golden(v)).All() }, Generator: vecmqtt.Generator{Version: v},
		Stray:     answersNothing,
		Reference: reference.Reference, ReferenceProfile: referenceProfile,
		Settings: []*specs.Setting{
			profiles.FeatureQoS1, profiles.FeatureQoS2, profiles.FeatureRetain, profiles.FeatureWildcards, featureDurable, featureAccess,
			profiles.TopicPrefix, profiles.DeniedTopic, profiles.SecondUsername, profiles.SecondPassword,
			rootWildcard, devicePayload, resendWatch, profiles.KeepAliveGrace,
		},
		Actions: []specs.Action{
			{Name: actConnect, Help: "connect, and stay connected", Commands: connectThen(true)},
			{Name: actSubscribe, Help: "subscribe at QoS 2, and stay connected", Commands: connectThen(false, subscribeCall(commandFilter))},
			{Name: actQoS0, Help: "publish at QoS 0", Commands: connectThen(true, publishCalls(mqtt.QoS0, false)...)},
			{Name: actQoS1, Help: "publish several messages at QoS 1", Commands: connectThen(false, publishCalls(mqtt.QoS1, false)...)},
			{Name: actQoS2, Help: "publish several messages at QoS 2", Commands: connectThen(false, publishCalls(mqtt.QoS2, false)...)},
			{Name: actLeave, Help: "connect, and then disconnect", Commands: connectThen(true, adapter.Command{Do: adapter.Disconnect})},
		},
		Hello:     func(s *specs.Session) { NewSession(s, v).hello() },
		Probe:     func(s *specs.Session) { ownSession(s).probe() },
		Monitor:   func(w *specs.Watch) specs.Monitor { return newMonitor(w, v) },
		Watched:   watched(v),
		Histories: histories.Of(v),
		Replay:    replays.Protocol(Replay),
	}
	if v == mqtt.V5 {
		suite.Version = "5"
		suite.ReferenceProfile += "  auth_method: SCRAM-SHA-256\n"
		suite.Settings = append(suite.Settings, featureShared, featureSubscriptionIDs, featureAliases, featureEnhancedAuth, authMethod)
		suite.Actions = append(suite.Actions,
			specs.Action{Name: actRetain, Help: "publish a retained message", Commands: connectThen(true, publishCalls(mqtt.QoS0, true)...)},
			specs.Action{Name: actAuthenticate, Help: "connect with an Authentication Method"})
		suite.Watched = append(suite.Watched, watched5...)
	}
	suite.Watched = slices.Compact(slices.Sorted(slices.Values(suite.Watched)))
	return applicationSide(v).AddTo(dsl.AddTo(secure.AddCertificateSpecs(specs.Register(suite))))
}

func suiteName(v mqtt.Version) string {
	if v == mqtt.V5 {
		return "mqtt5"
	}
	return "mqtt311"
}
