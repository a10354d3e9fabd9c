package mqttsn

import (
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/specs"
)

// hello connects with the longest keep-alive that the gateway takes. "Not supported" does not say
// what is not, and may be about the client id, so it never shows that the version is not spoken.
func hello(base *specs.Session) {
	s := newSession(base)
	s.reserveClientIDs(1)
	p := s.dial("hello")
	answer, ok := p.tryConnect()
	for _, seconds := range []string{"60", "30", "10"} {
		if answer.ReturnCode == sn.NotSupported {
			s.Learn(keepAliveFact, seconds)
			answer, ok = p.tryConnect()
		}
	}
	switch {
	case !ok:
		s.Inconclusive("no answer to CONNECT: %s (%s)", p.Silence(), fullTableAdvice)
	case answer.ReturnCode == sn.Congestion:
		s.Busy("%s", answer)
	case answer.ReturnCode != sn.Accepted:
		s.Refused("%s", answer)
	case answer.Type != sn.CONNACK:
		s.Inconclusive("CONNECT was answered with %s", answer)
	}
	s.introduceHelloIDs()
	s.Hold(func() bool {
		regack, ok := p.request(p.registering(s.topic("t")))
		return ok && regack.Type == sn.REGACK && (regack.ReturnCode == sn.Accepted || regack.ReturnCode == sn.Congestion)
	})
}

// probe learns the features that a gateway states in its answers.
func probe(base *specs.Session) {
	s := newSession(base)
	p := s.login("probe")
	accepts := func(m sn.Message) (sn.Message, bool) {
		answer, ok := p.requestWithin(s.brief(), m)
		return answer, ok && answer.Type == answerTo(m) && answer.ReturnCode == sn.Accepted
	}
	if suback, ok := accepts(p.subscribing("t", 2)); ok {
		s.Has(profiles.FeatureQoS1, suback.QoS >= 1)
		s.Has(profiles.FeatureQoS2, suback.QoS == 2)
		_, ok = accepts(p.subscribing("+", 0))
		s.Has(profiles.FeatureWildcards, ok)
	}
	_, ok := accepts(searchgw)
	s.Has(discovery, ok)
	_, ok = accepts(sn.Message{Type: sn.WILLTOPICUPD, TopicName: s.topic("will")})
	s.Has(willUpdates, ok)
	answer, ok := s.dial("will").tryConnect(s.will("gone"))
	s.Has(wills, ok && answer.Type == sn.CONNACK && answer.ReturnCode == sn.Accepted)
}
