package coap

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

const applicationHeading = "The application's side"

var subscribing = []string{adapter.Subscribe}

var _ = (&application.Protocol[*applicationServer]{
	Heading: applicationHeading, Action: peers.Get, Accept: acceptApplication,
	Receives: []string{adapter.Get}, Commands: commandPath, Readings: readingsPath, Long: 5000, AnyOrder: true,
	// Nothing tells two bodies apart that go to one resource in blocks at once (RFC 7959, 2.5), and a block may have as few as 16 bytes.
	Overlapping: 16,
	Told:        "COAP-application-2", Sent: "COAP-application-4",
	Levels: []application.Level{{
		QoS: 1, Kept: "COAP-application-3", Once: "COAP-application-6", Unacknowledged: "COAP-application-5",
		Acknowledgement: "the response", Refusal: "a 4.03 response",
	}},
	Ways: []application.Way[*applicationServer]{
		{
			Slug: "blocks", Title: "hands over, as one, a body whose blocks end inside characters",
			Deliver: func(d *applicationServer, due func(string) string) { d.deliverInBlocks(due(commandPath), 0) },
		},
		{
			Slug: "repeated/con", Title: "hands a Confirmable response over once, although it comes twice",
			Once: "RFC7252-4.5-2", Over: datagrams, Deliver: respondTwice(coap.CON),
		},
		{
			Slug: "repeated/non", Title: "hands a Non-confirmable response over once, although it comes twice",
			Once: "RFC7252-4.5-3", Over: datagrams, Deliver: respondTwice(coap.NON),
		},
		{Slug: "other-token", Title: "hands over only the response that has its request's token", Kept: "RFC7252-5.3.2-2", Deliver: respondToAnother},
		{Slug: "notifications", Title: "hands over each state of a resource that it observes", Needs: subscribing, Deliver: notifyInTurn},
		{
			Slug: "repeated/notification", Title: "hands a notification over once, although it comes twice",
			Once: "RFC7252-4.5-2", Needs: subscribing, Over: datagrams, Deliver: notifyTwice,
		},
		{
			Slug: "overtaken", Title: "does not hand over a notification that a newer one has overtaken",
			Kept: "RFC7641-3.4-1", Needs: subscribing, Over: datagrams, Deliver: notifyOutOfOrder,
		},
	},
	Refusals: []application.Refusal{
		{Slug: "reset", What: "a Reset of its request", Do: adapter.Get, Over: datagrams, Refuse: resetRequest},
		{Slug: "get-refused", What: "a 4.04 response to its GET", Do: adapter.Get, Refuse: respondNotFound},
		{Slug: "subscribe-refused", What: "a 4.04 response to its registration", Do: adapter.Subscribe, Refuse: respondNotFound},
	},
	Illegal: []application.Illegal{{Slug: "long-segment", What: "with a segment of more than 255 bytes", Topic: "/" + strings.Repeat("p", 300), Cites: "RFC7252-5.10-1"}},
}).AddTo(Suite)

var _ = describe(applicationHeading, func() {
	clientSpec("client/application/changed-etag", "hands over no body that is joined from two representations",
		cites("RFC7959-2.4-5").Does(peers.Get).Adapted(adapter.Get).CleanLink(), func(s *session) {
			s.Uses(blockWise)
			before, after := strings.Repeat("old ", 20), strings.Repeat("new ", 20)
			d := acceptApplication(s.Session)
			call, a := d.request(getCall)
			d.offer(before, 0)
			a.respond(a.request, d.offered.block(a.request))
			s.Step("the resource changes")
			d.offer(after, 0)
			s.Wait(s.Initiative(), func() bool { return call.Answered() || s.Exited() })
			if !slices.ContainsFunc(d.ports, func(p *peer) bool { return len(p.logged(0, asksForBlock(1))) > 0 }) {
				s.Idle(askedForNextBlock)
			}
			for _, m := range s.Messages() {
				s.Require(string(m.Payload) == after, "the new representation whole, or a failure", "the application got %s", codec.Brief(string(m.Payload)))
			}
		})
})

func respondTwice(kind coap.Type) func(*applicationServer, func(string) string) {
	return func(d *applicationServer, due func(string) string) {
		call, a := d.request(getCall)
		d.offer(due(commandPath), coap.MaxSZX)
		a.acknowledge(a.request)
		response := a.send(as(kind, d.offered.block(a.request)))
		a.write(response)
		d.finish(call)
	}
}

func respondToAnother(d *applicationServer, due func(string) string) {
	call, a := d.request(getCall)
	a.acknowledge(a.request)
	stray := peers.Content(coap.OctetStream, []byte("for another"))
	stray.Token = append(d.s.newToken(), 0)
	a.send(as(coap.NON, stray))
	d.offer(due(commandPath), coap.MaxSZX)
	a.respondSeparately(d.offered.block(a.request))
	d.finish(call)
}

func notifyInTurn(d *applicationServer, due func(string) string) {
	n, path := d.observe(due)
	for sequence := range uint32(2) {
		n.notify(n.stateOf(11+sequence, due(path)))
		n.settle()
	}
}

func notifyTwice(d *applicationServer, due func(string) string) {
	n, path := d.observe(due)
	n.write(n.notify(n.stateOf(11, due(path))))
	n.settle()
}

func notifyOutOfOrder(d *applicationServer, due func(string) string) {
	n, path := d.observe(due)
	older := n.stamp(as(coap.NON, n.stateOf(11, "overtaken")))
	n.notify(n.stateOf(12, due(path)))
	n.settle()
	n.write(older)
	n.settle()
}

func resetRequest(s *specs.Session) {
	p, request := newSession(s).confirmableRequest()
	p.reset(request)
}

func respondNotFound(s *specs.Session) {
	p, request := newSession(s).anyRequest()
	p.respond(request, coap.Message{Code: coap.NotFound, Token: request.Token})
}
