package application

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

const (
	prefix = "client/application/"
	// burst is more messages than a client's small queue holds.
	burst = 100
	// wideText has characters of two, three and four bytes, and white space at both ends.
	wideText = " 21 °C 温度 🌡\n"
	// binary is no UTF-8, and holds the bytes that end a string, a line or a frame in some protocol.
	binary = "\x00\xff\x80\r\n\x7e\x7d\xce\x00"
)

// awkwardPayloads are those that a client most easily gets wrong.
var awkwardPayloads = []string{"", binary, wideText}

// filler returns a text of n bytes, in which any part that is lost or moved shows. Most cuts of it fall inside a character.
func filler(n int) string {
	var text strings.Builder
	for i := 0; text.Len() < n; i++ {
		text.WriteString(strconv.Itoa(i) + "温度")
	}
	whole := strings.ToValidUTF8(text.String()[:n], "")
	return whole + strings.Repeat(".", n-len(whole))
}

func (p *Protocol[S]) addReceiving(dsl *specs.DSL[*Trial[S]]) {
	receiver := func(ids ...string) specs.Traits { return specs.Cites(ids...).Does(p.Action).Adapted(p.receiving()...) }
	first := &p.Levels[0]

	awkward, what := awkwardPayloads, "an empty payload, a binary one and one in UTF-8"
	if p.Values {
		awkward, what = []string{wideText, `"a\b"`}, "texts with wide characters, white space, quotes and a backslash"
	}

	dsl.ClientSpec(prefix+"payload/bytes", "hands over, unchanged, "+what, receiver(first.Kept), func(t *Trial[S]) {
		t.accept()
		t.deliver(first, awkward...)
		t.checkHandedOver(first, first.Kept, "")
	})

	dsl.ClientSpec(prefix+"payload/long", fmt.Sprintf("hands over, unchanged, a payload of %d bytes", p.Long), receiver(first.Kept), func(t *Trial[S]) {
		t.accept()
		t.deliver(first, filler(p.Long))
		t.checkHandedOver(first, first.Kept, "")
	})

	for i := range p.Levels {
		level := &p.Levels[i]

		if !p.Values {
			dsl.ClientSpec(prefix+level.Slug+"same-payload", "hands over each of two messages that have the same payload", receiver(level.Kept, level.Once), func(t *Trial[S]) {
				t.accept()
				t.deliver(level, "on", "on")
				t.checkHandedOver(level, level.Kept, level.Once)
			})
		}

		dsl.ClientSpec(prefix+level.Slug+"burst", "hands over every message of a burst", receiver(level.Kept, level.Once), func(t *Trial[S]) {
			t.accept()
			t.deliver(level, t.numbered(burst)...)
			t.checkHandedOver(level, level.Kept, level.Once)
		})

		dsl.ClientSpec(prefix+level.Slug+"order", "hands the messages of one topic over in the order in which they came", receiver(p.InOrder), func(t *Trial[S]) {
			t.accept()
			t.deliver(level, t.numbered(burst)...)
			t.getHandedOver(level, p.InOrder)
			t.checkOrder(level)
		})
	}

	for _, way := range p.Ways {
		level := p.level(way.QoS)
		kept, once := cmp.Or(way.Kept, level.Kept), cmp.Or(way.Once, level.Once)
		traits := receiver(kept, once).Adapted(slices.Concat(p.receiving(), way.Needs)...).Over(way.Over...).CleanLink()

		dsl.ClientSpec(prefix+way.Slug, way.Title, traits, func(t *Trial[S]) {
			t.accept()
			t.Step("a plain message first")
			t.deliver(level, t.numbered(1)...)
			t.getHandedOver(level, kept)
			if why := t.lacks(way); why != "" {
				t.NA("%s", why)
			}
			t.deliverBy(way, 0)
			if !way.Final {
				t.Step("a later message shows when any copies would have come")
				t.deliver(level, t.numbered(1)...)
			}
			t.checkHandedOver(level, kept, once)
		})
	}

	if described := p.Properties; described != nil {
		traits := receiver(described.Cites).Adapted(append(p.receiving(), adapter.Properties)...)

		dsl.ClientSpec(prefix+"properties", "hands a message over with its properties, and the next one without them", traits, func(t *Trial[S]) {
			t.accept()
			t.subscribe()
			described.Deliver(t.server, t.owe(first, p.Commands, "described"))
			t.deliver(first, "plain")
			t.getHandedOver(first, described.Cites)
			t.Expect(t.message("described")).To(haveProperties(described.Reported))
			t.Expect(t.message("plain")).To(lackProperties(described.Reported))
		})
	}
}

// due is a message that the application is owed.
type due struct {
	level          *Level
	topic, payload string
}

// numbered returns short payloads that the trial has not used yet.
func (t *Trial[S]) numbered(n int) (payloads []string) {
	for range n {
		t.payloads++
		payloads = append(payloads, "#"+strconv.Itoa(t.payloads))
	}
	return payloads
}

func (t *Trial[S]) owe(level *Level, topic, payload string) string {
	t.due = append(t.due, due{level, topic, payload})
	return payload
}

