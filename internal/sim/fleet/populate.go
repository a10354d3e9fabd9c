package fleet

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// populate makes the devices, and works out who hears whom.
//
// Devices are dealt to the shards in turn, and a stream goes with its sender or, if it is addressed, its addressee.
// A shard also runs, as visitors, the devices of other shards that send or hear its streams.
func (f *Fleet) populate() error {
	ids, shared := map[string]bool{}, map[string]*ear{}
	for _, g := range f.groups {
		for n := range g.Count {
			d := &device{group: g, n: n, own: n%max(f.plan.Shards, 1) == f.plan.Shard}
			d.source.Seed(f.plan.Seed, uint64(g.index)<<32|uint64(n))
			d.rand = rand.New(&d.source)
			d.id, d.present = g.ids.text(&values{device: d}), d.own
			if ids[d.id] {
				return fmt.Errorf("group %s: two devices have the id %.60q; put {n} in it", g.Name, d.id)
			}
			ids[d.id], g.devices = true, append(g.devices, d)
			if err := d.listen(shared); err != nil {
				return fmt.Errorf("group %s: %w", g.Name, err)
			}
		}
	}
	for _, g := range f.groups {
		for _, d := range g.devices {
			if err := d.prepare(); err != nil {
				return fmt.Errorf("group %s: %w", g.Name, err)
			}
		}
	}
	if f.plan.Shards > 1 {
		f.inviteForReplies()
	}
	for _, g := range f.groups {
		g.devices = slices.DeleteFunc(g.devices, func(d *device) bool { return !d.present })
		f.devices = append(f.devices, g.devices...)
	}
	return nil
}

func (f *Fleet) newEar() *ear {
	f.ears++
	return &ear{index: f.ears}
}

// listen enters the device's filters.
func (d *device) listen(shared map[string]*ear) error {
	var own *ear
	for _, s := range d.filters {
		text := s.text.text(&values{device: d})
		if bridge := d.traits.Bridge; bridge != nil {
			_, text = bridge.Topics(d.env())
		}
		if err := mqtt.V5.CheckFilter(text); err != nil {
			return fmt.Errorf("the filter %.80q is not one as MQTT has them: + is a whole level, and # the whole last one", text)
		}
		d.subscribed = append(d.subscribed, text)
		e := own
		if text != unshared(text) {
			if shared[text] == nil {
				shared[text] = d.fleet.newEar()
			}
			e = shared[text]
		} else if own == nil {
			own = d.fleet.newEar()
			e = own
		}
		if !slices.Contains(d.ears, e) {
			d.ears, e.devices = append(d.ears, e), append(e.devices, d)
		}
		d.realm().add(unshared(text), e)
	}
	return nil
}

// realm returns the filters that the group's topics belong with.
func (g *group) realm() *filters {
	key := g.traits
	if key.Outside == nil {
		key = nil
	}
	if g.fleet.filters[key] == nil {
		g.fleet.filters[key] = new(filters)
	}
	return g.fleet.filters[key]
}

// audience returns the ears that hear the device on a topic, in order.
func (d *device) audience(topic string) []*ear {
	ears := d.realm().hearing(topic)
	if outside := d.traits.Outside; outside != nil {
		ears = append(ears, d.fleet.filters[nil].hearing(outside(d.env(), topic))...)
	}
	slices.SortFunc(ears, func(a, b *ear) int { return a.index - b.index })
	return slices.Compact(ears)
}

func unshared(filter string) string {
	if parts := strings.SplitN(filter, "/", 3); parts[0] == "$share" && len(parts) == 3 {
		return parts[2]
	}
	return filter
}

// prepare makes the streams of the device's publications, and its will.
func (d *device) prepare() error {
	for _, k := range d.publications {
		s := &sender{kind: k, device: d, phase: d.rand.Float64()}
		for tag := range k.topics {
			v, owner := values{device: d, tag: tag}, d
			if k.to != nil {
				v.to, owner = k.to.devices[tag], k.to.devices[tag]
			}
			if !owner.own {
				continue
			}
			st, err := s.newStream(k.topicOf(&v))
			if err != nil {
				return fmt.Errorf("%s: %w", k.Name, err)
			}
			st.tag, st.to, d.present = tag, v.to, true
			for _, p := range st.pairs {
				p.ear.invite()
			}
		}
		if len(s.streams) > 0 {
			d.senders = append(d.senders, s)
		}
	}
	if d.will != nil && d.own {
		will := d.lastWords()
		if err := checkTopic(will.Topic); err != nil {
			return fmt.Errorf("will: %w", err)
		}
		d.fleet.wills[[2]string{will.Topic, string(will.Payload)}] = d.will.traffic
		d.inviteAudience(will.Topic)
	}
	return nil
}

func checkTopic(topic string) error {
	if mqtt.V5.CheckTopic(topic) != nil {
		return fmt.Errorf("the topic %.80q is empty or too long, or holds a wildcard", topic)
	}
	return nil
}

func (k *kind) topicOf(v *values) (topic string) {
	switch bridge := v.device.traits.Bridge; {
	case bridge != nil:
		topic, _ = bridge.Topics(v.device.env())
	case k.wrap != nil:
		_, topic = v.to.traits.Bridge.Topics(v.to.env())
	default:
		topic = k.topic.text(v)
	}
	return topic
}

var errTooManyPairs = fmt.Errorf("over %d pairs of a sender's topic and a subscriber that hears it", MaxPairs)

func (s *sender) newStream(topic string) (*stream, error) {
	f := s.device.fleet
	if err := checkTopic(topic); err != nil {
		return nil, err
	}
	ears := s.device.audience(topic)
	if f.pairs += len(ears); f.pairs > MaxPairs {
		return nil, errTooManyPairs
	}
	if len(f.streams) >= MaxStreams {
		return nil, errors.New("too many topics")
	}
	st := &stream{sender: s, id: uint32(len(f.streams)), topic: topic, pairs: make([]pair, len(ears))}
	for i, e := range ears {
		st.pairs[i].ear = e
	}
	if s.Unstamped {
		f.unstamped[topic] = s.traffic
	}
	f.streams, s.streams = append(f.streams, st), append(s.streams, st)
	return st, nil
}

func (e *ear) invite() {
	if !e.invited {
		e.invited = true
		for _, d := range e.devices {
			d.present = true
		}
	}
}

func (d *device) inviteAudience(topic string) {
	if d.fleet.plan.Shards > 1 {
		for _, e := range d.audience(topic) {
			e.invite()
		}
	}
}

// inviteForReplies brings in whoever could hear a reply, whatever is asked.
func (f *Fleet) inviteForReplies() {
	for _, g := range f.groups {
		for _, s := range g.filters {
			unknown := values{levels: slices.Repeat([]string{"+"}, len(s.Filter)), anyMember: true}
			for _, k := range s.replies {
				for _, unknown.device = range g.devices {
					if unknown.device.present {
						unknown.device.inviteAudience(k.topicOf(&unknown))
					}
				}
			}
		}
	}
}
