package stomp

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/specs"
)

// replay is STOMP's part of `mqdrill replay`, in every version.
func replay(p *replays.Playback) replays.Replayer {
	return &replayer{Playback: p, headers: map[string]bool{}, queues: map[string]stomp.Frame{}}
}

type replayer struct {
	*replays.Playback
	// headers are those that senders set. Any other header of a message is the broker's own, and is not compared.
	headers map[string]bool
	// queues holds a SUBSCRIBE for each queue that was sent to.
	queues map[string]stomp.Frame
	login  stomp.Frame
}

// The kinds of value that a server chooses, and the headers that brokers add to the standard's.
const (
	replayReplyQueues = "reply queue"
	replayReplyTo     = "reply-to"
)

var (
	// replayNames are the headers with which brokers name what outlives a connection.
	replayNames = []string{"client-id", "activemq.subscriptionName", "durable-subscription-name", "x-queue-name"}
	// replayHarmless are the headers that bear only on the frame at hand, or on a queue that has been moved.
	replayHarmless = slices.Concat(replayNames, strings.Fields(`
		accept-version host login passcode heart-beat destination id ack subscription message-id transaction receipt
		content-length content-type content-encoding reply-to correlation-id type timestamp app-id amqp-message-id
		persistent priority expires expiration JMSXGroupID selector requeue browser no-local durable auto-delete exclusive
		prefetch-count consumer-window-size destination-type subscription-type activemq.prefetchSize activemq.noLocal
		x-message-ttl x-expires x-max-length x-max-length-bytes x-overflow x-max-priority x-priority x-queue-type x-stream-offset`))
	// replayUnforwarded are the headers of a SEND that are for the broker.
	replayUnforwarded = []string{stomp.HeaderReceipt, stomp.HeaderTransaction, stomp.HeaderContentLength, stomp.HeaderDestination, stomp.HeaderMessageID}
)

type replayFlow struct {
	*replays.Track
	all      *replayer
	version  stomp.Version
	rabbitMQ bool // the live server is
}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	version, _ := t.Format.(stomp.Version)
	return &replayFlow{Track: t, all: r, version: cmp.Or(version, stomp.V12)}
}

// kind names the values of a header that the server chooses on this flow.
func (f *replayFlow) kind(header string) string { return fmt.Sprint(header, " on flow ", f.Number) }

func (f *replayFlow) Request(packet []byte) {
	frame, err := f.version.Parse(packet)
	switch {
	case frame.Command == stomp.EOL && err == nil, err != nil && f.Verbatim:
		f.Send(packet)
		return
	case err != nil:
		f.Stop(replays.Unmovable)
		return
	}
	recorded := f.version.Encode(frame)
	for i, h := range frame.Headers {
		value, mapping := f.header(frame.Command, h)
		if mapping == replays.Unmapped {
			return
		}
		frame.Headers[i].Value = value
		if frame.Command == stomp.Send && !slices.Contains(replayUnforwarded, h.Name) {
			f.all.headers[h.Name] = true
		}
		if !frame.Command.Opens() || !codec.NamesSecret([]byte(h.Name)) {
			frame.Headers[i].Name = f.MoveHeader(h.Name, replayHarmless)
		}
	}
	switch t := f.Target; {
	case frame.Command.Opens():
		if t.Username != "" {
			frame = frame.Set(stomp.HeaderLogin, t.Username).Set(stomp.HeaderPasscode, t.Password)
		} else if (frame.Has(stomp.HeaderLogin) || frame.Has(stomp.HeaderPasscode)) && f.ReplacesLogin() {
			frame = frame.Without(stomp.HeaderLogin, stomp.HeaderPasscode)
		}
		if t.Path != "" {
			frame = frame.Set(stomp.HeaderHost, peers.VirtualHost(t.Path))
		}
		f.all.login = frame.Without(replayNames...).Without(stomp.HeaderHeartBeat)
	case !f.Verbatim && mayBeQueue(frame.Get(stomp.HeaderDestination)):
		frame = f.queue(frame)
	case frame.Command == stomp.Disconnect:
		f.Leaving = true
	}
	if changed := f.version.Encode(frame); !bytes.Equal(changed, recorded) {
		packet = changed
	}
	f.Send(packet)
}

// mayBeQueue reports whether a destination may keep messages. ActiveMQ takes a bare name for a queue's.
func mayBeQueue(destination string) bool {
	return strings.HasPrefix(destination, "/queue/") || destination != "" && destination[0] != '/'
}

