package sparkplug

import (
	"math"
	"slices"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// textMetric is a String. A host gets it in NDATA, and an edge node in NCMD.
const textMetric = "Text"

// extremes are integers that change if their datatype is ignored, or a double holds them. Each metric is named after its datatype.
var extremes = []sp.Metric{
	sp.NewMetric("Int8", sp.Int8, sp.Int(math.MinInt8)),
	sp.NewMetric("Int32", sp.Int32, sp.Int(math.MinInt32)),
	sp.NewMetric("UInt32", sp.UInt32, sp.Int(uint32(math.MaxUint32))),
	sp.NewMetric("Int64", sp.Int64, sp.Long(int64(-1<<53-1))),
	sp.NewMetric("UInt64", sp.UInt64, sp.Long(uint64(math.MaxUint64))),
}

var _ = (&application.Protocol[*applicationServer]{
	Heading: "11 The application's side", Action: actConnect, Accept: acceptApplication,
	Commands: textMetric, Values: true, Long: 17_000, InOrder: "sparkplug-application-1",
	Levels: []application.Level{{Kept: "sparkplug-application-3", Once: "sparkplug-application-6"}},
	Ways: []application.Way[*applicationServer]{
		{
			Slug: "several", Title: "hands over each value of a payload that has several",
			Deliver: func(d *applicationServer, due func(string) string) {
				d.deliver(d.named(textMetric, sp.Str(due(textMetric))), d.named(textMetric, sp.Str(due(textMetric))))
			},
		},
		{
			Slug: "rebirth", Title: "hands a value over under the name that the latest birth gives its alias",
			Deliver: func(d *applicationServer, due func(string) string) {
				for range 2 {
					d.rebirth()
					d.Deliver(0, due(textMetric))
				}
			},
		},
		{
			Slug: "integers", Title: "hands integers over by the datatypes of their birth", Payloads: inDecimal(extremes),
			Deliver: func(d *applicationServer, due func(string) string) {
				for _, m := range extremes {
					due(m.Name.V)
					d.deliver(d.named(m.Name.V, m.Value))
				}
			},
		},
	},
}).AddTo(Suite)

func inDecimal(metrics []sp.Metric) (values []string) {
	for _, m := range metrics {
		values = append(values, m.Value.Show(m.Type.V))
	}
	return values
}

// applicationServer is the other side of a client behind an adapter: the host of an edge node, or an edge node of a host.
type applicationServer struct {
	*peer
	theirs *node
	ours   *ourNode
	// declared are the metrics of the latest NBIRTH, whichever side published it.
	declared    []sp.Metric
	births, seq uint64
}

func acceptApplication(base *specs.Session) *applicationServer {
	s := newSession(base)
	if s.Target.Params["role"] == "host" {
		n := s.ourNode()
		d := &applicationServer{peer: n.peer, ours: n}
		d.rebirth()
		return d
	}
	n := s.commandableNode()
	return &applicationServer{peer: n.peer, theirs: n, declared: n.birth.payload.Metrics}
}

// rebirth brings a new NBIRTH about. Our first has no aliases, and each later one gives every alias to another metric.
func (d *applicationServer) rebirth() {
	if d.theirs != nil {
		d.theirs.command("", d.s.rebirthRequest())
		d.theirs = d.theirs.tryReborn()
		d.s.Assume(d.theirs != nil, "an NBIRTH at our request", "none")
		d.peer, d.declared = d.theirs.peer, d.theirs.birth.payload.Metrics
		return
	}
	d.declared = []sp.Metric{sp.NewMetric(textMetric, sp.String, sp.Str(""))}
	for _, m := range extremes {
		m.Value.Bits = 0
		d.declared = append(d.declared, m)
	}
	for i := range d.declared {
		if d.births > 0 {
			d.declared[i].Alias = sp.Some((uint64(i)+d.births)%uint64(len(d.declared)) + 1)
		}
	}
	control := []sp.Metric{sp.NewMetric(sp.BdSeq, sp.Int64, sp.Long(0)), sp.NewMetric(sp.Rebirth, sp.Boolean, sp.Bool(false))}
	d.ours.publish(sp.NBIRTH, "", 0, slices.Concat(control, d.declared)...)
	d.births, d.seq = d.births+1, 0
}

// named returns a metric as data and commands have it: with no datatype, and by its alias alone if it has one.
func (d *applicationServer) named(name string, value sp.Value) sp.Metric {
	i := slices.IndexFunc(d.declared, func(m sp.Metric) bool { return m.Name.V == name })
	if i < 0 {
		d.s.Idle("declared the metric %q", name)
	}
	m := sp.Metric{Alias: d.declared[i].Alias, Timestamp: sp.Some(d.s.stamp()), Value: value}
	if !m.Alias.Set {
		m.Name = sp.Some(name)
	}
	return m
}

func (d *applicationServer) deliver(metrics ...sp.Metric) {
	now := sp.Some(d.s.stamp())
	if d.theirs != nil {
		d.send(d.theirs.birth.As(sp.NCMD, ""), &sp.Payload{Timestamp: now, Metrics: metrics})
		return
	}
	d.seq = sp.Next(d.seq)
	d.send(d.ours.topic.As(sp.NDATA, ""), &sp.Payload{Timestamp: now, Seq: sp.Some(d.seq), Metrics: metrics})
}

func (d *applicationServer) Deliver(_ uint8, payload string) {
	d.deliver(d.named(textMetric, sp.Str(payload)))
}

// The library subscribes by itself, and nothing in Sparkplug is acknowledged.
func (d *applicationServer) AwaitSubscription()                   {}
func (d *applicationServer) Drain()                               {}
func (d *applicationServer) Published() []application.Publication { return nil }
