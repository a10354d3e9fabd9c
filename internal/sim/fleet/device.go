package fleet

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// device is one member of a group.
type device struct {
	*group
	n      int
	id     string
	source rand.PCG
	rand   *rand.Rand
	// It is this shard's own, or only present in it as a visitor.
	own, present bool

	peer sim.Device // nil until it is switched on, and while it dozes
	conn *netem.Conn
	why  error // it was last down
	up   bool
	// It has been connected, and its subscriptions have been granted too.
	joined, ready bool
	ungranted     int
	pending       int // messages that its peer has yet to finish
	nap           *netem.Timer

	subscribed []string // by the group's filters
	ears       []*ear
	senders    []*sender
}

// turnClock spares a peer the cost of reading the time for each packet.
type turnClock struct{ *netem.Loop }

func (c turnClock) Now() time.Duration { return c.Turn() }

func (d *device) env() *sim.Env {
	env := d.Protocol.Env
	env.Clock, env.Rand, env.Login.ClientID = turnClock{d.fleet.loop}, d.rand, d.id
	env.Aside = d.aside
	if d.users != nil {
		env.Login.Username = d.users.text(&values{device: d})
	}
	return &env
}

func (d *device) lastWords() *sim.Message {
	v, k := &values{device: d}, d.will
	return &sim.Message{Topic: k.topicOf(v), Payload: k.render(nil, v), QoS: k.QoS, Retain: k.Retain}
}

// switchOn starts the device's peer, unless it is running.
func (d *device) switchOn() {
	if d.peer != nil {
		return
	}
	env := d.env()
	if !d.own && d.ID != "" { // the device itself may be on the same server
		env.Login.ClientID += fmt.Sprint("s", d.fleet.plan.Shard+1)
	}
	var peer sim.Device
	config := sim.DeviceConfig{KeepAlive: d.KeepAlive, Sleep: d.Sleep, Persistent: d.Persistent, OnMessage: d.receive}
	config.OnState = func(down error) {
		if d.peer == peer {
			d.changed(down)
		}
	}
	if d.will != nil && d.own {
		config.Will = d.lastWords()
	}
	peer = d.Protocol.Reference.NewDevice(env, d.dial, config)
	d.peer, d.ungranted = peer, len(d.subscribed)
	for i, text := range d.subscribed {
		peer.Subscribe(text, d.nearest(d.filters[i].QoS), func(err error) {
			if d.peer == peer {
				d.granted(text, err)
			}
		})
	}
}

func (d *device) granted(filter string, err error) {
	if f := d.fleet; err != nil && f.phase < leaving {
		f.abort(fmt.Errorf("%s could not subscribe to %s: %w", d.Name, filter, err))
	} else if err == nil {
		d.ungranted--
		d.checkReady()
	}
}

func (d *device) setUp(up bool) {
	switch was := d.up; {
	case !d.own || was == up:
	case up:
		d.online++
	default:
		d.online--
	}
	d.up = up
}

func (d *device) changed(down error) {
	f, was := d.fleet, d.up
	if d.setUp(down == nil); down != nil {
		d.why = down
	}
	switch {
	case f.phase == leaving:
		f.progress = f.loop.Now()
	case d.up && !was:
		if d.joined = true; d.own {
			d.result.Connects++
		}
		d.checkReady()
		d.announce()
	case was && !d.up && d.own:
		d.result.Drops++
	}
}

func (d *device) checkReady() {
	if d.ready || !d.up || d.ungranted > 0 {
		return
	}
	f := d.fleet
	d.ready, f.unready, f.progress = true, f.unready-1, f.loop.Now()
	for _, e := range d.ears {
		e.open = true
	}
}

// announce sends what the device says on each connection.
func (d *device) announce() {
	if d.fleet.phase == running {
		for _, s := range d.senders {
			for i := 0; s.OnConnect && i < len(s.streams); i++ {
				s.streams[i].publish(&values{}, d.fleet.loop.Now())
			}
		}
	}
	d.stayAwake()
}

// stayAwake puts off the moment at which a device that dozes disconnects.
func (d *device) stayAwake() {
	if !d.dozes() || d.fleet.phase == gathering {
		return
	}
	awake := time.Second + 4*(d.link.Up.Delay+d.link.Down.Delay)
	if d.nap == nil {
		d.nap = d.fleet.loop.After(awake, d.doze)
	}
	d.nap.Reset(awake)
}

// doze sends an idle device to sleep, or wakes one that has slept enough. A message to send wakes it too.
func (d *device) doze() {
	switch peer := d.peer; {
	case d.fleet.phase == leaving:
	case peer == nil:
		d.switchOn()
	case !d.up || d.pending+d.ungranted > 0:
		d.stayAwake()
	default:
		d.peer = nil
		d.setUp(false)
		d.nap.Reset(d.Sleep)
		peer.Close()
	}
}

// receive takes a message from the device's subscriptions.
func (d *device) receive(m sim.Message) {
	f := d.fleet
	if f.phase == leaving {
		return
	}
	now := f.loop.Turn()
	s, stamped := f.stamper.find(m.Payload)
	for i := 0; !stamped && i < len(f.bridges); i++ {
		s, stamped = f.stamper.find(f.bridges[i].Unwrap(m.Payload))
	}
	var t *Traffic
	if stamped && int(s.stream) < len(f.streams) {
		t = f.streams[s.stream].arrive(d, &m, s, now)
	}
	if t == nil && f.phase != gathering {
		s.due = now
		if t = f.wills[[2]string{m.Topic, string(m.Payload)}]; t == nil {
			t = f.unstamped[m.Topic]
		}
	}
	if t == nil {
		d.result.Others++
	} else {
		t.Received++
		*cell(&t.ReceivedBy, f.step(now))++
	}
	// A reply is never answered, so no exchange goes on for ever.
	if (t == nil && f.phase == running) || (t != nil && !t.reply) {
		d.answer(&m, s.due)
	}
	d.stayAwake()
}

// answer sends the replies to a message. Their latency counts from when that was due, so it is the round trip.
func (d *device) answer(m *sim.Message, due time.Duration) {
	for i, s := range d.filters {
		if len(s.replies) == 0 || !mqtt.Match(unshared(d.subscribed[i]), m.Topic) {
			continue
		}
		v := values{device: d}
		_ = json.Unmarshal(m.Payload, &v.members) // anything else has no members
		levels := strings.Split(m.Topic, "/")
		for n, level := range strings.Split(unshared(d.subscribed[i]), "/") {
			if level == "+" {
				v.levels = append(v.levels, levels[n])
			}
		}
		for _, k := range s.replies {
			v.missing = false
			topic := k.topicOf(&v)
			if k.render(nil, &v); v.missing || checkTopic(topic) != nil {
				continue
			}
			st, err := d.replyStream(k, topic)
			if err != nil {
				d.fleet.abort(fmt.Errorf("%s: %w", k.Name, err))
				return
			}
			st.publish(&v, due)
		}
	}
}

type replyKey struct {
	sender *sender
	topic  string
}

func (d *device) replyStream(k *kind, topic string) (st *stream, err error) {
	i := slices.IndexFunc(d.senders, func(s *sender) bool { return s.kind == k })
	if i < 0 {
		i, d.senders = len(d.senders), append(d.senders, &sender{kind: k, device: d})
	}
	key := replyKey{d.senders[i], topic}
	if st = d.fleet.replies[key]; st == nil {
		st, err = key.sender.newStream(topic)
		d.fleet.replies[key] = st
	}
	return st, err
}
