package mqttsn

import (
	"fmt"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// The topics that an adapter is told to use.
const (
	commandTopic  = "mqdrill/commands"
	readingsTopic = "mqdrill/readings"
)

// The commands of the actions.
var (
	subscribeCalls = []adapter.Command{
		application.Command(adapter.Subscribe, commandTopic, 2, ""), application.Command(adapter.Subscribe, commandTopic+"/+/set", 2, ""),
	}
	sleepCall = adapter.Command{Do: adapter.Sleep, Seconds: 3}
)

func connectThen(commands ...adapter.Command) []adapter.Command {
	return application.Connect(adapter.Connection{Clean: true, KeepAlive: 10}, commands...)
}

// publishCalls takes turns on two topics, each of which the client has to register.
func publishCalls(qos uint8) (commands []adapter.Command) {
	for i := range 6 {
		commands = append(commands, application.Command(adapter.Publish, fmt.Sprint(readingsTopic, "/", i%2), qos, fmt.Sprint("reading ", i)))
	}
	return commands
}

// applicationServer is the gateway of a client behind an adapter.
type applicationServer struct {
	*peer
	commands sn.Message // the address of the topic that it has subscribed to
	granted  sn.QoS
}

func acceptApplication(s *specs.Session) *applicationServer {
	return &applicationServer{peer: newSession(s).accept(is(sn.PUBLISH))}
}

func (d *applicationServer) AwaitSubscription() {
	d.granted = d.GetOrSkip("subscribed", is(sn.SUBSCRIBE)).QoS
	d.commands = sn.Message{TopicID: d.gateway.TopicID(commandTopic)}
}

// subscribeTo has the application make one more subscription.
func (d *applicationServer) subscribeTo(filter string) {
	application.GetSuccess(d.s.Session, d.s.Call(application.Command(adapter.Subscribe, filter, 1, "")))
}

// carrying returns a new PUBLISH with exactly this payload.
func (d *applicationServer) carrying(address sn.Message, qos sn.QoS, payload string) sn.Message {
	if qos > d.granted {
		d.s.Idle("subscribed at QoS %d", qos)
	}
	m := d.message(address, qos, "")
	m.Data = []byte(payload)
	return m
}

func (d *applicationServer) Deliver(qos uint8, payload string) {
	d.publish(d.carrying(d.commands, sn.QoS(qos), payload))
}

// Drain has nothing to wait for, as a gateway finishes each delivery before the next.
func (d *applicationServer) Drain() {}

func (d *applicationServer) Published() (published []application.Publication) {
	for _, m := range d.TakeAll(is(sn.PUBLISH)) {
		published = append(published, application.Publication{
			ID: uint64(m.MsgID), Topic: d.gateway.TopicName(m.TopicID), Payload: string(m.Data),
			Accept: func() { d.answer(m) }, Refuse: func() { d.send(m.Reply(sn.PUBACK, sn.NotSupported)) },
		})
	}
	return published
}
