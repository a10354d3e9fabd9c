package mqttsn

import (
	"bytes"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt"
)

// The periods that specs give a gateway, in seconds.
const (
	shortPeriod = 2
	longPeriod  = 600
)

// asClient is a peer's state when the target is a gateway.
type asClient struct {
	clientID string
	tidies   map[string]bool // the client ids whose clean-up is arranged
}

// setUp is what a client says while it connects.
type setUp struct{ connect, topic, message sn.Message }

type option func(*peer, *setUp)

func persistent(_ *peer, u *setUp) { u.connect.CleanSession = false }

func keepAlive(seconds uint16) option {
	return func(_ *peer, u *setUp) { u.connect.Duration = seconds }
}

// will asks for a will on the topic "will", at QoS 1.
func will(word string) option {
	return func(p *peer, u *setUp) {
		u.connect.Will, u.message.Data = true, p.s.text(word)
		u.topic.QoS, u.topic.TopicName = 1, p.s.topic("will")
	}
}

// dial returns a client that has not connected.
func (s *Session) dial(label string, faults ...*netem.Fault) *peer {
	p := s.newPeer((*peer).answerGateway)
	p.clientID, p.tidies = s.Name(label), map[string]bool{}
	p.Dial(label, faults...)
	return p
}

// client returns a client that has connected.
func (s *Session) client(label string, options ...option) *peer {
	return s.dial(label).connect(options...)
}

// moved returns the same client at a new address.
func (p *peer) moved() *peer {
	q := p.s.dial("moved")
	q.clientID, q.names = p.clientID, p.names
	return q
}

func (p *peer) answerGateway(m sn.Message) bool {
	if p.manual != nil && p.manual(m) {
		return false
	}
	switch request := p.asked[m.MsgID]; {
	case m.Type == sn.REGISTER:
		p.names[m.TopicID] = m.TopicName
		ack := m.Reply(sn.REGACK, sn.Accepted)
		ack.Envelope = m.Envelope
		p.Send(ack.Encode())
		return true
	case (m.Type == sn.REGACK || m.Type == sn.SUBACK) && m.ReturnCode == sn.Accepted && request.TopicName != "" && !sn.HasWildcard(request.TopicName):
		p.names[m.TopicID] = request.TopicName
		for i, l := range p.got { // as in MQTT, a retained message may overtake SUBACK
			if l.topic == "" {
				p.got[i].topic = p.nameOf(l.Message)
			}
		}
	}
	return p.acknowledge(m)
}

func (p *peer) plan(options ...option) setUp {
	u := setUp{
		connect: sn.Message{Type: sn.CONNECT, CleanSession: true, ProtocolID: sn.ProtocolID, Duration: longPeriod, ClientID: p.clientID},
		topic:   sn.Message{Type: sn.WILLTOPIC}, message: sn.Message{Type: sn.WILLMSG},
	}
	leave, envelope := u.connect, p.envelope
	for _, o := range options {
		o(p, &u)
	}
	if u.connect.Will {
		p.s.Uses(wills)
	}
	if !p.tidies[p.clientID] {
		p.tidies[p.clientID] = true
		p.s.Defer(func() { p.envelope = envelope; p.leave(leave) })
	}
	return u
}

// leave removes the client's session and will. Only a clean CONNECT does so in every state,
// and some gateways take none from a client that is connected.
func (p *peer) leave(connect sn.Message) {
	if p.manual = nil; len(p.log) == 0 {
		return
	}
	if p.log[len(p.log)-1].Type != sn.DISCONNECT {
		p.exchangeWithin(p.s.Quiet(), sn.Message{Type: sn.DISCONNECT})
	}
	if answer, ok := p.exchange(connect); !ok || answer.Type != sn.CONNACK {
		p.s.Inconclusive("the session of %s could not be removed: %s", connect.ClientID, p.seen(answer, ok))
	}
	p.exchangeWithin(p.s.Quiet(), sn.Message{Type: sn.DISCONNECT})
}

// login follows the gateway through the set-up, and returns its last word.
func (p *peer) login(options ...option) (sn.Message, bool) {
	u := p.plan(options...)
	m, ok := p.exchange(u.connect)
	if ok && u.connect.Will && m.Type == sn.WILLTOPICREQ {
		m, ok = p.exchange(u.topic)
	}
	if ok && u.connect.Will && m.Type == sn.WILLMSGREQ {
		m, ok = p.exchange(u.message)
	}
	return m, ok
}

