package amqp091

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp091"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/specs"
)

// replay is AMQP 0-9-1's part of `mqdrill replay`.
func replay(p *replays.Playback) replays.Replayer {
	return &replayer{Playback: p, named: map[string]bool{}, headers: map[string]bool{}, hosts: map[string]*replayHost{}}
}

type replayer struct {
	*replays.Playback
	// named are the queues and consumer tags that clients named. Any other, the server did.
	named map[string]bool
	// headers are those that publishers set. Any other is the broker's own, and is not compared.
	headers map[string]bool
	hosts   map[string]*replayHost
}

// replayHost is what the replay declared in one virtual host, with a way in.
type replayHost struct {
	login             []wire.Payload
	queues, exchanges map[string]bool
}

const (
	replayQueues  = "queue"
	replayReplyTo = "amq.rabbitmq.reply-to"
	// replayGuest is the user and the password of a login without credentials.
	replayGuest = "guest"
)

// replayHarmless are the headers and arguments that bear only on a message, consumer or queue of the replay's own,
// and those whose values are moved.
var replayHarmless = strings.Fields(`
	CC BCC x-dead-letter-exchange x-dead-letter-routing-key alternate-exchange
	x-match x-message-ttl x-expires x-max-length x-max-length-bytes x-max-age x-overflow x-max-priority x-priority x-delivery-limit
	x-queue-type x-queue-mode x-single-active-consumer x-stream-offset x-cancel-on-ha-failover x-delay x-delayed-type`)

// replayBuiltIns are the types of the exchanges that every broker has. Other
// clients' queues are bound to them, so the replay declares its own in their place.
var replayBuiltIns = map[string]string{
	"amq.direct": "direct", "amq.fanout": "fanout", "amq.topic": "topic", "amq.headers": "headers", "amq.match": "headers",
}

type replayFlow struct {
	*replays.Track
	all    *replayer
	format wire.Format
	login  []wire.Payload
	user   string // who logged in, if not the recorded user
	host   *replayHost
	// tune is the live server's offer.
	tune, recordedTune wire.ConnectionTune
	// before are the frames to send ahead of the one at hand.
	before []wire.Payload
	// standIns are the exchanges that this flow has declared in place of built-in ones.
	standIns map[string]bool
}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	return &replayFlow{
		Track: t, all: r, format: wire.Format{Strict: t.Target.Params[dialect] == letter}, host: newReplayHost(nil), standIns: map[string]bool{},
	}
}

func newReplayHost(login []wire.Payload) *replayHost {
	return &replayHost{login, map[string]bool{}, map[string]bool{}}
}

// kind names the tags that the server chooses on one channel.
func (f *replayFlow) kind(tags string, channel uint16) string {
	return fmt.Sprint(tags, " tag on flow ", f.Number, " channel ", channel)
}

func (f *replayFlow) Request(packet []byte) {
	frame, err := f.format.Decode(codec.Client, packet)
	if err != nil {
		if f.Verbatim || packet[0] != wire.FrameMethod && packet[0] != wire.FrameHeader {
			f.Send(packet)
		} else {
			f.Stop(replays.Unmovable)
		}
		return
	}
	recorded := f.format.Append(nil, frame)
	f.before = nil
	f.handshake(frame.Payload)
	if f.adapt(frame.Channel, frame.Payload) == replays.Unmapped {
		return
	}
	if body, ok := frame.Payload.(*wire.Body); ok && f.tune.FrameMax > wire.Overhead {
		for most := int(f.tune.FrameMax) - wire.Overhead; len(body.Data) > most; body.Data = body.Data[most:] {
			f.before = append(f.before, &wire.Body{Data: body.Data[:most]})
		}
	}
	if changed := f.format.Encode(frame.Channel, append(f.before, frame.Payload)...); !bytes.Equal(changed, recorded) {
		packet = changed
	}
	f.Send(packet)
}

