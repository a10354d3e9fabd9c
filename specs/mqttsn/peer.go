package mqttsn

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt"
)

// Session is one run of an MQTT-SN spec.
type Session struct{ *specs.Session }

func (s *Session) topic(levels string) string {
	if prefix := strings.TrimSuffix(s.Values.Text(specs.TopicPrefix), "/"); prefix != "" {
		return prefix + "/" + s.Name("") + "/" + levels
	}
	return s.Name("") + "/" + levels
}

// text returns a payload that no other spec or run sends, as a fixture's topic is shared.
func (s *Session) text(word string) []byte { return []byte(s.Name("") + " " + word) }

// brief is how long to wait for something optional, which a gateway refuses by silence.
func (s *Session) brief() time.Duration { return 5 * s.Quiet() }

// resendTime is how long a retransmission may take. The timings of 7.2 are only advice.
func (s *Session) resendTime() time.Duration {
	return max(s.Patience(), 2*s.Values.Duration(retryTime))
}

var qosFeatures = map[sn.QoS]*specs.Setting{1: mqtt.FeatureQoS1, 2: mqtt.FeatureQoS2}

func (s *Session) usesQoS(qos sn.QoS) {
	if feature := qosFeatures[qos]; feature != nil {
		s.Uses(feature)
	}
}

// unanswered ends a spec of an optional feature that got no response: a failure only if the profile claims it.
func (s *Session) unanswered(feature *specs.Setting, acceptable string) {
	s.Require(!s.Values.On(feature), acceptable+", as the profile claims "+feature.Key, "nothing of the kind came")
	s.Lacks(feature, "we waited in vain for %s", acceptable)
}

// wait is how long to wait for an optional feature: briefly, unless the profile claims it.
func (s *Session) wait(feature *specs.Setting) time.Duration {
	if s.Values.On(feature) {
		return s.Patience()
	}
	return s.brief()
}

type match = func(sn.Message) bool

func is(types ...sn.Type) match {
	return func(m sn.Message) bool { return slices.Contains(types, m.Type) }
}

// letter is a message from the target.
type letter struct {
	sn.Message
	at    time.Duration
	topic string // of a PUBLISH, or "" if its id stands for nothing
}

// peer is our end of an exchange of datagrams, as a client or as a gateway. It
// answers the target as the standard says, except where a spec takes over.
type peer struct {
	*specs.Mailbox[sn.Message]
	s        *Session
	envelope sn.Envelope
	// manual picks the messages that go to the mailbox unanswered. Answers to ours always do.
	manual match
	// retry is our own Tretry.
	retry time.Duration

	log        []letter // all that came
	got        []letter // the PUBLISH messages that were accepted, one of each at QoS 2
	names      map[uint16]string
	asked      map[uint16]sn.Message // what we sent, by MsgId
	unreleased map[uint16]bool
	lastID     uint16

	asClient
	asGateway
}

func (s *Session) newPeer(answer func(*peer, sn.Message) bool) *peer {
	p := &peer{
		Mailbox: specs.NewMailbox(s.Session, sn.Parse), s: s, retry: 3 * s.Quiet(),
		names: map[uint16]string{}, asked: map[uint16]sn.Message{}, unreleased: map[uint16]bool{},
		lastID: 0x1200, // so that an id of the target's own, or a swapped one, is none of ours
	}
	p.Intercept = func(m sn.Message) bool {
		if len(p.log) < netem.MaxEvents {
			p.log = append(p.log, letter{Message: m, at: s.Now()})
		}
		return answer(p, m)
	}
	return p
}

// acknowledge plays the receiver of the flows that both sides have. It reports whether m was one of them.
func (p *peer) acknowledge(m sn.Message) bool {
	reply := func(t sn.Type) {
		r := m.Reply(t, sn.Accepted)
		r.Envelope = m.Envelope
		p.Send(r.Encode())
	}
	switch m.Type {
	case sn.PUBLISH:
		if m.QoS != 2 || !p.unreleased[m.MsgID] {
			p.got = append(p.got, letter{m, p.s.Now(), p.nameOf(m)})
		}
		switch m.QoS {
		case 1:
			reply(sn.PUBACK)
		case 2:
			p.unreleased[m.MsgID] = true
			reply(sn.PUBREC)
		}
	case sn.PUBREL:
		delete(p.unreleased, m.MsgID)
		reply(sn.PUBCOMP)
	case sn.PINGREQ:
		reply(sn.PINGRESP)
	default:
		return false
	}
	return true
}

