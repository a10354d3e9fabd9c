package mqttsn

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/mqttsn/internal/checker"
)

// player takes the steps of one history.
type player struct {
	*session
	checker   *checker.Checker
	clients   []*client
	forwarder *socket
	searcher  *peer // in the multicast group

	messages, longIDs int
	retained          []string // the topics on which a message may be
	// disturbed is set once a datagram has been lost or repeated, and roomy once a message of 240 octets has been taken.
	disturbed, roomy bool
}

func play(s *specs.Session, h history.History) {
	p := &player{session: newSession(s)}
	if len(h.Clients()) > idsPerSpec {
		s.NA("a history of MQTT-SN has at most %d clients", idsPerSpec)
	}
	h = p.reserveFor(h)
	s.Defer(p.clearRetained)
	p.checker = checker.New(s, p.topic(""), string(p.text("")))
	if predefined := p.predefined(); len(predefined) > 0 {
		p.checker.Predefined = predefined[0]
	}
	s.Follow(p.checker.Observe)
	s.Foreign(p.checker.Foreign)
	for _, step := range h {
		p.take(step)
	}
	p.accountForEverything()
}

// exclusive are the options for what only one history at a time may use. On a lent topic, each would queue behind the others' messages.
var exclusive = []history.Option{{Key: "long-id"}, {Key: "in-group"}, {Key: "on", Value: sn.Short.String()}, {Key: "on", Value: sn.Predefined.String()}}

// reserveFor takes all that a history cannot share, always in one order. It returns the history without the options that another is using.
func (p *player) reserveFor(h history.History) history.History {
	if len(p.Target.Profile.Limits.ClientIDPool) == 0 {
		p.reserveClientIDs(idsPerSpec)
	}
	h = slices.Clone(h)
	for _, option := range exclusive {
		has := func(step history.Step) bool { return slices.Contains(step.Options, option) }
		if !slices.ContainsFunc(h, has) || p.takeTurn(option.Key+option.Value) {
			continue
		}
		for i, step := range h {
			h[i].Options = slices.DeleteFunc(slices.Clone(step.Options), func(o history.Option) bool { return o == option })
		}
	}
	return h
}

// clearRetained comes after the clients have left, and their wills with them.
func (p *player) clearRetained() {
	i := slices.IndexFunc(p.clients, func(c *client) bool { return c.clientID != "" && len(c.log) > 0 })
	if i < 0 || p.retained == nil {
		return
	}
	c := p.clients[i].connect()
	clear(c.topicIDs)
	for _, topic := range p.retained {
		c.removeRetained(topic)
	}
	c.disconnect()
}

func (p *player) mayRetain(topic string) {
	if !slices.Contains(p.retained, topic) {
		p.retained = append(p.retained, topic)
	}
}

func (p *player) clientNamed(name string) *client {
	if i := slices.IndexFunc(p.clients, func(c *client) bool { return c.name == name }); i >= 0 {
		return p.clients[i]
	}
	c := &client{peer: p.newClient(), p: p, name: name, known: p.checker.Add(name)}
	p.clients = append(p.clients, c)
	return c
}

// can reports whether a step is legal in the client's state. Some gateways take no CONNECT from a client that is active.
func (c *client) can(step history.Step) bool {
	switch state := c.known.State; step.Verb {
	case history.Waits:
		return true
	case verbSearches:
		if step.Has("in-group") {
			return c.s.Target.Group.Address.IsValid()
		}
		return state != checker.Asleep && (c.s.Values.On(discovery) || c.s.Fact(discovery.Key) != "false")
	case verbConnects:
		return state != checker.Active || step.Has("again")
	case verbPublishes:
		if step.Text("qos") == "-1" {
			return state != checker.Asleep && step.Has("on")
		}
	case verbWakes:
		return state == checker.Asleep
	case verbSleeps, verbDisconnects:
		return state != checker.Disconnected
	case verbOversleeps:
		return state != checker.Disconnected && c.gaveWill
	case verbStays, verbFallsSilent:
		return state != checker.Disconnected && c.period > 0
	case verbUpdatesWill, verbDeletesWill: // with a short period it could be lost meanwhile, with either will
		return state == checker.Active && c.known.HasWill() && c.period == 0
	}
	return c.known.State == checker.Active
}

