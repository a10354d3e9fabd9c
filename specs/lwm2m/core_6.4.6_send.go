package lwm2m

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
)

var _ = describe("Core 6.4.6 Send", func() {
	clientSpec("client/send/values", "sends what it has registered, in a format for it",
		cites(lwm2m.RuleSendFormat).Also("LWM2M12-6.4.6-2").Does(peers.Send), func(s *session) {
			d := s.deviceSince(lwm2m.V11)
			s.Uses(hasSend)
			q := d.requestOrSkip("used Send", lwm2m.Send)
			rs, err := q.Check(&q.m)
			s.Require(codec.RuleOf(err) != lwm2m.RuleSendFormat, "SenML or LwM2M CBOR", "%v", err)
			if err != nil {
				return // the monitor reports it
			}
			stray := rs.Filter(func(r lwm2m.Record) bool {
				def, known := lwm2m.Core.Resource(r.Path)
				return !d.listed().Has(instanceOf(r.Path)) || known && !def.Is(lwm2m.Readable)
			})
			s.CheckThat("LWM2M12-6.4.6-2", stray.Paths(lwm2m.ResourceLevel)).To(BeEmpty(), "only readable Resources of registered Instances")
		})

	clientSpec("client/send/muted", "does not send while it is muted",
		cites("LWM2M12-E.2-2").Does(peers.Send).Takes(6*time.Second).CleanLink(), func(s *session) {
			d := s.deviceSince(lwm2m.V11)
			s.Uses(hasSend)
			first := d.requestOrSkip("used Send", lwm2m.Send)
			second := d.requestOrSkip("used Send twice", lwm2m.Send)
			s.assumeSuccess(d.setting(lwm2m.MuteSend).tryWrite(lwm2m.Bool(true)), "mute it")
			s.Sleep(s.Quiet() / 2) // for one that was on its way
			d.drain()
			third := d.nextRequest(2*(second.at-first.at)+s.Quiet(), lwm2m.Send)
			s.Require(third == nil, "no Send", "one came")
			d.read(lwm2m.Bindings) // a client that has gone is silent too
		})

	spec("server/send/formats", "accepts a Send in each format of its version", cites("LWM2M12-7.5-3"), func(s *session) {
		c := s.loginToSend()
		formats := []lwm2m.MediaType{lwm2m.SenMLJSON, lwm2m.SenMLCBOR}
		if s.version() >= lwm2m.V12 {
			formats = append(formats, lwm2m.LwM2MCBOR)
		}
		for _, t := range formats {
			s.Expect(c.trySend(t, ourValues)).To(haveCode(coap.Changed), "a Send in %v taken", t)
		}
	})

	spec("server/send/unknown-resource", "accepts a Send with a Resource that it does not know", cites("LWM2M12-6.4.6-3"), func(s *session) {
		r := s.loginToSend().trySend(lwm2m.SenMLJSON, lwm2m.Records{ourValues[0], unknownIn(lwm2m.Device)})
		s.Expect(r).To(s.haveSuccess(coap.Changed))
	})

	spec("server/send/wrong-format", "refuses a Send in the JSON of 1.0", cites("LWM2M12-6.4.6-4"), func(s *session) {
		r := s.loginToSend().trySend(lwm2m.JSON, ourValues[:2])
		s.Expect(r).To(beRefusal())
	})
})

// loginToSend returns a client whose Send the server has accepted.
func (s *session) loginToSend() *client {
	s.serverSince(lwm2m.V11)
	s.Uses(hasSend)
	c := s.login("client")
	r := c.trySend(lwm2m.SenMLJSON, ourValues[:2])
	if r.refused() {
		r = c.trySend(lwm2m.SenMLCBOR, ourValues[:2])
	}
	if r.refused() {
		s.Lacks(hasSend, "it answers %v", r)
	}
	s.assumeSuccess(r, "use Send")
	return c
}
