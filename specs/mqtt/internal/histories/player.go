package histories

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqtt/internal/checker"
)

// player takes the steps of one history.
type player struct {
	*specs.Session
	version mqtt.Version
	root    string // what all topics start with
	checker *checker.Checker

	clients      []*client
	requests     []*request
	answers      int
	messages     int
	retained     []string // the topics that may hold a message of ours
	lastRetainer *client
	// demanding is set once the history has asked for more than every broker allows. A close is then a limit, and no violation.
	demanding bool
	// tryingTopics is set while we find out whether the broker takes the history's unusual topics.
	tryingTopics bool
	// numerous is set if that was for a great number of something, and published counts the bytes of long messages.
	numerous  bool
	published int
}

// request is something that the broker has to answer.
type request struct {
	from        *client
	requirement string
	answer      string
	answered    bool
}

func play(s *specs.Session, v mqtt.Version, h history.History) {
	p := &player{Session: s, version: v, root: s.Name("") + "/"}
	if prefix := strings.TrimSuffix(s.Values.Text(profiles.TopicPrefix), "/"); prefix != "" {
		p.root = prefix + "/" + p.root
	}
	p.checker = checker.New(s, v, p.root, s.Quiet()/4)
	s.Follow(p.checker.Observe)
	s.Foreign(p.checker.Foreign)
	s.Defer(p.cleanUp)
	p.useFeatures(h)
	p.useTopics(h)
	for _, step := range h {
		p.take(step)
	}
	p.accountForEverything()
}

// rule returns the id that a requirement has in the suite's version.
func (p *player) rule(v311, v5 string) string {
	if p.version == mqtt.V5 {
		return v5
	}
	return v311
}

func (p *player) feature(key string) *specs.Setting {
	settings := p.Target.Suite.Settings
	return settings[slices.IndexFunc(settings, func(s *specs.Setting) bool { return s.Key == key })]
}

func (p *player) client(name string) *client {
	i := slices.IndexFunc(p.clients, func(c *client) bool { return c.name == name })
	if i < 0 {
		i, p.clients = len(p.clients), append(p.clients, &client{p: p, name: name, id: p.ClientID(name), version: p.version})
	}
	return p.clients[i]
}

// take takes one step and, unless the next is to overlap it, waits for all that the broker then owes.
func (p *player) take(step history.Step) {
	c := p.client(step.Client)
	stepwise := !step.Has(history.Meanwhile)
	if !c.online() && step.Verb != connects && step.Verb != history.Waits {
		return
	}
	if stepwise {
		p.prepareFor(c, step)
	}
	step = c.adapt(step)
	p.Step("%v", step)
	switch step.Verb {
	case connects:
		c.connect(step)
	case subscribes:
		c.subscribe(step)
	case unsubscribes:
		c.unsubscribe(step)
	case publishes:
		c.publish(step)
	case pings:
		c.ping()
	case withholds:
		c.withholding = cmp.Or(step.Text("only"), "all")
	case acknowledges:
		c.acknowledge(step.Int("count", 0))
	case disconnects:
		if c.sentLong { // a broker that closes over the length would never read the DISCONNECT
			c.ping()
			p.settle()
		}
		c.disconnect(step, stepwise)
	case isCut, isReset:
		c.breakOff(step.Verb == isReset, stepwise)
	case history.Waits:
		p.Sleep(time.Duration(step.Int(history.Seconds, 0)) * time.Second)
	}
	if stepwise {
		p.settle()
	}
}

// prepareFor gives the broker time where the checker would otherwise have to allow either outcome of a step.
func (p *player) prepareFor(c *client, step history.Step) {
	if c.withholding != "" && c.online() && step.Verb != publishes {
		p.Sleep(p.Quiet() / 20) // for the broker to fill the client's window
	}
	retained, sessions := p.checker.SettledAt()
	var until time.Duration
	switch {
	case step.Verb == subscribes:
		until = retained
	case step.Verb == publishes && step.Has("retain") && c != p.lastRetainer: // one client's messages keep their order
		until, p.lastRetainer = max(retained, sessions), c
	case step.Verb == publishes, step.Verb == connects && step.Has("lasting"):
		until = sessions
	}
	if until > p.Now() {
		p.Sleep(until - p.Now())
	}
}

// ask notes a request, and returns what to call when it is answered.
func (p *player) ask(from *client, requirement, answer string) func() {
	r := &request{from: from, requirement: requirement, answer: answer}
	p.requests = append(p.requests, r)
	return func() { r.answered, p.answers = true, p.answers+1 }
}

