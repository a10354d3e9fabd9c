package stomp

import (
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
)

// asBroker is what a peer keeps of a device. Every frame of the device's that asks for a receipt gets one.
type asBroker struct {
	connect      stomp.Frame
	subscription stomp.Frame
	handles      []string      // of the messages that were sent as prompts
	left         bool          // it has sent DISCONNECT
	receiptDelay time.Duration // holds back the RECEIPT of its DISCONNECT
}

// accept waits for the device's first frame, and does not answer it.
// A connection that closes in silence is passed over: some clients open one first, to look at the certificate.
func (s *session) accept() *peer {
	deadline := s.Now() + s.Initiative()
	for missing := "connected"; ; missing = "sent a frame" {
		d := s.newPeer(stomp.V12)
		d.Intercept = d.confirm
		if !d.Accept("device", deadline-s.Now()) {
			s.Idle("%s", missing)
		}
		first, ok := d.Within(s.Initiative(), nil)
		if ok {
			d.connect, d.version = first, s.version
			return d
		}
		if !d.HungUp() {
			s.Idle("sent a frame")
		}
	}
}

func (p *peer) confirm(f stomp.Frame) bool {
	p.left = p.left || f.Command == stomp.Disconnect
	id, asked := f.Lookup(stomp.HeaderReceipt)
	receipt := stomp.New(stomp.Receipt, stomp.HeaderReceiptID, id)
	switch {
	case !asked || f.Command.Opens():
	case p.left:
		p.s.After(p.receiptDelay, func() { p.send(receipt) })
	default:
		p.send(receipt)
	}
	return f.Command == stomp.EOL
}

// admit answers the device's CONNECT, with more headers.
func (p *peer) admit(headers ...string) *peer {
	s := p.s
	s.Assume(p.connect.Command.Opens(), "a CONNECT", "%s", p.connect.Command)
	if !slices.Contains(p.connect.Offered(), s.version) {
		s.Idle("offered version %s", s.version)
	}
	connected := stomp.New(stomp.Connected).With(headers...).With(stomp.HeaderSession, s.Name("session"))
	if p.connect.Has(stomp.HeaderAcceptVersion) {
		connected = connected.With(stomp.HeaderVersion, string(s.version))
	}
	p.send(connected)
	return p
}

// device returns the client under test, logged in.
func (s *session) device() *peer { return s.accept().admit() }

// sentOrSkip waits for the device's next frame of a kind.
func (p *peer) sentOrSkip(command stomp.Command) { p.GetOrSkip("sent "+command.String(), is(command)) }

// watchUntil lets the monitor judge the device's frames, up to one of a kind and for a moment after.
func (p *peer) watchUntil(last stomp.Command) {
	p.sentOrSkip(last)
	p.s.Wait(p.s.Quiet()/2, p.Ended)
}

// witnessedOrSkip skips the spec unless the monitor has judged these requirements. did completes "the device never ...".
func (s *session) witnessedOrSkip(did string, ids ...string) {
	if !s.Witnessed(ids...) {
		s.Idle("%s", did)
	}
}

// subscribedOrSkip waits for a subscription that needs acknowledgements.
func (p *peer) subscribedOrSkip() *peer {
	p.subscription = p.GetOrSkip("subscribed in a client ack mode", func(f stomp.Frame) bool {
		mode := f.Get(stomp.HeaderAck)
		return f.Command == stomp.Subscribe && (mode == stomp.AckClient || mode == stomp.AckIndividual)
	})
	return p
}

// handleHeader is the header of a MESSAGE whose value its ACK repeats.
func (p *peer) handleHeader() string {
	if p.version == stomp.V12 {
		return stomp.HeaderAck
	}
	return stomp.HeaderMessageID
}

// messageFrame returns a MESSAGE for the device's subscription, whose ACK must repeat handle.
func (p *peer) messageFrame(handle string) stomp.Frame {
	m := stomp.New(stomp.Message, stomp.HeaderDestination, p.subscription.Get(stomp.HeaderDestination), stomp.HeaderContentType, "text/plain")
	if id, ok := p.subscription.Lookup(stomp.HeaderID); ok {
		m = m.With(stomp.HeaderSubscription, id)
	}
	return m.With(stomp.HeaderMessageID, p.s.newID("m")).Set(p.handleHeader(), handle).WithBody([]byte("text"))
}

// tryAcknowledgement waits for an ACK or NACK, and returns what it repeats.
func (p *peer) tryAcknowledgement(wait time.Duration) (handle string, ok bool) {
	f, _ := p.Within(wait, is(stomp.Ack, stomp.Nack, stomp.Disconnect))
	return p.handleIn(f), f.Command == stomp.Ack || f.Command == stomp.Nack
}

func (p *peer) handleIn(acknowledgement stomp.Frame) string {
	if p.version == stomp.V12 {
		return acknowledgement.Get(stomp.HeaderID)
	}
	return acknowledgement.Get(stomp.HeaderMessageID)
}

// consumingOrSkip shows that the device acknowledges one message after another. What it
// repeats in an ACK is then our view of how it has read a MESSAGE.
func (p *peer) consumingOrSkip() *peer {
	p.subscribedOrSkip()
	for range 2 {
		want := p.s.newID("plain")
		p.send(p.messageFrame(want))
		got, _ := p.tryAcknowledgement(p.s.Initiative())
		if got != want {
			p.s.Idle("acknowledged each of two plain messages")
		}
	}
	return p
}

// expectAcknowledged requires that the device's next acknowledgements are of these handles, in any order.
func (p *peer) expectAcknowledged(handles ...string) {
	for len(handles) > 0 {
		got, ok := p.tryAcknowledgement(p.s.Initiative())
		if !ok && p.left {
			p.s.Idle("stayed connected for a third message")
		}
		p.s.Require(ok, "an ACK or NACK that repeats "+codec.Brief(handles[0]), "%s", p.Silence())
		p.s.Expect(got).To(BeElementOf(handles), "an ACK or NACK that names a message which we sent")
		i := slices.Index(handles, got)
		if p.subscription.Get(stomp.HeaderAck) == stomp.AckClient {
			handles = handles[i+1:] // it covers those before it
		} else {
			handles = slices.Delete(handles, i, i+1)
		}
	}
}

// expectRead delivers a MESSAGE, and requires that it is acknowledged by its handle.
func (p *peer) expectRead(m stomp.Frame) {
	p.send(m)
	p.expectAcknowledged(m.Get(p.handleHeader()))
}
