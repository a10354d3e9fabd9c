package stomp

import (
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// holding is a subscriber with messages that it has not acknowledged.
//
// The wire shows what an ACK covered only through what is delivered again when
// the subscriber is lost, and a broker need not deliver anything again. So these
// specs first see that it does, and are na if it does not.
type holding struct {
	Route
	s     *Session
	held  []stomp.Frame // in the order in which they came
	texts []string
}

// hold returns a subscriber that has been given n messages. The mode "" is the default one.
func (s *Session) hold(mode string, n int) *holding {
	h := &holding{s: s}
	if mode == "" {
		h.Route = s.Route()
	} else {
		h.Route = s.Route(stomp.HeaderAck, mode)
	}
	for i := range n {
		h.From.Prepare(h.Send("message " + strconv.Itoa(i)))
	}
	for range n {
		m, ok := h.To.Await(is(stomp.Message))
		switch {
		case !ok && len(h.held) > 0 && !h.To.Ended():
			s.NA("the broker lets a subscription have only %d unacknowledged; fixtures.%s may raise that", len(h.held), queueHeaders.Key)
		case !ok:
			s.Inconclusive("a plain message was not delivered: %s", h.To.Silence())
		}
		h.held, h.texts = append(h.held, m), append(h.texts, string(m.Body))
	}
	return h
}

// heir subscribes a second client. It comes before the first one goes, as a queue may go with its last subscriber.
func (h *holding) heir() *Conn {
	heir := h.s.Login("heir")
	heir.Prepare(h.Subscribe("0"))
	return heir
}

// lose cuts the subscriber's connection, and returns the client that is left.
func (h *holding) lose() *Conn {
	heir := h.heir()
	h.To.Cut()
	return heir
}

// answer returns the ACK or NACK of the ith message.
func (h *holding) answer(command stomp.Command, i int) stomp.Frame {
	return h.s.V.Acknowledge(command, h.held[i])
}

// redelivered returns what came again of a message whose subscriber was lost. If nothing did, the spec is na.
// Many brokers never do it, so only one of which the profile claims it is given the whole patience.
func (s *Session) redelivered(heir *Conn) stomp.Frame {
	wait := s.Patience()
	if !s.Values.On(redelivery) {
		heir.Ping() // so that a busy broker's backlog does not count
		wait = min(wait, 5*s.Quiet())
	}
	m, ok := heir.Within(wait, is(stomp.Message))
	if heir.Ended() {
		s.Inconclusive("the second subscriber could not listen: %s", heir.Silence())
	}
	if !ok {
		s.Lacks(redelivery, "an unacknowledged message did not reach another subscriber in %v; claiming the feature waits for timing.patience", wait.Round(time.Second))
	}
	return m
}

// holdRedeliverable is [Session.hold], on a broker that has been seen to deliver again.
func (s *Session) holdRedeliverable(mode string, n int) *holding {
	s.Uses(redelivery)
	s.Step("first, whether the broker delivers again at all")
	s.redelivered(s.hold(stomp.AckClient, 1).lose())
	return s.hold(mode, n)
}

// settled fails the spec if one of the texts reaches the heir, by the time that a later message has and a while after.
func (h *holding) settled(heir *Conn, acceptable string, texts ...string) {
	// Until the broker has noticed the loss, it may give a marker to the lost subscriber, and in auto mode lose it.
	h.s.Sleep(h.s.Quiet() / 2)
	h.From.Prepare(h.Send("marker"), h.Send("marker"))
	if _, ok := heir.Await(saying("marker")); !ok {
		h.s.Inconclusive("a plain message was not delivered: %s", heir.Silence())
	}
	heir.GetsNone(acceptable, texts...)
}

// getsAgain fails the spec unless two messages come that one loss has set free. Once the
// later one has, the earlier one is given as long again and a few seconds, not the whole patience.
func (c *Conn) getsAgain(acceptable, later, earlier string) {
	start := c.s.Now()
	c.Gets(acceptable, later)
	_, ok := c.Within(c.s.Now()-start+4*c.s.Quiet(), saying(earlier))
	c.s.Require(ok, acceptable, "%s came again, and the earlier %s did not", codec.Brief(later), codec.Brief(earlier))
}

func acknowledgementSpecs() {
	for _, c := range []struct{ slug, mode string }{{"auto", stomp.AckAuto}, {"default", ""}} {
		every.Spec("ack/"+c.slug, "needs no ACK in the "+c.slug+" mode", specs.Cites("STOMP-subscribe-ack-2"), func(s *Session) {
			h := s.holdRedeliverable(c.mode, 1)
			heir := h.heir()
			h.To.Leave()
			h.settled(heir, "the message consumed once it was sent", h.texts...)
		})
	}

	every.Spec("ack/cumulative", "applies an ACK in client mode to the earlier messages, and not to later ones", specs.Cites("STOMP-subscribe-ack-4"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckClient, 3)
		h.To.Do(h.answer(stomp.Ack, 1))
		heir := h.lose()
		heir.Gets("the message after the acknowledged one delivered again", h.texts[2])
		heir.GetsNone("the message before the acknowledged one consumed", h.texts[0])
	})

	every.Spec("ack/other-subscription", "applies an ACK in client mode to its own subscription alone", specs.Cites("STOMP-subscribe-ack-4"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckClient, 2)
		other := Route{s.Queue(), h.From, h.To}
		h.To.Prepare(other.Subscribe("1", stomp.HeaderAck, stomp.AckClient))
		elsewhere := other.Pass("elsewhere")
		h.Pass("later")
		h.To.Do(s.V.Acknowledge(stomp.Ack, elsewhere))
		h.lose().getsAgain("the other subscription's messages delivered again", "later", h.texts[0])
	})

	every.Spec("ack/individual", "applies an ACK in client-individual mode to one message", specs.Cites("STOMP-subscribe-ack-5"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckIndividual, 3)
		h.To.Do(h.answer(stomp.Ack, 1))
		h.lose().getsAgain("the unacknowledged messages delivered again", h.texts[2], h.texts[0])
	})

	for _, c := range []struct {
		in   writer
		mode string
	}{{every, stomp.AckClient}, {since11, stomp.AckIndividual}} {
		c.in.Spec("ack/consumes/"+c.mode, "does not deliver again what was acknowledged in "+c.mode+" mode", specs.Cites("STOMP-ack-3"), func(s *Session) {
			h := s.holdRedeliverable(c.mode, 1)
			h.To.Do(h.answer(stomp.Ack, 0))
			h.settled(h.lose(), "the acknowledged message consumed", h.texts...)
		})
	}

	every.Spec("ack/lost-ack", "delivers a message whole, if it delivers it again after the ACK was cut off", specs.Cites("STOMP-message-7"), func(s *Session) {
		s.Uses(redelivery)
		h := s.hold(stomp.AckClient, 1)
		heir := h.heir()
		h.To.Aim(netem.CutBefore(netem.From(client, "ACK")))
		h.To.Write(h.answer(stomp.Ack, 0))
		s.sameBody(s.redelivered(heir), h.held[0].Body)
	})

	every.Spec("ack/lost-message", "delivers a message whole, if it delivers it again after the MESSAGE was cut off", specs.Cites("STOMP-message-7"), func(s *Session) {
		s.Uses(redelivery)
		h := s.hold(stomp.AckClient, 0)
		stall := netem.Stall(netem.From(server, "MESSAGE"))
		h.To.Aim(stall)
		send := h.Send("never read")
		h.From.Prepare(send)
		if !s.Await(func() bool { return stall.Hits() > 0 }) {
			s.Inconclusive("a plain message was not delivered")
		}
		s.sameBody(s.redelivered(h.lose()), send.Body)
	})

	every.Spec("ack/transaction-committed", "consumes a message whose ACK is committed", specs.Cites("STOMP-ack-3"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckClient, 1)
		h.To.Write(in(stomp.Begin, "t"), h.answer(stomp.Ack, 0).With(stomp.HeaderTransaction, "t"))
		h.To.Do(in(stomp.Commit, "t"))
		h.settled(h.lose(), "the acknowledged message consumed", h.texts...)
	})

	every.Spec("ack/transaction-aborted", "does not consume a message whose ACK is aborted", specs.Cites("STOMP-ack-4"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckClient, 1)
		h.To.Write(in(stomp.Begin, "t"), h.answer(stomp.Ack, 0).With(stomp.HeaderTransaction, "t"))
		h.To.Prepare(in(stomp.Abort, "t"))
		h.lose().Gets("the message delivered again", h.texts...)
	})

	// What becomes of a refused message is the broker's choice, so these compare the fates of two.
	every.Spec("nack/individual", "applies a NACK in client-individual mode to one message", specs.Cites("STOMP-nack-3"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckIndividual, 2)
		h.To.Do(h.answer(stomp.Nack, 1))
		h.To.GetsNone("the earlier message left as it was", h.texts[0])
		h.lose().Gets("the earlier message, still unacknowledged, delivered again", h.texts[0])
	})

	every.Spec("nack/cumulative", "applies a NACK in client mode to the earlier messages too", specs.Cites("STOMP-nack-3"), func(s *Session) {
		h := s.holdRedeliverable(stomp.AckClient, 2)
		h.To.Do(h.answer(stomp.Nack, 1))
		if h.sameFate(h.To) {
			s.Note("the broker delivers refused messages again")
			return
		}
		heir := h.lose()
		h.From.Prepare(h.Send("marker"))
		if _, ok := heir.Await(saying("marker")); !ok {
			s.Inconclusive("a plain message was not delivered: %s", heir.Silence())
		}
		if !h.sameFate(heir) {
			s.Note("the broker sets refused messages aside")
		}
	})
}

// sameFate reports whether the held messages come to c again, and fails the spec if only some do.
// Messages that one NACK covers are handled together, so the rest are not waited for long.
func (h *holding) sameFate(c *Conn) bool {
	missing := slices.Clone(h.texts)
	for wait := h.s.Quiet(); len(missing) > 0; wait = 3 * h.s.Quiet() {
		m, ok := c.Within(wait, saying(missing...))
		if !ok {
			h.s.Require(len(missing) == len(h.texts), "both messages treated alike", "one came again, and %s did not", codec.Brief(missing[0]))
			return false
		}
		missing = slices.DeleteFunc(missing, func(text string) bool { return text == string(m.Body) })
	}
	return true
}
