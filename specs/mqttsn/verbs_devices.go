package mqttsn

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	reference "github.com/mqdrill/mqdrill/internal/sim/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// What a spec can ask a device to do.
const (
	connects           = "connect"
	connectsWithWill   = "connect_with_will"
	subscribes         = "subscribe"
	publishesQoS0      = "publish_qos0"
	publishesQoS1      = "publish_qos1"
	publishesQoS2      = "publish_qos2"
	publishesQoSMinus1 = "publish_qos_minus1"
	sleeps             = "sleep"
	searches           = "search_gateway"
	disconnects        = "disconnect"
)

// longestWait bounds how long a spec waits for a period that the device has chosen.
const longestWait = 5 * time.Minute

// resendTime is how long a retransmission may take. The timings of 7.2 are only advice.
func (s *session) resendTime() time.Duration {
	return max(s.Patience(), 2*s.Values.Duration(retryTime))
}

// asGateway is a peer's state when the target is a client.
type asGateway struct {
	gateway       *reference.Gateway
	latestConnect sn.Message
}

// accept returns our gateway, once the device has sent it something. holds may be nil.
// A device may use a new socket at any time, and NAT may move it, so the peer stands for all of its addresses.
func (s *session) accept(holds match) *peer {
	p := s.newPeer()
	p.holds, p.gateway, p.Intercept = holds, reference.NewGateway(s.Env(), p.send), p.serve
	join := func(c *netem.Conn) netem.Handler {
		p.Conn = cmp.Or(p.Conn, c)
		return deviceAddress{p, c}
	}
	if s.Accept("device", s.Initiative(), join) == nil {
		s.Idle("sent us a datagram")
	}
	s.AcceptRest("device, moved", join)
	return p
}

// deviceAddress takes the datagrams from one address of a device.
type deviceAddress struct {
	p    *peer
	conn *netem.Conn
}

// Receive answers where the datagram came from. That is the device's address from then on, unless the message needs no connection.
func (a deviceAddress) Receive(datagram []byte) {
	if m, err := sn.Parse(datagram); err == nil && m.Type == sn.ADVERTISE && a.conn.Info().GroupIn {
		return // it is another gateway's
	}
	before := a.p.Conn
	a.p.Conn = a.conn
	a.p.Receive(datagram)
	if m, err := sn.Parse(datagram); err == nil && isConnectionless(m) {
		a.p.Conn = before
	}
}

func (deviceAddress) Closed(error) {}

// serve gives a message to the reference gateway. What is left over from before
// the spec stays out of the mailbox, and the gateway answers it with DISCONNECT.
func (p *peer) serve(m sn.Message) (leftOver bool) {
	p.envelope = m.Envelope
	if m.Type == sn.CONNECT {
		p.latestConnect = m
	}
	held := p.record(m)
	leftOver = needsConnection(m) && p.latestConnect.Type != sn.CONNECT
	if leftOver || !held {
		p.gateway.Receive(m)
	}
	return leftOver
}

// device returns our gateway, once the device has connected.
func (s *session) device() *peer {
	login := func() *peer { return s.accept(nil).connectedOrSkip() }
	return specs.Shared(s.Session, "connected", login, (*peer).renew)
}

// renew readies our gateway for the next spec, and reports whether the device is still connected to it.
func (p *peer) renew() bool {
	p.drain()
	return p.holds == nil && p.gateway.Connected()
}

// connectedOrSkip waits until the device has connected, and has had time to read that.
func (p *peer) connectedOrSkip() *peer {
	s := p.s
	s.Wait(s.Initiative(), func() bool { return p.gateway.Connected() || s.Exited() })
	s.Sleep(s.Quiet())
	if !p.gateway.Connected() || s.Exited() {
		s.Idle("connected and stayed so")
	}
	return p
}

// unansweredOrSkip returns the first message of a kind that the device sends. That one and the later
// ones of its kind are held back, and the mailbox has nothing else so far. did completes "the device never ...".
func (s *session) unansweredOrSkip(did string, kind match) (*peer, sn.Message) {
	p := s.accept(kind)
	first := p.GetOrSkip(did, kind)
	p.TakeAll(func(m sn.Message) bool { return !kind(m) })
	return p, first
}

// unansweredPublishOrSkip returns a PUBLISH of the device's that we hold back, as we do a PUBREL.
func (s *session) unansweredPublishOrSkip(qos sn.QoS) (*peer, sn.Message) {
	p, m := s.unansweredOrSkip(fmt.Sprint("published at QoS ", qos), publishAt(qos))
	p.holds = is(sn.PUBLISH, sn.PUBREL)
	return p, m
}

// resume answers a message that was held back, and holds nothing back from then on.
func (p *peer) resume(held sn.Message) {
	p.holds = nil
	p.drain()
	p.answer(held)
}

// subscriptionOrSkip returns a SUBSCRIBE of the device's, once it has had time to read the SUBACK.
func (p *peer) subscriptionOrSkip(did string, wanted match) sn.Message {
	subscribe := p.GetOrSkip(did, func(m sn.Message) bool { return m.Type == sn.SUBSCRIBE && wanted(m) })
	p.connectedOrSkip()
	return subscribe
}

// announcing returns our REGISTER of a name that matches a filter.
func (p *peer) announcing(filter string) sn.Message {
	m := p.registering(strings.NewReplacer("+", "x", "#", "x").Replace(filter))
	m.TopicID = p.gateway.TopicID(m.TopicName)
	return m
}