func (f *replayFlow) handshake(payload wire.Payload) {
	switch p := payload.(type) {
	case *wire.ConnectionStartOk:
		secretless := p.Mechanism == "EXTERNAL" || p.Mechanism == "ANONYMOUS"
		if t := f.Target; (t.Username != "" || !secretless) && f.ReplacesLogin() {
			p.Mechanism, p.Response = "PLAIN", wire.Plain(t.Username, t.Password)
			f.user = cmp.Or(t.Username, replayGuest)
			f.Own(cmp.Or(t.Password, replayGuest))
		}
		f.login = append(f.login, p)
	case *wire.ConnectionTuneOk:
		p.ChannelMax = replayLimit(p.ChannelMax, f.recordedTune.ChannelMax, f.tune.ChannelMax)
		p.FrameMax = replayLimit(p.FrameMax, f.recordedTune.FrameMax, f.tune.FrameMax)
		f.login = append(f.login, p)
	case *wire.ConnectionOpen:
		if f.Target.Path != "" {
			p.VirtualHost = wire.VirtualHost(f.Target.Path)
		}
		if f.all.hosts[p.VirtualHost] == nil {
			f.all.hosts[p.VirtualHost] = newReplayHost(append(f.login, p))
		}
		f.host = f.all.hosts[p.VirtualHost]
	case *wire.ChannelOpen: // a declaration on one channel need not have been carried out when another acts
		clear(f.standIns)
	case *wire.ConnectionClose, *wire.ConnectionCloseOk:
		f.Leaving = true
	}
}

// replayLimit keeps a choice within what the live server allows, unless the recorded client
// overstepped what it was offered. 0 is no limit.
func replayLimit[T uint16 | uint32](chosen, offered, allowed T) T {
	if allowed == 0 || offered > 0 && chosen > offered {
		return chosen
	}
	return min(cmp.Or(chosen, allowed), allowed)
}

// adapt moves the names in a frame, and maps what the server chose.
func (f *replayFlow) adapt(channel uint16, payload wire.Payload) (mapping replays.Mapping) {
	deliveries := f.kind("delivery", channel)
	switch p := payload.(type) {
	case *wire.ExchangeDeclare:
		if replayBuiltIns[p.Exchange] == "" {
			p.Exchange = f.exchange(p.Exchange)
			f.host.exchanges[p.Exchange] = true
		}
		p.Arguments = f.arguments(p.Arguments)
	case *wire.ExchangeDelete:
		p.Exchange = f.reserved(p.Exchange)
	case *wire.ExchangeBind:
		p.Destination, p.Source, p.Arguments = f.exchange(p.Destination), f.exchange(p.Source), f.arguments(p.Arguments)
	case *wire.ExchangeUnbind:
		p.Destination, p.Source, p.Arguments = f.exchange(p.Destination), f.exchange(p.Source), f.arguments(p.Arguments)
	case *wire.QueueDeclare:
		f.all.named[p.Queue] = true
		p.Queue, p.Arguments = f.queue(p.Queue), f.arguments(p.Arguments)
		f.host.queues[p.Queue] = true
	case *wire.QueueBind:
		p.Queue, p.Exchange, p.RoutingKey = f.queue(p.Queue), f.exchange(p.Exchange), f.generated(p.RoutingKey)
		p.Arguments = f.arguments(p.Arguments)
	case *wire.QueueUnbind:
		p.Queue, p.Exchange, p.RoutingKey = f.queue(p.Queue), f.exchange(p.Exchange), f.generated(p.RoutingKey)
		p.Arguments = f.arguments(p.Arguments)
	case *wire.QueuePurge:
		p.Queue = f.queue(p.Queue)
	case *wire.QueueDelete:
		p.Queue = f.queue(p.Queue)
	case *wire.BasicConsume:
		f.all.named[p.ConsumerTag], p.Queue, p.Arguments = true, f.queue(p.Queue), f.arguments(p.Arguments)
	case *wire.BasicGet:
		p.Queue = f.queue(p.Queue)
	case *wire.BasicCancel:
		p.ConsumerTag, mapping = replays.Map(f.Playback, f.kind("consumer", channel), p.ConsumerTag)
	case *wire.BasicPublish:
		f.Sends(replayAddress(p.Exchange, p.RoutingKey), fmt.Sprintf("channel %d to the exchange %q", channel, p.Exchange))
		p.Exchange = f.exchange(p.Exchange)
		if p.Exchange == "" {
			p.RoutingKey = f.queue(p.RoutingKey)
		} else {
			p.RoutingKey = f.generated(p.RoutingKey)
		}
	case *wire.ContentHeader:
		p.Properties.ReplyTo = f.queue(p.Properties.ReplyTo)
		if p.Properties.UserID != "" {
			p.Properties.UserID = cmp.Or(f.user, p.Properties.UserID)
		}
		for _, header := range p.Properties.Headers {
			f.all.headers[header.Name] = true
		}
		if !f.Verbatim { // RabbitMQ routes to the queues that these name too
			p.Properties.Headers = f.arguments(f.copies(f.copies(p.Properties.Headers, "CC"), "BCC"))
		}
	case *wire.BasicAck:
		p.DeliveryTag, mapping = replays.Map(f.Playback, deliveries, p.DeliveryTag)
	case *wire.BasicNack:
		p.DeliveryTag, mapping = replays.Map(f.Playback, deliveries, p.DeliveryTag)
	case *wire.BasicReject:
		p.DeliveryTag, mapping = replays.Map(f.Playback, deliveries, p.DeliveryTag)
	}
	return mapping
}

