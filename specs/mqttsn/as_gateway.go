package mqttsn

import (
	"slices"
	"strings"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/specs"
)

// asGateway is a peer's state when the target is a client.
type asGateway struct {
	hello         sn.Message // its latest CONNECT
	connected     bool
	subscriptions []sn.Message // each SUBSCRIBE, with the topic id that it was given
	assigned      map[string]uint16
}

// firstTopicID is far from where a client would start counting.
const firstTopicID = 0x2301

// device returns our gateway's end of the device's traffic.
func (s *Session) device(manual match) *peer {
	p := s.newPeer((*peer).answerClient)
	if p.manual, p.assigned = manual, map[string]uint16{}; !p.Accept("device", s.Initiative()) {
		s.Idle("sent us a datagram")
	}
	return p
}

// greet serves a device for a moment, so that a fault in all of its first messages is not charged to every spec.
func greet(base *specs.Session, m *specs.Mailbox[[]byte], first []byte) {
	p := (&Session{base}).newPeer((*peer).answerClient)
	p.Conn, p.assigned = m.Conn, map[string]uint16{}
	m.Handle(p.Mailbox)
	p.Receive(first)
	for _, l := range m.Waiting {
		p.Receive(l.Packet)
	}
	base.Wait(base.Quiet(), base.Exited)
}

// follows waits up to d for the device's next message of a kind, and returns it with our end of the
// address that it came from. A device may open a new socket at any time, and NAT may move it.
func (p *peer) follows(d time.Duration, wanted match) (*peer, letter, bool) {
	s, seen, addresses := p.s, len(p.log), []*peer{p}
	for deadline := s.Now() + d; ; {
		last := s.Now() >= deadline || s.Exited()
		q := s.newPeer((*peer).answerClient)
		q.manual, q.asGateway, q.names, q.log = p.manual, p.asGateway, p.names, p.log[:seen:seen]
		if q.Accept("device, moved", s.Quiet()/4) {
			addresses = append(addresses, q)
		}
		for _, q := range addresses {
			if found := q.since(seen, wanted); found != nil {
				return q, found[0], true
			}
		}
		if last {
			return p, letter{}, false
		}
	}
}

// needsConnection reports whether a client's message belongs in an established connection.
func needsConnection(m sn.Message) bool {
	return !is(sn.SEARCHGW, sn.GWINFO, sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG, sn.DISCONNECT)(m) && (m.Type != sn.PUBLISH || m.QoS != sn.QoSMinusOne)
}

func (p *peer) answerClient(m sn.Message) bool {
	p.envelope = m.Envelope
	if m.Type == sn.CONNECT {
		p.hello = m
	}
	switch {
	case needsConnection(m) && p.hello.Type != sn.CONNECT:
		p.send(sn.Message{Type: sn.DISCONNECT}) // it is left over from an earlier connection, so have it start anew
		return true
	case p.manual != nil && p.manual(m):
		return false
	}
	return p.serve(m)
}

// serve answers a client's message as a gateway would. It reports false for an answer to one of ours.
func (p *peer) serve(m sn.Message) bool {
	reply := m.Reply(answerTo(m), sn.Accepted)
	switch m.Type {
	case sn.SEARCHGW:
		reply.GwID = 1
	case sn.CONNECT, sn.WILLTOPIC, sn.WILLMSG:
		p.connected = reply.Type == sn.CONNACK
	case sn.DISCONNECT:
		p.connected = false
		p.send(reply)
		return false // it also ends whatever we are waiting for
	case sn.REGISTER:
		reply.TopicID = p.assign(m.TopicName)
	case sn.SUBSCRIBE:
		if reply.QoS = max(m.QoS, 0); m.TopicIDType == sn.Normal && !sn.HasWildcard(m.TopicName) {
			reply.TopicID = p.assign(m.TopicName)
		}
		m.TopicID = reply.TopicID
		p.subscriptions = append(p.subscriptions, m)
	case sn.UNSUBSCRIBE, sn.WILLTOPICUPD, sn.WILLMSGUPD:
	default:
		return p.acknowledge(m)
	}
	p.send(reply)
	return true
}

func (p *peer) assign(name string) uint16 {
	if p.assigned[name] == 0 {
		p.assigned[name] = firstTopicID + uint16(len(p.assigned)%0x1000)
		p.names[p.assigned[name]] = name
	}
	return p.assigned[name]
}

