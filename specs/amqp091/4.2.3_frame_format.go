package amqp091

import (
	"strings"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// smallFrames is the least frame-max that every known broker accepts.
const smallFrames = 8192

func bodyFrame(data string) *wire.Body { return &wire.Body{Data: []byte(data)} }

func contentHeader(size int) *wire.ContentHeader {
	return &wire.ContentHeader{ClassID: wire.ClassBasic, BodySize: uint64(size)}
}

// illegalFrame is a frame that either side must refuse. The specs of brokers and of clients both send each.
type illegalFrame struct {
	slug, title string
	traits      specs.Traits
	// frames returns the bytes, for an open channel.
	frames     func(f wire.Format, channel uint16) []byte
	acceptable []refusal
}

var illegalFrames = []illegalFrame{
	{"frame-end", "closes without a word after a wrong frame-end",
		cites("AMQP091-4.2.3-3").Enforces(wire.RuleFrameEnd), func(f wire.Format, _ uint16) []byte {
			frame := f.Encode(0, &wire.Heartbeat{})
			frame[len(frame)-1] = 0
			return frame
		}, []refusal{withoutAWord}},
	{"unknown-type", "closes without a word after a frame of an unknown type",
		cites("AMQP091-4.2.3-2").Enforces(wire.RuleFrameType), func(f wire.Format, channel uint16) []byte {
			return f.Encode(channel, &wire.Opaque{Type: 9})
		}, []refusal{withoutAWord}},
	{"connection-method-on-channel", "raises 503 for a connection method on a channel",
		cites("AMQP091-4.2.3-8").Enforces(wire.RuleConnectionChannel), func(f wire.Format, channel uint16) []byte {
			return f.Encode(channel, goodbye())
		}, []refusal{exception(wire.CommandInvalid)}},
	// Sections 4.2.3 and 4.2.7 give different codes.
	{"heartbeat-on-channel", "raises 501 or 503 for a heartbeat on a channel",
		cites("AMQP091-4.2.7-2").Enforces(wire.RuleHeartbeatChannel), func(f wire.Format, channel uint16) []byte {
			return f.Encode(channel, &wire.Heartbeat{})
		}, []refusal{exception(wire.FrameError), exception(wire.CommandInvalid)}},
	{"content-on-channel-0", "raises 504 for content on channel 0",
		cites("AMQP091-4.2.6.1-6").Enforces(wire.RuleContentChannel), func(f wire.Format, _ uint16) []byte {
			return f.Encode(0, contentHeader(0))
		}, []refusal{exception(wire.ChannelError)}},
	{"stray-body", "raises 505 for a body frame that follows no content header",
		cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), func(f wire.Format, channel uint16) []byte {
			return f.Encode(channel, bodyFrame("stray"))
		}, []refusal{exception(wire.UnexpectedFrame)}},
}

// haltAtRequest returns a device that waits for the answer to its first request on a channel.
func (s *session) haltAtRequest() (*devicePeer, command) {
	d := s.newBroker()
	d.broker.Tune.FrameMax = smallFrames
	return d, d.haltAt("made a request on a channel", isRequest)
}

// reactionAfter returns a halted device's reaction to some frames. One that has passed over them shows it by going on after its answer.
func (d *devicePeer) reactionAfter(request command) answer {
	if !d.s.Wait(2*d.s.Quiet(), func() bool { return len(d.Waiting) > 0 || d.Ended() }) {
		d.resume(request)
	}
	return d.reaction()
}

var _ = describe("4.2.3 General frame format", func() {
	for _, b := range illegalFrames {
		spec("frame/"+b.slug, b.title, b.traits.Takes(pause), func(s *session) {
			ch := s.channel()
			ch.sendIllegal(b.frames(s.format, ch.id))
			s.Expect(ch.reaction()).To(beRefusal(b.acceptable...))
		})
	}

	for _, c := range []struct {
		slug   string
		excess int
	}{{"by-one", 1}, {"by-far", 4096}} {
		spec("frame/over-frame-max-"+c.slug, "raises 501 for a frame over frame-max",
			cites("AMQP091-4.2.3-6").Enforces("AMQP091-4.2.3-5"), func(s *session) {
				s.nextLogin.Tune.FrameMax = smallFrames
				ch := s.channel()
				body := strings.Repeat("x", ch.client.FrameMax()-wire.Overhead+c.excess)
				ch.sendIllegal(ch.frames(&wire.BasicPublish{RoutingKey: ch.exclusiveQueue()}, contentHeader(len(body)), bodyFrame(body)))
				s.Expect(ch.reaction()).To(beRefusal(exception(wire.FrameError)))
			})
	}

	spec("frame/keeps-frame-max", "cuts a body to the consumer's frame-max", cites("AMQP091-4.2.3-5"), func(s *session) {
		publisher := s.channel()
		queue := publisher.stock(publisher.sharedQueue(), strings.Repeat("x", 3*smallFrames))
		s.nextLogin.Tune.FrameMax = smallFrames
		s.channel().fetch(queue)
		s.witness("AMQP091-4.2.3-5")
	})

	spec("frame/split", "reads frames that come an octet at a time", cites("AMQP091-2.3.4-1").Takes(2*time.Second), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		ch.Aim(netem.Split(fromClient("").Times(3), 0))
		ch.publish("", queue, "split")
		ch.expectServing()
		ch.expectRouted(queue, "", "split")
	})

	spec("frame/merged", "reads many frames from one segment", cites("AMQP091-2.3.4-1"), func(s *session) {
		ch := s.channel()
		queue := ch.exclusiveQueue()
		var frames []wire.Payload
		for _, body := range series(20) {
			frames = append(frames, wire.Content(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{}, []byte(body), 0)...)
		}
		ch.Send(ch.frames(frames...))
		ch.expectServing()
		ch.expectRouted(queue, "", series(20)...)
	})

	for _, b := range illegalFrames {
		clientSpec("client/"+b.slug, b.title, b.traits, func(s *session) {
			d, request := s.haltAtRequest()
			d.Send(b.frames(s.format, request.Channel))
			s.Expect(d.reactionAfter(request)).To(beRefusal(b.acceptable...))
		})
	}

	clientSpec("client/over-frame-max", "raises 501 for a frame over frame-max", cites("AMQP091-4.2.3-6").Enforces(ruleFrameMax), func(s *session) {
		d, request := s.haltAtRequest()
		returned := &wire.BasicReturn{ReplyCode: wire.NoConsumers, ReplyText: "NO_CONSUMERS"}
		d.send(request.Channel, wire.Content(returned, wire.Properties{}, make([]byte, 2*smallFrames), 0)...)
		s.Expect(d.reactionAfter(request)).To(beRefusal(exception(wire.FrameError)))
	})
})
