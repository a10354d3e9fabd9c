package mqtt

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/internal/application"
)

// The topics that an adapter is told to publish on and to subscribe to.
const (
	readingsTopic = "mqdrill/readings"
	commandFilter = "mqdrill/commands/#"
	commandTopic  = "mqdrill/commands/mqdrill"
)

// connectThen returns an action's commands for an adapter. The session outlives the connection unless it is clean.
func connectThen(clean bool, commands ...adapter.Command) []adapter.Command {
	return application.Connect(adapter.Connection{Clean: clean, KeepAlive: 5}, commands...)
}

func subscribeCall(filter string) adapter.Command {
	return application.Command(adapter.Subscribe, filter, uint8(mqtt.QoS2), "")
}

func publishCalls(qos mqtt.QoS, retain bool) (commands []adapter.Command) {
	for _, payload := range numbered(4) {
		command := application.Command(adapter.Publish, readingsTopic, uint8(qos), payload)
		command.Retain = retain
		commands = append(commands, command)
	}
	return commands
}

// applicationServer is the broker of a client behind an adapter, over all of its connections.
type applicationServer struct{ *Peer }

func acceptApplication(s *specs.Session) *applicationServer {
	return &applicationServer{ownSession(s).device(withholding)}
}

func (d *applicationServer) AwaitSubscription() { d.subscriptionOrSkip(mqtt.QoS2) }

func (d *applicationServer) Deliver(qos uint8, payload string) {
	d.beginPublish(commandTopic, mqtt.QoS(qos), payload)
}

func (d *applicationServer) Drain() { d.finishPublish() }

func (d *applicationServer) Published() (published []application.Publication) {
	p := d.Peer // an answer belongs to the connection that its message came on
	for _, packet := range p.TakeAll(is(mqtt.PUBLISH, mqtt.PUBREL)) {
		m, ok := packet.(*mqtt.Publish)
		if !ok {
			p.write(&mqtt.Ack{Kind: mqtt.PUBCOMP, ID: mqtt.IDOf(packet)})
			continue
		}
		answer := func(code mqtt.Code) func() {
			return func() {
				if m.QoS > mqtt.QoS0 {
					p.write(&mqtt.Ack{Kind: answerTo(m.QoS), ID: m.ID, Code: code})
				}
			}
		}
		published = append(published, application.Publication{
			ID: uint64(m.ID), Topic: m.Topic, Payload: string(m.Payload), Accept: answer(mqtt.Success), Refuse: answer(mqtt.NotAuthorized),
		})
	}
	return published
}

func (d *applicationServer) cut() { d.Cut() }

// resume takes the client's next connection, on which the reference client resends what is unfinished.
func (d *applicationServer) resume() { d.Peer = d.resumptionOrSkip().admit() }

// witnessOrRefusal is [Peer.witnessOrSkip] for a publish that the server's limits forbid. A client may as well refuse its application's call.
func (p *Peer) witnessOrRefusal(id, did string) {
	s := p.s
	refused := func() bool {
		calls := s.Calls(adapter.Publish)
		return len(calls) > 0 && !slices.ContainsFunc(calls, func(c *adapter.Call) bool { return !c.Failed })
	}
	s.Wait(s.Initiative(), func() bool { return s.Witnessed(id) || p.Ended() || refused() })
	if refused() {
		s.Wait(s.Quiet()/2, p.Ended) // in case it has sent the message all the same
	}
	switch {
	case s.Witnessed(id):
	case refused():
		s.Note("it refused its application's call")
	default:
		s.Idle("%s", did)
	}
}
