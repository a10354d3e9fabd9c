package amqp091

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
)

// replayReader says what one server's frames mean.
type replayReader struct {
	flow     *replayFlow
	answers  *replays.Answers
	channels map[uint16]*replayChannel
}

type replayChannel struct {
	// The message that is arriving.
	key    string
	fields replays.Fields
	tag    uint64
	size   uint64
	body   []byte
	// address is where it was published.
	address string

	// Publishes up to floor have been confirmed, and so have those in confirmed.
	floor     uint64
	confirmed map[uint64]bool
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	return (&replayReader{f, a, map[uint16]*replayChannel{}}).read
}

func (r *replayReader) read(packet []byte) {
	a, f := r.answers, r.flow
	frame, err := f.format.Decode(codec.Server, packet)
	if err != nil {
		a.Add("an illegal "+f.format.Type(codec.Server, packet), replays.Fields{"rule": codec.RuleOf(err)})
		return
	}
	number := frame.Channel
	if _, opens := frame.Payload.(*wire.ChannelOpenOk); opens || r.channels[number] == nil {
		r.channels[number] = &replayChannel{confirmed: map[uint64]bool{}}
	}
	ch, key := r.channels[number], fmt.Sprint(wire.Name(frame.Payload), " on channel ", number)
	consumers := f.kind("consumer", number)
	switch p := frame.Payload.(type) {
	case *wire.Heartbeat, *wire.ConnectionBlocked, *wire.ConnectionUnblocked, *wire.Opaque:
	case *wire.ConnectionTune:
		a.Add(key, nil)
		if a.Live {
			f.tune = *p
		} else {
			f.recordedTune = *p
		}
	case *wire.ConnectionClose:
		a.Add(key, replays.Fields{"code": p.ReplyCode.String()})
	case *wire.ChannelClose:
		a.Add(key, replays.Fields{"code": p.ReplyCode.String()})
	case *wire.QueueDeclareOk:
		if !f.all.named[a.Plain(p.Queue)] && r.queue(p.Queue) == p.Queue {
			replays.Choose(a, replayQueues, p.Queue, fmt.Sprint("a queue named by the server on flow ", f.Number))
			if a.Live {
				f.host.queues[p.Queue] = true
			}
		}
		a.Add(key, replays.Fields{"queue": r.queue(p.Queue)})
	case *wire.QueuePurgeOk:
		a.Add(key, replays.Fields{"messages": fmt.Sprint(p.MessageCount)})
	case *wire.BasicConsumeOk:
		a.Add(key, nil)
		if !f.all.named[p.ConsumerTag] {
			replays.Choose(a, consumers, p.ConsumerTag, "a consumer named by the server")
		}
	case *wire.BasicAck:
		r.confirm(ch, number, p.DeliveryTag, p.Multiple, "ack")
	case *wire.BasicNack:
		r.confirm(ch, number, p.DeliveryTag, p.Multiple, "nack")
	case *wire.BasicDeliver:
		r.begin(ch, key+" to "+replays.NameOf(a, consumers, p.ConsumerTag), p.DeliveryTag, p.Exchange, p.RoutingKey)
		ch.fields["redelivered"] = fmt.Sprint(p.Redelivered)
	case *wire.BasicGetOk:
		r.begin(ch, key, p.DeliveryTag, p.Exchange, p.RoutingKey)
		ch.fields["redelivered"] = fmt.Sprint(p.Redelivered)
	case *wire.BasicReturn:
		r.begin(ch, key, 0, p.Exchange, p.RoutingKey)
		ch.fields["code"] = p.ReplyCode.String()
	case *wire.ContentHeader:
		r.properties(ch, p.Properties)
		ch.size = p.BodySize
		r.body(ch, number, nil)
	case *wire.Body:
		r.body(ch, number, p.Data)
	default:
		a.Add(key, nil)
	}
}

func (r *replayReader) queue(name string) string {
	return replays.NameOf(r.answers, replayQueues, name)
}

// confirm counts a confirmation for each publish, however the server batches them.
func (r *replayReader) confirm(ch *replayChannel, channel uint16, tag uint64, multiple bool, outcome string) {
	const most = 100_000
	first := tag
	if multiple && tag > ch.floor && tag-ch.floor <= most {
		first, ch.floor = ch.floor+1, tag
	}
	for n := first; n <= tag && n >= first; n++ {
		if !ch.confirmed[n] {
			ch.confirmed[n] = true
			r.answers.Add(fmt.Sprintf("confirmation of publish %d on channel %d", n, channel), replays.Fields{"outcome": outcome})
		}
	}
}

func (r *replayReader) begin(ch *replayChannel, key string, tag uint64, exchange, routingKey string) {
	ch.key, ch.tag, ch.body, ch.address = key, tag, nil, replayAddress(exchange, routingKey)
	if strings.HasPrefix(routingKey, replayReplyTo) {
		routingKey = replayReplyTo
	}
	ch.fields = replays.Fields{"exchange": exchange, "routing-key": r.queue(routingKey)}
}

func (r *replayReader) properties(ch *replayChannel, p wire.Properties) {
	if ch.fields == nil {
		return
	}
	if strings.HasPrefix(p.ReplyTo, replayReplyTo+".") {
		replays.Choose(r.answers, replayQueues, p.ReplyTo, "a direct reply address")
	}
	for name, value := range map[string]string{
		"content-type": p.ContentType, "content-encoding": p.ContentEncoding, "correlation-id": p.CorrelationID, "reply-to": r.queue(p.ReplyTo),
		"expiration": p.Expiration, "message-id": p.MessageID, "type": p.Type, "app-id": p.AppID,
		"delivery-mode": fmt.Sprint(p.DeliveryMode), "priority": fmt.Sprint(p.Priority), "timestamp": fmt.Sprint(p.Timestamp),
	} {
		if value != "" && value != "0" {
			ch.fields[name] = value
		}
	}
	for _, header := range p.Headers {
		if name := r.answers.Plain(header.Name); r.flow.all.headers[name] {
			ch.fields["header "+name] = fmt.Sprint(header.Value)
		}
	}
}

func (r *replayReader) body(ch *replayChannel, channel uint16, data []byte) {
	if ch.fields == nil || len(ch.body) > codec.MaxPacket {
		return
	}
	ch.body = append(ch.body, data...)
	if uint64(len(ch.body)) < ch.size {
		return
	}
	ch.fields["body"] = replays.Content(ch.body)
	if ch.tag > 0 {
		replays.Choose(r.answers, r.flow.kind("delivery", channel), ch.tag, ch.key+" "+ch.fields["body"])
	}
	r.answers.Add(ch.key, ch.fields)
	// Section 4.7 orders the messages of one priority on one path. Gets on a channel may be of several queues.
	if ch.fields["redelivered"] == "false" && strings.HasPrefix(ch.key, "basic.deliver") {
		r.answers.InOrder(ch.address, ch.fields["priority"])
	}
	ch.fields = nil
}

func replayAddress(exchange, routingKey string) string {
	return fmt.Sprintf("%q %q", exchange, routingKey)
}