// does returns the first message of a kind that the device sends by itself. what completes "the device never ...".
func (p *peer) does(what string, wanted match) sn.Message {
	l, ok := p.hears(p.s.Initiative(), 0, func(m sn.Message) bool { return wanted(m) && (!needsConnection(m) || p.hello.Type == sn.CONNECT) })
	if !ok {
		p.Within(0, is()) // ends the spec if what came in its place was unreadable
		p.s.Idle("%s", what)
	}
	return l.Message
}

// offers returns a device with the first message of a kind that it has sent, unanswered. So are the later ones of that kind.
func (s *Session) offers(what string, wanted match) (*peer, sn.Message) {
	p := s.device(wanted)
	var m sn.Message
	var ok bool
	s.Wait(s.Initiative(), func() bool {
		if !ok {
			m, ok = p.Take(wanted)
		}
		return ok || s.Exited()
	})
	if !ok {
		if m, ok = p.Within(s.Quiet()/2, wanted); !ok {
			s.Idle("%s", what)
		}
	}
	return p, m
}

func publishAt(qos sn.QoS) match {
	return func(m sn.Message) bool { return m.Type == sn.PUBLISH && m.QoS == qos }
}

// publication returns a device with a PUBLISH that we have not answered.
func (s *Session) publication(qos sn.QoS) (*peer, sn.Message) {
	p, m := s.offers("published at QoS "+string('0'+rune(qos)), publishAt(qos))
	p.manual = is(sn.PUBLISH, sn.PUBREL)
	return p, m
}

// settled waits until the device has connected, and has had time to read that.
func (p *peer) settled() *peer {
	if p.s.Wait(p.s.Initiative(), func() bool { return p.connected || p.s.Exited() }) {
		p.s.Sleep(p.s.Quiet())
	}
	if !p.connected || p.s.Exited() {
		p.s.Idle("connected and stayed so")
	}
	return p
}

// subscribed waits for a subscription of the device's that matches.
func (p *peer) subscribed(what string, wanted match) sn.Message {
	p.s.Wait(p.s.Initiative(), func() bool { return slices.ContainsFunc(p.subscriptions, wanted) || p.s.Exited() })
	i := slices.IndexFunc(p.subscriptions, wanted)
	if i < 0 {
		p.s.Idle("%s", what)
	}
	return p.settled().subscriptions[i]
}

// announcing returns our REGISTER of a name that matches a filter.
func (p *peer) announcing(filter string) sn.Message {
	m := p.registering(strings.NewReplacer("+", "x", "#", "x").Replace(filter))
	m.TopicID = p.assign(m.TopicName)
	return m
}

// subscription returns the address of a topic on which the device takes messages at this QoS.
func (p *peer) subscription(qos sn.QoS) sn.Message {
	m := p.subscribed("subscribed at QoS "+string('0'+rune(qos)), func(m sn.Message) bool { return m.QoS >= qos })
	if sn.HasWildcard(m.TopicName) {
		m = p.announcing(m.TopicName)
		p.prepare(m)
	}
	return m
}

// sameAs matches the retransmissions of a message. Only a PUBLISH and its PUBREL have to keep their MsgId.
func sameAs(first sn.Message) match {
	essence := func(m sn.Message) string {
		if m.DUP, m.LongLength = false, false; m.Type != sn.PUBLISH && m.Type != sn.PUBREL {
			m.MsgID = 0
		}
		return string(m.Encode())
	}
	want := essence(first)
	return func(m sn.Message) bool { return essence(m) == want }
}

// resends fails the spec unless the device sends an unanswered message again, or else one of some other types.
func (p *peer) resends(first sn.Message, or ...sn.Type) sn.Message {
	same, from := sameAs(first), p.s.Now()
	_, l, ok := p.follows(p.s.resendTime(), func(m sn.Message) bool { return same(m) || slices.Contains(or, m.Type) })
	p.s.Require(ok, "the "+first.Type.String()+" again (set timing."+retryTime.Key+" if it waits longer)", "it did not come in %v", (p.s.Now() - from).Round(time.Second))
	p.s.Note("it retransmitted after %v; 7.2 advises 10 to 15 s", (l.at - from).Round(100*time.Millisecond))
	return l.Message
}
