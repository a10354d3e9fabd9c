// Package adapted holds the defects that any client can have between its protocol and its application.
// They act on the commands and events of a reference client's adapter, and so are written once.
package adapted

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Rules names, in a protocol's catalogue, what each kind of defect breaks. An empty one leaves its defects out.
type Rules struct {
	// Kept is the duty to hand a message over, Unchanged to leave its payload alone, and Once to hand no second copy over.
	Kept, Unchanged, Once string
	InOrder, Properties   string
	// Sent is the duty to send what the application gave. Refused is the same duty, where some topics cannot be sent,
	// and Legal the rule that such a topic breaks on the wire.
	Sent, Refused, Legal string
	// Unacknowledged is the duty to report no success before the acknowledgement, and Cut to report none when a connection ends.
	Unacknowledged, Cut string
	// Told is the duty to pass the server's answers on.
	Told string
	// Values is set if a message is a new value of a text, so that it has no NUL and is never the same twice.
	Values bool
}

// Start is [sim.Reference.StartAdapter].
type Start = func(*sim.Env, sim.Dialer, func(adapter.Event)) func(adapter.Command)

// boundary lies between a client and its application.
type boundary struct {
	*sim.Env
	dial sim.Dialer
	tell func(adapter.Event)
	obey func(adapter.Command)
	// publishes are the application's calls so far.
	publishes []adapter.Command
}

type defect struct {
	name, summary, breaks string
	apply                 func(*boundary)
}

// unchecked is the defect of a client that takes any topic. The client itself asks [Checks].
const unchecked = "publishes-on-any-topic"

func (r Rules) defects() []defect {
	anyBytes, anyMessage, answered := r.Unchanged, r.Kept, r.Told
	if r.Values {
		anyBytes, anyMessage = "", ""
	}
	if r.Sent == "" {
		answered = ""
	}
	return []defect{
		{"drops-every-other", "acknowledges every second message, and does not hand it over", r.Kept, dropsEveryOther},
		{"small-inbox", "acknowledges and drops what comes after 16 messages in a second", r.Kept, smallInbox},
		{"filters-by-payload", "takes a message that has the payload of the one before for a copy", anyMessage, filtersByPayload},
		{"payload-ends-at-nul", "hands a payload over as a C string", anyBytes, changes(func(m *adapter.Message) { m.Payload = beforeNUL(m.Payload) })},
		{"truncates-long-payloads", "hands over only the first 512 bytes of a payload", r.Unchanged, changes(func(m *adapter.Message) { m.Payload = truncated(m.Payload) })},
		{"truncates-topics", "hands a topic over without its last byte", r.Unchanged, changes(func(m *adapter.Message) { m.Topic = m.Topic[:max(len(m.Topic)-1, 0)] })},
		{"hands-over-twice", "calls its application twice for each message", r.Once, handsOverTwice},
		{"hands-over-on-two-workers", "hands messages over on two workers, one slower than the other", r.InOrder, twoWorkers},
		{"lower-case-headers", "hands the values of headers over in lower case", r.Properties, changes(lowerCaseHeaders)},
		{"reuses-properties", "leaves the properties of the message before on one that has none", r.Properties, reusesProperties},
		{"sends-up-to-nul", "takes its application's payload for a C string", r.Sent, sends(beforeNUL)},
		{"sends-truncated", "sends only the first 512 bytes of a payload", r.Sent, sends(truncated)},
		{unchecked, "does not check the topic that its application gives it", r.Legal, func(*boundary) {}},
		{"mends-topics", "makes a topic legal by changing it, and says nothing", r.Refused, calls(mendTopic)},
		{"succeeds-on-sending", "tells its application of success as soon as a message is sent", r.Unacknowledged, succeedsOnSending},
		{"one-answer-ends-all", "ends every call that is waiting at the first acknowledgement", r.Unacknowledged, oneAnswerEndsAll},
		{"succeeds-at-close", "ends its application's wait for an acknowledgement with success when the connection ends", r.Cut, succeedsAtClose},
		{"hides-refusals", "tells its application of success whatever the answer", r.Told, hidesRefusals},
		{"hides-answers", "never ends a call to publish", answered, hidesAnswers},
	}
}

// Defects lists the defects among the quirks of a client whose parts are P. [WithDefects] carries them out.
func Defects[P any](r Rules) func(*sim.Quirks[P]) {
	return func(q *sim.Quirks[P]) {
		for _, d := range r.defects() {
			if d.breaks != "" {
				q.Defect(d.name, d.summary, d.breaks, func(*P) {})
			}
		}
	}
}

// WithDefects gives a reference client's adapter those of the defects that its Env names.
func WithDefects(start Start) Start {
	return func(env *sim.Env, dial sim.Dialer, tell func(adapter.Event)) func(adapter.Command) {
		var obey func(adapter.Command)
		b := &boundary{Env: env, dial: dial, tell: tell, obey: func(c adapter.Command) { obey(c) }}
		for _, d := range (Rules{}).defects() {
			if slices.Contains(env.Quirks, d.name) {
				d.apply(b)
			}
		}
		obey = start(env, b.dial, b.tell)
		return func(c adapter.Command) {
			if c.Do == adapter.Publish {
				b.publishes = append(b.publishes, c)
			}
			b.obey(c)
		}
	}
}

