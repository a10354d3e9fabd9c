package application

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/specs"
)

func (p *Protocol[S]) addPublishing(dsl *specs.DSL[*Trial[S]]) {
	if p.Readings == "" {
		return
	}
	publisher := func(ids ...string) specs.Traits { return specs.Cites(ids...).Does(p.Action).Adapted(adapter.Publish) }
	first := &p.Levels[0]

	for _, c := range []struct {
		slug, what string
		payloads   []string
	}{
		{"bytes", "an empty payload, a binary one and one in UTF-8", awkwardPayloads},
		{"long", fmt.Sprintf("a payload of %d bytes", p.Long), []string{filler(p.Long)}},
	} {
		dsl.ClientSpec(prefix+"sends/"+c.slug, "sends, unchanged, "+c.what, publisher(p.Sent), func(t *Trial[S]) {
			t.accept()
			for _, payload := range c.payloads {
				t.publish(first, payload)
				t.checkSent()
			}
			if slices.ContainsFunc(t.calls, func(call *publishCall) bool { return call.came == nil }) {
				t.NA("the client refuses its application's call")
			}
		})
	}

	for i := range p.Levels {
		level := &p.Levels[i]
		ack := level.Acknowledgement

		dsl.ClientSpec(prefix+level.Slug+"unacknowledged", "reports no success without "+ack, p.confirming(level.Unacknowledged), func(t *Trial[S]) {
			t.accept()
			t.withholds = true
			call := t.publishOrSkip(level, "unacknowledged")
			t.expectNoSuccess(call, "before "+ack)
			if p.Cut != nil {
				p.Cut(t.server)
				t.expectNoSuccess(call, "when the connection ends without "+ack)
			}
			if p.Resume != nil {
				p.Resume(t.server)
				first := call.came
				t.waitFor(t.Initiative(), func() bool { return call.came != first || call.Answered() || t.server.Ended() })
				t.expectNoSuccess(call, "on a new connection, without "+ack)
			}
		})

		dsl.ClientSpec(prefix+level.Slug+"own-answer", "ends each of two calls with the answer to its own message", p.confirming(p.Told, level.Unacknowledged), func(t *Trial[S]) {
			t.accept()
			t.withholds = true
			answered, other := t.publishOrSkip(level, "first"), t.publish(level, "second")
			t.waitFor(t.Quiet()/2, func() bool { return other.came != nil })
			if other.came != nil && p.AnyOrder {
				answered, other = other, answered
			}
			t.answer(answered, accepted)
			t.Judging(level.Unacknowledged)
			t.expectNoSuccess(other, "at the answer to another message")
			t.acceptAll() // a client may pass the answers on in the order of its calls
			t.checkTold()
		})

		if level.Refusal != "" {
			dsl.ClientSpec(prefix+level.Slug+"refused", "tells its application of "+level.Refusal, p.confirming(p.Told), func(t *Trial[S]) {
				t.accept()
				t.withholds = true
				t.answer(t.publishOrSkip(level, "refused"), refused)
				t.checkTold()
			})
		}
	}

	for _, illegal := range p.Illegal {
		dsl.ClientSpec(prefix+illegal.Slug, "refuses its application's call to publish on a topic "+illegal.What, publisher(p.Sent, illegal.Cites), func(t *Trial[S]) {
			t.accept()
			t.publishOrSkip(first, "legal")
			call := t.Call(Command(adapter.Publish, illegal.Topic, first.QoS, "illegal"))
			t.Step("a legal message shows when the other would have come")
			later := t.publish(first, "later")
			t.waitFor(t.Initiative(), func() bool { return later.came != nil || later.Failed || t.server.Ended() })
			t.waitFor(t.Quiet()/2, call.Answered)
			sent := slices.ContainsFunc(t.published, func(m Publication) bool { return m.Payload == "illegal" })
			t.Judging(p.Sent)
			t.Require(!sent, "the call refused, and nothing sent", "the client sent the message")
			t.Assume(call.Failed || later.came != nil, "the call refused, or the next one carried out", "neither happened")
		})
	}
}

func (p *Protocol[S]) addRefusals(dsl *specs.DSL[*Trial[S]]) {
	for _, refusal := range p.Refusals {
		traits, topic, payload := specs.Cites(p.Told).Does(p.Action).Adapted(refusal.Do).CleanLink(), cmp.Or(p.Filter, p.Commands), ""
		if refusal.Do == adapter.Publish {
			traits, topic, payload = p.confirming(p.Told), p.Readings, "refused"
		}

		dsl.ClientSpec(prefix+refusal.Slug, "tells its application of "+refusal.What, traits.Over(refusal.Over...), func(t *Trial[S]) {
			if refusal.Do != adapter.Connect {
				t.Call(Command(refusal.Do, topic, p.Levels[0].QoS, payload))
			}
			refusal.Refuse(t.Session)
			call := t.Calls(refusal.Do)[0]
			t.Await(func() bool { return call.Answered() || t.Exited() })
			t.Require(call.Failed, "the application to be told that its "+call.Do+" has failed", "it was told %s", told(call))
		})
	}
}

