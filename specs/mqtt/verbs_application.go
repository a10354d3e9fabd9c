package mqtt

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
)

// The topics that an adapter is told to publish on and to subscribe to.
const (
	readingsTopic = "mqdrill/readings"
	commandFilter = "mqdrill/commands/#"
)

// connectThen returns an action's commands for an adapter. The session outlives the connection unless it is clean.
func connectThen(clean bool, commands ...adapter.Command) []adapter.Command {
	connect := adapter.Command{Do: adapter.Connect, Connection: &adapter.Connection{Clean: clean, KeepAlive: 5}}
	return append([]adapter.Command{connect}, commands...)
}

func subscribeCall(filter string) adapter.Command {
	return adapter.Command{Do: adapter.Subscribe, Message: &adapter.Message{Topic: filter, QoS: uint8(mqtt.QoS2)}}
}

func publishCall(topic string, qos mqtt.QoS, payload string) adapter.Command {
	return adapter.Command{Do: adapter.Publish, Message: &adapter.Message{Topic: topic, QoS: uint8(qos), Payload: []byte(payload)}}
}

func publishCalls(qos mqtt.QoS, retain bool) (commands []adapter.Command) {
	for _, payload := range numbered(4) {
		command := publishCall(readingsTopic, qos, payload)
		command.Retain = retain
		commands = append(commands, command)
	}
	return commands
}

// subscribedApplication is a device with a lasting session, whose application knows that it has subscribed.
func (s *Session) subscribedApplication(qos mqtt.QoS) *Peer {
	d := s.persistentDevice()
	d.subscriptionOrSkip(qos)
	s.getSuccess(s.Calls(adapter.Subscribe)[0])
	return d
}

// getSuccess waits until the application has been told that a call has succeeded.
func (s *Session) getSuccess(call *specs.Call) {
	s.Await(call.Answered)
	s.Assume(call.Done, "the application to be told that its "+call.Do+" has succeeded", "it was not")
}

// expectHandedOver requires that the application gets each payload, which the device has acknowledged. At QoS 2 it may get no second copy.
func (s *Session) expectHandedOver(qos mqtt.QoS, payloads ...string) {
	got, each := s.HandedOver(len(payloads)), specs.HavePayloads(payloads...).InAnyOrder()
	s.Expect(got).To(each.AtLeastOnce(), "the application to get what the client has acknowledged")
	if qos == mqtt.QoS2 {
		s.Judging(deliversQoS2Once)
		s.Expect(got).To(each, "the application to get no second copy")
	}
}

// getHandedOver waits until the application has been given the message with this payload.
func (s *Session) getHandedOver(payload string) adapter.Message {
	find := func() int {
		return slices.IndexFunc(s.Messages(), func(m adapter.Message) bool { return string(m.Payload) == payload })
	}
	s.Await(func() bool { return find() >= 0 || s.Exited() })
	s.Assume(find() >= 0, "the application to get the message", "it did not")
	return s.Messages()[find()]
}

// propertiesOf lists a message's properties by name. Many libraries keep the order of User Properties only within one name.
func propertiesOf(m adapter.Message) (listed []string) {
	for _, name := range slices.Sorted(maps.Keys(m.Properties)) {
		listed = append(listed, name+"="+m.Properties[name])
	}
	byName := func(a, b [2]string) int { return cmp.Compare(a[0], b[0]) }
	for _, h := range slices.SortedStableFunc(slices.Values(m.Headers), byName) {
		listed = append(listed, "user "+h[0]+"="+h[1])
	}
	return listed
}

// witnessOrRefusal is [Peer.witnessOrSkip] for a publish that the server's limits forbid. A client may as well refuse its application's call.
func (p *Peer) witnessOrRefusal(id, did string) {
	s := p.s
	refused := func() bool {
		calls := s.Calls(adapter.Publish)
		return len(calls) > 0 && !slices.ContainsFunc(calls, func(c *specs.Call) bool { return !c.Failed })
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
