package amqp091

import (
	"encoding/base64"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

var _ = (&application.Protocol[*applicationServer]{
	Heading: "9 The application's side", Action: peers.Consume,
	Accept: acceptApplication, Cut: func(d *applicationServer) { d.Cut() },
	Filter: commandQueue, Commands: commandQueue, Readings: readingsQueue, Long: 140_000, AnyOrder: true, // Long is over the usual frame-max
	InOrder: "AMQP091-application-1", Told: "AMQP091-application-2", Sent: "AMQP091-application-4",
	Levels: []application.Level{{
		QoS: 1, Kept: "AMQP091-application-3", Once: "AMQP091-application-6", Unacknowledged: "AMQP091-application-5",
		Acknowledgement: "the basic.ack", Refusal: "a basic.nack",
	}},
	Ways: []application.Way[*applicationServer]{
		{
			Slug: "frames", Title: "hands over, as one, a body whose frames end inside characters", Kept: "AMQP091-4.2.6.2-1",
			Deliver: func(d *applicationServer, due func(string) string) {
				d.deliver(d.nextDelivery(), wire.Properties{}, due(commandQueue), 7)
			},
		},
		{
			Slug: "redelivered", Title: "hands over a message that is flagged as redelivered, and that it has not seen",
			Deliver: func(d *applicationServer, due func(string) string) {
				delivery := d.nextDelivery()
				delivery.Redelivered = true
				d.deliver(delivery, wire.Properties{}, due(commandQueue), leastFrame)
			},
		},
	},
	Properties: &application.Properties[*applicationServer]{
		Cites: "AMQP091-application-3",
		Deliver: func(d *applicationServer, payload string) {
			headers := wire.Table{{Name: "unit", Value: wire.LongString("°C")}, {Name: "via", Value: wire.LongString("first")}}
			d.deliver(d.nextDelivery(), wire.Properties{
				ContentType: "text/plain", Headers: headers, DeliveryMode: 2, CorrelationID: "n°7", ReplyTo: "mqdrill.replies", Timestamp: 1,
			}, payload, leastFrame)
		},
		Reported: adapter.Message{
			Properties: map[string]string{
				adapter.ContentType: "text/plain", adapter.ResponseTopic: "mqdrill.replies", adapter.CorrelationData: base64.StdEncoding.EncodeToString([]byte("n°7")),
			},
			Headers: [][2]string{{"unit", "°C"}, {"via", "first"}},
		},
	},
	Refusals: []application.Refusal{
		{Slug: "connect-refused", What: "a connection.close in answer to connection.open", Do: adapter.Connect, Refuse: refuseOpen},
		{Slug: "subscribe-refused", What: "a channel.close in answer to basic.consume", Do: adapter.Subscribe, Refuse: closeChannelAt[*wire.BasicConsume]},
		{Slug: "publish-refused", What: "a channel.close in the place of a confirm", Do: adapter.Publish, Refuse: closeChannelAt[*wire.BasicPublish]},
	},
	Illegal:    []application.Illegal{{Slug: "long-name", What: "of more than 255 octets", Topic: strings.Repeat("q", 300)}},
	Confirming: func(t specs.Traits) specs.Traits { return t.When(dialect, amended) },
}).AddTo(Suite)

func refuseOpen(s *specs.Session) {
	d := newSession(s).newBroker()
	d.withholds = is[*wire.ConnectionOpen]
	d.accept().GetOrSkip("sent connection.open", is[*wire.ConnectionOpen])
	d.withholds = func(command) bool { return true }
	d.send(0, &wire.ConnectionClose{ReplyCode: wire.NotAllowed, ReplyText: "no access to the virtual host"})
	d.Await(is[*wire.ConnectionCloseOk])
	d.Close()
}

// closeChannelAt answers the client's first method M with a channel exception.
func closeChannelAt[M wire.Payload](s *specs.Session) {
	d := newSession(s).newBroker()
	d.withholds = func(c command) bool { return is[M](c) || is[*wire.ChannelCloseOk](c) }
	request := d.accept().GetOrSkip("made the request", is[M])
	d.send(request.Channel, &wire.ChannelClose{ReplyCode: wire.AccessRefused, ReplyText: "access refused"})
}