func (p *peer) nameOf(m sn.Message) string {
	switch m.TopicIDType {
	case sn.Short:
		return sn.ShortName(m.TopicID)
	case sn.Predefined:
		if t := p.s.predefined(); len(t) > 0 && t[0].ID == m.TopicID {
			return t[0].Name
		}
		return ""
	default:
		return p.names[m.TopicID]
	}
}

func (s *Session) predefined() []sn.Topic {
	topics, _ := sn.ParsePredefined(s.Values.Text(predefinedTopics)) // checked when the profile was read
	return topics
}

// unknownPredefined returns a predefined id that the profile does not list, and that a target is unlikely to have.
func (s *Session) unknownPredefined() uint16 {
	id := uint16(0xfe5a)
	for slices.ContainsFunc(s.predefined(), func(t sn.Topic) bool { return t.ID == id }) {
		id--
	}
	return id
}

func (p *peer) send(m sn.Message) {
	if m.Type == sn.PUBLISH || m.Type == sn.REGISTER || m.Type == sn.SUBSCRIBE || m.Type == sn.UNSUBSCRIBE {
		p.asked[m.MsgID] = m
	}
	m.Envelope = p.envelope
	p.Send(m.Encode())
}

func (p *peer) nextID() uint16 {
	p.lastID++
	return p.lastID
}

// message completes a topic's address as a new PUBLISH.
func (p *peer) message(address sn.Message, qos sn.QoS, word string) sn.Message {
	m := sn.Message{Type: sn.PUBLISH, QoS: qos, TopicIDType: address.TopicIDType, TopicID: address.TopicID, Data: p.s.text(word)}
	if qos > 0 {
		m.MsgID = p.nextID()
	}
	return m
}

// answerTo returns the type that accepts a request.
func answerTo(m sn.Message) sn.Type {
	switch {
	case m.Type == sn.CONNECT && m.Will:
		return sn.WILLTOPICREQ
	case m.Type == sn.WILLMSG || m.Type == sn.WILLTOPIC && m.Empty:
		return sn.CONNACK
	case m.Type == sn.PUBLISH && m.QoS == 2:
		return sn.PUBREC
	case m.Type == sn.PUBREL:
		return sn.PUBCOMP
	case m.Type == sn.DISCONNECT:
		return sn.DISCONNECT
	}
	return m.Type + 1 // as table 3 has the rest
}

// answers matches what may be the target's reaction to a request, right or wrong, and no late answer to an earlier one.
func (p *peer) answers(request sn.Message) match {
	kinds := []sn.Type{answerTo(request), sn.DISCONNECT}
	switch request.Type {
	case sn.CONNECT:
		if len(p.log) > 0 { // a DISCONNECT may still be on its way from the connection before
			kinds = nil
		}
		kinds = append(kinds, sn.CONNACK, sn.WILLTOPICREQ, sn.WILLMSGREQ)
	case sn.WILLTOPIC:
		kinds = append(kinds, sn.CONNACK, sn.WILLMSGREQ)
	case sn.PUBLISH:
		kinds = append(kinds, sn.PUBACK, sn.PUBREC)
	default:
	}
	return func(m sn.Message) bool {
		_, earlier := p.asked[m.MsgID]
		return slices.Contains(kinds, m.Type) && (!m.Type.HasMsgID() || m.MsgID == request.MsgID || !earlier)
	}
}

// exchangeWithin sends a request, and again as 6.13 says, until it is answered or d has passed.
func (p *peer) exchangeWithin(d time.Duration, request sn.Message) (sn.Message, bool) {
	answers := p.answers(request)
	p.Waiting = slices.DeleteFunc(p.Waiting, func(l specs.Letter[sn.Message]) bool { return answers(l.Packet) })
	for deadline := p.s.Now() + d; p.s.Now() < deadline && !p.Ended(); {
		p.send(request)
		if m, ok := p.Within(min(p.retry, deadline-p.s.Now()), answers); ok {
			return m, true
		}
		request.DUP = request.Type == sn.PUBLISH || request.Type == sn.SUBSCRIBE
	}
	return sn.Message{}, false
}

func (p *peer) exchange(request sn.Message) (sn.Message, bool) {
	return p.exchangeWithin(p.s.Patience(), request)
}

// seen words an answer, or the lack of one.
func (p *peer) seen(m sn.Message, ok bool) string {
	if ok {
		return m.String()
	}
	return p.Silence()
}

