package amqp091

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// The queues that an adapter is told to use.
const (
	commandQueue  = "mqdrill.commands"
	readingsQueue = "mqdrill.readings"
)

// leastFrame is how much of a body fits a frame under the lowest frame-max.
const leastFrame = wire.FrameMinSize - wire.Overhead

// The commands of the actions. The body takes two frames under the lowest frame-max.
var (
	connectCall   = adapter.Command{Do: adapter.Connect, Connection: &adapter.Connection{Clean: true, KeepAlive: 1}}
	subscribeCall = application.Command(adapter.Subscribe, commandQueue, 1, "")
	publishCall   = application.Command(adapter.Publish, readingsQueue, 1, strings.Repeat("21.5 ", 1000))
)

// applicationServer is the broker of a client behind an adapter. The reference broker serves all but its messages.
type applicationServer struct {
	*devicePeer

	channel   uint16 // the consumer's
	consumer  string
	noAck     bool
	prefetch  int
	delivered uint64
	unsettled map[uint64]bool

	// confirms counts the messages of each channel that is in confirm mode.
	confirms  map[uint16]uint64
	publishes uint64
	published []application.Publication
}

func acceptApplication(s *specs.Session) *applicationServer {
	d := &applicationServer{devicePeer: newSession(s).newBroker(), unsettled: map[uint64]bool{}, confirms: map[uint16]uint64{}}
	d.withholds = d.take
	d.drops = func(c command) bool {
		if reply, ok := c.Method.(*wire.BasicConsumeOk); ok {
			d.consumer = reply.ConsumerTag
		}
		return false
	}
	d.accept()
	return d
}

// take notes a command of the client's, and reports whether it is about a message.
func (d *applicationServer) take(c command) bool {
	switch m := c.Method.(type) {
	case *wire.ConfirmSelect:
		d.confirms[c.Channel] += 0
	case *wire.BasicQos:
		d.prefetch = int(m.PrefetchCount)
	case *wire.BasicAck:
		maps.DeleteFunc(d.unsettled, func(tag uint64, _ bool) bool {
			return tag == m.DeliveryTag || m.Multiple && (tag < m.DeliveryTag || m.DeliveryTag == 0)
		})
	case *wire.BasicPublish:
		d.published = append(d.published, d.publication(c, m.RoutingKey))
		return true
	}
	return isSettlement(c)
}

func (d *applicationServer) publication(c command, routingKey string) application.Publication {
	d.publishes++
	p := application.Publication{ID: d.publishes, Topic: routingKey, Payload: string(c.Body), Accept: func() {}, Refuse: func() {}}
	if earlier, confirming := d.confirms[c.Channel]; confirming {
		d.confirms[c.Channel]++
		p.Accept = func() { d.send(c.Channel, &wire.BasicAck{DeliveryTag: earlier + 1}) }
		p.Refuse = func() { d.send(c.Channel, &wire.BasicNack{DeliveryTag: earlier + 1}) }
	}
	return p
}

func (d *applicationServer) Published() []application.Publication {
	published := d.published
	d.published = nil
	return published
}

func (d *applicationServer) AwaitSubscription() {
	request := d.GetOrSkip("started a consumer", is[*wire.BasicConsume])
	m := request.Method.(*wire.BasicConsume)
	d.channel, d.consumer, d.noAck = request.Channel, cmp.Or(m.ConsumerTag, d.consumer), m.NoAck
}

func (d *applicationServer) Deliver(_ uint8, payload string) {
	d.deliver(d.nextDelivery(), wire.Properties{}, payload, leastFrame)
}

// nextDelivery waits until the consumer's window has room.
func (d *applicationServer) nextDelivery() *wire.BasicDeliver {
	hasRoom := func() bool { return d.noAck || d.prefetch == 0 || len(d.unsettled) < d.prefetch }
	if !hasRoom() {
		d.s.Assume(d.s.Await(hasRoom), "room in the client's prefetch window", "it acknowledged nothing more")
	}
	d.delivered++
	d.unsettled[d.delivered] = true
	return &wire.BasicDeliver{ConsumerTag: d.consumer, DeliveryTag: d.delivered, RoutingKey: commandQueue}
}

// deliver sends a message, with so many octets of its body in each frame.
func (d *applicationServer) deliver(delivery *wire.BasicDeliver, properties wire.Properties, body string, octets int) {
	header := contentHeader(len(body))
	header.Properties = properties
	frames := []wire.Payload{delivery, header}
	for part := range slices.Chunk([]byte(body), octets) {
		frames = append(frames, &wire.Body{Data: part})
	}
	d.send(d.channel, frames...)
}

// Drain has nothing to wait for, as it is the application that acknowledges.
func (d *applicationServer) Drain() {}
