// Package mqttsn is the conformance suite of MQTT-SN 1.2, for gateways and clients.
package mqttsn

import (
	_ "embed" // the catalogue
	"errors"
	"fmt"
	"net/netip"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	golden "github.com/mqdrill/mqdrill/internal/vectors/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/vectors"
)

//go:embed catalogue.tsv
var catalogue string

var (
	wills       = specs.Feature("wills", "it accepts a CONNECT with a will")
	willUpdates = specs.Feature("will_updates", "it accepts WILLTOPICUPD and WILLMSGUPD")
	sleeping    = specs.Feature("sleeping_clients", "it lets clients sleep")
	minusOne    = specs.Feature("qos_minus1", "it passes on messages at QoS -1")
	forwarders  = specs.Feature("forwarders", "it serves clients behind a forwarder")
	discovery   = specs.Feature("unicast_discovery", "it answers SEARCHGW to the sender's own address")
	multicast   = specs.Feature("multicast", "it answers a SEARCHGW that is sent to its group")

	predefinedTopics = specs.Fixture(sn.PredefinedKey, "", "its predefined topics, as in 1=plant/alarm, 2=plant/time; we publish on the first").
				Checked(func(list string) error { _, err := sn.ParsePredefined(list); return err })
	shortTopic = specs.Fixture("short_topic", "", "a topic name of two octets on which we may publish").Checked(func(name string) error {
		if name != "" && (len(name) != 2 || sn.HasWildcard(name)) {
			return errors.New("two octets, and no wildcard")
		}
		return nil
	})

	clientIDCount  = specs.Fixture("client_ids", "27", "how many client ids a run may use; with more, more specs run at once").Between(smallestPool+longIDs, 1000)
	clientIDPrefix = specs.Fixture("client_id_prefix", "", "the start of our client ids, for a gateway that never forgets one; by default each run has its own").
			Checked(func(prefix string) error {
			if len(prefix) > longestPrefix {
				return fmt.Errorf("at most %d characters", longestPrefix)
			}
			return nil
		})

	retryTime     = specs.Interval(reference.RetryKey, reference.DefaultRetry, "Tretry: the longest that it waits before it retransmits")
	retryCount    = specs.Number("mqttsn_retries", 5, "Nretry: how often the client retransmits before it gives up").Between(1, 100)
	advertiseTime = specs.Interval("mqttsn_advertise", 0, "TADV: the time between a gateway's ADVERTISE messages")
	waitTime      = specs.Interval("mqttsn_wait", time.Second, "Twait: the least that the client waits when the gateway is congested")
)

const referenceProfile = `
features: {qos_minus1: true, forwarders: true, unicast_discovery: true, multicast: true}
fixtures: {short_topic: t1, predefined_topics: 9=mqdrill/predefined}
timing: {mqttsn_retry: 10s, mqttsn_retries: 5, mqttsn_advertise: 16m}
`

// Suite is MQTT-SN's row of the protocol table. The standard names no port; these are MQTT's, as is customary.
var Suite = specs.Register(&specs.Suite{
	Name: "mqttsn", Standard: "MQTT-SN 1.2", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{
		{Name: "mqttsn", Transport: netem.UDP, Port: 1883, Groups: []netip.Addr{netip.MustParseAddr("225.1.1.1")}}, // Eclipse Paho's
		{Name: "mqttsns", Transport: netem.UDP, Secure: true, Port: 8883},
	},
	Format: sn.Format{}, Vectors: vectors.Built(golden.Golden), Generator: golden.Generator{},
	Reference: reference.Reference, ReferenceProfile: referenceProfile,
	Settings: []*specs.Setting{
		profiles.FeatureQoS1, profiles.FeatureQoS2, profiles.FeatureRetain, profiles.FeatureWildcards, wills, willUpdates, sleeping, minusOne, forwarders, discovery, multicast,
		profiles.TopicPrefix, predefinedTopics, shortTopic, clientIDCount, clientIDPrefix, profiles.KeepAliveGrace, retryTime, retryCount, waitTime, advertiseTime,
	},
	Actions: []specs.Action{
		{Name: connects, Help: "connect, and stay connected", Commands: connectThen()},
		{Name: connectsWithWill, Help: "connect with a will"},
		{Name: subscribes, Help: "subscribe at QoS 2, and stay connected", Commands: connectThen(subscribeCalls...)},
		{Name: publishesQoS0, Help: "publish at QoS 0", Commands: connectThen(publishCalls(0)...)},
		{Name: publishesQoS1, Help: "publish several messages at QoS 1", Commands: connectThen(publishCalls(1)...)},
		{Name: publishesQoS2, Help: "publish several messages at QoS 2", Commands: connectThen(publishCalls(2)...)},
		{Name: publishesQoSMinus1, Help: "publish at QoS -1"},
		{Name: sleeps, Help: "connect, go to sleep, and wake to fetch its messages", Commands: connectThen(subscribeCalls[0], sleepCall)},
		{Name: searches, Help: "search for a gateway, at our address or in our group, and stay connected to it"},
		{Name: disconnects, Help: "connect, and then disconnect", Commands: connectThen(adapter.Command{Do: adapter.Disconnect})},
	},
	Hello: hello, Probe: probe, MostAtOnce: mostSpecs, Replay: replays.Protocol(newReplayer), Monitor: newMonitor, Watched: watched,
	Histories: newHistories(),
})

var (
	dsl                               = specs.NewDSL(Suite, newSession)
	describe, spec, clientSpec, cites = dsl.Describe, dsl.Spec, dsl.ClientSpec, specs.Cites
)