// queue notes a queue for the clean-up. RabbitMQ can be told to delete it once it has been idle for ten minutes.
func (f *replayFlow) queue(frame stomp.Frame) stomp.Frame {
	if f.rabbitMQ && !frame.Has("x-expires") {
		frame = frame.With("x-expires", "600000")
	}
	if destination := frame.Get(stomp.HeaderDestination); frame.Command == stomp.Send {
		subscribe := stomp.New(stomp.Subscribe, stomp.HeaderID, destination, stomp.HeaderDestination, destination)
		for _, h := range frame.Headers { // RabbitMQ wants a queue described in the same way each time
			if strings.HasPrefix(h.Name, "x-") || h.Name == "durable" || h.Name == "auto-delete" {
				subscribe = subscribe.With(h.Name, h.Value)
			}
		}
		f.all.queues[destination] = subscribe
	}
	return frame
}

func (f *replayFlow) header(command stomp.Command, h stomp.Header) (string, replays.Mapping) {
	acknowledges := command == stomp.Ack || command == stomp.Nack
	switch {
	case acknowledges && h.Name == stomp.HeaderID:
		return replays.Map(f.Playback, f.kind(stomp.HeaderAck), h.Value)
	case acknowledges && h.Name == stomp.HeaderMessageID:
		return replays.Map(f.Playback, f.kind(stomp.HeaderMessageID), h.Value)
	case h.Name == stomp.HeaderDestination, h.Name == replayReplyTo:
		if live, mapping := replays.Map(f.Playback, replayReplyQueues, h.Value); mapping != replays.Unchosen {
			return live, mapping
		}
		return f.MoveAddress(h.Value), replays.Unchosen
	case h.Name == "selector":
		return f.MoveSelector(h.Value, replayHarmless), replays.Unchosen
	case slices.Contains(replayNames, h.Name):
		return f.Move("%s.", h.Value), replays.Unchosen
	}
	return h.Value, replays.Unchosen
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	return func(packet []byte) {
		frame, err := f.version.Parse(packet)
		switch {
		case err != nil:
			a.Add("an illegal "+stomp.CommandOf(packet).String(), replays.Fields{"rule": codec.RuleOf(err)})
		case frame.Command == stomp.Connected:
			a.Add("CONNECTED", replays.Fields{"version": string(frame.Chosen())})
			if a.Live {
				f.rabbitMQ = strings.HasPrefix(frame.Get(stomp.HeaderServer), "RabbitMQ/")
			}
		case frame.Command == stomp.Receipt:
			a.Add(fmt.Sprintf("RECEIPT %q", frame.Get(stomp.HeaderReceiptID)), nil)
		case frame.Command == stomp.Message:
			f.message(a, frame)
		case frame.Command != stomp.EOL: // an ERROR's wording is the broker's own
			a.Add(frame.Command.String(), nil)
		}
	}
}

func (f *replayFlow) message(a *replays.Answers, frame stomp.Frame) {
	key := fmt.Sprintf("MESSAGE subscription=%q", a.Plain(frame.Get(stomp.HeaderSubscription)))
	name := key + " body=" + replays.Content(frame.Body)
	for _, header := range []string{stomp.HeaderAck, stomp.HeaderMessageID} {
		if value, ok := frame.Lookup(header); ok {
			replays.Choose(a, f.kind(header), value, name)
		}
	}
	// RabbitMQ and ActiveMQ put a queue of their own in place of a temporary one.
	if to := frame.Get(replayReplyTo); strings.HasPrefix(to, "/reply-queue/") || strings.HasPrefix(to, "/remote-temp-") {
		replays.Choose(a, replayReplyQueues, to, "the reply queue of "+name)
	}
	fields := replays.Fields{"body": replays.Content(frame.Body)}
	for _, h := range slices.Backward(frame.Headers) { // of a repeated header, the first counts
		switch {
		case h.Name == replayReplyTo:
			fields[h.Name] = replays.NameOf(a, replayReplyQueues, h.Value)
		case h.Name == stomp.HeaderDestination && !strings.Contains(key, "temp-"), f.all.headers[a.Plain(h.Name)]:
			fields[a.Plain(h.Name)] = h.Value
		}
	}
	a.Add(key, fields)
}

// CleanUp empties the queues that were sent to. STOMP has no frame that deletes one.
func (r *replayer) CleanUp() {
	if len(r.queues) == 0 || r.login.Command == stomp.EOL {
		return
	}
	box := specs.NewMailbox(r.Session, func(packet []byte) (stomp.Command, error) { return stomp.CommandOf(packet), nil }).Dial("clean-up")
	version := slices.Max(append(r.login.Offered(), stomp.V10))
	box.Send(r.Withhold(version, version.Encode(r.login)))
	box.Await(nil)
	for _, queue := range slices.Sorted(maps.Keys(r.queues)) {
		box.Send(version.Encode(r.queues[queue]))
	}
	for more := true; more; {
		_, more = box.Within(r.Quiet()/4, nil)
	}
	box.Send(version.Encode(stomp.New(stomp.Disconnect)))
	box.Close()
}
