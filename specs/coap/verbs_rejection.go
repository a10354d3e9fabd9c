package coap

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// recipient is a target, of either side, that is ready for a message of ours.
type recipient struct {
	*peer
	// sound is a message that it would accept: a GET, or the response that it is waiting for.
	sound coap.Message
	since time.Duration
}

func (s *session) recipient() recipient {
	if !s.judgesClient() {
		return recipient{s.login("client").ping(), get(s.anyPath()), s.Now()}
	}
	login := func() recipient {
		p, request := s.anyRequest()
		p.acknowledge(request)
		return recipient{p, plausible(request), s.Now()}
	}
	return specs.Shared(s.Session, "waiting for a response", login, func(r recipient) bool {
		r.drain()
		return !slices.ContainsFunc(s.Events(), s.isOurResponse) && !r.withhold
	})
}

func (s *session) isOurResponse(e netem.Event) bool {
	m, err := s.format.Parse(e.Data)
	return e.From == codec.Server && err == nil && m.Code.IsResponse()
}

// bare returns the sound message, stamped, in a type of message and with no payload.
func (r recipient) bare(kind coap.Type) coap.Message {
	m := r.stamp(as(kind, r.sound))
	m.Payload = nil
	return m
}

// restamp gives a datagram a new Message ID, and returns a message that has it.
func (r recipient) restamp(data []byte) coap.Message {
	m := r.stamp(coap.Message{})
	data[2], data[3] = byte(m.ID>>8), byte(m.ID)
	return m
}

// trySound sends the sound message as a datagram, and reports whether it is answered.
func (r recipient) trySound() bool {
	send := r.exchange
	if r.s.judgesClient() {
		send = r.confirm
	}
	_, came := send(r.stamp(r.sound))
	return came
}

// expectServing requires the target to have come through what we sent. That also shows that its silence meant something.
func (r recipient) expectServing() {
	s, waited := r.s, r.s.Now()-r.since
	if r.trySound() {
		return
	}
	if s.judgesClient() { // nothing has shown yet that it waits so long for its response, and acknowledges it
		s.Assume(s.Relaunch(), "an answer to its real response, without which its silence shows nothing", "none")
		s.Step("the same, without the messages on trial")
		control := s.recipient()
		s.Sleep(waited)
		s.Assume(control.trySound(), "a client that answers its real response", "no answer")
	}
	s.FailAs(reports.Crash, "the next sound message answered, as it is without those on trial", "%s", r.Silence())
}

// expectNoAnswer sends datagrams. Neither they nor a request in them may draw anything but what is allowed.
func (r recipient) expectNoAnswer(acceptable string, allowed match, request coap.Message, datagrams ...[]byte) {
	// One that stops reading at the fault may not have got as far as the Message ID.
	drawn := either(responseTo(request), func(m coap.Message) bool { return m.Type.IsReply() && !r.stamped[m.ID] })
	for _, data := range datagrams {
		drawn = either(drawn, r.replyTo(r.restamp(data)))
		r.Send(data)
	}
	forbidden := both(drawn, not(allowed))
	got, came := r.Within(r.s.Quiet(), forbidden)
	if !came {
		r.expectServing()
		got, came = r.Take(forbidden)
	}
	r.s.Require(!came, acceptable, "%s", r.s.show(got))
}

// expectReset sends a Confirmable datagram, which must draw a Reset.
func (r recipient) expectReset(data []byte) {
	s, m := r.s, r.restamp(data)
	got, came := r.retransmit(data, s.timeout(2), r.replyTo(m))
	if !came { // a Reset that is only late comes before the answer to the next message
		r.expectServing()
		got, came = r.Take(r.replyTo(m))
	}
	s.Require(came, "a Reset", "no answer to %x, though it was resent and the next message was answered", data)
	s.Expect(got).To(s.haveType(coap.RST), "the rejection of %x", data)
}
