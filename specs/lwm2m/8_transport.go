package lwm2m

import (
	"bytes"
	"encoding/binary"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
)

type waiter func(time.Duration, func() bool) bool

// resets sends a Confirmable message whose payload marker is followed by nothing, and fails the spec unless a Reset comes.
func (s *Session) resets(conn *netem.Conn, wait waiter) {
	id := uint16(s.Rand.Uint32())
	for range 3 {
		conn.Send(append(binary.BigEndian.AppendUint16([]byte{0x40, byte(coap.GET)}, id), 0xff))
		if wait(2*s.Quiet(), func() bool {
			return s.seen(s.Target.Side, func(m *coap.Message) bool { return m.Type == coap.RST && m.ID == id }) != nil
		}) {
			return
		}
	}
	s.Fail("a Reset", "none, in three tries")
}

// resends fails the spec unless the target sends again the Confirmable message that a fault has dropped.
func (s *Session) resends(lost *netem.Fault, kind func(*coap.Message) bool, wait waiter) {
	if !wait(s.Patience(), func() bool { return lost.Hits() > 0 }) {
		s.Inconclusive("the message to be lost never came")
	}
	_, latest := s.parameters.Window(2)
	s.Require(wait(latest+s.Quiet(), func() bool {
		all := s.seen(s.Target.Side, kind)
		return len(all) > 1 && slices.ContainsFunc(all[1:], func(m sighting) bool { return m.ID == all[0].ID })
	}), "the same message again", "none in %v", latest)
}

// once fails the spec if the target gave different answers to the copies of one request.
func (s *Session) once(first reply) {
	s.Sleep(s.Quiet())
	for _, m := range s.seen(s.Target.Side, func(m *coap.Message) bool { return m.Code.IsResponse() && bytes.Equal(m.Token, first.Token) }) {
		s.Require(m.Code == first.Code && m.Options.Location() == first.Options.Location(),
			"the same answer to each copy", "%v %s, and %v %s", first.Code, first.Options.Location(), m.Code, m.Options.Location())
	}
}

func is(from codec.Side, op lwm2m.Operation) func(*coap.Message) bool {
	return func(m *coap.Message) bool { return lwm2m.Classify(from, m).Op == op }
}

// observer returns a client in Queue Mode that has been sent an Observe, and has not acknowledged it.
func (s *Session) observer() (*Client, sighting) {
	if s.Need(observed); len(s.observedPaths()) < 2 {
		s.Skip("name two paths in fixtures.%s", observed.Key)
	}
	c := s.Client("client")
	c.deaf = true
	c.Join(queued)
	var asked []sighting
	if !s.Await(func() bool { asked = s.seen(codec.Server, isRequest); return asked != nil }) {
		s.Inconclusive("the server asked for nothing, although fixtures.%s says that it does", observed.Key)
	}
	return c, asked[0]
}

func isRequest(m *coap.Message) bool { return m.Code.IsRequest() }

func (d *Device) inQueueMode() {
	if !d.Queued() {
		d.s.Idle("registered in Queue Mode")
	}
}

var _ = Describe("8.1 Required features", func() {
	ServerSpec("coap/malformed", "resets a malformed message", cites("LWM2M10-8.1-5"), func(s *Session) { s.resets(s.Joined().conn, s.Wait) })

	DeviceSpec("coap/malformed", "resets a malformed message", cites("LWM2M10-8.1-5"), func(s *Session, d *Device) {
		if r := d.Do(lwm2m.Read, lwm2m.Bindings); r.err != nil {
			s.Inconclusive("it answers no Read either: %v", r)
		}
		s.resets(d.line.conn, d.wait)
	})

	ServerSpec("alternate-path", "puts a client's alternate path before what it asks for", cites("LWM2M10-8.2.2-2"), func(s *Session) {
		s.Need(observed)
		q := s.Joined(func(r *lwm2m.Registration) { r.Objects = s.directory("/lwm2m") }).Observed()
		s.Require(q.Root == "/lwm2m", "a path under /lwm2m", "%s", codec.Brief(q.m.Options.Path()))
	})
})

