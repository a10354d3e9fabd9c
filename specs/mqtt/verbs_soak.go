package mqtt

import (
	"cmp"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/netem"
)

const (
	soakMessages = 240
	soakCuts     = 3
	// soakWindow keeps the publisher within the in-flight limits that 3.1.1 brokers have and cannot state.
	soakWindow = 16
	// soakLead keeps it within their queue limits while the subscriber is away.
	soakLead = 24
)

var (
	soakImpairment = netem.Impairment{Loss: 0.01, Dup: 0.02, Reorder: 0.05, Delay: time.Millisecond, Jitter: 2 * time.Millisecond, MSS: 96}
	soakLink       = netem.Link{Up: soakImpairment, Down: soakImpairment}
)

// soak is a stream of numbered messages between two reference clients, which reconnect and resend by themselves.
type soak struct {
	s   *Session
	qos mqtt.QoS
	pub *reference.Client

	sent, received []string
	acknowledged   int
	sessionsLost   int

	distinct map[string]bool
	cuts     int
	refusal  error
	amiss    bool // a message has come out of turn, so no more are sent, and the transcript ends near it
}

// soak sends the messages, and returns when all have come, or when the broker has stood still for the whole patience.
func (s *Session) soak(qos mqtt.QoS) *soak {
	// These connections make the sessions, and have them removed afterwards.
	subscriber := s.absentSubscriber(qos)
	publisher := s.persistentClient("pub")
	publisher.Disconnect()
	s.Impair(soakLink)

	k := &soak{s: s, qos: qos, distinct: map[string]bool{}}
	k.start(subscriber, codec.Server)
	k.pub = k.start(publisher, codec.Client)
	k.feed()
	// Each of our cuts renews the broker's time to resend, and so does a copy, which QoS 1 allows.
	progress := func() int { return min(len(k.received), 2*soakMessages) + k.acknowledged + min(k.cuts, 2*soakCuts) }
	for moving := true; moving && !k.over(); {
		before := progress()
		moving = s.Await(func() bool { return progress() > before || k.over() })
	}
	s.Assume(k.refusal == nil || k.sessionsLost > 0, "every message to be accepted", "%v", k.refusal)
	s.Note("%d messages came over %d reconnections", len(k.received), k.cuts)
	return k
}

func (k *soak) over() bool {
	return k.refusal != nil || k.sessionsLost > 0 || k.acknowledged == len(k.sent) && len(k.distinct) >= len(k.sent)
}

// start starts a client with the session of an earlier one. sender is the side that publishes on its connections.
func (k *soak) start(like *Peer, sender codec.Side) *reference.Client {
	s := k.s
	c := reference.NewClient(s.Env(), s.Dialer(like.label, nil, k.randomCuts(sender)...), reference.ClientConfig{
		Version: s.V, Connect: *like.connect, OnMessage: k.receive,
		BeforeConnect: func(c *mqtt.Connect) { c.CleanStart = false },
		OnDown:        func(error) { k.cuts++ },
		OnConnect: func(ack *mqtt.Connack) {
			if !ack.SessionPresent && s.V == mqtt.V5 {
				k.sessionsLost++
			}
		},
	})
	c.Forget = c.Resume // see sessionLost
	s.Defer(c.Close)
	return c
}

// feed publishes what the windows allow. A slow broker is sent no new messages once the patience has passed.
func (k *soak) feed() {
	for !k.amiss && k.s.Now() < k.s.Patience() && len(k.sent) < min(soakMessages, k.acknowledged+soakWindow, len(k.distinct)+soakLead) {
		payload := itoa(len(k.sent) + 1)
		k.sent = append(k.sent, payload)
		k.pub.Publish(&mqtt.Publish{Topic: k.s.Topic(), QoS: k.qos, Payload: []byte(payload)}, func(err error) {
			if k.refusal = cmp.Or(k.refusal, err); err == nil {
				k.acknowledged++
				k.feed()
			}
		})
	}
}

func (k *soak) receive(m *mqtt.Publish) {
	if m.Topic != k.s.Topic() {
		return
	}
	payload := string(m.Payload)
	inTurn := payload == itoa(len(k.distinct)+1) || k.distinct[payload] && k.qos == mqtt.QoS1
	k.received, k.distinct[payload], k.amiss = append(k.received, payload), true, k.amiss || !inTurn
	k.feed()
}

// randomCuts cuts a client's connections a few times, each at a random step of a random message. The last may come too late.
func (k *soak) randomCuts(sender codec.Side) (faults []*netem.Fault) {
	steps := []mqtt.Type{mqtt.PUBLISH, mqtt.PUBACK}
	if k.qos == mqtt.QoS2 {
		steps = []mqtt.Type{mqtt.PUBLISH, mqtt.PUBREC, mqtt.PUBREL, mqtt.PUBCOMP}
	}
	const span = soakMessages / (soakCuts + 1)
	random := k.s.Rand
	for i := range soakCuts {
		step, cut := steps[random.IntN(len(steps))], netem.CutBefore
		if i == 0 {
			step = answerTo(k.qos) // the loss that calls most for care is never left out
		} else if random.IntN(2) == 0 {
			cut = netem.CutAfter
		}
		faults = append(faults, cut(stepOf(sender, k.qos, step).Nth(i*span+1+random.IntN(span))).Optional())
	}
	return faults
}
