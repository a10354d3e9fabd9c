package coap

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec/coap"
)

// notifier is our end of a client's observation.
type notifier struct {
	*peer
	registration coap.Message
}

func isRegistration(m coap.Message) bool   { return m.Options.Is(coap.Observe, coap.Register) }
func isDeregistration(m coap.Message) bool { return m.Options.Is(coap.Observe, coap.Deregister) }

// acceptObserver accepts the client's registration, with a first sequence number.
func (s *session) acceptObserver(sequence uint32, options ...coap.Option) notifier {
	s.Uses(observing)
	p, registration := s.device("registered as an observer", isRegistration)
	n := notifier{p, registration}
	p.respond(registration, n.state(sequence, options...))
	s.Sleep(s.Quiet() / 4) // so that a notification does not overtake it
	return n
}

// state is a notification that stays fresh for an hour unless options say otherwise.
func (n notifier) state(sequence uint32, options ...coap.Option) coap.Message {
	m := plausible(n.registration).With(coap.Observe.Uint(sequence), coap.MaxAge.Uint(3600)).With(options...)
	m.Payload = fmt.Append(nil, sequence)
	return m
}

// notify sends a notification, and waits until the client has it. It returns the message as it was sent.
func (n notifier) notify(m coap.Message) coap.Message {
	if n.s.format.Stream {
		return n.send(m)
	}
	m = n.stamp(m)
	got, came := n.confirm(m)
	n.s.Assume(got.Type == coap.ACK, "an Acknowledgement of a notification", "%s", n.Seen(got, came))
	return m
}

// notifyInBlocks notifies of a state in two blocks, the second of which the client has to ask for.
func (n notifier) notifyInBlocks(sequence uint32) {
	n.notify(blockFor(n.registration, 20, 0, fmt.Sprint(sequence)).With(n.state(sequence).Options...))
}

// serveRestOrSkip gives the client the second block of that state.
func (n notifier) serveRestOrSkip(sequence uint32) {
	request := n.requestOrSkip("asked for the second block of a notification", asksForBlock(1))
	n.respond(request, blockFor(request, 20, 0, fmt.Sprint(sequence)))
	n.s.Sleep(n.s.Quiet() / 4) // so that the next notification does not overtake it
}
