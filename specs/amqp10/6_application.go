package amqp10

import (
	"encoding/base64"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

var _ = (&application.Protocol[*applicationServer]{
	Heading: "6 The application's side", Action: subscribe,
	Accept: acceptApplication, Cut: func(d *applicationServer) { d.Cut() },
	Filter: commandNode, Commands: commandNode, Readings: readingsNode, Long: 70_000, AnyOrder: true, // Long is over our max-frame-size
	InOrder: "AMQP10-application-1", Told: "AMQP10-application-2", Sent: "AMQP10-application-4",
	Levels: []application.Level{{
		QoS: 1, Kept: "AMQP10-3.4.2-1", Once: "AMQP10-application-6", Unacknowledged: "AMQP10-application-5",
		Acknowledgement: "the outcome accepted", Refusal: "the outcome rejected",
	}},
	Ways: []application.Way[*applicationServer]{
		{
			Slug: "frames", Title: "hands over, as one, a message whose frames end inside characters", Kept: "AMQP10-2.6.14-3",
			Deliver: func(d *applicationServer, due func(string) string) {
				d.follow(d.out.sendInPieces(text(due(commandNode)), 7))
			},
		},
		{
			Slug: "aborted", Title: "hands over nothing of an aborted message, and all of the next", Kept: "AMQP10-2.6.14-2",
			Deliver: func(d *applicationServer, due func(string) string) {
				_, last := d.out.sendHalf(text("aborted on its way"))
				last.Aborted = true
				d.out.transfer(last)
				d.Deliver(1, due(commandNode))
			},
		},
		{
			Slug: "sections", Title: "hands over every data section of a body",
			Deliver: func(d *applicationServer, due func(string) string) {
				body := []byte(due(commandNode))
				m := wire.Message{Data: [][]byte{body[:10], body[10:20], body[20:]}}
				d.follow(d.out.send(m.Bytes()))
			},
		},
	},
	Properties: &application.Properties[*applicationServer]{
		Cites: "AMQP10-application-3",
		Deliver: func(d *applicationServer, payload string) {
			d.follow(d.out.send(textWith(wire.Message{
				Properties:            &wire.Properties{ReplyTo: "mqdrill.réponse", CorrelationID: wire.Binary("\x00\xff\x01"), ContentType: "text/plain"},
				ApplicationProperties: wire.Map{{Key: wire.String("unit"), Value: wire.String("°C")}, {Key: wire.String("via"), Value: wire.String("first")}},
			}, payload)))
		},
		Reported: adapter.Message{
			Properties: map[string]string{
				adapter.ContentType: "text/plain", adapter.ResponseTopic: "mqdrill.réponse", adapter.CorrelationData: base64.StdEncoding.EncodeToString([]byte("\x00\xff\x01")),
			},
			Headers: [][2]string{{"unit", "°C"}, {"via", "first"}},
		},
	},
	Refusals: []application.Refusal{
		{Slug: "connect-refused", What: "a SASL layer that does not let it in", Do: adapter.Connect, Refuse: refuseLogin},
		{Slug: "subscribe-refused", What: "an attach that is answered without a source", Do: adapter.Subscribe, Refuse: refuseSource},
		{Slug: "released", What: "the outcome released", Do: adapter.Publish, Refuse: settleAs(&wire.Released{})},
		{Slug: "modified", What: "the outcome modified", Do: adapter.Publish, Refuse: settleAs(&wire.Modified{DeliveryFailed: true})},
	},
}).AddTo(Suite)

// refuseLogin insists on SASL, and fails the client that goes through it.
func refuseLogin(s *specs.Session) {
	p := newSession(s).dial()
	header := p.GetOrSkip("sent a protocol header", is[*wire.ProtocolHeader]).Body.(*wire.ProtocolHeader)
	p.send(0, wire.HeaderFor(wire.ProtocolSASL))
	if header.Protocol == wire.ProtocolSASL {
		p.send(0, &wire.SASLMechanisms{Mechanisms: []wire.Symbol{wire.Plain, wire.Anonymous}})
		p.GetOrSkip("chose a mechanism", is[*wire.SASLInit])
		p.send(0, &wire.SASLOutcome{Code: wire.SASLAuth})
	}
	p.Close()
}

func refuseSource(s *specs.Session) {
	withoutSource := attaching(func(a *wire.Attach) {
		if a.Role == wire.Sender {
			a.Source = nil
		}
	})
	newSession(s).sender(withoutSource).Detach(true, &wire.Error{Condition: wire.UnauthorizedAccess})
}

// settleAs gives the client's first message an outcome.
func settleAs(outcome wire.State) func(*specs.Session) {
	return func(s *specs.Session) { newSession(s).receiver().takeUnsettled().Settle(outcome) }
}
