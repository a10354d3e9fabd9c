package coap

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// player takes the steps of one history, on resources that it creates.
type player struct {
	*session
	checker *checker.Checker
	paths   map[string]string // by the name in the history
	clients []*client
	remote  *remote // set by the first step that uses the target as a proxy

	postPaths []string
	posts     []post

	states, connections int
	emptied, waits      bool
	copies              int // of requests, that are yet to be sent
	// Each client counts from firstID and firstToken, so that only the endpoint tells two clients' messages and observations apart.
	firstID    uint16
	firstToken []byte
	// trouble, once set, ends the history for something that came while no step could be ended.
	trouble func()
}

// post is a POST, which may have created something.
type post struct {
	by *client
	*errand
}

func play(s *specs.Session, h history.History) {
	p := &player{session: newSession(s), paths: map[string]string{}, waits: h.Waiting() > 0}
	config := checker.Config{Format: p.format, Parameters: p.parameters, Lossless: s.Target.Loopback()}
	if !s.Target.Scheme.Secure {
		config.MostUnconfirmed = int(s.Values.Number(maxUnconfirmed))
	}
	p.checker, p.firstID, p.firstToken = checker.New(s, config), uint16(s.Fresh().Uint32()), p.newToken()
	for _, step := range h {
		p.provideFor(step)
	}
	s.Follow(p.checker.Observe)
	s.Defer(p.cleanUp)
	for _, step := range h {
		p.take(step)
	}
	p.accountForEverything()
	p.Assume(!p.checker.HoldsFailures(), "a response to a block, which shows how the server takes an upload", "none, so what looked wrong meanwhile cannot be judged")
	delays := func(step history.Step) bool { return step.Verb == history.Waits || step.Verb == misses }
	if p.checker.RepliedLate && !slices.ContainsFunc(h, delays) {
		p.Skip("the steps took so long that an Acknowledgement of ours came after ACK_TIMEOUT, when the server may have dropped its observer")
	}
}

// provideFor sets up the resource of a step, or ends the history if the target lacks what the step needs.
func (p *player) provideFor(step history.Step) {
	if step.Verb == observes {
		p.Uses(observing)
	}
	if step.Has("block") {
		p.Uses(blockWise)
	}
	switch name := resourceOf(step); {
	case step.Has(proxied), step.Has("itself"), step.Verb == changes:
		p.mayProxy()
	case step.Verb == posts && p.postPaths == nil:
		p.postPaths = p.postable()
	case name == slow:
		p.Need(separatePath)
	case slices.Contains([]string{puts, gets, deletes, observes}, step.Verb) && p.paths[name] == "":
		p.paths[name] = p.vacant(name)
		p.checker.Add(name, p.paths[name])
	}
}

func resourceOf(step history.Step) string { return cmp.Or(step.Text("resource"), "a") }

func (p *player) clientNamed(who string) *client {
	i := slices.IndexFunc(p.clients, func(c *client) bool { return c.who == who })
	if i < 0 {
		name := who
		if p.connections > 0 {
			name = fmt.Sprint(who, " ", p.connections+1)
		}
		i, p.clients = len(p.clients), append(p.clients, p.newClient(name, who))
	}
	return p.clients[i]
}

// take takes one step and, unless the next is to overlap it, waits for all that the server then owes.
func (p *player) take(step history.Step) {
	c := p.clientNamed(step.Client)
	if step.Verb == deletes && !step.Has(history.Meanwhile) {
		p.Linger() // for our Acknowledgements, which it could overtake
	}
	p.Step("%v", step)
	if !slices.Contains([]string{withholds, misses, rejects, strays, changes, history.Waits}, step.Verb) {
		c.catchUp() // a separate response could be waiting behind what it withholds
	}
	switch {
	case step.Has(proxied) || step.Verb == changes:
		p.throughProxy().take(c, step)
	case resourceOf(step) == slow:
		c.get(p.Values.Text(separatePath), step)
	default:
		p.takeOnServer(c, step)
	}
	if !step.Has(history.Meanwhile) {
		p.settle()
	}
}

func (p *player) takeOnServer(c *client, step history.Step) {
	switch path := p.paths[resourceOf(step)]; step.Verb {
	case withholds:
		c.withholding, c.straying = true, step.Text(strays)
	case misses:
		c.missing = 1
		if p.waits { // without a wait, nothing shows that the history takes long
			c.missing = step.Int("count", 1)
		}
	case rejects:
		delete(c.observations, path)
	case history.Waits:
		p.Sleep(time.Duration(step.Int(history.Seconds, 0)) * time.Second)
	case observes:
		c.observe(path, step)
	case deregisters:
		c.deregister(path)
	case gets:
		c.get(path, step)
	case puts:
		for range step.Int("count", 1) {
			c.put(path, p.newState(step.Int("size", 12)), step)
		}
	case posts:
		c.post(p.postPaths[step.Int("to", 0)%len(p.postPaths)], p.newState(12), step)
	case deletes:
		c.ask(&errand{request: coap.Request(coap.DELETE, path), twice: step.Has("twice")})
	case discovers:
		c.discover(step)
	case browses:
		c.browse(step)
	case continues:
		c.resume()
	default:
		c.signal(step)
	}
}

