package secure

import (
	"slices"
	"sync"

	"github.com/pion/dtls/v3"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/specs"
)

var resumption = specs.Feature("dtls_resumption", "it resumes a DTLS session by its id")

func describeResumption(dsl *specs.DSL[*session]) {
	spec, cites := forBothSides(dsl), overDTLS(dsl.Suite())

	spec("dtls/resumption", "resumes a session", cites("RFC7925-7-1"), func(s *session) {
		r, _ := s.afterASession()
		r.expectResumption()
		if r.target == codec.Server {
			s.Step("the session is resumed once more, and used")
			r.hangUp(r.attempt)
			r.changePort()
			_, answers := r.tryLogin()
			s.Require(answers, "an answer in the resumed session", "none")
		}
	})

	spec("dtls/forgotten-session", "shakes hands in full when the server does not know the session", cites("RFC7925-7-1"), func(s *session) {
		r, kept := s.afterASession()
		kept.changeID()
		r.expectOffer()
	})

	spec("dtls/resumed-lost-server-hello", "resumes a session although the server's flight is lost", cites("RFC6347-4.2.4-1"), func(s *session) {
		r, _ := s.afterASession()
		resent := r.lose(serverHello)
		r.expectResumption(resent)
	})

	lostLastFlight := func(s *session) {
		r, _ := s.afterASession()
		resent := r.lose(resumedFinish)
		r.expectResumption(func() bool { return resent() || !r.handshake.resumed })
		if r.target == codec.Client {
			r.expectPromptResend(resumedFinish)
		}
	}
	dsl.Spec("dtls/resumed-lost-last-flight", "resumes a session although the client's Finished is lost", cites("RFC6347-4.2.4-1"), lostLastFlight)
	dsl.ClientSpec("client/dtls/resumed-lost-last-flight", "sends the Finished of a resumed session again when that is lost", cites("RFC6347-4.2.4-2"), lostLastFlight)
}

// afterASession shakes hands, and closes the association in good order. It returns what our end has kept of the session.
func (s *session) afterASession() (*relay, *keptSession) {
	s.Uses(resumption)
	r, kept := s.relay(), new(keptSession)
	s.Target.Endpoint.Sessions = kept
	r.handshakeFirst()
	if len(r.handshake.latestHello(codec.Server).sessionID) == 0 {
		s.Lacks(resumption, "its ServerHello has no session id")
	}
	s.Step("the association is closed, and the client connects again")
	r.hangUp(r.attempt)
	if r.target == codec.Server {
		r.changePort()
	}
	return r, kept
}

// expectOffer requires a handshake to succeed in which the client offers its session.
func (r *relay) expectOffer(conditions ...func() bool) {
	ok, seen := r.tryHandshake("again", conditions...)
	if r.target == codec.Client && len(r.handshake.latestHello(codec.Client).sessionID) == 0 {
		r.s.Lacks(resumption, "its next ClientHello has no session id")
	}
	r.s.Require(ok, "a complete handshake", "%s", seen)
}

// expectResumption is [relay.expectOffer] for a session that the server should know. It may still choose a full handshake.
func (r *relay) expectResumption(conditions ...func() bool) {
	r.expectOffer(conditions...)
	switch {
	case r.handshake.resumed:
		r.s.Has(resumption, true)
	case r.target == codec.Server:
		r.s.Lacks(resumption, "it answers the id of its own session with a full handshake")
	default:
		r.s.NA("we cannot resume the session that it offers, as with one that has a client's certificate")
	}
}

// keptSession is a [dtls.SessionStore] with room for one.
type keptSession struct {
	mu      sync.Mutex
	session dtls.Session
}

func (k *keptSession) Set(_ []byte, session dtls.Session) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.session = session
	return nil
}

func (k *keptSession) Get([]byte) (dtls.Session, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.session, nil
}

func (k *keptSession) Del(key []byte) error { return k.Set(key, dtls.Session{}) }

// changeID makes the session one that the other end has never heard of.
func (k *keptSession) changeID() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.session.ID = slices.Clone(k.session.ID)
	for i := range k.session.ID {
		k.session.ID[i]++
	}
}
