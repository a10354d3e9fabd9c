package checker

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
)

// state is a body that a client has put.
type state struct {
	body     []byte
	began    int
	inBlocks bool
}

// absent is the state of a path with no resource.
var absent = new(state)

func (s *state) String() string {
	if s == absent {
		return "4.04"
	}
	if s.empty() {
		return "an empty body"
	}
	name, _, _ := bytes.Cut(s.body, []byte(" "))
	return fmt.Sprintf("%s (%s)", name, words.Count(len(s.body), "byte"))
}

func (s *state) empty() bool { return s != absent && len(s.body) == 0 }

// shownBy reports whether a response is this state, or a block of it in its place.
func (s *state) shownBy(m coap.Message) bool {
	b, _ := m.Options.Block(coap.Block2)
	end := b.Offset() + len(m.Payload)
	return s != absent && end <= len(s.body) && b.More == (end < len(s.body)) && bytes.Equal(s.body[b.Offset():end], m.Payload)
}

// change gives a resource a state at some moment from the frame began to the frame over.
// If it has a frame in proven, it had surely done so by then.
type change struct {
	state               *state
	began, proven, over int
	// refused is set while its only copy has drawn 4.12.
	refused bool
}

type resource struct {
	name    string
	changes []*change
	// beginnings are the first blocks of uploads, which are no states.
	beginnings [][]byte
}

// tag is an ETag of a resource.
type tag struct {
	resource *resource
	value    string
}

func (r *resource) begin(s *state, frame int) *change {
	r.changes = append(r.changes, &change{state: s, began: frame, proven: never, over: never})
	return r.changes[len(r.changes)-1]
}

// since returns the states that the resource may have had at some moment from a frame until now.
func (r *resource) since(frame int) (states []*state) {
	cutOff := -1 // the latest start of a change that was proven before then
	for _, ch := range r.changes {
		if ch.proven < frame {
			cutOff = max(cutOff, ch.began)
		}
	}
	for _, ch := range r.changes {
		if ch.over >= cutOff && !ch.refused && !slices.Contains(states, ch.state) {
			states = append(states, ch.state)
		}
	}
	// A server may take an empty body for no resource.
	if slices.ContainsFunc(states, (*state).empty) && !slices.Contains(states, absent) {
		states = append(states, absent)
	}
	return states
}

// find returns the latest state that a response shows, however old, or nil.
func (r *resource) find(m coap.Message) *state {
	if m.Code == coap.NotFound {
		return absent
	}
	for _, ch := range slices.Backward(r.changes) {
		if ch.state.shownBy(m) {
			return ch.state
		}
	}
	return nil
}

// unfinished reports whether a payload is the start of an upload, or nothing, and not of a state that the resource may have.
func (r *resource) unfinished(payload []byte, allowed []*state) bool {
	return slices.ContainsFunc(r.beginnings, func(body []byte) bool {
		finished := slices.ContainsFunc(allowed, func(s *state) bool { return len(payload) > 0 && bytes.HasPrefix(s.body, body) })
		return !finished && bytes.HasPrefix(body, payload)
	})
}

func anyOf(states []*state) string {
	var names []string
	for _, s := range states {
		names = append(names, s.String())
	}
	return strings.Join(names, " or ")
}

// put collects a body. The resource changes only with its last block (RFC 7959, 2.5).
func (c *Checker) put(cl *client, r *request) {
	b, inBlocks := r.Options.Block(coap.Block1)
	earlier := cl.uploads[r.resource]
	body := slices.Concat(earlier[:min(b.Offset(), len(earlier))], r.Payload)
	cl.uploads[r.resource] = body
	if b.More {
		r.resource.beginnings = append(r.resource.beginnings, body)
		c.unansweredBlocks++
	} else {
		r.change = r.resource.begin(&state{body, r.sent, inBlocks}, r.sent)
	}
}

// assembly is what the server has shown of how it takes an upload. One that acts on each block
// by itself may notify of a block before it answers it, so failures wait for that answer.
type assembly struct {
	unansweredBlocks int
	atomic, stepwise bool
	held             []reports.Failure
}

// blockAnswered takes the response to a block that is not the last.
func (c *Checker) blockAnswered(m coap.Message) {
	c.unansweredBlocks--
	c.atomic = c.atomic || m.Code == coap.Continue
	c.stepwise = c.stepwise || m.Code.IsSuccess() && m.Code != coap.Continue
	c.release()
}

// HoldsFailures reports whether something that looked wrong is still waiting for the answer to a block.
func (c *Checker) HoldsFailures() bool { return len(c.held) > 0 }

