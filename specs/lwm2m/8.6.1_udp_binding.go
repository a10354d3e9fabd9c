package lwm2m

import (
	"bytes"
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
)

var _ = describe("8.6.1 UDP binding", func() {
	for _, c := range []struct {
		slug, title string
		fault       func() *netem.Fault
	}{
		{"response-lost", "registers a client once when its response is lost", func() *netem.Fault { return netem.Drop(netem.From(codec.Server, "ACK")) }},
		{"register-twice", "registers a client once when its request comes twice", func() *netem.Fault {
			return netem.Duplicate(aim(codec.Client, is(codec.Client, lwm2m.Register)))
		}},
	} {
		spec("server/loss/"+c.slug, c.title, cites("LWM2M10-8.6.1-2").Takes(4*time.Second), func(s *session) {
			client := s.login("client")
			client.conn.Aim(c.fault())
			r := client.tryRegister()
			s.Expect(r).To(beSuccess(), "a Register taken, as on a clean link")
			s.expectOneAnswer(r)
		})
	}

	spec("server/loss/request-lost", "sends a request again that was lost", cites("LWM2M10-8.6.1-1").Takes(3*time.Second), func(s *session) {
		s.Need(observed)
		observe := s.lose(is(codec.Server, lwm2m.Observe))
		s.dial("client", observe.Fault).register()
		s.Assume(s.Await(observe.happened), "the Observe that fixtures."+observed.Key+" promises", "none")
		observe.expectResend()
	})

	clientSpec("client/loss/register-lost", "sends its Register again when that is lost",
		cites("LWM2M10-8.6.1-1").Takes(3*time.Second), func(s *session) {
			register := s.lose(is(codec.Client, lwm2m.Register))
			s.accept(noOperation, register.Fault)
			if !s.listen(s.Initiative(), register.happened) {
				s.Idle("registered from its first port")
			}
			register.expectResend()
		})

	clientSpec("client/loss/update-lost", "sends an Update again when that is lost", cites("LWM2M10-8.6.1-1").Takes(3*time.Second), func(s *session) {
		d := s.device()
		port, trigger := d.peer, d.updateTrigger()
		update := s.lose(func(m *coap.Message) bool { return is(codec.Client, lwm2m.Update)(m) && d.isOurs(m) })
		port.conn.Aim(update.Fault)
		limit := d.triggerUpdate(trigger)
		s.listen(limit, func() bool { return update.happened() || d.peer != port })
		if !update.happened() && d.peer != port {
			s.NA("the client sends its Update from a new port, where no fault awaits it")
		}
		s.Assume(update.happened(), "an Update after the trigger", "none")
		update.expectResend()
	})

	clientSpec("client/loss/create-twice", "creates an Instance once when the request comes twice", cites("LWM2M10-8.6.1-2"), func(s *session) {
		d := s.device()
		p := d.provenVacancy()
		d.peer.conn.Aim(netem.Duplicate(aim(codec.Server, is(codec.Server, lwm2m.Create))))
		r := d.tryCreate(record(p, lwm2m.Int(10)))
		s.Expect(r).To(beSuccess(), "a Create taken, as on a clean link")
		s.expectOneAnswer(r)
	})

	clientSpec("client/loss/firmware-blocks", "takes a package whose blocks are lost and repeated",
		cites("LWM2M10-8.1-3").Takes(6*time.Second), func(s *session) {
			d := s.device()
			d.beginUpdate(pushOnly)
			image, block := s.firmwarePackage(), aim(codec.Server, is(codec.Server, lwm2m.Write))
			d.peer.conn.Aim(netem.Drop(block.Nth(2)), netem.Duplicate(block.Nth(3)).Optional())
			s.Expect(d.tryWritePackage(image)).To(s.haveSuccess(coap.Changed))
			d.expectProgress(lwm2m.Downloaded, lwm2m.Initial)
		})
})

// loss is a fault that drops the target's next message of a kind.
type loss struct {
	*netem.Fault
	s *session
	// lost is that very message, as others of its kind may have come before it.
	lost *coap.Message
}

func (s *session) lose(kind match) *loss {
	l := &loss{s: s}
	l.Fault = netem.Drop(aim(s.Target.Side, func(m *coap.Message) bool {
		if l.lost == nil && kind(m) {
			l.lost = new(m.Clone())
		}
		return kind(m)
	}))
	return l
}

func (l *loss) happened() bool { return l.Hits() > 0 }

// expectResend requires the lost message to come again, within all the time that CoAP has for that.
func (l *loss) expectResend() {
	s, span := l.s, l.s.parameters.MaxTransmitSpan()
	isCopy := func(m *coap.Message) bool { return m.Type == l.lost.Type && m.Code == l.lost.Code && m.ID == l.lost.ID }
	resent := s.listen(span+s.Quiet(), func() bool { return len(s.seen(isCopy)) > 1 })
	if !resent && s.Exited() {
		s.Idle("stayed for long enough to resend")
	}
	s.Require(resent, "the same message again", "none in %v", span)
}

// expectOneAnswer requires the same answer to each copy of a request.
func (s *session) expectOneAnswer(first reply) {
	worded := func(m coap.Message) string { return fmt.Sprint(m.Code, " ", m.Options.Location()) }
	s.Sleep(s.Quiet())
	for _, m := range s.seen(func(m *coap.Message) bool { return m.Code.IsResponse() && bytes.Equal(m.Token, first.Token) }) {
		s.Expect(worded(m.Message)).To(Equal(worded(first.Message)), "the same answer to each copy")
	}
}
