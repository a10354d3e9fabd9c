package amqp091

import (
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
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

// breach is a frame that either side must refuse. The specs of brokers and of clients both send each.
type breach struct {
	slug, title string
	traits      specs.Traits
	// frames returns the bytes, for an open channel.
	frames     func(f wire.Format, channel uint16) []byte
	acceptable []refusal
}

var breaches = []breach{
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

var _ = Describe("4.2.3 General frame format", func() {
	for _, b := range breaches {
		Spec("frame/"+b.slug, b.title, b.traits.Takes(pause), func(s *Session) {
			ch := s.Channel()
			ch.Raw(b.frames(s.format, ch.id))
			s.Refuses(ch.Reaction(), b.acceptable...)
		})
	}

	for _, c := range []struct {
		slug   string
		excess int
	}{{"by-one", 1}, {"by-far", 4096}} {
		Spec("frame/over-frame-max-"+c.slug, "raises 501 for a frame over frame-max",
			cites("AMQP091-4.2.3-6").Enforces("AMQP091-4.2.3-5"), func(s *Session) {
				s.Login.Tune.FrameMax = smallFrames
				ch := s.Channel()
				body := strings.Repeat("x", ch.client.FrameMax()-wire.Overhead+c.excess)
				ch.Raw(ch.Frames(&wire.BasicPublish{RoutingKey: ch.Queue()}, contentHeader(len(body)), bodyFrame(body)))
				s.Refuses(ch.Reaction(), exception(wire.FrameError))
			})
	}
	Spec("frame/keeps-frame-max", "cuts a body to the consumer's frame-max", cites("AMQP091-4.2.3-5"), func(s *Session) {
		publisher := s.Channel()
		queue := publisher.Stock(publisher.SharedQueue(), strings.Repeat("x", 3*smallFrames))
		s.Login.Tune.FrameMax = smallFrames
		s.Channel().Get(queue)
		s.Witness("AMQP091-4.2.3-5")
	})

	Spec("frame/split", "reads frames that come an octet at a time", cites("AMQP091-2.3.4-1").Takes(2*time.Second), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		ch.Aim(netem.Split(netem.From(codec.Client, "").Times(3), 0))
		ch.Publish("", queue, "split")
		ch.Grants(ping())
		ch.Routed(queue, "", "split")
	})
	Spec("frame/merged", "reads many frames from one segment", cites("AMQP091-2.3.4-1"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		var frames []wire.Payload
		for _, body := range series(20) {
			frames = append(frames, wire.Content(&wire.BasicPublish{RoutingKey: queue}, wire.Properties{}, []byte(body), 0)...)
		}
		ch.Send(ch.Frames(frames...))
		ch.Grants(ping())
		ch.Routed(queue, "", series(20)...)
	})
})

var _ = Describe("4.2.6 Content framing", func() {
	unexpected := []refusal{exception(wire.UnexpectedFrame)}
	for _, c := range []struct {
		slug, title string
		traits      specs.Traits
		frames      []wire.Payload
		acceptable  []refusal
	}{
		{"missing-header", "raises 505 when a body takes the place of the content header",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), []wire.Payload{bodyFrame("x")}, unexpected},
		{"missing-content", "raises 505 when a method takes the place of the content header",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), nil, unexpected},
		{"two-headers", "raises 505 for a second content header",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), []wire.Payload{contentHeader(1), contentHeader(1), bodyFrame("x")}, unexpected},
		{"body-too-long", "raises 505 for a body that is longer than its header says",
			cites("AMQP091-4.2.6-2").Enforces("AMQP091-4.2.6-1"), []wire.Payload{contentHeader(1), bodyFrame("xy")}, unexpected},
		{"wrong-class", "raises 501 or 505 for a content header of another class",
			cites("AMQP091-4.2.6.1-2").Enforces(wire.RuleContentClass), []wire.Payload{&wire.ContentHeader{ClassID: 50}},
			[]refusal{exception(wire.FrameError), exception(wire.UnexpectedFrame)}},
	} {
		Spec("content/"+c.slug, c.title, c.traits, func(s *Session) {
			ch := s.Channel()
			ch.Raw(ch.Frames(slices.Insert(slices.Clone(c.frames), 0, wire.Payload(&wire.BasicPublish{RoutingKey: ch.Queue()}))...))
			s.Refuses(ch.Reaction(), c.acceptable...)
		})
	}
	// The section both lets a sender abort a content with a method, and has the receiver raise 505 for it.
	Spec("content/aborted", "raises 505 or drops the message when a method cuts its body short", cites("AMQP091-4.2.6-2"), func(s *Session) {
		watcher := s.Channel()
		queue, ch := watcher.SharedQueue(), s.Channel()
		ch.Raw(ch.Frames(&wire.BasicPublish{RoutingKey: queue}, contentHeader(8), bodyFrame("half")))
		if a := ch.Try(ping()); !a.ok() {
			s.Refuses(a, unexpected...)
		}
		watcher.Publish("", queue, "whole")
		watcher.Holds(queue, "whole")
	})
	Spec("content/interleaved", "reads the contents of two channels when their frames alternate", cites("AMQP091-4.2.6-3"), func(s *Session) {
		a := s.Channel()
		b := a.Channel()
		first, second := a.Queue(), a.Queue()
		a.Send(slices.Concat(
			a.Frames(&wire.BasicPublish{RoutingKey: first}), b.Frames(&wire.BasicPublish{RoutingKey: second}),
			a.Frames(contentHeader(4)), b.Frames(contentHeader(4), bodyFrame("bb")),
			a.Frames(bodyFrame("aa")), a.On(0).Frames(&wire.Heartbeat{}), b.Frames(bodyFrame("BB")), a.Frames(bodyFrame("AA"))))
		a.Grants(ping())
		a.Routed(first, "", "aaAA")
		b.Routed(second, "", "bbBB")
	})
	Spec("content/empty-body", "passes on a message that has no body frame", cites("AMQP091-4.2.6.1-7"), func(s *Session) {
		ch := s.Channel()
		queue := ch.Queue()
		ch.Publish("", queue, "")
		ch.Grants(ping())
		ch.Routed(queue, "", "")
	})
	Spec("content/many-frames", "joins a body from frames of any size up to frame-max", cites("AMQP091-4.2.6.2-1"), func(s *Session) {
		s.Login.Tune.FrameMax = smallFrames
		ch := s.Channel()
		queue := ch.Queue()
		full := strings.Repeat("f", ch.client.FrameMax()-wire.Overhead)
		body := "a" + full + "bc" + full
		ch.Send(ch.Frames(&wire.BasicPublish{RoutingKey: queue}, contentHeader(len(body)), bodyFrame("a"), bodyFrame(full), bodyFrame("bc"), bodyFrame(full)))
		ch.Grants(ping())
		ch.Routed(queue, "", body)
	})
})
