package sparkplug

import (
	"slices"
	"time"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/sim"
)

var applicationDefects = adapted.Defects[clientParts](adapted.Rules{
	Values: true, Kept: "sparkplug-application-3", Unchanged: "sparkplug-application-3", Once: "sparkplug-application-6", InOrder: "sparkplug-application-1",
})

// startAdapter puts the reference edge node or host behind an adapter. Its application gets the metrics of each NCMD or NDATA.
func startAdapter(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
	tell(adapter.Event{Event: adapter.Hello, Suites: []string{"sparkplug"}, Can: []string{adapter.Connect}})
	handOver := func(declared []sp.Metric, p *sp.Payload) {
		for _, m := range p.Metrics {
			i := slices.IndexFunc(declared, func(d sp.Metric) bool { return m.Alias.Set && d.Alias == m.Alias || m.Name.Set && d.Name == m.Name })
			if i < 0 {
				continue
			}
			value := m.Value.Data
			if m.Value.IsInteger() {
				value = m.Value.Show(declared[i].Type.V)
			}
			tell(adapter.Event{Event: adapter.Received, Message: adapter.Message{Topic: declared[i].Name.V, Payload: []byte(value)}})
		}
	}
	return func(connect adapter.Command) {
		if connect.Role == "host" {
			adaptHost(env, dial, handOver)
		} else {
			adaptNode(env, dial, handOver)
		}
		tell(connect.Answer(nil))
	}
}

func adaptHost(env *sim.Env, dial sim.Dialer, handOver func([]sp.Metric, *sp.Payload)) {
	var h *hostApp
	h = newHostApp(env, dial, hostConfig{
		ID: "scada", KeepAlive: 30, ReorderTimeout: env.Duration("reorder_timeout", 2*time.Second),
		OnMessage: func(t sp.Topic, p *sp.Payload) {
			if birth := h.Edge(t.Group, t.Node).Births[""]; birth != nil && t.Type == sp.NDATA {
				handOver(birth.Metrics, p)
			}
		},
	})
}

func adaptNode(env *sim.Env, dial sim.Dialer, handOver func([]sp.Metric, *sp.Payload)) {
	config := sampleNode()
	config.PrimaryHost = env.Settings["primary_host"]
	config.Metrics = append(config.Metrics, sp.NewMetric("Text", sp.String, sp.Str("")),
		sp.NewMetric("Int8", sp.Int8, sp.Int(0)), sp.NewMetric("Int32", sp.Int32, sp.Int(0)), sp.NewMetric("UInt32", sp.UInt32, sp.Int(0)),
		sp.NewMetric("Int64", sp.Int64, sp.Long(0)), sp.NewMetric("UInt64", sp.UInt64, sp.Long(0)))
	n := newEdgeNode(env, dial, config)
	command := n.Node.Command
	n.Node.Command = func(n *edgeNode, device string, p *sp.Payload) {
		if device == "" {
			handOver(n.own.Metrics, p)
		}
		command(n, device, p)
	}
}