// Checks reports whether a client looks at the topics that its application gives it.
func Checks(env *sim.Env) bool { return !slices.Contains(env.Quirks, unchecked) }

// on stands in for the client's events of one kind. It passes one on by calling tell.
func (b *boundary) on(kind string, f func(e adapter.Event, tell func(adapter.Event))) {
	tell := b.tell
	b.tell = func(e adapter.Event) {
		if e.Event == kind {
			f(e, tell)
		} else {
			tell(e)
		}
	}
}

// keeps hands over only the messages that keep accepts, which may change them.
func (b *boundary) keeps(keep func(*adapter.Message) bool) {
	b.on(adapter.Received, func(e adapter.Event, tell func(adapter.Event)) {
		if keep(&e.Message) {
			tell(e)
		}
	})
}

func (b *boundary) isPublish(id int) bool {
	return slices.ContainsFunc(b.publishes, func(c adapter.Command) bool { return c.ID == id })
}

// succeedAll may answer a call again, which does not count.
func (b *boundary) succeedAll(tell func(adapter.Event)) {
	for _, c := range b.publishes {
		tell(c.Answer(nil))
	}
}

func changes(change func(*adapter.Message)) func(*boundary) {
	return func(b *boundary) {
		b.keeps(func(m *adapter.Message) bool {
			change(m)
			return true
		})
	}
}

// calls changes the messages that the application gives to publish.
func calls(change func(*adapter.Message)) func(*boundary) {
	return func(b *boundary) {
		obey := b.obey
		b.obey = func(c adapter.Command) {
			if c.Do == adapter.Publish {
				c.Message = new(*c.Message)
				change(c.Message)
			}
			obey(c)
		}
	}
}

func sends(change func([]byte) []byte) func(*boundary) {
	return calls(func(m *adapter.Message) { m.Payload = change(m.Payload) })
}

func mendTopic(m *adapter.Message) {
	m.Topic = strings.NewReplacer("+", "_", "\n", "_").Replace(m.Topic[:min(len(m.Topic), 100)])
}

func beforeNUL(payload []byte) []byte {
	before, _, _ := bytes.Cut(payload, []byte{0})
	return before
}

func truncated(payload []byte) []byte { return payload[:min(len(payload), 512)] }

func lowerCaseHeaders(m *adapter.Message) {
	for i := range m.Headers {
		m.Headers[i][1] = strings.ToLower(m.Headers[i][1])
	}
}

func dropsEveryOther(b *boundary) {
	var count int
	b.keeps(func(*adapter.Message) bool {
		count++
		return count%2 == 1
	})
}

func smallInbox(b *boundary) {
	var waiting int
	b.keeps(func(*adapter.Message) bool {
		waiting++
		b.After(time.Second, func() { waiting-- })
		return waiting <= 16
	})
}

func filtersByPayload(b *boundary) {
	var last []byte
	b.keeps(func(m *adapter.Message) bool {
		fresh := last == nil || !bytes.Equal(m.Payload, last)
		last = m.Payload
		return fresh
	})
}

func handsOverTwice(b *boundary) {
	b.on(adapter.Received, func(e adapter.Event, tell func(adapter.Event)) {
		tell(e)
		tell(e)
	})
}

func twoWorkers(b *boundary) {
	var count time.Duration
	b.on(adapter.Received, func(e adapter.Event, tell func(adapter.Event)) {
		count++
		b.After(count%2*50*time.Millisecond, func() { tell(e) })
	})
}

func reusesProperties(b *boundary) {
	var last adapter.Message
	changes(func(m *adapter.Message) {
		m.Headers = append(m.Headers, last.Headers...)
		last = *m
	})(b)
}

func succeedsOnSending(b *boundary) {
	obey := b.obey
	b.obey = func(c adapter.Command) {
		obey(c)
		b.succeedAll(b.tell)
	}
}

func oneAnswerEndsAll(b *boundary) {
	b.on(adapter.Done, func(e adapter.Event, tell func(adapter.Event)) {
		tell(e)
		if b.isPublish(e.ID) {
			b.succeedAll(tell)
		}
	})
}

func succeedsAtClose(b *boundary) {
	dial := b.dial
	b.dial = func(h netem.Handler) netem.Port { return dial(closeWatcher{h, func() { b.succeedAll(b.tell) }}) }
}

// closeWatcher is told that a connection has ended before its handler is.
type closeWatcher struct {
	netem.Handler
	closed func()
}

func (w closeWatcher) Closed(why error) {
	w.closed()
	w.Handler.Closed(why)
}

func hidesRefusals(b *boundary) {
	b.on(adapter.Failed, func(e adapter.Event, tell func(adapter.Event)) { tell(adapter.Event{Event: adapter.Done, ID: e.ID}) })
}

func hidesAnswers(b *boundary) {
	b.on(adapter.Done, func(e adapter.Event, tell func(adapter.Event)) {
		if !b.isPublish(e.ID) {
			tell(e)
		}
	})
}