func (c *Checker) release() {
	if c.stepwise || !c.atomic && c.unansweredBlocks > 0 {
		return
	}
	for _, failure := range c.held {
		c.host.Breach(c.event, failure)
	}
	c.held = nil
}

// respond judges the response to a request that has no Observe option.
func (c *Checker) respond(cl *client, r *request, m coap.Message) {
	now := c.event.Frame
	wish, _ := r.Options.Block(coap.Block2)
	c.host.Reached(0, int(r.Code), int(m.Code), min(int(wish.Num), 2), history.Bit(r.repeated), min(len(r.resource.since(r.sent)), 3), len(cl.observations))
	if r.change != nil {
		c.judgeWrite(cl, r, m)
	} else if r.Code == coap.PUT {
		c.blockAnswered(m)
	}
	switch {
	case r.change != nil && m.Code.IsSuccess():
		r.change.proven, r.change.over = now, now
	case r.change != nil:
		r.change.over = now // an error does not prove that nothing changed
	case r.Code != coap.GET:
	case wish.Num > 0:
		c.laterBlock(cl, r, m)
	case m.Code == coap.Content || m.Code == coap.NotFound:
		c.read(cl, r, m)
	case m.Code == coap.Valid:
		c.validated(cl, r, m)
	case m.Code == coap.InternalServerError && r.resource.since(r.sent)[0].empty():
		c.fail("RFC7252-5.8.3-2", reports.Loss, "an empty body or 4.04, as the PUT of an empty one drew no error", "%v", m.Code)
	}
}

// read judges the start of a response to a GET. Where changes overlapped, it shows which of them came last.
func (c *Checker) read(cl *client, r *request, m coap.Message) {
	allowed := r.resource.since(r.sent)
	got := c.identify(cl, r.resource, m, allowed, Replaced)
	if b, _ := m.Options.Block(coap.Block2); b.More && !m.Options.Has(coap.ETag) {
		c.remark("RFC7959-2.4-4", "an ETag with the blocks of a resource that can change", "none")
	}
	acceptable := fmt.Sprintf("%s for %s's GET of %s", anyOf(allowed), cl.flow.Label, r.resource.name)
	switch {
	case got == nil:
	case slices.Contains(allowed, got):
		if len(allowed) > 1 {
			r.resource.changes = append(r.resource.changes, &change{state: got, began: r.sent, proven: c.event.Frame, over: c.event.Frame})
		}
	case slices.Equal(allowed, []*state{absent}):
		c.fail(Deleted, reports.Leak, acceptable, "%v, which had been deleted", got)
	default:
		c.fail(Replaced, reports.Loss, acceptable, "%v, as before the latest PUT", got)
	}
}

// identify returns the state that a response begins. If nobody put such a body there, it fails a requirement and returns nil.
func (c *Checker) identify(cl *client, r *resource, m coap.Message, allowed []*state, id string) *state {
	got := r.find(m)
	if got != nil && got.empty() && !slices.Contains(allowed, got) && r.unfinished(nil, allowed) {
		got = nil // it need not be the empty body that was once put
	}
	if got == nil {
		what := "that nobody had put there"
		switch {
		case r.unfinished(m.Payload, allowed):
			id, what = Atomic, "while an upload lacked its last block"
		case m.Options.Has(coap.Block2) || slices.ContainsFunc(allowed, func(s *state) bool { return s.inBlocks }):
			id = InPlace
		}
		c.fail(id, reports.Corruption, fmt.Sprintf("%s as the state of %s", anyOf(allowed), r.name),
			"%s got %s %s: %s", cl.flow.Label, words.Count(len(m.Payload), "byte"), what, codec.Brief(m.Payload))
		return nil
	}
	if value, tagged := m.Options.Get(coap.ETag); tagged {
		cl.tags[tag{r, string(value)}] = got
	}
	return got
}

// laterBlock judges a block after the first. It may be of any state, or refused, but under the ETag of a first block it is of that one's.
func (c *Checker) laterBlock(cl *client, r *request, m coap.Message) {
	if m.Code != coap.Content {
		return
	}
	b, _ := m.Options.Block(coap.Block2)
	value, _ := m.Options.Get(coap.ETag)
	first, got := cl.tags[tag{r.resource, string(value)}], r.resource.find(m)
	switch {
	case got == nil:
		c.fail(InPlace, reports.Corruption, fmt.Sprintf("a state of %s from byte %d on", r.resource.name, b.Offset()),
			"%s got a block that nobody had put there: %s", cl.flow.Label, codec.Brief(m.Payload))
	case first != nil && !first.shownBy(m):
		c.fail(InPlace, reports.Corruption, fmt.Sprintf("the rest of %v, or another ETag", first),
			"%s got a block of %v under the same ETag", cl.flow.Label, got)
	}
}
