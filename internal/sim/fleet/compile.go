package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// group is a [Group] with its templates read.
type group struct {
	*Group
	fleet        *Fleet
	index        int
	traits       *sim.DeviceTraits
	result       *GroupResult
	ids, users   template
	will         *kind
	publications []*kind
	filters      []filter
	devices      []*device

	link    netem.Link // its outages are added once the clock has started
	online  int64
	outages int  // how many are under way
	silent  bool // the latest of them is

	partitioned []*netem.Conn
}

type filter struct {
	*Subscription
	text    template
	replies []*kind
}

// kind is a [Publication], a reply or a will with its templates read.
type kind struct {
	Publication
	traffic        *Traffic
	topic, payload template
	to             *group
	wrap           func([]byte) []byte // set if it goes down a bridge
	topics         int
}

// compile reads and checks the plan, in time that does not depend on the size of the fleet.
func (f *Fleet) compile() error {
	var devices int
	for i := range f.plan.Groups {
		p := &f.plan.Groups[i]
		if devices += min(p.Count, MaxDevices+1); p.Count < 1 || devices > MaxDevices {
			return fmt.Errorf("group %s: a group has at least 1 device, and a fleet at most %d", p.Name, MaxDevices)
		}
		g := &group{Group: p, fleet: f, index: i, traits: &p.Protocol.Reference.Device, result: &GroupResult{Name: p.Name}, link: p.Link}
		g.link.Up.Outages, g.link.Down.Outages = nil, nil
		f.groups, f.result.Groups = append(f.groups, g), append(f.result.Groups, g.result)
		if b := g.traits.Bridge; b != nil && !slices.Contains(f.bridges, b) {
			f.bridges = append(f.bridges, b)
		}
	}
	var streams, messages float64
	for _, g := range f.groups {
		if err := g.compile(); err != nil {
			return fmt.Errorf("group %s: %w", g.Name, err)
		}
		streams += float64(g.Count) * float64(len(g.filters))
		for _, k := range g.publications {
			n := float64(g.Count) * float64(k.topics)
			if streams += n; k.Every > 0 {
				messages += n * min(float64(f.plan.Duration/k.Every), float64(cmp.Or(k.Count, MaxMessages+1)))
			}
		}
	}
	switch {
	case streams > MaxStreams:
		return fmt.Errorf("the devices have %.0f topics and filters in all; the most is %d", streams, MaxStreams)
	case messages > MaxMessages:
		return fmt.Errorf("the devices would send over %d messages", MaxMessages)
	}
	for i, o := range f.plan.Outages {
		for _, name := range o.Groups {
			if f.group(name) == nil {
				return fmt.Errorf("outage %d: there is no group %q", i+1, name)
			}
		}
	}
	return nil
}

func (f *Fleet) group(name string) *group {
	if i := slices.IndexFunc(f.groups, func(g *group) bool { return g.Name == name }); i >= 0 {
		return f.groups[i]
	}
	return nil
}

func (g *group) compile() (err error) {
	switch protocol := g.Protocol.Name; {
	case g.Protocol.Reference.NewDevice == nil:
		return fmt.Errorf("%s has no simulated device", protocol)
	case g.Will != nil && !g.traits.Wills:
		return fmt.Errorf("a device of %s has no will", protocol)
	case g.Persistent && !g.traits.KeepsSessions:
		return fmt.Errorf("a device of %s has no persistent session", protocol)
	case g.Persistent && g.dozes():
		return fmt.Errorf("a device of %s sleeps by ending its session, so that cannot be persistent", protocol)
	case g.Start+g.Ramp > g.fleet.plan.Duration || g.Start == g.fleet.plan.Duration:
		return errors.New("its start and ramp go past the duration")
	}
	// 23 letters and digits are what every MQTT broker takes.
	if g.ids, err = parseTemplate(cmp.Or(g.ID, fmt.Sprintf("%sg%dn{n}", g.fleet.plan.Prefix, g.index+1)), inIDs); err != nil {
		return fmt.Errorf("id: %w", err)
	}
	if g.users, err = parseTemplate(g.Username, inNames); err != nil {
		return fmt.Errorf("username: %w", err)
	}
	for _, p := range g.Publish {
		k, err := g.kind(p, nil, inPayloads)
		if err != nil {
			return err
		}
		g.publications = append(g.publications, k)
	}
	for i := range g.Subscribe {
		if err := g.compileFilter(&g.Subscribe[i]); err != nil {
			return fmt.Errorf("subscription %d: %w", i+1, err)
		}
	}
	if g.Will != nil {
		will := *g.Will
		will.Unstamped = true
		g.will, err = g.kind(Publication{Message: will}, nil, nil)
	}
	return err
}