// answer is what we have said to a message of the client's.
type answer int

const (
	unanswered answer = iota
	accepted
	refused
)

// publishCall is a call to publish, and how far its message has got.
type publishCall struct {
	*adapter.Call
	level  *Level
	came   *Publication // the latest copy
	answer answer
	// early is set if the application was told of success before we had accepted the message.
	early bool
	// inDoubt is set if the connection was cut before the call had ended. The client may then give it up, or go on with it.
	inDoubt bool
}

func (c *publishCall) String() string { return "the message " + codec.Brief(string(c.Payload)) }

func (t *Trial[S]) publish(level *Level, payload string) *publishCall {
	call := &publishCall{Call: t.Call(Command(adapter.Publish, t.protocol.Readings, level.QoS, payload)), level: level}
	t.calls = append(t.calls, call)
	return call
}

// publishOrSkip returns once the message has come.
func (t *Trial[S]) publishOrSkip(level *Level, payload string) *publishCall {
	call := t.publish(level, payload)
	t.waitFor(t.Initiative(), func() bool { return call.came != nil || call.Failed || t.server.Ended() })
	if call.came == nil {
		t.Idle("published %s", codec.Brief(payload))
	}
	return call
}

// waitFor waits up to d for done, and serves the client's messages meanwhile.
func (t *Trial[S]) waitFor(d time.Duration, done func() bool) {
	t.Wait(d, func() bool {
		t.serve()
		return done() || t.Exited()
	})
}

// serve takes the client's new messages. A copy of one that we have answered gets the same answer.
func (t *Trial[S]) serve() {
	for _, m := range t.server.Published() {
		isCopy := slices.ContainsFunc(t.published, func(old Publication) bool { return old.ID == m.ID && old.Payload == m.Payload })
		if !isCopy {
			t.published = append(t.published, m)
		}
		i := slices.IndexFunc(t.calls, func(c *publishCall) bool { return c.Topic == m.Topic && string(c.Payload) == m.Payload })
		if i < 0 {
			m.Accept()
			continue
		}
		call := t.calls[i]
		if call.came == nil {
			t.arrived = append(t.arrived, call)
		}
		call.came = &m
		if call.answer != unanswered {
			t.answer(call, call.answer)
		} else if !t.withholds {
			t.answer(call, accepted)
		}
	}
}

func (t *Trial[S]) answer(call *publishCall, with answer) {
	if call.answer == unanswered {
		call.answer, call.early = with, call.Done
	}
	if with == accepted {
		call.came.Accept()
	} else {
		call.came.Refuse()
	}
}

// expectNoSuccess listens for a while, and requires that the application is not told that its call has succeeded.
func (t *Trial[S]) expectNoSuccess(call *publishCall, when string) {
	t.waitFor(t.Quiet(), call.Answered)
	t.Expect(call.Done).To(beNoSuccess(call, when))
}

// sending returns the payloads that the client has to send, or has sent at its application's call, and those that have come.
func (t *Trial[S]) sending() (want, got []string) {
	for _, call := range t.calls {
		if call.came != nil || !call.Failed && !call.inDoubt {
			want = append(want, string(call.Payload))
		}
	}
	for _, m := range t.published {
		if m.Topic == t.protocol.Readings { // a board may have messages of its own
			got = append(got, m.Payload)
		}
	}
	return want, got
}

// checkSent judges whether the client has sent the payload of each call that has not failed, and no other.
func (t *Trial[S]) checkSent() {
	t.awaitOwed(t.protocol.Sent, func() int { return missing(t.sending()) })
	t.checkSentSoFar()
}

func (t *Trial[S]) checkSentSoFar() {
	want, got := t.sending()
	t.CheckThat(t.protocol.Sent, got).To(specs.HavePayloads(want...).InAnyOrder().AtLeastOnce(), "the client to send on %s what its application gave it", t.protocol.Readings)
	t.EndIfBreached()
}

// checkTold judges what the application has been told of each message that we have answered.
func (t *Trial[S]) checkTold() {
	t.awaitOwed(t.protocol.Told, func() (untold int) {
		for _, call := range t.calls {
			if call.answer != unanswered && !call.inDoubt && !call.Answered() {
				untold++
			}
		}
		return untold
	})
	for _, call := range t.calls {
		if call.answer != unanswered {
			t.CheckThat(t.protocol.Told, call).To(beToldOurAnswer(call))
		}
	}
	t.EndIfBreached()
}
