package secure

import (
	"bytes"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/specs"
)

var connectionIDs = specs.Feature("dtls_connection_id", "it agrees on the connection ids of RFC 9146")

func describeConnectionIDs(dsl *specs.DSL[*session]) {
	cites := overDTLS(dsl.Suite())

	forBothSides(dsl)("dtls/connection-id", "puts the connection id that we ask for in its records", cites("RFC9146-3-1"), func(s *session) {
		r := s.relayWithIDs()
		ok, seen := r.tryHandshake(s.label())
		r.usesIDs()
		wanted := r.handshake.latestHello(r.ours).id
		for _, d := range r.seen {
			lacksID := func(each record) bool { return each.Epoch > 0 && !bytes.Equal(each.ConnectionID, wanted) }
			wrong := d.from == r.target && d.handshake == r.handshake && slices.ContainsFunc(d.records, lacksID)
			s.Require(!wrong, "our connection id in each encrypted record", "%v without it", d.flight)
		}
		s.Require(ok, "a complete handshake", "%s", seen)
	})

	// A server may go on sending to the old address until it has seen that the new one can be reached.
	dsl.Spec("dtls/rebinding", "goes on serving a client with a connection id whose address has changed", cites("RFC9146-3-2"), func(s *session) {
		r, ask := s.loginWithID()
		s.Step("a NAT gives the client another port")
		r.rebind()
		s.Require(r.answered(ask), "an answer, to either port", "none")
		r.rest()
		if answers := r.answers(); answers[len(answers)-1].port != r.ends[codec.Server] {
			s.Note("it answered to the old port, which a NAT would no longer pass on")
		}
	})

	dsl.Spec("dtls/stale-address", "does not follow a damaged record or an old one to another address", cites("RFC9146-6-1"), func(s *session) {
		r, ask := s.loginWithID()
		older := r.withhold(ask)
		s.Assume(r.answered(ask), "an answer to a newer record", "none")
		damaged := r.withhold(ask).forged()

		s.Step("a damaged record, and one that was overtaken, come from another port")
		elsewhere := r.newPort()
		elsewhere.Send(damaged.bytes())
		elsewhere.Send(older.bytes())
		followed := s.Wait(s.Quiet(), func() bool {
			return slices.ContainsFunc(r.answers(), func(d datagram) bool { return d.port == elsewhere })
		})
		s.Require(!followed, "an answer to the client's port, or none", "a record sent to the other port")
	})
}

// relayWithIDs returns a relay behind which our end offers connection ids, or agrees to them.
func (s *session) relayWithIDs() *relay {
	s.Uses(connectionIDs)
	r := s.relay()
	s.Target.Endpoint.ConnectionIDs = true
	return r
}

// usesIDs makes the spec na unless the target's hello has the extension.
func (r *relay) usesIDs() {
	theirs := r.handshake.latestHello(r.target)
	r.s.Assume(theirs.body != nil, "its hello", "%s", r.lastWord())
	if !theirs.hasID {
		r.s.Lacks(connectionIDs, "its hello has no connection_id")
	}
	r.s.Has(connectionIDs, true)
}

// loginWithID is [relay.login] to a server that knows us by a connection id.
func (s *session) loginWithID() (r *relay, ask func()) {
	r = s.relayWithIDs()
	ask = r.login()
	r.usesIDs()
	if len(r.handshake.latestHello(codec.Server).id) == 0 {
		s.NA("it asks for no connection id in the records that it is sent")
	}
	return r, ask
}