func (p *peer) connect(options ...option) *peer {
	m, ok := p.login(options...)
	if p.accepted(p.plan(options...).connect, m); !ok || m.Type != sn.CONNACK {
		p.s.Inconclusive("while setting up, CONNECT got no CONNACK: %s", p.seen(m, ok))
	}
	return p
}

func (p *peer) disconnect() { p.prepare(sn.Message{Type: sn.DISCONNECT}) }

func dozing(seconds uint16) sn.Message {
	return sn.Message{Type: sn.DISCONNECT, Sleep: true, Duration: seconds}
}

func (p *peer) sleep(seconds uint16) {
	p.s.Uses(sleeping)
	p.prepare(dozing(seconds))
}

func (p *peer) waking() sn.Message { return sn.Message{Type: sn.PINGREQ, ClientID: p.clientID} }

// vanish makes the client answer nothing, not even a ping.
func (p *peer) vanish() { p.manual = func(sn.Message) bool { return true } }

func (p *peer) registering(name string) sn.Message {
	return sn.Message{Type: sn.REGISTER, MsgID: p.nextID(), TopicName: name}
}

// register returns the address of a topic.
func (p *peer) register(name string) sn.Message { return p.prepare(p.registering(name)) }

func (p *peer) subscribing(filter string, qos sn.QoS) sn.Message {
	if sn.HasWildcard(filter) {
		p.s.Uses(mqtt.FeatureWildcards)
	}
	return sn.Message{Type: sn.SUBSCRIBE, QoS: qos, MsgID: p.nextID(), TopicName: filter}
}

// subscribe makes the spec na unless the QoS is granted.
func (p *peer) subscribe(filter string, qos sn.QoS) *peer {
	p.s.usesQoS(qos)
	if ack := p.prepare(p.subscribing(filter, qos)); ack.QoS < qos {
		p.s.Lacks(qosFeatures[qos], "it granted QoS %d", ack.QoS)
	}
	return p
}

// publisher is a client that publishes by name.
type publisher struct {
	*peer
	addresses map[string]sn.Message
}

func (s *Session) publisher(faults ...*netem.Fault) publisher {
	return publisher{s.dial("publisher", faults...).connect(), map[string]sn.Message{}}
}

// draft returns a new PUBLISH on one of the spec's topics.
func (p publisher) draft(levels string, qos sn.QoS, word string) sn.Message {
	p.s.usesQoS(qos)
	if _, ok := p.addresses[levels]; !ok {
		p.addresses[levels] = p.register(p.s.topic(levels))
	}
	return p.message(p.addresses[levels], qos, word)
}

// post publishes at QoS 1.
func (p publisher) post(levels, word string) sn.Message { return p.publish(p.draft(levels, 1, word)) }

// retain publishes a retained message, and removes it after the spec. With no word, it is the removal.
func (p publisher) retain(levels, word string) sn.Message {
	p.s.Uses(mqtt.FeatureRetain)
	m := p.draft(levels, 1, word)
	if m.Retain = true; word == "" {
		m.Data = nil
	} else {
		p.s.Defer(func() { p.retain(levels, "") })
	}
	return p.publish(m)
}

// subscriber returns a client that has subscribed to some of the spec's topics.
func (s *Session) subscriber(levels string, qos sn.QoS, options ...option) *peer {
	return s.client("subscriber", options...).subscribe(s.topic(levels), qos)
}

// route returns a subscriber and a publisher between whom a first message has passed on the topic "t".
func (s *Session) route(qos sn.QoS, options ...option) (*peer, publisher) {
	sub, pub := s.subscriber("t", qos, options...), s.publisher()
	sub.gets(pub.post("t", "first").Data)
	return sub, pub
}

// delivery returns a subscriber with a PUBLISH that it has not answered.
func (s *Session) delivery(qos sn.QoS) (*peer, sn.Message) {
	sub, pub := s.subscriber("t", qos, persistent), s.publisher()
	sub.manual = is(sn.PUBLISH, sn.PUBREL)
	m, ok := sub.Await(carrying(pub.publish(pub.draft("t", qos, "one")).Data))
	if !ok || m.QoS != qos {
		s.Inconclusive("while setting up, a message at QoS %d was not delivered: %s", qos, sub.seen(m, ok))
	}
	return sub, m
}

