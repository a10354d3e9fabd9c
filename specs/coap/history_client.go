package coap

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/bits"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// client is one endpoint of a history. It makes one request at a time, and never waits itself, so that clients can overlap.
type client struct {
	*peer
	p *player
	// name is its label. who is what the history calls it, also once it has connected again.
	name, who string

	errands  []*errand // the first is under way
	stop     func()    // ends its resends
	paused   []func()  // go on with transfers
	released bool      // it asks nothing more

	observations map[string]coap.Message // the registrations, by path or by Proxy-Uri
	registered   uint16
	// Each new transfer of a resource takes the place of the one before it. These count them, by path.
	downloads, uploads map[string]int
	tags               map[string][]string // the ETags that it has got for each path, the latest last
	tokenLengths       map[int]bool        // the unusual ones that it has used

	withholding bool
	withheld    []coap.Message
	straying    string // what it sends in place of an Acknowledgement that it withholds
	missing     int
}

// errand is one request, with what to do about its response.
type errand struct {
	request coap.Message
	twice   bool
	// repeated is when two more copies are to follow: early or late.
	repeated string
	// tolerant is set if an error does not end the history, and foreign if the resource may take any time to answer.
	tolerant, foreign, slow bool
	// wanted, if set, is asked when its turn comes.
	wanted func() bool
	then   func(coap.Message)
}

func (p *player) newClient(name, who string) *client {
	c := &client{
		peer: p.login(name), p: p, name: name, who: who, stop: func() {},
		observations: map[string]coap.Message{}, downloads: map[string]int{}, uploads: map[string]int{},
		tags: map[string][]string{}, tokenLengths: map[int]bool{},
	}
	c.lastID = p.firstID
	c.withhold = true // the client replies for itself
	c.Intercept = func(m coap.Message) bool {
		if c.missing > 0 && c.confirmable(m) {
			c.missing--
		} else if !c.intercept(m) {
			c.receive(m)
		}
		return true
	}
	return c
}

func (c *client) ask(e *errand) {
	if c.released {
		return
	}
	c.errands = append(c.errands, e)
	if len(c.errands) == 1 {
		c.start()
	}
}

func (c *client) start() {
	for len(c.errands) > 0 && c.errands[0].wanted != nil && !c.errands[0].wanted() {
		c.errands = c.errands[1:]
	}
	if len(c.errands) == 0 {
		return
	}
	e := c.errands[0]
	e.request = c.stamp(e.request)
	switch {
	case !c.fits(e.request):
		c.p.trouble = func() { c.s.NA("the target's Max-Message-Size, %d, is too small for this history", c.maxSize) }
	case c.s.format.Stream:
		c.write(e.request)
	default:
		schedule := sim.Doubling(c.s.parameters.ACKTimeout*5/4, c.s.parameters.MaxRetransmit)
		resends := sim.Retransmit(c.s, schedule, func(try int) { c.transmit(e, try) }, nil)
		c.stop = func() { resends.Stop() }
		if e.twice {
			c.write(e.request)
		}
	}
}

// transmit sends a request, or sends it again. A server may ignore the copy of a Non-confirmable one, so that is made anew.
func (c *client) transmit(e *errand, try int) {
	if try > 0 && e.request.Type == coap.NON {
		e.request.Token = nil
		e.request = c.stamp(e.request)
	}
	c.write(e.request)
}

func (c *client) receive(m coap.Message) {
	if c.withholding && c.confirmable(m) {
		c.withheld = append(c.withheld, m)
		c.strayFor(m)
		return
	}
	if len(c.errands) > 0 && c.answers(c.errands[0].request, m) {
		c.acknowledge(m)
		c.finish(m)
		return
	}
	if len(c.errands) > 0 && c.replyTo(c.errands[0].request)(m) {
		c.stop()
		if c.errands[0].repeated == early {
			c.repeat(c.errands[0])
		}
	}
	if !m.Code.IsResponse() || !c.s.format.Stream && m.Type.IsReply() {
		return
	}
	for path, registration := range c.observations {
		if responseTo(registration)(m) {
			c.acknowledge(m)
			c.notified(path, m)
			return
		}
	}
	leaving := slices.ContainsFunc(c.errands, func(e *errand) bool { return responseTo(e.request)(m) })
	if m.Options.Has(coap.Observe) && !leaving && !c.s.format.Stream {
		c.reset(m)
	} else {
		c.acknowledge(m)
	}
}