var _ = Describe("8.3 Queue Mode", func() {
	ServerSpec("queue/one-at-a-time", "waits for one response before the next request", cites("LWM2M10-8.3-4").CleanLink(), func(s *Session) {
		c, first := s.observer()
		s.Sleep(s.Quiet())
		for _, m := range s.seen(codec.Server, isRequest) {
			s.Require(m.ID == first.ID, "no request while one is unanswered", "%s", coap.UDP.Summary(m.Message))
		}
		c.deaf = false
		c.Observed()
	})

	ServerSpec("queue/new-address", "follows a sleeping client whose NAT address has changed", cites("LWM2M10-8.3-5").Takes(4*time.Second), func(s *Session) {
		before, _ := s.observer()
		after := s.Client("woken")
		after.location = before.location
		r := after.Update()
		if before.deaf = false; r.refused() {
			s.Note("the server answers an Update from a new port with %v, so the client registers again", r)
			s.want(after.Register(queued), coap.Created)
			return
		}
		s.want(r, coap.Changed)
		// Requests that were under way belong to the old address, and CoAP may go on sending them there.
		next := func(q *request) bool {
			return s.seen(codec.Server, func(m *coap.Message) bool { return isRequest(m) && m.ID == q.m.ID })[0].at > r.at+s.Slack()
		}
		if !s.Await(func() bool { return after.asked != nil || slices.ContainsFunc(before.asked, next) }) {
			s.Skip("the server held no request back: name more paths in fixtures.%s", observed.Key)
		}
		s.Require(after.asked != nil, "the next request at the new address", "one at the old")
	})

	DeviceSpec("queue/stays-awake", "listens for MAX_TRANSMIT_WAIT after its last message",
		cites("LWM2M10-8.3-2").Does(peers.Queue).Takes(80*time.Second).CleanLink(), func(s *Session, d *Device) {
			d.inQueueMode()
			s.given(d.Do(lwm2m.Read, lwm2m.Bindings), "read")
			silence := s.parameters.MaxTransmitWait() * 5 / 6
			if d.fromNow(); d.Next(silence, lwm2m.Update, lwm2m.Register, lwm2m.Send) != nil {
				// It spoke sooner, so try it just before it would speak again.
				silence = (s.Now() - d.heard[max(len(d.heard)-2, 0)].at) * 2 / 3
				d.wait(silence, func() bool { return false })
			}
			var r reply
			d.line.Request(d.message(lwm2m.Read, lwm2m.Bindings), func(m coap.Message, err error) { r = reply{m, err, s.Now()} })
			s.Require(s.Wait(s.parameters.ACKTimeout+s.Quiet(), func() bool { return r.is(coap.Content) }), "an answer", "none, %v after its last message", silence.Round(time.Second))
		})

	DeviceSpec("queue/wakes", "can be reached after the Update with which it wakes", cites("LWM2M10-8.3-3").Does(peers.Queue).Takes(2*time.Minute), func(s *Session, d *Device) {
		d.inQueueMode()
		if d.Next(s.parameters.MaxTransmitWait()+s.Initiative(), lwm2m.Update, lwm2m.Register) == nil {
			s.Idle("woke")
		}
		s.Sleep(s.Quiet() / 10)
		s.want(d.Do(lwm2m.Read, lwm2m.Bindings), coap.Content)
	})
})

var _ = Describe("8.5 Response codes", func() {
	instance := lwm2m.At(noObject, 0)
	resource := instance.Child(0)
	for _, c := range []struct {
		slug, id string
		try      func(*Device) reply
	}{
		{"read-object", "LWM2M10-8.5-8", func(d *Device) reply { return d.Do(lwm2m.Read, lwm2m.At(noObject)) }},
		{"read-instance", "LWM2M10-8.5-8", func(d *Device) reply { return d.Do(lwm2m.Read, serverObject.Child(noInstance)) }},
		{"read-resource", "LWM2M10-8.5-8", func(d *Device) reply { return d.Do(lwm2m.Read, lwm2m.Device.Child(noResource)) }},
		{"write", "LWM2M10-8.5-9", func(d *Device) reply {
			return d.Put(lwm2m.Write, resource, d.Structured(), record(resource, lwm2m.Int(1)))
		}},
		{"execute", "LWM2M10-8.5-10", func(d *Device) reply { return d.Do(lwm2m.Execute, resource) }},
		{"delete", "LWM2M10-8.5-11", func(d *Device) reply { return d.Do(lwm2m.Delete, instance) }},
		{"discover", "LWM2M10-8.5-12", func(d *Device) reply { return d.Do(lwm2m.Discover, instance) }},
		{"observe", "LWM2M10-8.5-13", func(d *Device) reply { return d.Observe(d.message(lwm2m.Observe, resource)).First }},
		{"attributes", "LWM2M10-8.5-14", func(d *Device) reply {
			d.Attach(lwm2m.Bindings, "pmin=1")
			return d.WriteAttributes(resource, "pmin=1")
		}},
		{"create", "LWM2M10-8.5-15", func(d *Device) reply { return d.Create(record(resource, lwm2m.Int(1))) }},
	} {
		DeviceSpec("not-found/"+c.slug, "answers 4.04 for what it does not have", cites(c.id), func(s *Session, d *Device) {
			if slices.Contains([]string{"write", "execute", "delete", "create"}, c.slug) {
				s.Need(mayWrite)
			}
			// No server has a right to an Instance that does not exist, so 4.01 is a fair answer too.
			s.want(c.try(d), coap.NotFound, coap.Unauthorized)
		})
	}

	DeviceSpec("codes/1.0", "keeps to the listed codes, in 1.0", cites(ruleCodes).Against(peers.Version10), func(s *Session, d *Device) {
		d.Only10()
		r := d.Do(lwm2m.Read, resource)
		s.Require(r.err == nil && listed(lwm2m.Read, r.Code), "a code that is listed for Read", "%v", r)
	})
})

