package amqp10

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/amqp091"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	peers091 "github.com/mqdrill/mqdrill/internal/sim/amqp091"
	peers "github.com/mqdrill/mqdrill/internal/sim/amqp10"
	"github.com/mqdrill/mqdrill/specs"
)

// cleanUp removes what the spec left in its queues. AMQP 1.0 has no way to delete a
// node, so most brokers' are only emptied; RabbitMQ's are deleted over AMQP 0-9-1.
func (s *session) cleanUp() {
	deletes := s.Fact("product") == "RabbitMQ" && strings.HasPrefix(s.addresses[0], rabbitQueue)
	if deletes {
		// The end of a connection shows that an attach was read. Only its answer shows that it will not make its queue again.
		s.Wait(4*time.Second, func() bool { return !slices.ContainsFunc(s.peers, (*peer).attaching) })
	}
	for _, p := range s.peers {
		if p.conn != nil {
			p.sayGoodbye()
		}
	}
	switch {
	case deletes:
		s.DeferRemoval(s.deleteQueues)
	case s.sent:
		for _, address := range s.addresses {
			s.DeferRemoval(func() { s.empty(address) })
		}
	}
}

// attaching reports whether an attach still awaits its answer.
func (p *peer) attaching() bool {
	if p.conn == nil || p.over() {
		return false
	}
	for _, ch := range p.conn.Sessions {
		if ch.RemoteEnd() == nil && slices.ContainsFunc(ch.Links, func(l *peers.Link) bool { return l.Remote() == nil }) {
			return true
		}
	}
	return false
}

// sayGoodbye closes each link, so that no terminus lingers, and then the connection.
func (p *peer) sayGoodbye() {
	p.Heal()
	p.recode = nil
	p.release()
	for _, ch := range p.conn.Sessions {
		for _, l := range ch.Links {
			l.Detach(true, nil)
		}
	}
	p.conn.Close(nil)
}

func (s *session) empty(address string) {
	const marker = "clean-up"
	in := s.receiver(attaching(at(address)))
	in.Grant(1000)
	in.channel.withFreeHandle().sender().put(textWith(wire.Message{Header: &wire.Header{Priority: wire.Some[uint8](0)}}, marker))
	for {
		d := in.next()
		d.accept()
		if d.body() == marker {
			break
		}
	}
	in.peer.disconnect()
}

// rabbitQueue starts the addresses for which RabbitMQ declares a queue, which it never deletes by itself.
const rabbitQueue = "/queue/"

func (s *session) deleteQueues() {
	var format amqp091.Format
	m := specs.NewMailbox(s.Session, func(packet []byte) (amqp091.Frame, error) { return format.Decode(codec.Server, packet) })
	m.Conn = s.DialAside(s.Target, format, m)
	call := func(channel uint16, payloads ...amqp091.Payload) amqp091.Payload {
		m.Send(format.Encode(channel, payloads...))
		answer, ok := m.Await(nil)
		if _, refused := answer.Payload.(*amqp091.ConnectionClose); !ok || refused {
			s.Inconclusive("cannot delete %s over AMQP 0-9-1; give a user who may in the URL", strings.Join(s.addresses, ", "))
		}
		return answer.Payload
	}
	header := amqp091.Version
	var login *amqp091.ConnectionStartOk
	if start, ok := call(0, &header).(*amqp091.ConnectionStart); ok {
		// With no user this logs in as guest, which is who RabbitMQ 3 takes an anonymous 1.0 client for.
		login = peers091.Login{Username: s.Target.Username, Password: s.Target.Password}.StartOk(start)
	}
	if login == nil {
		s.Inconclusive("cannot delete %s: we have no way to log in over AMQP 0-9-1", strings.Join(s.addresses, ", "))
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