// take takes one step and, unless the next is to overlap it, waits for all that the gateway then owes.
func (p *player) take(step history.Step) {
	c := p.clientNamed(step.Client)
	stepwise := !step.Has(history.Meanwhile)
	if stepwise && c.can(step) && (step.Verb == verbWakes || p.retained != nil && dependsOnStore(step)) {
		p.Sleep(p.checker.SettledAt() - p.Now()) // or the checker would have to allow either outcome
	}
	if c.known.Lapsed {
		p.Step("%s has been silent for its period, and stays so until it is lost", c.name)
		c.getLost()
	}
	if !c.can(step) {
		return
	}
	p.Step("%v", step)
	for _, feature := range featuresOf(step) {
		p.Uses(feature)
	}
	c.place(step)
	c.aimAs(step)
	c.act(step)
	if stepwise {
		p.settle()
	}
}

func dependsOnStore(step history.Step) bool {
	return step.Verb == verbSubscribes || step.Verb == verbClears || step.Has("retain")
}

func (c *client) act(step history.Step) {
	p := c.p
	switch step.Verb {
	case verbSearches:
		c.search(step.Has("in-group"))
	case verbConnects:
		c.logIn(step)
	case verbSubscribes:
		c.subscribeAs(step)
	case verbUnsubscribes:
		c.askAbout(step, c.unsubscribing(cmp.Or(step.Text("filter"), "a")))
	case verbPublishes, verbClears:
		c.publishAs(step)
	case verbUpdatesWill:
		c.updateWill(step)
	case verbDeletesWill:
		c.ask(sn.Message{Type: sn.WILLTOPICUPD, Empty: true})
	case verbPings:
		c.exchange(pingreq)
	case verbWithholds:
		c.known.Withholding, c.withholdsOnly = true, step.Text("only")
	case verbAcknowledges:
		c.catchUp()
	case verbRejects:
		c.rejected = append(c.rejected, p.topic(cmp.Or(step.Text("topic"), "a")))
	case verbForgets:
		for _, l := range c.heard(0, is(sn.REGISTER, sn.REGACK, sn.SUBACK)) {
			c.client.Forget(l.Packet.TopicID)
		}
	case verbSleeps:
		c.fallAsleep(step.Int("duration", 0))
	case verbWakes:
		c.ask(c.waking())
	case verbOversleeps:
		c.fallAsleep(shortPeriod)
		c.getLost()
	case verbStays:
		c.stay(cmp.Or(step.Text("by"), verbPings))
	case verbFallsSilent:
		c.getLost()
	case verbDisconnects:
		c.leave(disconnect)
	case history.Waits:
		p.Sleep(time.Duration(step.Int(history.Seconds, 0)) * time.Second)
	}
}

func (p *player) nextWord() string {
	p.messages++
	return fmt.Sprint("m", p.messages)
}

// endIfUnsure ends a history that has failed, or in which the state of the gateway is no longer known.
func (p *player) endIfUnsure() {
	p.EndIfBreached()
	p.Assume(p.checker.Unsure == "", "to know what state the gateway is in", "%s", p.checker.Unsure)
}

// settle waits until the gateway has done all that it owes, and ends the history if it does not.
func (p *player) settle() {
	owed := func() (requirement string, progress int) {
		due, progress := p.checker.Due()
		if due != nil && !p.Breached() && p.checker.Unsure == "" {
			requirement = due.Requirement
		}
		return requirement, progress
	}
	answering := func(c *client) bool {
		return c.known.State == checker.Active && !c.known.Withholding && c.known.Hindered()
	}
	idle := func() bool { return !slices.ContainsFunc(p.clients, answering) }
	for settled := false; !settled; {
		if !p.AwaitOwed(owed) {
			if due, _ := p.checker.Due(); due != nil {
				p.Breach(nil, *due)
			}
		}
		p.endIfUnsure()
		// Once an answer of ours has got through, more may be due. If the link has lost it, the checker asks for nothing.
		settled = idle() || !p.Wait(p.Quiet(), idle)
	}
}

// accountForEverything has every client that has a session come back and catch up.
func (p *player) accountForEverything() {
	p.Step("everybody comes back and catches up")
	for _, c := range p.clients {
		if c.known.Withholding {
			c.catchUp()
		}
	}
	p.settle()
	var back history.History
	for _, c := range p.clients {
		if c.known.Lasting {
			back.Add(c.name, verbConnects, "lasting")
		} else {
			back.Add(c.name, verbWakes)
		}
	}
	for _, step := range back {
		p.take(step)
	}
	p.Linger()
	p.settle()
}
