package amqp10

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/amqp091"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/specs"
)

// tidy removes what the spec left in its queues. AMQP 1.0 has no way to delete a
// node, so most brokers' are only emptied; RabbitMQ's are deleted over AMQP 0-9-1.
func (s *Session) tidy() {
	s.trial = ""
	for _, p := range s.peers {
		p.Heal()
		p.Passive = false
		for _, ch := range p.channels {
			for _, l := range ch.links {
				if l.attached() {
					l.Detach(true) // so that no terminus lingers
				}
			}
		}
		p.sendClose(nil)
	}
	switch {
	case s.Fact("product") == "RabbitMQ" && strings.HasPrefix(s.addresses[0], rabbitQueue):
		s.deleteQueues()
	case s.sent:
		s.Wait(s.Quiet(), func() bool { return s.peers[len(s.peers)-1].over() })
		for _, address := range s.addresses {
			s.empty(address)
		}
	}
}

func (s *Session) empty(address string) {
	const marker = "tidy"
	ch := s.Connect(attaching(func(a *wire.Attach) { at(a, address) })).Session()
	in := ch.Receiver()
	in.Credit(1000)
	ch.Sender().Put(textWith(wire.Message{Header: &wire.Header{Priority: wire.Some[uint8](0)}}, marker))
	for {
		d := in.Next()
		if d.Accept(); d.Body() == marker {
			break
		}
	}
	in.Goodbye()
}

// rabbitQueue starts the addresses for which RabbitMQ declares a queue, which it never deletes by itself.
const rabbitQueue = "/queue/"

func (s *Session) deleteQueues() {
	var format amqp091.Format
	m := specs.NewMailbox(s.Session, func(packet []byte) (amqp091.Frame, error) { return format.Decode(codec.Server, packet) })
	m.Conn = s.DialAside(format, m)
	call := func(channel uint16, payloads ...amqp091.Payload) amqp091.Payload {
		m.Send(format.Encode(channel, payloads...))
		answer, ok := m.Await(nil)
		if _, refused := answer.Payload.(*amqp091.ConnectionClose); !ok || refused {
			s.Inconclusive("cannot delete %s over AMQP 0-9-1", strings.Join(s.addresses, ", "))
		}
		return answer.Payload
	}
	login := &amqp091.ConnectionStartOk{Mechanism: "PLAIN", Locale: "en_US", Response: amqp091.Plain(s.Target.Username, s.Target.Password)}
	if s.Target.Username == "" {
		login.Mechanism, login.Response = string(wire.Anonymous), ""
	}
	header := amqp091.Version
	if start, ok := call(0, &header).(*amqp091.ConnectionStart); !ok || !slices.Contains(strings.Fields(string(start.Mechanisms)), login.Mechanism) {
		s.Inconclusive("%s is left on the broker: deleting it takes a user and password in the URL", strings.Join(s.addresses, ", "))
	}
	tune, _ := call(0, login).(*amqp091.ConnectionTune)
	if tune == nil {
		s.Inconclusive("cannot log in over AMQP 0-9-1")
	}
	call(0, &amqp091.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: tune.FrameMax}, &amqp091.ConnectionOpen{VirtualHost: amqp091.VirtualHost(s.Target.Path)})
	call(1, &amqp091.ChannelOpen{})
	for _, address := range s.addresses {
		if _, ok := call(1, &amqp091.QueueDelete{Queue: strings.TrimPrefix(address, rabbitQueue)}).(*amqp091.QueueDeleteOk); !ok {
			s.Inconclusive("the broker did not delete %s", address)
		}
	}
	call(0, &amqp091.ConnectionClose{ReplyCode: amqp091.ReplySuccess})
}