// accepted ends the spec without blame if the target rejects a request, as it may.
func (p *peer) accepted(request, answer sn.Message) {
	switch s := p.s; {
	case answer.ReturnCode == sn.Accepted:
	case s.Target.Side == codec.Client:
		s.Idle("accepted our %s: it answered %s", request.Type, answer)
	case answer.ReturnCode == sn.Congestion:
		s.Busy("%s was answered with %s", request.Type, answer)
	case answer.ReturnCode != sn.NotSupported:
		s.Inconclusive("%s was answered with %s", request, answer)
	case request.Type == sn.PUBLISH && request.QoS == 2:
		s.Lacks(mqtt.FeatureQoS2, "%s", answer)
	case request.Type == sn.PUBLISH && request.Retain:
		s.Lacks(mqtt.FeatureRetain, "%s", answer)
	case request.Type == sn.SUBSCRIBE && sn.HasWildcard(request.TopicName):
		s.Lacks(mqtt.FeatureWildcards, "%s", answer)
	case request.Will && request.Type == sn.CONNECT || request.Type == sn.WILLTOPIC || request.Type == sn.WILLMSG:
		s.Lacks(wills, "%s", answer)
	case request.Type == sn.WILLTOPICUPD || request.Type == sn.WILLMSGUPD:
		s.Lacks(willUpdates, "%s", answer)
	default:
		s.Inconclusive("%s was answered with %s", request, answer)
	}
}

// prepare is an exchange that only sets something up.
func (p *peer) prepare(request sn.Message) sn.Message {
	m, ok := p.exchange(request)
	if p.accepted(request, m); !ok || m.Type != answerTo(request) {
		p.s.Inconclusive("while setting up, %s got no %s: %s", request.Type, answerTo(request), p.seen(m, ok))
	}
	return m
}

// expect is an exchange that is on trial.
func (p *peer) expect(request sn.Message) sn.Message {
	m, ok := p.exchange(request)
	p.accepted(request, m)
	if ok && m.Type == sn.DISCONNECT && p.s.Target.Side == codec.Client {
		p.s.Idle("stayed connected to answer our %s", request.Type)
	}
	p.s.Require(ok && m.Type == answerTo(request), answerTo(request).String()+" in answer to "+request.Type.String(), "%s", p.seen(m, ok))
	return m
}

// echoes fails the spec unless an answer has its request's MsgId.
func (p *peer) echoes(request, answer sn.Message) {
	p.s.Require(answer.MsgID == request.MsgID, "the MsgId of "+request.String(), "%s", answer)
}

// rejects fails the spec unless a PUBLISH is refused for its topic id.
func (p *peer) rejects(m sn.Message) {
	answer, ok := p.exchange(m)
	p.s.Require(ok && answer.Type == sn.PUBACK && answer.ReturnCode == sn.InvalidTopicID, "a PUBACK that says invalid topic id", "%s", p.seen(answer, ok))
}

// publish carries a PUBLISH through its flow, as a set-up.
func (p *peer) publish(m sn.Message) sn.Message {
	if m.QoS <= 0 {
		p.send(m)
	} else if p.prepare(m); m.QoS == 2 {
		p.prepare(m.Reply(sn.PUBREL, sn.Accepted))
	}
	return m
}

// since returns what has come after the first n messages, and matches.
func (p *peer) since(n int, wanted match) (found []letter) {
	for _, l := range p.log[n:] {
		if wanted(l.Message) {
			found = append(found, l)
		}
	}
	return found
}

// hears waits up to d for a message after the first n, whether or not it was answered.
func (p *peer) hears(d time.Duration, n int, wanted match) (l letter, ok bool) {
	p.s.Wait(d, func() bool {
		for ; !ok && n < len(p.log); n++ {
			l, ok = p.log[n], wanted(p.log[n].Message)
		}
		return ok || p.Ended() || p.s.Exited()
	})
	if !ok && p.s.Exited() { // its last datagrams may still be on their way
		p.s.Sleep(p.s.Quiet() / 2)
		if late := p.since(n, wanted); late != nil {
			return late[0], true
		}
	}
	return l, ok
}

func carrying(data []byte) match {
	return func(m sn.Message) bool { return m.Type == sn.PUBLISH && bytes.Equal(m.Data, data) }
}

// lower names a type in a spec's id.
func lower(t sn.Type) string { return strings.ToLower(t.String()) }
