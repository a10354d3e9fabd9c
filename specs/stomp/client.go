package stomp

import (
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
)

// Device is a client under test, to which we are the broker. Every frame of its that asks for a receipt gets one.
type Device struct {
	*Conn
	Connect stomp.Frame
	// Left is set once it has sent DISCONNECT.
	Left bool
	// ReceiptDelay holds back the RECEIPT of its DISCONNECT.
	ReceiptDelay time.Duration

	subscription stomp.Frame
}

// Arrival waits for the device's first frame, and does not answer it.
// A connection that closes in silence is passed over: some clients open one first, to look at the certificate.
func (s *Session) Arrival() *Device {
	deadline := s.Now() + s.Initiative()
	for missing := "connected"; ; missing = "sent a frame" {
		d := &Device{Conn: s.newConn(stomp.V12)}
		d.Intercept = d.confirm
		if !d.Accept("device", deadline-s.Now()) {
			s.Idle("%s", missing)
		}
		var ok bool
		if d.Connect, ok = d.Within(s.Initiative(), nil); ok {
			d.v = s.V
			return d
		}
		if !d.HungUp() {
			s.Idle("sent a frame")
		}
	}
}

func (d *Device) confirm(f stomp.Frame) bool {
	d.Left = d.Left || f.Command == stomp.Disconnect
	if id, ok := f.Lookup(stomp.HeaderReceipt); ok && !f.Command.Opens() {
		if receipt := stomp.New(stomp.Receipt, stomp.HeaderReceiptID, id); d.Left {
			d.s.After(d.ReceiptDelay, func() { d.Write(receipt) })
		} else {
			d.Write(receipt)
		}
	}
	return f.Command == stomp.EOL
}

// Welcome answers the device's CONNECT, with more headers.
func (d *Device) Welcome(headers ...string) *Device {
	s := d.s
	if !d.Connect.Command.Opens() {
		s.Inconclusive("the device did not start with CONNECT")
	}
	if !slices.Contains(d.Connect.Offered(), s.V) {
		s.Idle("offered version %s", s.V)
	}
	connected := stomp.New(stomp.Connected).With(headers...).With(stomp.HeaderSession, s.Name("session"))
	if d.Connect.Has(stomp.HeaderAcceptVersion) {
		connected = connected.With(stomp.HeaderVersion, string(s.V))
	}
	d.Write(connected)
	return d
}

// Device returns the client under test, logged in.
func (s *Session) Device() *Device { return s.Arrival().Welcome() }

// Sends returns the device's next frame of a kind, or skips the spec.
func (d *Device) Sends(command stomp.Command) stomp.Frame {
	f, _ := d.Within(d.s.Initiative(), is(command, stomp.Disconnect))
	if f.Command != command {
		d.s.Idle("sent %s", command)
	}
	return f
}

// Subscribes waits for a subscription that needs acknowledgements.
func (d *Device) Subscribes() *Device {
	for d.subscription.Get(stomp.HeaderAck) != stomp.AckClient && d.subscription.Get(stomp.HeaderAck) != stomp.AckIndividual {
		f, _ := d.Within(d.s.Initiative(), is(stomp.Subscribe, stomp.Disconnect))
		if d.subscription = f; f.Command != stomp.Subscribe {
			d.s.Idle("subscribed in a client ack mode")
		}
	}
	return d
}

// handleHeader is the header of a MESSAGE whose value its ACK repeats.
func (d *Device) handleHeader() string {
	if d.v == stomp.V12 {
		return stomp.HeaderAck
	}
	return stomp.HeaderMessageID
}

// Delivery returns a MESSAGE for the device's subscription, whose ACK must repeat handle.
func (d *Device) Delivery(handle string) stomp.Frame {
	m := stomp.New(stomp.Message, stomp.HeaderDestination, d.subscription.Get(stomp.HeaderDestination), stomp.HeaderContentType, "text/plain")
	if id, ok := d.subscription.Lookup(stomp.HeaderID); ok {
		m = m.With(stomp.HeaderSubscription, id)
	}
	return m.With(stomp.HeaderMessageID, d.s.next("m")).Set(d.handleHeader(), handle).WithBody([]byte("text"))
}

// Acknowledged waits for an ACK or NACK, and returns what it repeats.
func (d *Device) Acknowledged(wait time.Duration) (handle string, ok bool) {
	f, _ := d.Within(wait, is(stomp.Ack, stomp.Nack, stomp.Disconnect))
	if handle = f.Get(stomp.HeaderMessageID); d.v == stomp.V12 {
		handle = f.Get(stomp.HeaderID)
	}
	return handle, f.Command == stomp.Ack || f.Command == stomp.Nack
}

// Consumes shows that the device acknowledges one message after another. What it
// repeats in an ACK is then our view of how it has read a MESSAGE.
func (d *Device) Consumes() *Device {
	d.Subscribes()
	for range 2 {
		want := d.s.next("plain")
		d.Write(d.Delivery(want))
		if got, _ := d.Acknowledged(d.s.Initiative()); got != want {
			d.s.Idle("acknowledged each of two plain messages")
		}
	}
	return d
}

// Repeats fails the spec unless the device's next acknowledgements are of these handles, in any order.
func (d *Device) Repeats(handles ...string) {
	for len(handles) > 0 {
		got, ok := d.Acknowledged(d.s.Initiative())
		acceptable := "an ACK or NACK that repeats " + codec.Brief(handles[0])
		if !ok && d.Left {
			d.s.Idle("stayed connected for a third message")
		}
		d.s.Require(ok, acceptable, "%s", d.Silence())
		i := slices.Index(handles, got)
		d.s.Require(i >= 0, acceptable, "one that repeats %s", codec.Brief(got))
		if d.subscription.Get(stomp.HeaderAck) == stomp.AckClient {
			handles = handles[i+1:] // it covers those before it
		} else {
			handles = slices.Delete(handles, i, i+1)
		}
	}
}

// Reads delivers a changed MESSAGE, and fails the spec unless it is acknowledged by its handle.
func (d *Device) Reads(handle string, change func(stomp.Frame) stomp.Frame, faults ...*netem.Fault) {
	d.Aim(faults...)
	d.Write(change(d.Delivery(handle)))
	d.Repeats(handle)
}

func unchanged(f stomp.Frame) stomp.Frame { return f }