// unanswered returns the oldest request that the broker could answer now, or nil.
func (p *player) unanswered() *request {
	p.requests = slices.DeleteFunc(p.requests, func(r *request) bool { return r.answered })
	for _, r := range p.requests {
		if r.from.online() {
			return r
		}
	}
	return nil
}

// owed returns the requirement of something that we are waiting for, or "", and a count that grows as things come.
func (p *player) owed() (requirement string, progress int) {
	requirement, progress = p.checker.Due()
	if p.Breached() || p.checker.Doubted != nil || p.anyTroubled() {
		return "", 0
	}
	if r := p.unanswered(); r != nil {
		requirement = r.requirement
	} else if requirement == "" && slices.ContainsFunc(p.clients, (*client).inTransit) {
		requirement = routed
	}
	return requirement, progress + p.answers
}

func (p *player) anyTroubled() bool { return slices.ContainsFunc(p.clients, (*client).troubled) }

// settle waits until the broker has done all that it owes, and ends the history if it does not.
func (p *player) settle() {
	if p.demanding {
		p.allowForLimits()
	}
	settled := p.AwaitOwed(p.owed)
	if report := p.checker.Doubted; report != nil && !p.Wait(p.Quiet()/2, p.anyTroubled) {
		report()
	}
	p.EndIfBreached()
	for _, c := range p.clients {
		c.endIfTroubled()
	}
	if settled {
		return
	}
	if r := p.unanswered(); r != nil {
		p.Breach(nil, reports.Failure{Requirement: r.requirement, Impact: reports.Interop, Acceptable: r.answer + " for " + r.from.name, Seen: "none came"})
	} else {
		p.checker.FailOverdue()
	}
	p.EndIfBreached()
	// A search may have given up early on what was only our own link's delay.
	if !p.Await(func() bool { return !slices.ContainsFunc(p.clients, (*client).inTransit) }) {
		p.Inconclusive("packets of ours were still on their way when patience ran out")
	}
	p.settle()
}

// allowForLimits lets a backlog come, and notes where it stops as a limit on a queue would make it.
func (p *player) allowForLimits() {
	for {
		requirement, before := p.owed()
		moved := requirement == "" || p.Wait(p.Quiet(), func() bool {
			requirement, progress := p.owed()
			return requirement == "" || progress > before
		})
		if requirement == "" {
			return
		}
		if !moved {
			limit := p.checker.ExcuseLimit()
			if limit == "" {
				return
			}
			p.Note("%s", limit)
		}
	}
}

// accountForEverything lets near timers run out, and then has every lasting session resumed and drained.
func (p *player) accountForEverything() {
	const nearTimers = 5 * time.Second
	p.Step("everybody comes back and catches up")
	for _, c := range p.clients {
		c.acknowledge(0)
	}
	p.settle()
	p.Sleep(p.checker.NextDue(nearTimers) - p.Now())
	p.settle()
	for _, c := range p.clients {
		if !c.online() && c.lasting {
			c.connect(history.Step{Options: []history.Option{{Key: "lasting"}}})
		}
	}
	p.settle()
	p.flush()
	p.Linger()
	p.settle()
}

// flush brings out what a message at QoS 0 has caused, which nothing has answered: its publisher pings, and then everybody.
func (p *player) flush() {
	unanswered := slices.DeleteFunc(slices.Clone(p.clients), func(c *client) bool { return c.unseen == "" })
	if len(unanswered) == 0 {
		return
	}
	for _, round := range [][]*client{unanswered, p.clients} {
		for _, c := range round {
			if c.online() {
				c.ping()
			}
		}
		p.settle()
	}
}

// cleanUp ends the clients' sessions, and then clears what is retained, as a session's end may publish a retained will.
func (p *player) cleanUp() {
	for _, c := range p.clients {
		if c.online() {
			c.conn.Heal()
			c.disconnect(history.Step{}, false)
		}
	}
	for _, c := range p.clients {
		if c.lasting {
			p.DeferRemoval(func() {
				c.connect(history.Step{})
				c.disconnect(history.Step{}, false)
			})
		}
	}
	p.DeferRemoval(p.clearRetained)
}

func (p *player) clearRetained() {
	if p.retained == nil {
		return
	}
	c := p.client("tidy")
	c.connect(history.Step{})
	left := len(p.retained)
	for _, topic := range p.retained {
		c.reference.Publish(&mqtt.Publish{Topic: topic, QoS: mqtt.QoS1, Retain: true}, func(error) { left-- })
	}
	p.Assume(p.Await(func() bool { return left == 0 || !c.online() }) && left == 0, "the retained messages cleared", "%d are left", left)
	c.disconnect(history.Step{}, false)
}
