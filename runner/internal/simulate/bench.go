package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/sim/fleet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Workload is what a benchmark sends at each QoS.
type Workload struct {
	QoS                     []int // with none, every one that the protocol has
	Time                    time.Duration
	Size                    int
	Publishers, Subscribers int
	Tags                    int // topics of each publisher
	// Every is the period of each topic, and Rate the messages a second of them all. With neither, it is flat out.
	Every time.Duration
	Rate  float64
	// Window is how many messages a publisher has on their way when flat out, or 0 for what suits the transport.
	Window     int
	Thresholds []string
}

// A window has to fit what a stream's broker queues for a subscriber, a datagram socket's buffer, and memory.
const (
	streamWindow, datagramWindow = 1000, 32
	windowBytes                  = 4 << 20
)

// Bench measures one QoS after another, and fills in the report. Publishers use the first URL, and subscribers the last.
func Bench(ctx context.Context, load Workload, o Options, report *results.Report) error {
	o.Profile = cmp.Or(o.Profile, new(profiles.Profile))
	all, err := o.targets()
	if err != nil {
		return err
	}
	link, err := netem.ParseLink(o.Net)
	if err != nil {
		return err
	}
	from, to := all[0], all[len(all)-1]
	if len(all) > 1 && cmp.Or(from[0].Suite.Reference.Device.Bridge, to[0].Suite.Reference.Device.Bridge) != nil {
		return errors.New("a protocol with topics of its own is measured alone, up to the server's acknowledgement; a scenario can follow it further")
	}
	if from[0].Suite != to[0].Suite && (from[0].Suite.Reference.Device.Outside != nil || to[0].Suite.Reference.Device.Outside != nil) {
		return errors.New("one of the two protocols keeps its topics to itself, so give it for both sides")
	}
	if err := load.settle(from[0]); err != nil {
		return err
	}
	p := &planner{links: []string{o.Net, o.Net}}
	p.plan.Duration, p.plan.Groups = load.Time, load.groups(0, link, from[0])
	if link.Clean() {
		p.plan.Drain = realDrain / 2
	}
	if err := p.benchThresholds(load); err != nil {
		return err
	}
	report.Simulation = p.simulation("", false)
	ctx, stop := p.withinBudget(ctx, o, report)
	defer stop()
	if ok, err := p.connect(ctx, [][]*specs.Target{from, to}[:len(p.plan.Groups)], o, report); !ok {
		return err
	}
	if len(p.plan.Groups) == 1 {
		report.Notes = append(report.Notes, "nobody subscribed, so the server's acknowledgement counts as the delivery")
	}
	modes := p.plan.Groups[0].Protocol.Reference.Device.Modes
	if len(load.QoS) == 0 {
		load.QoS = slices.DeleteFunc([]int{0, 1, 2}, func(q int) bool { return modes[q] == "" })
	}
	if len(load.QoS) == 0 {
		return fmt.Errorf("%s has no mode to measure", p.plan.Groups[0].Protocol.Name)
	}
	for _, qos := range load.QoS {
		if modes[qos] == "" {
			return fmt.Errorf("%s has nothing like QoS %d", p.plan.Groups[0].Protocol.Name, qos)
		}
	}
	// A threshold with no name holds for each QoS by itself.
	report.Simulation.Thresholds = nil
	for _, qos := range load.QoS {
		for _, t := range p.thresholds {
			if t.Of = cmp.Or(t.Of, modeName(qos)); t.Of == modeName(qos) {
				report.Simulation.Thresholds = append(report.Simulation.Thresholds, t)
			}
		}
	}
	for _, t := range p.thresholds {
		if t.Of != "" && !slices.Contains(report.Simulation.Thresholds, t) {
			return fmt.Errorf("threshold %q: %s is not measured", t, t.Of)
		}
	}
	for _, qos := range load.QoS {
		for i, g := range load.groups(qos, link, from[0]) {
			g.Protocol = p.plan.Groups[i].Protocol
			p.plan.Groups[i] = g
		}
		o.announce("QoS %d (%s), for %v", qos, modes[qos], load.Time)
		if err := p.runOnSockets(ctx, report); err != nil || ctx.Err() != nil || len(report.Problems) > 0 {
			return err
		}
		if last := report.Simulation.Traffic[len(report.Simulation.Traffic)-1]; last.Counts.Delivered == 0 {
			report.Problems = append(report.Problems, last.Name+": no message was delivered, so there is nothing to measure; "+
				"if the server allows only some topics, set fixtures.topic_prefix in a profile")
			return nil
		}
	}
	return nil
}

