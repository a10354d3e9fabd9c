package stomp

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/sim"
)

// lastingVisitor is a client of a [sim.Queue]. STOMP has no frame that deletes a queue. So, unless the profile names
// a destination, it uses a durable subscription on the brokers that are known to have those, which UNSUBSCRIBE removes.
type lastingVisitor struct {
	sim.Visit
	config      sim.QueueConfig
	client      *client
	destination string
	// declaring are the headers that say which queue or durable subscription is meant.
	declaring    []string
	subscription bool
}

func newLasting(config sim.QueueConfig) sim.Queue {
	return func(env *sim.Env, dial sim.Dialer, visit sim.Visit) sim.Visitor {
		v := &lastingVisitor{Visit: visit, config: config}
		v.client = dialClient(env, dial, config.KeepAlive, clientEvents{up: v.up, message: v.receive, down: visit.Ended})
		return v
	}
}

// locate chooses the destination, and reports whether the broker can be asked for a transient one.
func (v *lastingVisitor) locate() (transient bool) {
	name, template := v.config.Name, v.client.env.Settings["stomp_queue"]
	product, _, _ := strings.Cut(v.client.server, "/")
	v.destination = "/topic/" + name
	v.subscription = template == "" && (product == "RabbitMQ" || product == "ActiveMQ")
	switch {
	case !v.subscription:
		v.destination = strings.ReplaceAll(cmp.Or(template, "/queue/{name}"), "{name}", name)
	case product == "RabbitMQ":
		v.declaring = []string{"x-queue-name", name}
	default:
		v.declaring = []string{"activemq.subscriptionName", name}
	}
	if product == "RabbitMQ" {
		v.declaring = append(v.declaring, "durable", strconv.FormatBool(!v.config.Transient), "auto-delete", "false", "exclusive", "false")
	}
	for _, key := range slices.Sorted(maps.Keys(v.config.Arguments)) {
		v.declaring = append(v.declaring, key, v.config.Arguments[key])
	}
	return product == "RabbitMQ"
}

func (v *lastingVisitor) up() {
	transient := v.locate()
	switch {
	case v.Purpose == sim.Removing && !v.subscription:
		v.end("STOMP has no way to delete a queue")
	case v.Purpose == sim.Removing:
		v.remove()
	case v.config.ExactlyOnce:
		v.end("STOMP has no way to deliver exactly once")
	case v.config.Transient && !transient:
		v.end("over STOMP, only RabbitMQ can be asked for a transient queue")
	case v.Purpose == sim.Sending:
		v.Ready()
	default:
		v.client.request(v.frame(stomp.Subscribe).With(stomp.HeaderAck, stomp.AckClient), v.answered)
	}
}

// frame returns a SUBSCRIBE or an UNSUBSCRIBE.
func (v *lastingVisitor) frame(command stomp.Command) stomp.Frame {
	return stomp.New(command, stomp.HeaderID, v.config.Name, stomp.HeaderDestination, v.destination).With(v.declaring...)
}

func (v *lastingVisitor) answered(err error) {
	if err == nil {
		v.Ready()
	}
}

// remove subscribes first, as RabbitMQ removes only a subscription that the connection has.
func (v *lastingVisitor) remove() {
	v.client.request(v.frame(stomp.Subscribe), nil)
	v.declaring = append([]string{"durable", "true"}, v.declaring...) // or RabbitMQ keeps a transient queue; the first header counts
	v.client.request(v.frame(stomp.Unsubscribe), v.answered)
}

func (v *lastingVisitor) receive(m stomp.Frame) {
	if v.Purpose == sim.Receiving {
		v.client.request(v.client.version.Acknowledge(stomp.Ack, m), nil)
		v.Message(m.Body)
	}
}

func (v *lastingVisitor) Send(payload []byte, done func(error)) {
	f := stomp.New(stomp.Send, stomp.HeaderDestination, v.destination, "persistent", "true",
		stomp.HeaderContentType, "application/octet-stream", stomp.HeaderContentLength, strconv.Itoa(len(payload)))
	if !v.subscription {
		f = f.With(v.declaring...)
	}
	f.Body = payload
	v.client.request(f, done)
}

func (v *lastingVisitor) Leave() { v.client.disconnect() }

func (v *lastingVisitor) end(why sim.Unsupported) {
	v.Ended(why)
	v.Leave()
}
