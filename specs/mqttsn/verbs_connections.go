package mqttsn

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// The periods that specs give a gateway, in seconds.
const (
	shortPeriod = 2
	longPeriod  = 600

	shortTime = shortPeriod * time.Second
)

// asClient is a peer's state when the target is a gateway.
type asClient struct {
	client   *reference.Client
	clientID string // taken from the pool at the first CONNECT, unless it is set
	pinging  *sim.Retransmission
	topicIDs map[string]uint16 // those that it has registered
	markers  int               // how many it has published
	cleansUp map[string]bool   // the client ids whose clean-up is arranged
}

// setUp is what a client says while it connects.
type setUp struct {
	connect sn.Message
	will    *sim.Message
}

type option func(*setUp)

func persistent(u *setUp) { u.connect.CleanSession = false }

func keepAlive(seconds uint16) option { return func(u *setUp) { u.connect.Duration = seconds } }

func withWill(will sim.Message) option {
	return func(u *setUp) { u.connect.Will, u.will = true, &will }
}

// will asks for a will on the topic "will", at QoS 1.
func (s *session) will(word string) option {
	return withWill(sim.Message{Topic: s.topic("will"), QoS: 1, Payload: s.text(word)})
}

// keepAliveFact is the longest keep-alive that the hello got the gateway to take, where that is not longPeriod.
const keepAliveFact = "keep_alive"

// usualKeepAlive is that of a client whose keep-alive is not on trial.
func (s *session) usualKeepAlive() uint16 {
	seconds, _ := strconv.ParseUint(s.Fact(keepAliveFact), 10, 16) // 0 if there is no such fact
	return cmp.Or(uint16(seconds), longPeriod)
}

// dial returns a client that has not connected.
func (s *session) dial(label string, faults ...*netem.Fault) *peer {
	p := s.newClient()
	p.Dial(label, faults...)
	return p
}

// newClient returns a client that has no address yet.
func (s *session) newClient() *peer {
	p := s.newPeer()
	p.topicIDs, p.cleansUp = map[string]uint16{}, map[string]bool{}
	p.useClient(reference.NewClient(s.Env(), func(m sn.Message) { p.Send(m.Encode()) }))
	return p
}

// useClient has the reference client answer the gateway. A PUBLISH reaches the
// mailbox through it: with its topic's name, and at QoS 2 without its repeats.
func (p *peer) useClient(client *reference.Client) {
	p.client = client
	client.OnPublish = func(m sn.Message) {
		p.Waiting = append(p.Waiting, specs.Letter[sn.Message]{Packet: m, At: p.s.Now()})
	}
	p.Intercept = func(m sn.Message) bool {
		if p.record(m) {
			return false
		}
		client.Receive(m)
		return m.Type == sn.PUBLISH
	}
}

// login returns a client that has connected.
func (s *session) login(label string, options ...option) *peer {
	return s.dial(label).connect(options...)
}

// moved returns the same client at a new address.
func (p *peer) moved() *peer {
	p.pinging.Stop()
	moved := p.s.dial("moved")
	moved.clientID = p.clientID
	moved.client.TakeTopics(p.client)
	return moved
}

// setUp returns what the client is to say, and arranges to remove the session that this makes.
func (p *peer) setUp(options ...option) setUp {
	if p.clientID == "" {
		p.clientID = p.s.takeClientID()
	}
	clean := p.cleanConnect()
	u := setUp{connect: clean}
	for _, apply := range options {
		apply(&u)
	}
	if u.connect.Will {
		p.s.Uses(wills)
	}
	if envelope := p.envelope; !p.cleansUp[p.clientID] {
		p.cleansUp[p.clientID] = true
		p.s.Defer(func() { p.cleanUp(clean, envelope) })
	}
	return u
}

func (p *peer) cleanConnect() sn.Message {
	return sn.Message{Type: sn.CONNECT, CleanSession: true, ProtocolID: sn.ProtocolID, Duration: p.s.usualKeepAlive(), ClientID: p.clientID}
}

// connecting returns the client's CONNECT.
func (p *peer) connecting(options ...option) sn.Message { return p.setUp(options...).connect }

// willDialogue returns the three requests of a set-up with a will, for a spec to send one by one.
func (p *peer) willDialogue() (connect, topic, message sn.Message) {
	u := p.setUp(p.s.will("gone"))
	return u.connect, sn.Message{Type: sn.WILLTOPIC, QoS: 1, TopicName: u.will.Topic}, sn.Message{Type: sn.WILLMSG, Data: u.will.Payload}
}

// cleanUp removes the client's session and will. Only a clean CONNECT does so in every state,
// and some gateways take none from a client that is connected.
func (p *peer) cleanUp(connect sn.Message, envelope sn.Envelope) {
	p.holds, p.envelope = nil, envelope
	if len(p.log) == 0 {
		return
	}
	if p.log[len(p.log)-1].Packet.Type != sn.DISCONNECT {
		p.requestWithin(p.s.Quiet(), disconnect)
	}
	answer, ok := p.requestWithin(p.s.Patience(), connect)
	if !ok || answer.Type != sn.CONNACK {
		p.s.Inconclusive("the session of %s could not be removed: %s", connect.ClientID, p.Seen(answer, ok))
	}
	p.requestWithin(p.s.Quiet(), disconnect)
}

// tryConnect has the reference client follow the gateway through the set-up, and returns the gateway's last word.
func (p *peer) tryConnect(options ...option) (answer sn.Message, ok bool) {
	u := p.setUp(options...)
	p.pinging.Stop()
	p.client.Will = u.will
	answer, ok = p.request(u.connect)
	p.client.Will = nil
	if answer.Type == sn.CONNACK && answer.ReturnCode == sn.Accepted && u.connect.Duration == p.s.usualKeepAlive() {
		p.pinging = sim.Retransmit(p.s, sim.Every(time.Duration(u.connect.Duration)*time.Second/2, sim.Endless), p.keepAlive, nil)
	}
	return answer, ok
}

func (p *peer) keepAlive(period int) {
	if period > 0 {
		p.send(pingreq)
	}
}

func (p *peer) connect(options ...option) *peer {
	connect, usual := p.connecting(options...), p.s.usualKeepAlive()
	answer, ok := p.tryConnect(options...)
	if answer.ReturnCode == sn.NotSupported && connect.Duration != usual {
		p.connect(append(slices.Clip(options), keepAlive(usual))...)
		p.s.NA("it refuses a keep-alive of %d s", connect.Duration)
	}
	p.excuseRejection(connect, answer)
	p.s.Assume(ok && answer.Type == sn.CONNACK, "CONNACK in answer to CONNECT", "%s", p.Seen(answer, ok))
	return p
}

func (p *peer) disconnect() { p.prepare(disconnect) }

func sleepingFor(seconds uint16) sn.Message {
	return sn.Message{Type: sn.DISCONNECT, Sleep: true, Duration: seconds}
}

func (p *peer) sleep(seconds uint16) {
	p.s.Uses(sleeping)
	p.prepare(sleepingFor(seconds))
}

func (p *peer) waking() sn.Message { return sn.Message{Type: sn.PINGREQ, ClientID: p.clientID} }

// fallSilent makes the client send nothing more, not even the answer to a ping.
func (p *peer) fallSilent() {
	p.holds = anything
	p.pinging.Stop()
}