// answers tells a request's response from a notification that crossed it.
func (c *client) answers(request, m coap.Message) bool {
	if !c.s.format.Stream && m.Type.IsReply() {
		return m.ID == request.ID && !isEmptyACK(m)
	}
	return responseTo(request)(m) && (!request.Options.Is(coap.Observe, coap.Deregister) || !m.Options.Has(coap.Observe))
}

func (c *client) finish(m coap.Message) {
	e := c.errands[0]
	c.stop()
	c.repeat(e)
	if (e.tolerant || !c.refused(e.request, m)) && e.then != nil {
		e.then(m)
	}
	c.errands = c.errands[1:]
	c.start()
}

// repeat sends two more copies of a request that has had an answer, as a network may.
func (c *client) repeat(e *errand) {
	if e.repeated == "" || !c.confirmable(e.request) {
		return
	}
	e.repeated = ""
	c.write(e.request)
	c.p.copies++
	c.s.After(c.s.parameters.ACKTimeout/10, func() {
		c.p.copies--
		c.write(e.request)
	})
}

// refused reports whether a response leaves the history without its premise, which then ends.
func (c *client) refused(request, m coap.Message) bool {
	s := c.s
	wish, _ := request.Options.Block(coap.Block2)
	switch {
	case m.Code == coap.ProxyingNotSupported:
		c.p.trouble = func() { s.Lacks(proxying, "a proxy request draws %v", m.Code) }
	case m.Code.IsSuccess() && request.Options.Has(coap.ProxyURI):
		return false
	case request.Options.Is(coap.Observe, coap.Register) && m.Code.IsSuccess() && !m.Options.Has(coap.Observe):
		c.p.trouble = func() { s.unsuitable(creatablePath, "what we create cannot be observed") }
	case hasMore(coap.Block1)(request) && m.Code.IsSuccess() && m.Code != coap.Continue:
		c.tellStepwiseFromDeaf(request)
	case m.Code.IsSuccess(), m.Code == coap.NotFound && request.Code != coap.PUT, m.Code.IsError() && wish.Num > 0:
		return false
	case m.Code == coap.PreconditionFailed, m.Code == coap.RequestEntityIncomplete: // a server may drop the blocks that it has
		return false
	default:
		c.p.trouble = func() {
			s.endIfBusy(m)
			s.skipIfForbidden(request, m)
			if m.Code.Class() == 4 {
				s.NA("%s's %v draws %s", c.name, request.Code, s.show(m))
			}
			s.Inconclusive("%s's %v draws %s", c.name, request.Code, s.show(m))
		}
	}
	return true
}

// tellStepwiseFromDeaf ends the history after a block that was acted on at once. That is legal, unless the next block then becomes the whole resource.
func (c *client) tellStepwiseFromDeaf(block coap.Message) {
	b, _ := block.Options.Block(coap.Block1)
	last := block.With(coap.Block1.Block(coap.Block{Num: b.Num + 1, SZX: b.SZX}))
	last.Token, last.Payload = nil, []byte("the last block")
	c.ask(&errand{request: last, tolerant: true})
	c.ask(&errand{request: get(block.Options.Path()), tolerant: true, then: func(m coap.Message) {
		if m.Code == coap.Content && bytes.Equal(m.Payload, last.Payload) {
			c.s.Breach(nil, reports.Failure{Requirement: "RFC7959-2.1-1", Acceptable: "the blocks joined, or refused", Seen: "the last one has become the whole resource"})
		}
		c.p.trouble = func() { c.s.NA("it acts on each block by itself") }
	}})
}

// catchUp takes what the client has withheld.
func (c *client) catchUp() {
	withheld := c.withheld
	c.withholding, c.withheld, c.straying = false, nil, ""
	for _, m := range withheld {
		c.receive(m)
	}
}

// sizeOf returns the SZX of a step's blocks.
func sizeOf(step history.Step) uint8 { return szxOf(step.Int("block", 1024)) }

func szxOf(size int) uint8 { return uint8(bits.Len(uint(size)) - 5) }

func getFor(path string, step history.Step) coap.Message {
	if step.Has("block") {
		return get(path, block2(0, sizeOf(step)))
	}
	return get(path)
}

