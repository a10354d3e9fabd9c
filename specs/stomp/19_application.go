package stomp

import (
	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

const (
	applicationHeading = "The application's side"
	// wideText has characters of two, three and four bytes.
	wideText    = "21 °C 温度 🌡"
	bodyWithNUL = "\x01\x00\xff\x00end"
)

var _ = describe(applicationHeading, func() {
	sender := func(traits specs.Traits) specs.Traits {
		return traits.Does(peers.ActionConnect).Adapted(adapter.Publish)
	}

	clientSpec("client/application/sends-text", "counts the bytes of a text that is not ASCII", sender(cites("STOMP-content-length-2").Also("STOMP-content-type-7")), func(s *session) {
		d := s.device()
		s.Call(sendCall("text/plain;charset=utf-8", wideText))
		sent := d.GetOrSkip("sent SEND", is(stomp.Send))
		s.CheckThat("STOMP-content-type-7", string(sent.Body)).To(Equal(wideText), "the application's text, in UTF-8")
		if !sent.Has(stomp.HeaderContentLength) {
			s.NA("the client gives a text no content-length")
		}
		s.Wait(s.Quiet()/2, d.Ended) // the monitor judges the length, and what follows the body
	})

	clientSpec("client/application/sends-nuls", "sends a body with NULs whole, or refuses the call", sender(cites("STOMP-content-length-2", "STOMP-content-length-4")), func(s *session) {
		d := s.device()
		call := s.Call(sendCall(opaque, bodyWithNUL))
		sent := d.sentOrRefused(call, "a body with NULs")
		s.Judging("STOMP-content-length-4")
		s.Require(sent.Has(stomp.HeaderContentLength), "a content-length on a body with NULs", "a SEND without one, so its body ends at the first NUL")
		s.Judging("STOMP-content-length-2")
		s.Expect([]string{string(sent.Body)}).To(specs.HavePayloads(bodyWithNUL), "the application's body")
	})

	clientSpec("client/application/sends-destination", "escapes a destination that has a line feed, a colon and a backslash, or refuses the call",
		sender(cites("STOMP-value-encoding-3")), func(s *session) {
			const destination = adapterQueue + "\npersistent:a\\\\b"
			d := s.device()
			call := s.Call(application.Command(adapter.Publish, destination, 1, "escaped"))
			sent := d.sentOrRefused(call, "such a destination")
			s.Expect(sent.Get(stomp.HeaderDestination)).To(Equal(destination), "the application's destination")
		})
})

// sentOrRefused returns the SEND of a call. The spec is na if the client refuses that call, as it may.
func (p *peer) sentOrRefused(call *adapter.Call, what string) stomp.Frame {
	p.s.Wait(p.s.Initiative(), func() bool { return call.Failed || p.Has(is(stomp.Send)) || p.Ended() })
	if call.Failed && !p.Has(is(stomp.Send)) {
		p.s.NA("the client refuses %s", what)
	}
	return p.GetOrSkip("sent SEND", is(stomp.Send))
}

// applicationSide describes a version for the specs that every protocol has of a client's application.
func applicationSide(v stomp.Version) *application.Protocol[*applicationServer] {
	headers := [][2]string{{"unit", "Celsius"}, {"taken", "12:00"}}
	if v > stomp.V10 {
		headers = append(headers, [2]string{"place: °", " a\\b\nc "})
	}
	p := &application.Protocol[*applicationServer]{
		Heading: applicationHeading, Action: peers.ActionAcknowledge,
		Accept: acceptApplication, Cut: func(d *applicationServer) { d.Cut() },
		Filter: adapterQueue, Commands: adapterQueue, Readings: adapterQueue, Long: 70_000, RefusalEnds: true,
		InOrder: "STOMP-application-1", Told: "STOMP-application-2", Sent: "STOMP-application-4",
		Levels: []application.Level{{
			QoS: 1, Kept: "STOMP-application-3", Once: "STOMP-application-6", Unacknowledged: "STOMP-application-5",
			Acknowledgement: "the RECEIPT", Refusal: "an ERROR in the place of the RECEIPT",
		}},
		Ways: []application.Way[*applicationServer]{
			{
				Slug: "nuls", Title: "hands over as many bytes as content-length says, NULs among them", Kept: "STOMP-content-length-1", Payloads: []string{bodyWithNUL},
				Deliver: func(d *applicationServer, due func(string) string) { d.Deliver(1, due(adapterQueue)) },
			},
			{
				Slug: "text", Title: "hands over, unchanged, a text that has no content-length",
				Deliver: func(d *applicationServer, due func(string) string) {
					m := d.opaqueMessage(due(adapterQueue))
					d.send(m.Set(stomp.HeaderContentType, "text/plain;charset=utf-8").Without(stomp.HeaderContentLength))
				},
			},
		},
		Properties: &application.Properties[*applicationServer]{
			Cites: "STOMP-application-3", Reported: adapter.Message{Headers: headers},
			Deliver: func(d *applicationServer, payload string) {
				m := d.opaqueMessage(payload)
				for _, h := range headers {
					m = m.With(h[0], h[1])
				}
				d.send(m)
			},
		},
		Refusals: []application.Refusal{{Slug: "connect-refused", What: "an ERROR in the place of CONNECTED", Do: adapter.Connect, Refuse: refuseConnect}},
	}
	if v == stomp.V10 { // it has no escapes
		p.Illegal = []application.Illegal{{Slug: "line-feed", What: "with a line feed", Topic: adapterQueue + "\npersistent:true"}}
	}
	return p
}

func refuseConnect(s *specs.Session) {
	d := newSession(s).accept()
	d.refuse(d.connect)
}
