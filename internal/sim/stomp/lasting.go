package stomp

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/queueing"
	"github.com/mqdrill/mqdrill/sim"
)

// lastingVisitor is a client of a [sim.Queue]. STOMP has no frame that deletes a queue. So, unless the profile names
// a destination, it uses a durable subscription on the brokers that are known to have those, which UNSUBSCRIBE removes.
type lastingVisitor struct {
	queueing.Visit
	config      queueing.Config
	client      *client
	destination string
	// declaring are the headers that say which queue or durable subscription is meant.
	declaring    []string
	subscription bool
}

func newLasting(config queueing.Config) sim.Queue {
	return func(env *sim.Env, dial sim.Dialer, visit queueing.Visit) queueing.Visitor {
		v := &lastingVisitor{Visit: visit, config: config}
		v.client = dialClient(env, dial, config.KeepAlive, clientEvents{up: v.up, message: v.receive, down: v.down})
		return v
	}
}

// The brokers whose durable subscriptions we know.
const (
	rabbitMQ = "RabbitMQ"
	activeMQ = "ActiveMQ"
)

func (v *lastingVisitor) product() string {
	product, _, _ := strings.Cut(v.client.server, "/")
	return product
}

// locate chooses the destination.
func (v *lastingVisitor) locate() {
	name, template := v.config.Name, v.client.env.Settings["stomp_queue"]
	v.destination = "/topic/" + name
	v.subscription = template == "" && (v.product() == rabbitMQ || v.product() == activeMQ)
	switch {
	case !v.subscription:
		v.destination = strings.ReplaceAll(cmp.Or(template, "/queue/{name}"), "{name}", name)
	case v.product() == rabbitMQ:
		v.declaring = []string{"x-queue-name", name}
	default: // over STOMP 1.0, ActiveMQ removes only a subscription that has its client's name
		v.declaring = []string{"activemq.subscriptionName", v.client.env.Login.ClientID}
	}
	if v.product() == rabbitMQ {
		v.declaring = append(v.declaring, "durable", strconv.FormatBool(!v.config.Transient), "auto-delete", "false", "exclusive", "false")
	}
	for _, key := range slices.Sorted(maps.Keys(v.config.Arguments)) {
		v.declaring = append(v.declaring, key, v.config.Arguments[key])
	}
}

func (v *lastingVisitor) up() {
	v.locate()
	switch {
	case v.Purpose == queueing.Removing && !v.subscription:
		v.end("STOMP has no way to delete a queue")
	case v.Purpose == queueing.Removing:
		v.remove()
	case !strings.Contains(v.destination, v.config.Name):
		v.end("put {name} in fixtures.stomp_queue, so that each queue is new")
	case v.config.ExactlyOnce:
		v.end("STOMP has no way to deliver exactly once")
	case v.config.Transient && v.product() != rabbitMQ:
		v.end("over STOMP, only RabbitMQ can be asked for a transient queue")
	case v.Purpose == queueing.Sending:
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

func (v *lastingVisitor) remove() {
	if v.product() == rabbitMQ {
		// It removes only a subscription that the connection has, and whose UNSUBSCRIBE first says that it is durable.
		v.client.request(v.frame(stomp.Subscribe), nil)
		v.declaring = append([]string{"durable", "true"}, v.declaring...)
	}
	v.client.request(v.frame(stomp.Unsubscribe), v.answered)
}

func (v *lastingVisitor) down(why error) {
	if v.Purpose == queueing.Removing && strings.Contains(why.Error(), "No durable subscription exists") { // as ActiveMQ puts it
		v.Ready()
	}
	v.Ended(why)
}

func (v *lastingVisitor) receive(m stomp.Frame) {
	if v.Purpose == queueing.Receiving {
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

func (v *lastingVisitor) end(why queueing.Unsupported) {
	v.Ended(why)
	v.Leave()
}
