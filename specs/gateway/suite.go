// Package gateway certifies what holds between the protocols of one broker. No standard
// says what that is, so the requirements are the claims of a profile's gateway section,
// and the specs are made for the endpoints that it names.
//
// It knows no protocol: each endpoint's clients are the [sim.Device] of its row in the protocol table.
package gateway

import (
	_ "embed"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	peers "github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs"

	// The protocols that the reference profile names.
	"github.com/mqdrill/mqdrill/internal/sim/gateways"
	"github.com/mqdrill/mqdrill/internal/specs/listeners"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	_ "github.com/mqdrill/mqdrill/specs/amqp091"
	_ "github.com/mqdrill/mqdrill/specs/coap"
	_ "github.com/mqdrill/mqdrill/specs/mqtt311"
	_ "github.com/mqdrill/mqdrill/specs/mqtt5"
	_ "github.com/mqdrill/mqdrill/specs/stomp"
)

//go:embed catalogue.tsv
var catalogue string

// Suite is the gateway suite.
var Suite = specs.Register(&specs.Suite{
	Name: "gateway", Standard: "Gateway claims", Catalogue: specs.MustParseCatalogue(catalogue),
	Span:      &specs.Span{Plan: plan, Serve: serve},
	Settings:  []*specs.Setting{profiles.TopicPrefix},
	Reference: &sim.Reference{ServerQuirks: gateways.Quirks},
	ReferenceProfile: `
gateway:
  endpoints:
    mqtt: {url: "mqtt://ann:first-word@127.0.0.1?version=5", qos: [0, 1, 2]}
    amqp: {url: "amqp://bob:second-word@127.0.0.1?version=0-9-1", qos: [0, 1]}
    coap: {url: "coap://cat:third-word@127.0.0.1", qos: [0, 1]}
    stomp: {url: "stomp://dan:fourth-word@127.0.0.1?version=1.2", qos: [0, 0], mountpoint: stomp/}
    things: {url: "mqtt://eve:fifth-word@127.0.0.2?version=3.1.1", qos: [0, 1], mountpoint: "things/${clientid}/"}
  binary_payloads: true
  empty_payloads: true
  max_payload: 6000
  separate_client_ids: true
  separate_credentials: true
`,
})

var cites = specs.Cites

// serve starts a gateway for each endpoint, with the mountpoint and the user that the profile gives it.
func serve(loop *netem.Loop, network netem.Network, env *sim.Env, t *specs.Target) error {
	var configs []peers.Config
	for i, name := range names(t.Profile.Gateway) {
		end := t.Ends[i]
		config := peers.Config{
			Name: name, Listeners: []peers.Listener{listeners.ForGateway([]*specs.Target{end})},
			Mountpoint: t.Profile.Gateway.Endpoints[name].Mountpoint,
		}
		if end.Username != "" {
			config.Authenticators = []peers.Authenticator{gateways.Users(map[string]string{end.Username: end.Password})}
		}
		configs = append(configs, config)
	}
	return gateways.Assemble(loop, network, env, configs)
}