// newState returns a body in which each 16 bytes name the body and their place in it.
func (p *player) newState(size int) (body []byte) {
	const shortest = 8
	if size < shortest && (size > 0 || p.emptied) { // two empty bodies could not be told apart
		size = shortest
	}
	p.emptied = p.emptied || size == 0
	p.states++
	for len(body) < size {
		body = fmt.Appendf(body, "%-15s\n", fmt.Sprintf("v%d @%d", p.states, len(body)))
	}
	return body[:size]
}

func (p *player) listening(name string) bool {
	return slices.ContainsFunc(p.clients, func(c *client) bool { return c.name == name && !c.withholding })
}

// waiting returns a client whose request the server could answer now, or nil.
func (p *player) waiting() *client {
	for _, c := range p.clients {
		if len(c.errands) > 0 && !c.withholding {
			return c
		}
	}
	return nil
}

func (p *player) due() (*checker.Debt, int) {
	debt, progress := p.checker.Due(p.listening)
	return cmp.Or(debt, p.remote.due()), progress
}

// dutyToAnswer returns the requirement that an unanswered request breaks. A stream has no Confirmable messages.
func (p *player) dutyToAnswer() string {
	switch {
	case p.Target.Scheme.WholeMessages:
		return "RFC8323-4.3-2"
	case p.format.Stream:
		return "RFC8323-3.3-4"
	}
	return checker.Answered
}

// owed returns the requirement of something that we are waiting for, or "", and a count that grows as things come.
func (p *player) owed() (requirement string, progress int) {
	debt, progress := p.due()
	switch {
	case p.Breached() || p.trouble != nil || slices.ContainsFunc(p.clients, (*client).Ended):
	case p.waiting() != nil:
		requirement = p.dutyToAnswer()
	case debt != nil:
		requirement = debt.Requirement
	}
	return requirement, progress
}

// settle waits until the server has done all that it owes, and ends the history if it does not. What the link holds up is not overdue.
func (p *player) settle() {
	limit := p.Now() + 2*p.parameters.MaxTransmitWait() + p.Patience()
	for !p.AwaitOwed(p.owed) {
		if failure, overdue := p.overdue(); overdue {
			p.Breach(nil, failure)
			break
		}
		p.Assume(p.Now() < limit, "a link that lets our messages through", "one that lost every try")
	}
	p.EndIfBreached()
	if p.trouble != nil {
		p.trouble()
	}
	for _, c := range p.clients {
		p.Assume(!c.Ended(), "a connection for "+c.name, "%s", c.Silence())
	}
	if p.copies > 0 {
		p.Await(func() bool { return p.copies == 0 })
		p.settle()
	}
}

// remark records a fault that leaves the state of the server known, so that the history goes on.
func (p *player) remark(id, acceptable, seen string, args ...any) {
	p.Breach(nil, reports.Failure{Requirement: id, Monitor: true, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

func (p *player) overdue() (reports.Failure, bool) {
	if c := p.waiting(); c != nil {
		e := c.errands[0]
		request := e.request
		// A search does not wait long for a response, unless the resource is known to take its time, or may.
		if e.foreign || e.slow {
			e.slow = false
			if p.Await(func() bool { return len(c.errands) == 0 || c.errands[0] != e || c.Ended() }) {
				return reports.Failure{}, false
			}
			p.Assume(!e.foreign || !p.checker.Promised(c.name, request.Token), "a response from "+request.Options.Path(), "none in %v", p.Patience())
		}
		failure := reports.Failure{Requirement: p.dutyToAnswer(), Acceptable: "a response to " + c.name + "'s " + request.Code.String(), Seen: "none came"}
		if p.format.Stream {
			failure.Impact = reports.Interop
		}
		if !p.format.Stream && p.checker.Promised(c.name, request.Token) {
			failure.Requirement, failure.Seen = "RFC7252-5.2.2-1", "only an Empty Acknowledgement"
		}
		return failure, !p.checker.Hindered(c.name) && p.checker.Unanswered(c.name, request.Token)
	}
	debt, _ := p.due()
	return debt.Failure, !p.checker.Hindered(debt.Client)
}

// accountForEverything has every transfer finished and every resource read, which shows what the observers must have ended up with.
func (p *player) accountForEverything() {
	p.Step("everybody catches up, and each resource is read")
	for _, c := range p.clients {
		c.catchUp()
	}
	p.settle()
	for _, c := range p.clients {
		c.resume()
	}
	p.settle()
	p.remote.changeEverything()
	for _, name := range slices.Sorted(maps.Keys(p.paths)) {
		p.clientNamed("the reader").get(p.paths[name], history.Step{})
	}
	p.settle()
	p.Linger()
	p.settle()
}

// cleanUp ends the observations, before their resources are deleted.
func (p *player) cleanUp() {
	p.Follow(nil)
	for _, c := range p.clients {
		c.leave()
	}
	p.Await(func() bool {
		return !slices.ContainsFunc(p.clients, func(c *client) bool { return len(c.errands) > 0 && !c.Ended() })
	})
	for _, c := range p.clients {
		c.stop()
	}
	for _, post := range p.posts {
		for _, created := range post.by.logged(0, both(responseTo(post.request), is(coap.Created))) {
			p.posted(post.request.Options.Target(), created.Packet)
		}
	}
}
