package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/sim/fleet"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
)

// The most that a scenario has of groups and kinds of message together, of outages, and of thresholds.
const maxEntries = 200

const defaultKeepAlive = time.Minute

// planner turns a scenario into a plan, all but its protocols.
type planner struct {
	plan       fleet.Plan
	links      []string // as they were written, by group
	thresholds []simulation.Threshold
	names      []string // of the groups and the kinds of message
}

// A name goes into topics, thresholds and known-failures files as it is.
var names = regexp.MustCompile(`^[A-Za-z][\w-]{0,39}$`)

func (p *planner) claim(name string) error {
	switch {
	case !names.MatchString(name):
		return fmt.Errorf("the name %.50q is not up to 40 letters, digits, - and _, starting with a letter", name)
	case slices.Contains(p.names, name):
		return fmt.Errorf("the name %s is taken; each group and each kind of message needs its own", name)
	case len(p.names) == maxEntries:
		return fmt.Errorf("a scenario has at most %d groups and kinds of message", maxEntries)
	}
	p.names = append(p.names, name)
	return nil
}

// read takes a scenario. net, if set, replaces the link of every group.
func (p *planner) read(s *Scenario, net string) error {
	if len(s.Outages) > maxEntries || len(s.Thresholds) > maxEntries {
		return fmt.Errorf("a scenario has at most %d outages and as many thresholds", maxEntries)
	}
	p.plan.Duration, p.plan.Drain = time.Duration(s.Duration), time.Duration(s.Drain)
	for i, g := range s.Groups {
		g.Link = cmp.Or(Text(net), g.Link)
		if err := p.group(g); err != nil {
			return fmt.Errorf("group %.40s: %w", cmp.Or(string(g.Name), fmt.Sprint(i+1)), err)
		}
	}
	for i, o := range s.Outages {
		if o.For == 0 || o.At+o.For > s.Duration {
			return fmt.Errorf("outage %d: it needs `at` and `for`, and has to end within the duration", i+1)
		}
		outage := fleet.Outage{At: time.Duration(o.At), Length: time.Duration(o.For), Silent: o.Silent}
		for _, name := range o.Groups {
			outage.Groups = append(outage.Groups, string(name))
		}
		p.plan.Outages = append(p.plan.Outages, outage)
	}
	for _, text := range s.Thresholds {
		if err := p.threshold(string(text)); err != nil {
			return fmt.Errorf("threshold %w", err)
		}
	}
	return nil
}

func (p *planner) threshold(text string) error {
	t, err := simulation.ParseThreshold(text)
	switch {
	case err != nil:
		return err
	case t.Of != "" && !slices.Contains(p.names, t.Of):
		return fmt.Errorf("%q: nothing is named %s; the nearest name is %s", t, t.Of, userfile.Nearest(t.Of, p.names))
	case t.Of != "" && t.OfGroups() && !slices.ContainsFunc(p.plan.Groups, func(g fleet.Group) bool { return g.Name == t.Of }):
		return fmt.Errorf("%q: only a group has %s", t, t.Metric)
	}
	p.thresholds = append(p.thresholds, t)
	return nil
}

func (p *planner) group(in Group) (err error) {
	g := fleet.Group{
		Name: string(in.Name), Count: int(*cmp.Or(in.Count, new(Number(1)))), ID: string(in.ID), Username: string(in.Username),
		Start: time.Duration(in.Start), Ramp: time.Duration(in.Ramp), Sleep: time.Duration(in.Sleep),
		KeepAlive: cmp.Or(time.Duration(in.KeepAlive), defaultKeepAlive), Persistent: in.Persistent,
	}
	if err := p.claim(g.Name); err != nil {
		return err
	}
	if g.Link, err = netem.ParseLink(string(in.Link)); err != nil {
		return fmt.Errorf("link: %w", err)
	}
	if g.KeepAlive < time.Second || g.Sleep != 0 && g.Sleep < time.Second {
		return errors.New("keep_alive and sleep are at least 1s")
	}
	for i, entry := range in.Publish {
		publication, err := p.publication(entry, fmt.Sprint(g.Name, "-", i+1))
		if err != nil {
			return fmt.Errorf("publish %d: %w", i+1, err)
		}
		g.Publish = append(g.Publish, publication)
	}
	var replies int
	for i, entry := range in.Subscribe {
		s := fleet.Subscription{Filter: string(entry.Topic), QoS: uint8(entry.QoS)}
		err := checkQoS(entry.QoS)
		for _, reply := range entry.Reply {
			replies++
			m, wrong := p.message(reply, fmt.Sprint(g.Name, "-reply-", replies))
			s.Replies, err = append(s.Replies, m), cmp.Or(err, wrong)
		}
		if err != nil {
			return fmt.Errorf("subscribe %d: %w", i+1, err)
		}
		g.Subscribe = append(g.Subscribe, s)
	}
	if in.Will != nil {
		will, err := p.message(*in.Will, g.Name+"-will")
		if g.Will = &will; err != nil {
			return fmt.Errorf("will: %w", err)
		}
	}
	p.plan.Groups, p.links = append(p.plan.Groups, g), append(p.links, strings.TrimSpace(string(in.Link)))
	return nil
}

func checkQoS(qos Number) error {
	if qos > 2 {
		return errors.New("qos is 0, 1 or 2")
	}
	return nil
}

func (p *planner) message(in Message, byDefault string) (fleet.Message, error) {
	m := fleet.Message{
		Name: cmp.Or(string(in.Name), byDefault), Topic: string(in.Topic), Payload: string(in.Payload),
		Size: int(in.Size), QoS: uint8(in.QoS), Retain: in.Retain, Unstamped: in.Stamp != nil && !*in.Stamp,
	}
	return m, cmp.Or(p.claim(m.Name), checkQoS(in.QoS))
}

func (p *planner) publication(in Publication, byDefault string) (out fleet.Publication, err error) {
	out = fleet.Publication{Every: time.Duration(in.Every), OnConnect: in.OnConnect, To: string(in.To)}
	out.Count, out.Tags = int(*cmp.Or(in.Count, new(Number))), int(*cmp.Or(in.Tags, new(Number)))
	switch {
	case (in.Every == 0) == !in.OnConnect:
		return out, errors.New("it needs either `every`, such as 10s, or `on_connect: true`")
	case in.Count != nil && out.Count == 0, in.Tags != nil && out.Tags == 0:
		return out, errors.New("count and tags are at least 1")
	}
	out.Message, err = p.message(in.Message, byDefault)
	return out, err
}