func (p *peer) copies(data []byte) []letter {
	return slices.DeleteFunc(slices.Clone(p.got), func(l letter) bool { return !bytes.Equal(l.Data, data) })
}

func (p *peer) arrives(d time.Duration, data []byte) (l letter, ok bool) {
	if p.s.Wait(d, func() bool { return len(p.copies(data)) > 0 }) {
		return p.copies(data)[0], true
	}
	p.Within(0, is()) // ends the spec if what came in its place was unreadable
	return l, false
}

// gets waits for a message as part of the set-up.
func (p *peer) gets(data []byte) letter {
	l, ok := p.arrives(p.s.Patience(), data)
	if !ok {
		p.s.Inconclusive("while setting up, the message %s was not delivered", codec.Brief(data))
	}
	return l
}

// receives fails the spec unless a message comes.
func (p *peer) receives(data []byte) letter {
	l, ok := p.arrives(p.s.Patience(), data)
	p.s.Require(ok, "the message "+codec.Brief(data), "it did not come")
	return l
}

// receivesOn is [peer.receives] under a topic id that stands for this name.
func (p *peer) receivesOn(name string, data []byte) letter {
	l := p.receives(data)
	p.s.Require(l.topic == name, "a topic id that was announced for "+codec.Brief(name), "%s, whose id stands for %s", l.Message, codec.Brief(l.topic))
	return l
}

// misses fails the spec if a message comes. Something must have shown that it would have by now.
func (p *peer) misses(data []byte, acceptable string) {
	l, came := p.hears(p.s.Quiet(), 0, carrying(data))
	p.s.Require(!came, acceptable, "%s", l.Message)
}

// watcher returns a subscriber to the spec's wills.
func (s *Session) watcher() *peer { return s.client("watcher").subscribe(s.topic("will"), 1) }

// outlasts waits until the gateway has lost a client that falls silent now, with
// a period longer than the short one. By then an earlier will is overdue.
func (p *peer) outlasts() {
	p.s.client("control", will("control"), keepAlive(shortPeriod+1)).vanish()
	p.gets(p.s.text("control"))
}

// punctual ends the spec if this machine, or a lost datagram, let a client's silence grow to its period, so that a will proves nothing.
func (p *peer) punctual(period time.Duration, until time.Duration) {
	var last time.Duration
	for _, e := range append(slices.Clone(p.s.Events()), netem.Event{Flow: p.Flow(), Kind: netem.Packet, At: until}) {
		if e.Flow == p.Flow() && e.Kind == netem.Packet && e.From == codec.Client {
			if last > 0 && min(e.At, until)-last > period-p.s.Slack() {
				p.s.Inconclusive("our client was silent for %v", e.At-last)
			}
			last = e.At
		}
	}
}

// shortAddress returns the fixture's short topic, and its name.
func (s *Session) shortAddress() (sn.Message, string) {
	name := s.Need(shortTopic)
	return sn.Message{TopicIDType: sn.Short, TopicID: sn.ShortID(name)}, name
}

// predefinedAddress returns the fixture's first predefined topic, and its name.
func (s *Session) predefinedAddress() (sn.Message, string) {
	if len(s.predefined()) == 0 {
		s.Skip("set %s.%s in a profile: %s", specs.Fixtures, predefinedTopics.Key, predefinedTopics.Help)
	}
	t := s.predefined()[0]
	return sn.Message{TopicIDType: sn.Predefined, TopicID: t.ID}, t.Name
}

// listener returns a client that has subscribed by a predefined id or a short name. Others may publish there too.
func (s *Session) listener(address sn.Message) *peer {
	s.Foreign(func(e *netem.Event) bool {
		m, _ := sn.Parse(e.Data) // what cannot be read has no data
		return e.From == codec.Server && m.Type == sn.PUBLISH && !bytes.HasPrefix(m.Data, s.text(""))
	})
	p := s.client("subscriber")
	address.Type, address.QoS, address.MsgID = sn.SUBSCRIBE, 1, p.nextID()
	p.prepare(address)
	return p
}
