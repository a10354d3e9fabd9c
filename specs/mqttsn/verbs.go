package mqttsn

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// session is one run of an MQTT-SN spec.
type session struct {
	*specs.Session
	clientIDs *reservation
	clients   int    // how many have taken an id of the profile's
	shortfall string // how far a volume spec got, if it ran out of time
}

func newSession(s *specs.Session) *session { return &session{Session: s} }

func (s *session) topic(levels string) string {
	if prefix := strings.TrimSuffix(s.Values.Text(profiles.TopicPrefix), "/"); prefix != "" {
		return prefix + "/" + s.Name("") + "/" + levels
	}
	return s.Name("") + "/" + levels
}

// text returns a payload that no other spec or run sends, as a fixture's topic is shared.
func (s *session) text(word string) []byte { return []byte(s.Name("") + " " + word) }

// brief is how long to wait for something optional, which a gateway refuses by silence.
func (s *session) brief() time.Duration { return 5 * s.Quiet() }

// patienceFor is how long to wait for an optional feature: briefly, unless the profile claims it.
func (s *session) patienceFor(feature *specs.Setting) time.Duration {
	if s.Values.On(feature) {
		return s.Patience()
	}
	return s.brief()
}

// expectFeature ends a spec whose optional feature did not show: as a failure if the profile claims it, and otherwise as na.
func (s *session) expectFeature(feature *specs.Setting, shown bool, acceptable string) {
	if !shown && !s.Values.On(feature) {
		s.Lacks(feature, "we waited in vain for %s", acceptable)
	}
	s.Require(shown, acceptable+", as the profile claims "+feature.Key, "nothing of the kind came")
}

var qosFeatures = map[sn.QoS]*specs.Setting{1: profiles.FeatureQoS1, 2: profiles.FeatureQoS2}

func (s *session) usesQoS(qos sn.QoS) {
	if feature := qosFeatures[qos]; feature != nil {
		s.Uses(feature)
	}
}

// assumeWatched keeps a spec that leaves the judging to the monitor from passing unjudged.
func (s *session) assumeWatched(ids ...string) {
	s.Assume(s.Witnessed(ids...), "a message that the monitor can judge", "only one that is wrong in another way")
}

func (s *session) predefined() []sn.Topic {
	topics, _ := sn.ParsePredefined(s.Values.Text(predefinedTopics)) // checked when the profile was read
	return topics
}

// unknownPredefined returns a predefined id that the profile does not list, and that a target is unlikely to have.
func (s *session) unknownPredefined() uint16 {
	id := uint16(0xfe5a)
	for slices.ContainsFunc(s.predefined(), func(t sn.Topic) bool { return t.ID == id }) {
		id--
	}
	return id
}

// peer is our end of the conversation: the reference client, or the reference gateway.
// That answers the target, and the spec finds each of the target's messages in the mailbox as well.
type peer struct {
	*specs.Mailbox[sn.Message]
	s *session
	// holds picks the messages that are kept from the reference peer, and so go unanswered.
	holds match
	// retry is our own Tretry.
	retry    time.Duration
	envelope sn.Envelope

	log    []specs.Letter[sn.Message] // all that came
	asked  map[requestID]bool
	lastID uint16

	asClient
	asGateway
}

type requestID struct {
	kind  sn.Type
	msgID uint16
}

// firstMsgID is such that an id of the target's own, or a swapped one, is none of ours.
const firstMsgID = 0x1200

func (s *session) newPeer() *peer {
	return &peer{
		Mailbox: specs.NewMailbox(s.Session, sn.Parse), s: s, retry: 3 * s.Quiet(), asked: map[requestID]bool{}, lastID: firstMsgID,
	}
}

// record logs a message as it arrives, and reports whether the spec holds it back.
func (p *peer) record(m sn.Message) (held bool) {
	if len(p.log) < memory.MaxEvents {
		p.log = append(p.log, specs.Letter[sn.Message]{Packet: m, At: p.s.Now()})
	}
	return p.holds != nil && p.holds(m)
}

// heard returns what has come after the first n messages, and matches.
func (p *peer) heard(n int, wanted match) (found []specs.Letter[sn.Message]) {
	for _, l := range p.log[n:] {
		if wanted(l.Packet) {
			found = append(found, l)
		}
	}
	return found
}

// drain empties the mailbox, so that the next wait is for something new.
func (p *peer) drain() { p.TakeAll(nil) }

// answer gives a message that was held back to the reference peer.
func (p *peer) answer(m sn.Message) {
	if p.client != nil {
		p.client.Receive(m)
	} else {
		p.gateway.Receive(m)
	}
}

func (p *peer) send(m sn.Message) {
	m.Envelope = p.envelope
	if m.Type == sn.GWINFO && p.Info().GroupIn {
		p.broadcast(m)
	} else {
		p.Send(m.Encode())
	}
}