func (f *replayFlow) copies(headers wire.Table, name string) wire.Table {
	keys, _ := headers.Get(name).(wire.Array)
	for i, key := range keys {
		if text, ok := key.(wire.LongString); ok {
			keys[i] = wire.LongString(f.queue(string(text)))
		}
	}
	return headers
}

// reserved moves a name so that one which is reserved stays so.
func (f *replayFlow) reserved(name string) string {
	if rest, ok := strings.CutPrefix(name, "amq."); ok {
		return "amq." + f.Move("%s.", rest)
	}
	return f.Move("%s.", name)
}

// generated maps a queue's name if the server made it up, and leaves any other text alone.
func (f *replayFlow) generated(name string) string {
	live, _ := replays.Map(f.Playback, replayQueues, name)
	return live
}

func (f *replayFlow) queue(name string) string {
	if live, mapping := replays.Map(f.Playback, replayQueues, name); mapping == replays.Mapped || name == replayReplyTo {
		return live
	}
	return f.reserved(name)
}

func (f *replayFlow) exchange(name string) string {
	kind := replayBuiltIns[name]
	if kind == "" || f.Verbatim {
		return f.reserved(name)
	}
	name = f.Move("%s.", name)
	if !f.standIns[name] {
		f.before = append(f.before, &wire.ExchangeDeclare{Exchange: name, Type: kind, NoWait: true})
		f.standIns[name], f.host.exchanges[name] = true, true
	}
	return name
}

// arguments moves a table's names, and the exchanges and queues in its values. Through the default exchange
// a message reaches the queue that its routing key names, so that is allowed only with a key that has been moved.
func (f *replayFlow) arguments(table wire.Table) wire.Table {
	const deadExchange, deadKey = "x-dead-letter-exchange", "x-dead-letter-routing-key"
	if f.Verbatim {
		return table
	}
	exchange, hasExchange := table.Get(deadExchange).(wire.LongString)
	_, hasKey := table.Get(deadKey).(wire.LongString)
	for i, field := range table {
		text, isText := field.Value.(wire.LongString)
		harmless := replayHarmless
		switch field.Name {
		case deadExchange, "alternate-exchange":
			if isText && (text != "" || field.Name == deadExchange && hasKey) {
				table[i].Value = wire.LongString(f.exchange(string(text)))
			} else {
				harmless = nil
			}
		case deadKey:
			if !isText || !hasExchange {
				harmless = nil
			} else if exchange == "" {
				table[i].Value = wire.LongString(f.queue(string(text)))
			}
		}
		table[i].Name = f.MoveHeader(field.Name, harmless)
	}
	return table
}

// CleanUp deletes the queues and exchanges. It passes over those that are gone already.
func (r *replayer) CleanUp() {
	for _, host := range r.hosts {
		var deletions []wire.Payload
		for _, name := range slices.Sorted(maps.Keys(host.queues)) {
			if name != "" && name != replayReplyTo {
				deletions = append(deletions, &wire.QueueDelete{Queue: name})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(host.exchanges)) {
			if name != "" {
				deletions = append(deletions, &wire.ExchangeDelete{Exchange: name})
			}
		}
		if len(deletions) > 0 {
			r.visit(host.login, deletions)
		}
	}
}

func (r *replayer) visit(login, requests []wire.Payload) {
	var format wire.Format
	box := specs.NewMailbox(r.Session, func(packet []byte) (wire.Frame, error) { return format.Decode(codec.Server, packet) }).Dial("clean-up")
	call := func(channel uint16, request wire.Payload) wire.Payload {
		box.Send(r.Withhold(format, format.Encode(channel, request)))
		reply, _ := box.Await(func(f wire.Frame) bool { return wire.InfoOf(f.Payload) != nil })
		return reply.Payload
	}
	call(0, &wire.Version)
	for _, step := range login {
		if _, unanswered := step.(*wire.ConnectionTuneOk); unanswered {
			box.Send(format.Encode(0, step))
		} else {
			call(0, step)
		}
	}
	call(1, &wire.ChannelOpen{})
	for _, request := range requests {
		if _, refused := call(1, request).(*wire.ChannelClose); refused {
			box.Send(format.Encode(1, &wire.ChannelCloseOk{}))
			call(1, &wire.ChannelOpen{})
		}
	}
	call(0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess})
	box.Close()
}
