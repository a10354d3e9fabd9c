// Package sparkplug is the suite of Sparkplug B 3.0. It judges edge nodes and
// host applications that connect to us, and brokers as compliant and as aware.
//
// The standard says most things in several chapters. Each check is one
// [rules.Rule], and judges all the ids that say it.
package sparkplug

import (
	_ "embed" // the catalogue
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	simsparkplug "github.com/mqdrill/mqdrill/internal/sim/sparkplug"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	vecsparkplug "github.com/mqdrill/mqdrill/internal/vectors/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
	verbs "github.com/mqdrill/mqdrill/specs/mqtt"
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
	"github.com/mqdrill/mqdrill/vectors"
)

//go:embed catalogue.tsv
var catalogue string

var (
	featureAware   = specs.Feature("aware", "the broker is Sparkplug aware: it stores births under $sparkplug/certificates")
	featureDevices = specs.Feature("devices", "the edge node has devices")
	featureWrites  = specs.Feature("writes", "the edge node's metrics can be written to, or the host writes to them")

	primaryHost  = specs.Fixture("primary_host", "", "the id of the primary host application that the edge node is set to wait for")
	nodeMetric   = specs.Fixture("node_metric", "", "a Boolean or integer metric of the edge node that we may write to")
	deviceMetric = specs.Fixture("device_metric", "", "the same of one of its devices, as device/metric")
	groupID      = specs.Fixture("group_id", "mqdrill", "the group of the edge nodes that we play")
	bdSeqWrap    = specs.Permission("bdseq_wrap", "we may cut the edge node's connection up to 256 times, to see bdSeq wrap")
	startsFresh  = specs.Permission("starts_fresh", "the edge node starts each spec as new, and remembers no bdSeq")
	fuzzBirths   = specs.Permission(vecsparkplug.Births, "the fuzzer may publish births, which an aware broker keeps")

	clockSkew      = specs.Interval("clock_skew", time.Minute, "how far the target's clock may be from ours")
	reorderTimeout = specs.Interval("reorder_timeout", 2*time.Second, "the host's reorder timeout; its specs run only if the profile gives it")
)

// The actions that specs ask of an edge node or a host.
const (
	actConnect      = "connect"
	actLeave        = "disconnect"
	actReport       = "report_data"
	actStream       = "stream"
	actLoseDevice   = "lose_device"
	actCommand      = "command"
	actConnectTwice = "connect_twice"
)

// Suite is Sparkplug B 3.0.
var Suite = specs.Register(&specs.Suite{
	Name: "sparkplug", Standard: "Sparkplug B 3.0", Catalogue: specs.MustParseCatalogue(catalogue),
	Schemes: []specs.Scheme{{Name: "sparkplug", Port: 1883}, {Name: "sparkplugs", Secure: true, Port: 8883}},
	// role is what connects to us. mqtt is the version that we speak to a broker; a client picks its own.
	Params:   map[string][]string{"role": {"edge", "host"}, "mqtt": {"3.1.1", "5"}},
	Carriers: []string{"mqtt311", "mqtt5"},
	Format:   rules.Format, Vectors: vectors.Built(vecsparkplug.Golden), Generator: vecsparkplug.Generator{},
	// MQTT's replay moves every topic out of the namespace, so that no live host or node acts on it.
	Replay:    replays.Protocol(verbs.Replay),
	Reference: simsparkplug.Reference,
	ReferenceProfile: `
features: {aware: true, devices: true, writes: true}
fixtures: {primary_host: scada, node_metric: Setpoint, device_metric: press/Enabled, bdseq_wrap: true, starts_fresh: true}
timing: {reorder_timeout: 3s}
`,
	Settings: []*specs.Setting{
		featureAware, featureDevices, featureWrites, primaryHost, nodeMetric, deviceMetric, groupID, bdSeqWrap, startsFresh, fuzzBirths, clockSkew, reorderTimeout,
		profiles.FeatureQoS1, profiles.FeatureQoS2, profiles.FeatureRetain, profiles.FeatureWildcards, profiles.TopicPrefix,
	},
	Actions: []specs.Action{
		{Name: actConnect, Help: "connect, and stay connected", Commands: application.Connect(adapter.Connection{Clean: true, KeepAlive: 30})},
		{Name: actReport, Help: "report a change, of its own and of a device"},
		{Name: actStream, Help: "publish 256 messages of data"},
		{Name: actLoseDevice, Help: "lose one of its devices"},
		{Name: actCommand, Help: `write to the metric "Setpoint" of the edge node "node" and of its device "device"`},
		{Name: actConnectTwice, Help: "connect twice, as to two servers"},
		{Name: actLeave, Help: "connect, and then disconnect"},
	},
	Hello: hello, Probe: probe,
	Monitor: newMonitor,
	Watched: rules.IDs(rules.Passive()...),
})

var (
	clients = specs.NewDSL(Suite, newSession)
	brokers = specs.NewDSL(Suite, newBrokerSession)

	describe, cites = clients.Describe, specs.Cites
)

func edgeSpec(slug, title string, traits specs.Traits, body func(*session)) {
	clients.ClientSpec("edge/"+slug, title, traits.When("role", "edge"), body)
}

func hostSpec(slug, title string, traits specs.Traits, body func(*session)) {
	clients.ClientSpec("host/"+slug, title, traits.When("role", "host"), body)
}