func (p *peer) nextID() uint16 {
	p.lastID = max(p.lastID+1, 1)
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

func (p *peer) registering(name string) sn.Message {
	return sn.Message{Type: sn.REGISTER, MsgID: p.nextID(), TopicName: name}
}

func releasing(publish sn.Message) sn.Message { return publish.Reply(sn.PUBREL, sn.Accepted) }

var (
	pingreq    = sn.Message{Type: sn.PINGREQ}
	disconnect = sn.Message{Type: sn.DISCONNECT}
)

// answerTo returns the type that accepts a request.
func answerTo(m sn.Message) sn.Type {
	switch {
	case m.Type == sn.CONNECT && m.Will:
		return sn.WILLTOPICREQ
	case m.Type == sn.WILLMSG:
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
		kinds = []sn.Type{sn.CONNACK}
		if p.client.Will == nil { // otherwise the reference client answers the prompts
			kinds = append(kinds, sn.WILLTOPICREQ, sn.WILLMSGREQ)
		}
		if len(p.log) == 0 { // otherwise a DISCONNECT may still be on its way from the connection before
			kinds = append(kinds, sn.DISCONNECT)
		}
	case sn.WILLTOPIC:
		kinds = append(kinds, sn.CONNACK)
	case sn.PUBLISH:
		kinds = append(kinds, sn.PUBACK, sn.PUBREC)
	default:
	}
	return func(m sn.Message) bool {
		late := m.Type.HasMsgID() && m.MsgID != request.MsgID && p.asked[requestID{request.Type, m.MsgID}]
		return slices.Contains(kinds, m.Type) && !late
	}
}

// requestWithin sends a request, and again as 6.13 says, until it is answered or d has passed.
func (p *peer) requestWithin(d time.Duration, request sn.Message) (answer sn.Message, ok bool) {
	answers, retry := p.answers(request), sim.Every(p.retry, sim.Endless)
	p.TakeAll(answers)
	p.asked[requestID{request.Type, request.MsgID}] = true
	request.Envelope = p.envelope
	if request.Type == sn.DISCONNECT {
		p.pinging.Stop()
	}
	if p.client != nil {
		p.client.Request(request, retry)
		defer p.client.Abandon()
	} else {
		defer sim.Retransmit(p.s, retry, func(transmission int) {
			request.DUP = request.DUP || transmission > 0 && request.Type == sn.PUBLISH
			p.send(request)
		}, nil).Stop()
	}
	return p.Within(d, answers)
}

func (p *peer) request(m sn.Message) (answer sn.Message, ok bool) {
	answer, ok = p.requestWithin(p.s.Patience(), m)
	if m.Type == sn.CONNECT {
		p.s.clientIDs.learn(m.ClientID, ok)
	}
	return answer, ok
}

// excuseCongestion ends the spec without blame if the target has no room for a request.
func (p *peer) excuseCongestion(request, answer sn.Message) {
	if answer.ReturnCode == sn.Congestion {
		p.excuseRejection(request, answer)
	}
}

// excuseRejection ends the spec without blame if the target rejects a request, as it may.
func (p *peer) excuseRejection(request, answer sn.Message) {
	s, feature := p.s, featureOf(request)
	switch {
	case answer.ReturnCode == sn.Accepted:
	case s.Target.Side == codec.Client:
		s.Idle("accepted our %s: it answered %s", request.Type, answer)
	case answer.ReturnCode == sn.Congestion:
		s.Busy("%s was answered with %s", request.Type, answer)
	case answer.ReturnCode == sn.NotSupported && feature != nil:
		s.Lacks(feature, "%s", answer)
	case answer.ReturnCode == sn.NotSupported && request.Type == sn.CONNECT && !request.CleanSession:
		s.NA("it stores no sessions: %s", answer)
	default:
		s.Inconclusive("%s was answered with %s", request, answer)
	}
}

// featureOf returns the optional feature that a request needs, or nil.
func featureOf(m sn.Message) *specs.Setting {
	switch {
	case m.Type == sn.PUBLISH && m.QoS == 2:
		return profiles.FeatureQoS2
	case m.Type == sn.PUBLISH && m.Retain:
		return profiles.FeatureRetain
	case m.Type == sn.SUBSCRIBE && sn.HasWildcard(m.TopicName):
		return profiles.FeatureWildcards
	case m.Type == sn.CONNECT && m.Will, m.Type == sn.WILLTOPIC, m.Type == sn.WILLMSG:
		return wills
	case m.Type == sn.WILLTOPICUPD, m.Type == sn.WILLMSGUPD:
		return willUpdates
	}
	return nil
}

// prepare is a request that only sets something up.
func (p *peer) prepare(request sn.Message) sn.Message {
	answer, ok := p.request(request)
	p.excuseRejection(request, answer)
	p.excuseLeaving(answer, ok)
	p.s.Assume(ok && answer.Type == answerTo(request), inAnswerTo(request), "%s", p.Seen(answer, ok))
	return answer
}

func inAnswerTo(request sn.Message) string {
	return answerTo(request).String() + " in answer to " + request.Type.String()
}

// expectReaction requires some answer to a request, and leaves it to the caller to judge which.
func (p *peer) expectReaction(request sn.Message) sn.Message {
	answer, ok := p.request(request)
	p.excuseLeaving(answer, ok)
	p.s.Require(ok, inAnswerTo(request), "%s", p.Silence())
	return answer
}

// expectAnswer requires the answer that belongs to a request, which the target is free to reject.
func (p *peer) expectAnswer(request sn.Message) sn.Message {
	answer := p.expectReaction(request)
	p.excuseRejection(request, answer)
	p.s.Expect(answer).To(accept(request))
	return answer
}

// expectAccepted is [peer.expectAnswer] for a request that only congestion is a reason to reject.
func (p *peer) expectAccepted(request sn.Message) sn.Message {
	answer := p.expectReaction(request)
	p.excuseCongestion(request, answer)
	p.s.Expect(answer).To(accept(request))
	return answer
}

// expectInvalidTopicID requires that a PUBLISH is rejected for its topic id.
func (p *peer) expectInvalidTopicID(publish sn.Message) {
	answer := p.expectReaction(publish)
	p.excuseCongestion(publish, answer)
	p.s.Expect(answer).To(beAnswer(sn.PUBACK, sn.InvalidTopicID))
}

// lower names a type in a spec's id.
func lower(t sn.Type) string { return strings.ToLower(t.String()) }
