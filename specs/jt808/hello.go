package jt808

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/specs"
)

// reception is what a platform makes of a terminal of one edition.
type reception int

const (
	served reception = iota
	editionRefused
	unanswered
)

// hello learns which editions the platform speaks. As a health check, it tries only one.
// Silence or a close may be a fault as well as another edition, so the user has to say which.
func hello(base *specs.Session) {
	var spoken []jt808.Edition
	var silences []string
	for _, e := range editions {
		s := newSession(base)
		s.identify(e)
		if !s.allows(e) || s.Values.Text(speaks[e]) == "false" || s.Target.Facts[speaks[e].Key] == "false" {
			continue
		}
		if !s.phone.Fits(e) {
			s.Has(speaks[e], false)
			continue
		}
		p, outcome := s.tryEdition()
		s.Has(speaks[e], outcome == served)
		switch outcome {
		case served:
			spoken = append(spoken, e)
		case unanswered:
			silences = append(silences, fmt.Sprintf("no answer to a terminal of %d: %s", e, p.Silence()))
		case editionRefused:
		}
		if s.Target.Facts != nil {
			break
		}
	}
	switch {
	case len(silences) > 0 && len(spoken) > 0:
		base.Inconclusive("%s; if the platform has only the %d edition, add ?version=%[2]d to the URL", silences[0], spoken[0])
	case len(silences) > 0:
		base.Inconclusive("%s", silences[0])
	case len(spoken) == 0:
		base.Unspoken("it serves no edition that the URL, the profile and the length of the phone number leave")
	}
}

// refusesEdition reports whether the answer to a login shows that the platform lacks our edition: it
// comes in the header of the other, and either is for the number that was misread there or says that it cannot read ours.
func (s *session) refusesEdition(answer message) bool {
	return answer.Edition != s.edition && (answer.Phone != s.phone || hasResult(answer, jt808.Malformed, jt808.Unsupported))
}

// tryEdition logs in. How well the platform does that is for the specs to say.
func (s *session) tryEdition() (*peer, reception) {
	p := s.dial("terminal")
	defer s.After(s.Quiet(), func() {
		if p.garbled != nil && !p.online { // the platform is there, which is all that we ask
			p.Reset()
		}
	}).Stop()
	var first jt808.Body = s.registration()
	if s.code != "" {
		first = s.authentication()
	}
	answer, ok := p.tryLogin(first)
	switch {
	case !ok && p.garbled != nil:
		return p, served
	case !ok:
		return p, unanswered
	case s.refusesEdition(answer):
		return p, editionRefused
	case answer.ID == jt808.IDRegisterResponse:
		s.keepCode(answer)
		answer, ok = p.tryLogin(s.authentication())
		if !ok && p.HungUp() {
			s.Learn(closesAfterRegistration, "yes")
			p = s.dial("terminal, again")
			answer, ok = p.tryLogin(s.authentication())
		}
	case s.code != "" && !succeeded(answer):
		s.Refused("the authentication got %s", answer)
	}
	p.online = ok && s.code != "" && succeeded(answer)
	if p.online {
		s.Hold(func() bool {
			answer, ok := p.request(p.compose(p.plainRequest()))
			return ok && succeeded(answer)
		})
	}
	return p, served
}