// observe registers. If the client is observing already, it does so again with the same token and options.
func (c *client) observe(path string, step history.Step) {
	registration, again := c.observations[path]
	if !again {
		c.registered++
		registration = getFor(path, step).With(coap.Observe.Uint(coap.Register))
		if step.Has(proxied) {
			registration = coap.Message{Code: coap.GET}.With(coap.ProxyURI.Text(path), coap.Observe.Uint(coap.Register))
		}
		registration.Token = binary.BigEndian.AppendUint16(slices.Clone(c.p.firstToken), c.registered)
		c.observations[path] = registration
	}
	c.ask(&errand{request: registration, twice: step.Has("twice"), then: func(m coap.Message) { c.notified(path, m) }})
}

func (c *client) notified(path string, m coap.Message) {
	goesOn := m.Code.IsSuccess()
	if c.p.remote.holds(path) {
		c.p.remote.notified(path, c, m)
		goesOn = goesOn && m.Options.Has(coap.Observe)
	} else if goesOn {
		c.download(path, m, history.Step{}, nil)
	}
	if !goesOn && responseTo(c.observations[path])(m) {
		delete(c.observations, path)
	}
}

func (c *client) deregister(path string) {
	if registration, observing := c.observations[path]; observing {
		delete(c.observations, path)
		c.ask(&errand{request: registration.With(coap.Observe.Uint(coap.Deregister))})
	}
}

func (c *client) put(path string, body []byte, step history.Step) {
	whole := carrying(coap.PUT, path, body)
	if len(body) <= (coap.Block{SZX: sizeOf(step)}).Size() {
		whole = whole.With(c.condition(path, step.Text("if"))...)
	}
	c.uploads[path]++
	turn := c.uploads[path]
	var from func(b coap.Block)
	from = func(b coap.Block) {
		part := whole
		if len(body) > b.Size() || b.Num > 0 {
			part = blockOf(whole, b)
		}
		wanted := func() bool { return b.Num == 0 || c.uploads[path] == turn }
		c.ask(&errand{request: part, twice: step.Has("twice"), wanted: wanted, then: func(m coap.Message) {
			if m.Code != coap.Continue || !hasMore(coap.Block1)(part) {
				return
			}
			szx := b.SZX
			if wish, ok := m.Options.Block(coap.Block1); ok {
				szx = min(szx, wish.SZX)
			}
			c.goOn(step.Has("pause") && b.Num == 0, func() { from(coap.BlockAt(b.Offset()+b.Size(), szx)) })
		}})
	}
	from(coap.Block{SZX: sizeOf(step)})
}

// condition returns the options that make a request depend on the state of its resource.
func (c *client) condition(path, state string) coap.Options {
	tags := c.tags[path]
	switch {
	case state == "":
		return nil
	case state == "absent":
		return coap.IfNoneMatch.Each("")
	case state == "present":
		return coap.IfMatch.Each("")
	case state == "unchanged" && len(tags) > 0:
		return coap.IfMatch.Each(checker.NoTag, tags[len(tags)-1])
	}
	return coap.IfMatch.Each(checker.NoTag)
}

// post sends a text to a resource that takes any. The player deletes what that creates.
func (c *client) post(path string, body []byte, step history.Step) {
	e := &errand{request: carrying(coap.POST, path, body), twice: step.Has("twice"), repeated: step.Text("repeated"), tolerant: true, foreign: true}
	c.p.posts = append(c.p.posts, post{c, e})
	c.ask(e)
}

// goOn takes a transfer further, now or when the client continues.
func (c *client) goOn(pause bool, next func()) {
	if pause {
		c.paused = append(c.paused, next)
	} else {
		next()
	}
}

func (c *client) resume() {
	paused := c.paused
	c.paused = nil
	for _, next := range paused {
		next()
	}
}

// abandon drops what the client had yet to ask.
func (c *client) abandon() {
	c.errands, c.missing = c.errands[:min(len(c.errands), 1)], 0
	for _, e := range c.errands {
		e.then, e.repeated = nil, ""
	}
}

// leave ends the client's observations.
func (c *client) leave() {
	c.abandon()
	for _, path := range slices.Sorted(maps.Keys(c.observations)) {
		c.deregister(path)
	}
	c.catchUp()
}