// subscribe has the application subscribe, unless it has done so or need not.
func (t *Trial[S]) subscribe() {
	p := t.protocol
	if t.subscribed || p.Filter == "" {
		return
	}
	t.subscribed = true
	call := t.Call(Command(adapter.Subscribe, p.Filter, p.Levels[len(p.Levels)-1].QoS, ""))
	t.server.AwaitSubscription()
	GetSuccess(t.Session, call)
}

// deliver sends messages in the plainest way.
func (t *Trial[S]) deliver(level *Level, payloads ...string) {
	t.subscribe()
	for _, payload := range payloads {
		t.server.Deliver(level.QoS, t.owe(level, t.protocol.Commands, payload))
	}
}

// lacks says why the client cannot be served in a way, or returns "".
func (t *Trial[S]) lacks(way Way[S]) string {
	if way.Lacks == nil {
		return ""
	}
	return way.Lacks(t.server)
}

// deliverBy sends a way's messages, each with some bytes more than the least.
func (t *Trial[S]) deliverBy(way Way[S], more int) {
	t.subscribe()
	t.server.Drain()
	chosen := way.Payloads
	way.Deliver(t.server, func(topic string) string {
		payload := t.numbered(1)[0] + wideText + filler(40+more)
		if len(chosen) > 0 {
			payload, chosen = chosen[0], chosen[1:]
		}
		return t.owe(t.protocol.level(way.QoS), topic, payload)
	})
}

// tally returns the payloads that are due at a level, and those that the application has got. Among the latter are
// the ones that are due at no level, unless this level is served in full and another is not.
func (t *Trial[S]) tally(level *Level) (want, got []string) {
	levels, left := map[string]*Level{}, map[string]int{}
	for _, d := range t.due {
		levels[d.payload] = d.level
		left[d.payload]++
		if d.level == level {
			want = append(want, d.payload)
		}
	}
	for _, m := range t.Messages() {
		left[string(m.Payload)]--
	}
	wanting := map[*Level]bool{}
	for _, d := range t.due {
		wanting[d.level] = wanting[d.level] || left[d.payload] > 0
	}
	takesStrangers := wanting[level] || !slices.Contains(slices.Collect(maps.Values(wanting)), true)
	for _, m := range t.Messages() {
		if own, known := levels[string(m.Payload)]; own == level || !known && takesStrangers {
			got = append(got, string(m.Payload))
		}
	}
	return want, got
}

// missing counts the payloads that have not come. One that nobody sent is taken for one of them, changed.
func missing(want, got []string) int {
	left := map[string]int{}
	for _, payload := range want {
		left[payload]++
	}
	n := len(want)
	for _, payload := range got {
		owed, known := left[payload]
		if known {
			left[payload]--
		}
		if owed > 0 || !known {
			n--
		}
	}
	return n
}

// awaitHandedOver waits until the application has what is due at a level.
func (t *Trial[S]) awaitHandedOver(level *Level, requirement string) {
	t.server.Drain()
	t.awaitOwed(requirement, func() int { return missing(t.tally(level)) })
}

// getHandedOver is [Trial.awaitHandedOver] for messages that a spec needs in order to go on.
func (t *Trial[S]) getHandedOver(level *Level, requirement string) {
	t.awaitHandedOver(level, requirement)
	want, got := t.tally(level)
	lost := slices.IndexFunc(want, func(payload string) bool { return !slices.Contains(got, payload) })
	if lost >= 0 {
		t.Assume(false, "the application to get every message", "it did not get %s", codec.Brief(want[lost]))
	}
}

// checkHandedOver judges what the application gets at a level. With no requirement for once, it may get a message again.
func (t *Trial[S]) checkHandedOver(level *Level, kept, once string) {
	t.awaitHandedOver(level, kept)
	t.Linger()
	want, got := t.tally(level)
	each := specs.HavePayloads(want...).InAnyOrder()
	unchanged := each.AtLeastOnce()
	impact := unchanged.Impact
	unchanged.Impact = func(got []string) reports.Impact { // the client has only its own messages, so nothing leaks
		if impact(got) == reports.Loss {
			return reports.Loss
		}
		return reports.Corruption
	}
	t.CheckThat(kept, got).To(unchanged, "the application to get what the client was sent")
	t.EndIfBreached()
	for _, d := range t.due {
		if d.level == level {
			t.CheckThat(kept, t.message(d.payload)).To(haveTopic(d.topic))
		}
	}
	if once != "" {
		t.CheckThat(once, got).To(each, "the application to get no second copy")
	}
	t.EndIfBreached()
}

// checkOrder judges the order of the first copies of what was sent on the usual topic.
func (t *Trial[S]) checkOrder(level *Level) {
	var want, got []string
	for _, d := range t.due {
		if d.level == level && d.topic == t.protocol.Commands {
			want = append(want, d.payload)
		}
	}
	for _, m := range t.Messages() {
		if slices.Contains(want, string(m.Payload)) {
			got = append(got, string(m.Payload))
		}
	}
	t.CheckThat(t.protocol.InOrder, got).To(specs.HavePayloads(want...).AtLeastOnce())
}

// message returns the first that the application got with a payload. It must have got one.
func (t *Trial[S]) message(payload string) adapter.Message {
	all := t.Messages()
	return all[slices.IndexFunc(all, func(m adapter.Message) bool { return string(m.Payload) == payload })]
}
