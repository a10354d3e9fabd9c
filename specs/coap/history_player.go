package coap

import (
	"cmp"
	"fmt"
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
	states  int
	// Each client counts the tokens of its observations from firstToken, so that only the endpoint tells two clients' apart.
	firstToken []byte
	// trouble, once set, ends the history for something that came while no step could be ended.
	trouble func()
}

func play(s *specs.Session, h history.History) {
	p := &player{session: newSession(s), paths: map[string]string{}}
	p.checker, p.firstToken = checker.New(s, p.format, p.parameters), p.newToken()
	var names []string
	for _, step := range h {
		if step.Verb == observes {
			p.Uses(observing)
		}
		if step.Has("block") {
			p.Uses(blockWise)
		}
		if name := resourceOf(step); p.paths[name] == "" {
			p.paths[name], names = p.vacant(name), append(names, name)
			p.checker.Add(name, p.paths[name])
		}
	}
	s.Follow(p.checker.Observe)
	s.Defer(p.cleanUp)
	for _, step := range h {
		p.take(step)
	}
	p.accountForEverything(names)
	delays := func(step history.Step) bool { return step.Verb == history.Waits || step.Verb == misses }
	if p.checker.RepliedLate && !slices.ContainsFunc(h, delays) {
		p.Skip("the steps took so long that an Acknowledgement of ours came after ACK_TIMEOUT, when the server may have dropped its observer")
	}
}

func resourceOf(step history.Step) string { return cmp.Or(step.Text("resource"), "a") }

func (p *player) clientNamed(name string) *client {
	i := slices.IndexFunc(p.clients, func(c *client) bool { return c.name == name })
	if i < 0 {
		i, p.clients = len(p.clients), append(p.clients, p.newClient(name))
	}
	return p.clients[i]
}

// take takes one step and, unless the next is to overlap it, waits for all that the server then owes.
func (p *player) take(step history.Step) {
	c, path := p.clientNamed(step.Client), p.paths[resourceOf(step)]
	if step.Verb == deletes && !step.Has(history.Meanwhile) {
		p.Linger() // for our Acknowledgements, which it could overtake
	}
	p.Step("%v", step)
	switch step.Verb {
	case withholds:
		c.withholding = true
	case misses:
		c.missing = true
	case rejects:
		delete(c.observations, path)
	case history.Waits:
		p.Sleep(time.Duration(step.Int(history.Seconds, 0)) * time.Second)
	default:
		c.catchUp() // a separate response could be waiting behind what it withholds
	}
	switch step.Verb {
	case observes:
		c.observe(path, step)
	case deregisters:
		c.deregister(path)
	case gets:
		c.get(path, step)
	case puts:
		c.put(path, p.newState(step.Int("size", 12)), step)
	case deletes:
		c.ask(&errand{request: coap.Request(coap.DELETE, path), twice: step.Has("twice")})
	case discovers:
		c.discover()
	case continues:
		c.resume()
	}
	if !step.Has(history.Meanwhile) {
		p.settle()
	}
}

// newState returns a body in which each 16 bytes name the body and their place in it.
func (p *player) newState(size int) (body []byte) {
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

// owed returns the requirement of something that we are waiting for, or "", and a count that grows as things come.
func (p *player) owed() (requirement string, progress int) {
	debt, progress := p.checker.Due(p.listening)
	switch {
	case p.Breached() || p.trouble != nil || slices.ContainsFunc(p.clients, (*client).Ended):
	case p.waiting() != nil:
		requirement = checker.Answered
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
}

func (p *player) overdue() (reports.Failure, bool) {
	if c := p.waiting(); c != nil {
		request := c.errands[0].request
		failure := reports.Failure{Requirement: checker.Answered, Acceptable: "a response to " + c.name + "'s " + request.Code.String(), Seen: "none came"}
		return failure, !p.checker.Hindered(c.name) && p.checker.Unanswered(c.name, request.Token)
	}
	debt, _ := p.checker.Due(p.listening)
	return debt.Failure, !p.checker.Hindered(debt.Client)
}

// accountForEverything has every transfer finished and every resource read, which shows what the observers must have ended up with.
func (p *player) accountForEverything(resources []string) {
	p.Step("everybody catches up, and each resource is read")
	for _, c := range p.clients {
		c.catchUp()
	}
	p.settle()
	for _, c := range p.clients {
		c.resume()
	}
	p.settle()
	for _, name := range resources {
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
}