func modeName(qos int) string { return fmt.Sprint("qos", qos) }

func (p *planner) benchThresholds(load Workload) error {
	p.names = []string{modeName(0), modeName(1), modeName(2)}
	for _, text := range load.Thresholds {
		if err := p.threshold(text); err != nil {
			return fmt.Errorf("threshold %w", err)
		}
		if t := p.thresholds[len(p.thresholds)-1]; t.OfGroups() {
			return fmt.Errorf("threshold %q: a benchmark's thresholds are on its messages", t)
		}
	}
	return nil
}

// settle checks the load, and leaves it with either Every or Window.
func (l *Workload) settle(t *specs.Target) error {
	l.QoS = slices.Compact(slices.Sorted(slices.Values(l.QoS)))
	switch {
	case slices.ContainsFunc(l.QoS, func(q int) bool { return q < 0 || q > 2 }):
		return errors.New("--qos is 0, 1 or 2")
	case l.Size < fleet.StampSize || l.Size > fleet.MaxPayload:
		return fmt.Errorf("--size is from %d, which the stamp takes, to %d", fleet.StampSize, fleet.MaxPayload)
	case l.Every < 0 || l.Every > fleet.MaxDuration || l.Rate != 0 && !(l.Rate >= 0.01 && l.Rate <= 1e8):
		return errors.New("--every is a positive duration, and --rate from 0.01 to 100000000")
	case l.Every > 0 && l.Rate > 0, l.Window > 0 && (l.Every > 0 || l.Rate > 0):
		return errors.New("give one of --every, --rate and --window")
	case l.Rate > 0:
		l.Every = time.Duration(min(float64(l.Publishers*l.Tags)/l.Rate*float64(time.Second), float64(fleet.MaxDuration)))
	case l.Every == 0 && l.Window == 0:
		// The subscriber's queue takes the windows of all the publishers.
		if l.Window = min(streamWindow, windowBytes/l.Size) / l.Publishers; t.Datagram() {
			l.Window = min(datagramWindow, 64<<10/l.Size) / l.Publishers
		}
		l.Window = max(l.Window, 1)
	}
	return nil
}

// groups returns the publishers, and the subscribers if there can be any.
func (l *Workload) groups(qos int, link netem.Link, t *specs.Target) []fleet.Group {
	name := modeName(qos)
	publication := fleet.Publication{
		Message: fleet.Message{Name: name, Size: l.Size, QoS: uint8(qos)}, Every: l.Every, Window: l.Window, Tags: l.Tags,
		UntilAck: t.Suite.Reference.Device.Bridge != nil,
	}
	filter := "{prefix}/#"
	if l.Publishers*l.Tags == 1 && !publication.UntilAck { // not every broker has wildcards
		filter, publication.Topic = "{prefix}/"+name, "{prefix}/"+name
	}
	groups := []fleet.Group{
		{Name: name + "-publishers", Count: l.Publishers, Link: link, KeepAlive: defaultKeepAlive, Publish: []fleet.Publication{publication}},
		{Name: name + "-subscribers", Count: l.Subscribers, Link: link, KeepAlive: defaultKeepAlive, Subscribe: []fleet.Subscription{{Filter: filter, QoS: uint8(qos)}}},
	}
	if publication.UntilAck {
		return groups[:1]
	}
	return groups
}
