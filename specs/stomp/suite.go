// Package stomp holds the suites stomp10, stomp11 and stomp12: their catalogues,
// their monitor, and specs for brokers and for clients.
//
// A requirement has one id in all versions, and a spec is written once. The standard does
// not number its sections, so the files of specs are numbered in the order of 1.2's.
package stomp

import (
	_ "embed"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	material "github.com/mqdrill/mqdrill/internal/vectors/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/secure"
	"github.com/mqdrill/mqdrill/vectors"
)

var (
	//go:embed catalogue10.tsv
	catalogue10 string
	//go:embed catalogue.tsv
	catalogueSince11 string
)

// The suites.
var (
	Suite10 = register(stomp.V10, catalogue10)
	Suite11 = register(stomp.V11, catalogueSince11)
	Suite12 = register(stomp.V12, catalogueSince11)
)

var (
	dsl                               = specs.NewSharedDSL(newSession)
	describe, spec, clientSpec, cites = dsl.Describe, dsl.Spec, dsl.ClientSpec, specs.Cites
)

var (
	queueTemplate = specs.Fixture("stomp_queue", "",
		"a STOMP destination that we may create, with {name} in it, which gives each message to one subscriber; by default /queue/{name}, or on ActiveMQ a temporary queue")
	queueHeaders = specs.Fixture("stomp_queue_headers", "",
		"name:value pairs, with commas between them, to add to each SEND and SUBSCRIBE; by default none, or on RabbitMQ those that make a queue delete itself")
	scratch = specs.Fixture(material.FixtureScratch, "/topic/{name}",
		"a STOMP destination for fuzzing, with {name} in it, that lasts no longer than its connection")
	topicPrefix = specs.Fixture(peers.TopicPrefixKey, "", "what a simulated device puts before a topic to make a STOMP destination, such as /topic/")
	heartBeats  = specs.Feature("stomp_heart_beats", "the STOMP broker agrees to heart-beats")
	redelivery  = specs.Feature("stomp_redelivery", "the STOMP broker gives a lost subscriber's unacknowledged messages to another")
)

func register(v stomp.Version, text string) *specs.Suite {
	catalogue := specs.MustParseCatalogue(linesOf(v, text))
	return applicationSide(v).AddTo(dsl.AddTo(secure.AddCertificateSpecs(specs.Register(&specs.Suite{
		Name: "stomp" + strings.ReplaceAll(string(v), ".", ""), Standard: "STOMP " + string(v), Version: string(v), Catalogue: catalogue,
		Schemes: []specs.Scheme{
			{Name: "stomp", Port: 61613},
			{Name: "stomps", Secure: true, Port: 61614},
			{Name: "stomp+ws", Transport: netem.WebSocket, Port: 80},
			{Name: "stomp+wss", Transport: netem.WebSocket, Secure: true, Port: 443},
		},
		// The frames choose the version. Browsers need one of their offers accepted, so every suite has all three.
		Subprotocols: []string{"v12.stomp", "v11.stomp", "v10.stomp"}, WebSocketPath: "/ws",
		Filler: stomp.EOL.String(), Replay: replays.Protocol(replay),
		Format: v, Vectors: func() []vectors.Vector { return vectors.Plain(material.Golden(v)).All() }, Generator: material.Generator{Version: v},
		Reference: peers.Reference, ReferenceProfile: "credentials: {username: user, password: reference-secret}",
		Settings: []*specs.Setting{queueTemplate, queueHeaders, scratch, topicPrefix, heartBeats, redelivery},
		Actions: []specs.Action{
			{Name: peers.ActionConnect, Help: "connect, and stay connected", Commands: connectThen()},
			{Name: peers.ActionPublish, Help: "send a message", Commands: connectThen(sendCall("text/plain", wideText), sendCall("application/octet-stream", bodyWithNUL))},
			{Name: peers.ActionAcknowledge, Help: "subscribe in a client ack mode, and ACK each message", Commands: connectThen(adapter.Command{Do: adapter.Subscribe, Message: &adapter.Message{Topic: adapterQueue, QoS: 1}})},
			{Name: peers.ActionReject, Help: "subscribe in a client ack mode, and NACK each message"},
			{Name: peers.ActionUnsubscribe, Help: "subscribe, and then unsubscribe"},
			{Name: peers.ActionTransact, Help: "commit one transaction and abort another"},
			{Name: peers.ActionDisconnect, Help: "connect, and then disconnect", Commands: connectThen(adapter.Command{Do: adapter.Disconnect})},
		},
		Hello: func(s *specs.Session) { newSession(s).hello() }, Probe: func(s *specs.Session) { newSession(s).probe() },
		Monitor: newMonitor, Watched: within(catalogue, watched),
		Histories: promises(v).Histories(),
	}))))
}

// linesOf drops the lines of a catalogue that are marked for another version.
func linesOf(v stomp.Version, text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if line = strings.TrimPrefix(line, "["+string(v)+"] "); !strings.HasPrefix(line, "[") {
			kept.WriteString(line)
		}
	}
	return kept.String()
}

// within returns those of the ids that a catalogue has.
func within(c *specs.Catalogue, ids []string) []string {
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool {
		_, ok := c.Lookup(id)
		return !ok
	})
}