// dozes reports whether the fleet stands in for a sleep that the protocol lacks.
func (g *group) dozes() bool { return g.Sleep > 0 && !g.traits.Sleeps }

func (g *group) compileFilter(s *Subscription) (err error) {
	if (g.traits.Bridge != nil) != (s.Filter == "") {
		return g.topicError()
	}
	f := filter{Subscription: s}
	if f.text, err = parseTemplate(s.Filter, inNames); err != nil {
		return err
	}
	answered := []string{"json"}
	for i := range strings.Count(s.Filter, "+") {
		answered = append(answered, strconv.Itoa(i+1))
	}
	for _, m := range s.Replies {
		k, err := g.kind(Publication{Message: m}, answered, inPayloads)
		if err != nil {
			return err
		}
		k.traffic.reply, f.replies = true, append(f.replies, k)
	}
	g.filters = append(g.filters, f)
	return nil
}

func (g *group) topicError() error {
	if g.traits.Bridge == nil {
		return errors.New("it needs a topic; a # that is not in quotes starts a comment")
	}
	return fmt.Errorf("%s has topics of its own, so leave the topic out", g.Protocol.Name)
}

// kind reads a message, whose templates may have more placeholders: anywhere, and in the payload only.
func (g *group) kind(p Publication, anywhere, payloadOnly []string) (k *kind, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", p.Name, err)
		}
	}()
	k = &kind{Publication: p, topics: max(p.Tags, 1), to: g.fleet.group(p.To)}
	topic, names := "{prefix}/"+p.Name+"/{n}", slices.Concat(inNames, anywhere)
	switch {
	case p.To != "" && k.to == nil:
		return nil, fmt.Errorf("there is no group %q to send to", p.To)
	case p.To != "" && (p.Tags > 0 || g.traits.Bridge != nil):
		return nil, errors.New("`to` goes neither with tags nor with a protocol that has topics of its own")
	case p.Topic != "" && g.traits.Bridge != nil:
		return nil, g.topicError()
	case p.Retain && !g.traits.Retains:
		return nil, fmt.Errorf("a device of %s cannot retain", g.Protocol.Name)
	case p.Size > MaxPayload || len(p.Payload) > MaxPayload:
		return nil, fmt.Errorf("a payload has at most %d bytes", MaxPayload)
	case p.Size > 0 && p.Size < StampSize && !p.Unstamped:
		return nil, fmt.Errorf("the size is below the %d bytes of the stamp", StampSize)
	case p.Unstamped && strings.Contains(p.Payload, "{stamp}"):
		return nil, errors.New("it goes without a stamp, so the payload cannot have {stamp}")
	case k.to != nil && k.to.traits.Bridge != nil && p.Topic == "":
		k.topics, k.wrap, names = k.to.Count, k.to.traits.Bridge.Wrap, append(names, "to")
	case k.to != nil:
		k.topics, topic, names = k.to.Count, "{prefix}/"+p.Name+"/{to}", append(names, "to")
	case p.Tags > 0:
		topic, names = topic+"/{tag}", append(names, "tag")
	}
	if k.topic, err = parseTemplate(cmp.Or(p.Topic, topic), names); err != nil {
		return nil, fmt.Errorf("topic: %w", err)
	}
	if !p.Unstamped {
		p.Payload = withStamp(p.Payload)
	}
	if k.payload, err = parseTemplate(p.Payload, slices.Concat(names, payloadOnly)); err != nil {
		return nil, fmt.Errorf("payload: %w", err)
	}
	k.QoS = g.nearest(p.QoS)
	k.traffic = &Traffic{Name: p.Name, Group: g.Name, QoS: k.QoS, Mode: g.traits.Modes[k.QoS], Stamped: !p.Unstamped}
	g.fleet.result.Traffic = append(g.fleet.result.Traffic, k.traffic)
	return k, nil
}

// nearest returns the QoS of the protocol's mode that comes closest.
func (g *group) nearest(qos uint8) uint8 {
	for _, q := range []uint8{qos, 1, 0, 2} {
		if g.traits.Modes[q] != "" {
			return q
		}
	}
	return qos
}