var _ = Describe("8.6.1 UDP binding", func() {
	ServerSpec("loss/response-lost", "registers a client once when its response is lost", cites("LWM2M10-8.6.1-2").Takes(4*time.Second), func(s *Session) {
		c := s.Client("client", netem.Drop(netem.From(codec.Server, "ACK")))
		s.once(s.given(c.Register(), "register"))
	})

	ServerSpec("loss/register-twice", "registers a client once when its request comes twice", cites("LWM2M10-8.6.1-2"), func(s *Session) {
		c := s.Client("client", netem.Duplicate(aim(codec.Client, lwm2m.Register)))
		s.once(s.given(c.Register(), "register"))
	})

	ServerSpec("loss/request-lost", "sends a request again that was lost", cites("LWM2M10-8.6.1-1").Takes(3*time.Second), func(s *Session) {
		s.Need(observed)
		lost := netem.Drop(aim(codec.Server, lwm2m.Observe))
		s.Client("client", lost).Join()
		s.resends(lost, is(codec.Server, lwm2m.Observe), s.Wait)
	})

	ClientSpec("client/loss/register-lost", "sends its Register again when that is lost", cites("LWM2M10-8.6.1-1").Takes(3*time.Second), func(s *Session) {
		lost := netem.Drop(aim(codec.Client, lwm2m.Register))
		d := s.Device(nil, lost)
		if !d.wait(s.Initiative(), func() bool { return lost.Hits() > 0 }) {
			s.Idle("registered from its first port")
		}
		s.resends(lost, is(codec.Client, lwm2m.Register), d.wait)
	})

	DeviceSpec("loss/update-lost", "sends an Update again when that is lost", cites("LWM2M10-8.6.1-1").Takes(3*time.Second), func(s *Session, d *Device) {
		lost, first := netem.Drop(aim(codec.Client, lwm2m.Update)), d.line
		first.conn.Aim(lost)
		d.trigger()
		if d.wait(s.Patience(), func() bool { return lost.Hits() > 0 || d.line != first }); d.line != first {
			s.NA("the client sends its Update from a new port, where no fault awaits it")
		}
		s.resends(lost, is(codec.Client, lwm2m.Update), d.wait)
	})

	DeviceSpec("loss/create-twice", "creates an Instance once when the request comes twice", cites("LWM2M10-8.6.1-2"), func(s *Session, d *Device) {
		p := d.Vacancy()
		d.line.conn.Aim(netem.Duplicate(aim(codec.Server, lwm2m.Create)))
		r := d.Create(record(p, lwm2m.Int(10)))
		s.once(r)
		s.given(r, "create an Instance")
	})

	DeviceSpec("loss/firmware-blocks", "takes a package whose blocks are lost and repeated", cites("LWM2M10-8.1-3").Takes(6*time.Second), func(s *Session, d *Device) {
		image := d.Updatable(pushOnly)
		block := aim(codec.Server, lwm2m.Write)
		d.line.conn.Aim(netem.Drop(block.Nth(2)), netem.Duplicate(block.Nth(3)).Optional())
		s.want(d.Push(image), coap.Changed)
		d.Reaches(lwm2m.Downloaded, lwm2m.Initial)
	})
})