// subscribedDevice returns our gateway, and the address of a topic on which the device takes messages at this QoS.
func (s *session) subscribedDevice(qos sn.QoS) (*peer, sn.Message) {
	type subscription struct {
		p     *peer
		topic sn.Message
	}
	login := func() subscription {
		p := s.accept(nil)
		return subscription{p, p.subscribedTopicOrSkip(qos)}
	}
	shared := specs.Shared(s.Session, fmt.Sprint("subscribed at QoS ", qos), login, func(sub subscription) bool { return sub.p.renew() })
	return shared.p, shared.topic
}

// subscribedTopicOrSkip returns the address of a topic on which the device takes messages at this QoS.
func (p *peer) subscribedTopicOrSkip(qos sn.QoS) sn.Message {
	subscribe := p.subscriptionOrSkip(fmt.Sprint("subscribed at QoS ", qos), func(m sn.Message) bool { return m.QoS >= qos })
	if subscribe.TopicIDType != sn.Normal {
		return subscribe
	}
	register := p.announcing(subscribe.TopicName)
	if sn.HasWildcard(subscribe.TopicName) {
		p.prepare(register)
	}
	return register
}

// excuseLeaving skips the spec if, in place of what we waited for, the device has disconnected, or its command has ended without an error.
func (p *peer) excuseLeaving(m sn.Message, came bool) {
	if p.gateway != nil && (m.Type == sn.DISCONNECT || !came && p.s.Exited() && !p.s.Errored()) {
		p.s.Idle("stayed connected for as long as the spec needs")
	}
}

// expectResend requires that the device sends an unanswered message again, or else one of some other types.
func (p *peer) expectResend(first sn.Message, or ...sn.Type) sn.Message {
	s, since := p.s, p.s.Now()
	p.drain()
	again, came := p.Within(s.resendTime(), anyOf(repeating(first), is(or...)))
	p.excuseLeaving(again, came)
	s.Require(came, "the "+first.Type.String()+" again (set timing."+retryTime.Key+" if it waits longer)", "it did not come in %v", s.resendTime())
	s.Note("it retransmitted after %v; 7.2 advises 10 to 15 s", (p.TakenAt - since).Round(100*time.Millisecond))
	return again
}

// trySecondRequest returns another request of a kind that the device sends while we leave its first unanswered.
func (p *peer) trySecondRequest(first sn.Message, kind match) (second sn.Message, came bool) {
	second, came = p.Within(2*p.s.Quiet(), following(first, kind))
	if came && len(p.heard(0, is(sn.CONNECT))) > 1 {
		p.s.Idle("waited for our answer without connecting again")
	}
	return second, came
}

// soleRequestOrSkip returns the device's first request of a kind, unanswered, with no other on its way that could cross our answer.
func (s *session) soleRequestOrSkip(did string, kind match) (*peer, sn.Message) {
	p, first := s.unansweredOrSkip(did, kind)
	if _, came := p.trySecondRequest(first, kind); came {
		s.Idle("waited for our answer, so its next request may cross the rejection")
	}
	p.drain()
	return p, first
}

// expectOneAtATime requires that the device has one request of a kind open at a time.
func (s *session) expectOneAtATime(did string, kind match) {
	p, first := s.unansweredOrSkip(did, kind)
	second, early := p.trySecondRequest(first, kind)
	s.Require(!early, "nothing new until "+first.String()+" is answered", "%s", second)
	s.Step("we answer, to see that it had another to send")
	p.resume(first)
	p.GetOrSkip(did+" twice", following(first, kind))
}

// expectWaitOnCongestion rejects a request for congestion, and requires that the device waits Twait before the next of its kind.
func (s *session) expectWaitOnCongestion(did string, kind match) {
	p, first := s.soleRequestOrSkip(did, kind)
	rejection := first.Reply(answerTo(first), sn.Congestion)
	if first.Type == sn.PUBLISH {
		rejection.Type = sn.PUBACK
	}
	wait, rejectedAt := s.Values.Duration(waitTime), s.Now()
	left := func(d time.Duration) time.Duration { return max(rejectedAt+d-s.Now(), 0) }
	p.send(rejection)

	// One retransmission may cross the rejection, and is rejected too. Messages at QoS 0 may cross it as well.
	crossing := min(wait, s.Quiet()/2)
	next, came := p.Within(crossing, kind)
	if came && next.MsgID == first.MsgID && repeating(first)(next) {
		p.send(rejection)
		next, came = p.Within(left(crossing), kind)
	}
	if !came {
		p.drain()
		next, came = p.Within(left(wait), is(first.Type))
	}
	waited := p.TakenAt - rejectedAt
	s.Require(!came || waited >= wait-s.Slack(), fmt.Sprintf("no %s for %v (timing.%s)", first.Type, wait, waitTime.Key),
		"%s after %v", next, waited.Round(time.Millisecond))
}

// expectNoRepeats judges how often a device has retransmitted what we had answered. One time may be the network's doing.
func (s *session) expectNoRepeats(repeats int, answer sn.Type) {
	s.Assume(repeats != 1, "our "+answer.String()+" to arrive", "one retransmission, as if the network had lost it")
	s.Require(repeats == 0, "no retransmission after our "+answer.String(), "%d of them", repeats)
}

// receiverSpec adds a spec of gateways and one of clients. The body gets a PUBLISH that the target should accept.
func receiverSpec(slug, title string, traits specs.Traits, qos sn.QoS, body func(s *session, p *peer, publish sn.Message)) {
	spec(slug, title, traits, func(s *session) {
		s.usesQoS(qos)
		p := s.login("client")
		body(s, p, p.draft("t", qos, "one"))
	})
	clientSpec("client/"+slug, title, traits.Does(subscribes), func(s *session) {
		p, topic := s.subscribedDevice(qos)
		body(s, p, p.message(topic, qos, "one"))
	})
}
