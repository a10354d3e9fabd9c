package amqp10

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/history"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/internal/queues"
)

// historyClient takes a history's steps on one connection.
type historyClient struct {
	*historyBroker
	peer     *peer
	ch       *channel   // the first session
	sessions []*channel // all that we have not ended
	manners  history.Step
	step     history.Step // the one in hand
	awaited  []func() (over bool)
	// listener, if set, is shown each packet.
	listener func(wire.Packet)
	refusal  string
	left     bool
	heard    time.Duration  // when the latest frame came
	frames   map[uint16]int // the transfers that have come on each channel
	attached [2]int         // how many links we have attached in each role

	window    int // how many unsettled deliveries each receiver's credit allows
	receivers []*historyReceiver
	modified  map[string]modification // by body
	reported  []*delivery             // those whose outcome the broker has yet to settle

	senders     map[senderKey]*link
	sending     []*link     // the same, oldest first
	unsettled   []*delivery // those to which the broker has given an outcome, and which it has yet to settle
	probed      bool        // a message of the step in hand has had its outcome
	coordinator *coordinator
	transaction []byte
	posts       []*delivery
}

// breach records a violation, and goes on.
func (s *session) breach(rule, acceptable, seen string, args ...any) {
	s.Breach(nil, reports.Failure{Requirement: rule, Acceptable: acceptable, Seen: fmt.Sprintf(seen, args...)})
}

// owe waits for what a rule requires, and ends the history if it does not come. A refusal counts only if the broker
// serves a plain client, and against that rule only if nothing else can have caused it.
func (c scope) owe(rule, acceptable string, done func() bool) {
	s, p := c.s, c.peer
	if rule == "" {
		c.get("sent "+acceptable, done)
		return
	}
	s.AwaitOwed(func() (string, int) {
		if done() || c.over() || p.closed() || s.Breached() {
			return "", 0
		}
		return rule, 0
	})
	s.EndIfBreached()
	if done() {
		return
	}
	p.excuse()
	seen := p.reaction()
	if p.conn != nil && p.Has(func(packet wire.Packet) bool { return errorOf(packet).Is(wire.ResourceLimitExceeded) }) {
		s.NA("the history has met a limit of the broker's: %s", seen)
	}
	if c.over() || p.conn == nil || !p.opened() {
		s.sender()
	}
	if p.muddled && (c.over() || !p.opened()) {
		rule = delivered
	}
	s.Breach(nil, reports.Failure{Requirement: rule, Impact: reports.Interop, Acceptable: acceptable, Seen: seen})
	s.EndIfBreached()
}

// when calls done once a state has come about.
func (c *historyClient) when(state func() bool, done func()) {
	over := func() bool {
		over := state()
		if over {
			done()
		}
		return over
	}
	if !over() {
		c.awaited = append(c.awaited, over)
	}
}

// receive leaves in the mailbox only what tells how the connection went wrong or ended.
func (c *historyClient) receive(packet wire.Packet) bool {
	c.judgeSilence()
	c.heard = c.s.Now()
	c.peer.hand(packet)
	c.reopenWindow(packet)
	if errorOf(packet).Is(wire.Stolen) {
		c.s.breach("AMQP10-2.6.1-1", "no link stolen, as none has the name of another in its direction", "%s", c.peer.show(packet))
	}
	if c.listener != nil {
		c.listener(packet)
	}
	c.awaited = slices.DeleteFunc(c.awaited, func(over func() bool) bool { return over() })
	for _, r := range c.receivers {
		r.receive(packet)
	}
	return !namesError(packet) && !is[*wire.Close](packet)
}

// judgeSilence holds the broker to our idle-time-out, which is half of the silence at which we would give up.
func (c *historyClient) judgeSilence() {
	s := c.s
	silence := (s.Now() - c.heard).Round(time.Millisecond)
	switch {
	case silence <= historyIdle || !c.manners.Has(queues.HeartBeats) || c.left || c.peer.over() || c.peer.Hindrance().Horizon > 0:
	case silence > 2*historyIdle+s.Slack():
		s.breach("AMQP10-2.4.5-2", fmt.Sprintf("a frame at least every %v, twice our idle-time-out", 2*historyIdle), "a silence of %v", silence)
	case silence > historyIdle+s.Slack():
		s.breach("AMQP10-2.4.5-9", fmt.Sprint("a frame at least every ", historyIdle), "a silence of %v", silence)
	}
}

// reopenWindow opens a narrow session window again once it has been used up.
func (c *historyClient) reopenWindow(packet wire.Packet) {
	if !is[*wire.Transfer](packet) || !c.manners.Has("narrow-window") || c.left {
		return
	}
	c.frames[packet.Channel]++
	for _, ch := range c.sessions {
		if ch.begun() && ch.RemoteChannel() == packet.Channel && c.frames[packet.Channel]%narrowWindow == 0 {
			ch.Send(ch.SessionFlow())
		}
	}
}

// Before implements [queues.Wrapper].
func (c *historyClient) Before(step history.Step) (after func()) {
	// The player waits for deliveries in the course of a step with over a hundred messages.
	const most = 100
	c.peer.muddled = c.peer.muddled || c.step.Has(history.Meanwhile) || c.step.Has("presettled")
	c.step, c.probed = step, false
	if c.Trouble() != "" {
		return func() {}
	}
	c.judgeSilence()
	if c.manners.Has("empty-frames") {
		c.peer.send(c.highChannel(), nil)
	}
	switch {
	case step.Verb == "unsubscribes", step.Verb == "disconnects":
		c.awaitSettlements()
	case step.Int("count", 0) > most:
	case step.Has("suspended"):
		return c.suspendReceivers(step.Text("suspended"))
	case step.Has("stopped"):
		return c.stopReceivers()
	}
	return func() { c.takeOwn(step) }
}

// takeOwn takes a step if its verb is one of AMQP 1.0's own. The player has declared its queue by then.
func (c *historyClient) takeOwn(step history.Step) {
	queue := cmp.Or(step.Text("queue"), "a")
	switch step.Verb {
	case echoes:
		c.askForEchoes(step.Text("state") == "session")
	case drains:
		for _, r := range c.consuming() {
			if r.consumer.Queue == queue {
				r.drain()
			}
		}
	case browses:
		c.browse(queue)
	case makesNode:
		c.makeNode(step.Text("as") == "target")
	}
}

// hasOneChannel reports whether our channel-max leaves the broker no second session.
func (c *historyClient) hasOneChannel() bool { return c.manners.Text("open") == "one-channel" }

// highChannel returns a valid channel, which is not 0 if there is another.
func (c *historyClient) highChannel() uint16 {
	if c.hasOneChannel() {
		return 0
	}
	return min(c.peer.conn.Remote().ChannelLimit(), 5)
}

// sendBegin begins a further session, and does not wait for the answer.
func (c *historyClient) sendBegin() *channel {
	ch := c.peer.sendBegin()
	c.sessions = append(c.sessions, ch)
	return ch
}

func (c *historyClient) beginSession() *channel {
	ch := c.sendBegin()
	ch.owe("AMQP10-2.5.1-2", "a begin in answer to ours", ch.begun)
	return ch
}

func (c *historyClient) sendEnd(ch *channel) {
	ch.End()
	c.sessions = slices.DeleteFunc(c.sessions, func(other *channel) bool { return other == ch })
}

func (c *historyClient) endSession(ch *channel) {
	c.sendEnd(ch)
	ch.owe("AMQP10-2.5.2-1", "an end in answer to ours", ch.ended)
}

// attach attaches a new link. With shared-names, the nth in one direction has the name of the nth in the other.
func (c *historyClient) attach(ch *channel, role wire.Role, changes ...func(*wire.Attach)) *link {
	c.attached[index(role)]++
	if c.manners.Has("shared-names") {
		changes = append(changes, named(c.s.Name("n"+strconv.Itoa(c.attached[index(role)]))))
	}
	return ch.sendAttach(role, changes...)
}

// venture waits for the answer to an attach that a broker may refuse, and makes the history na if it does.
func (l *link) venture(what string) {
	l.channel.try(l.answered)
	if !l.granted() {
		l.peer.excuse()
		l.s.NA("the broker does not take %s: %s", what, l.peer.reaction())
	}
}

// askForEchoes asks for the state of each session, or of each link. The monitor judges most of what comes.
func (c *historyClient) askForEchoes(ofSessions bool) {
	if ofSessions {
		for _, ch := range c.sessions {
			c.echo(ch, ch.SessionFlow, func(p wire.Packet) bool { return ch.begun() && ch.isFlow(p) })
		}
		return
	}
	for _, r := range c.consuming() {
		c.echo(r.channel, func() *wire.Flow { return r.Flow(r.Credit()) }, r.isFlow)
	}
	for _, l := range c.sending {
		c.echo(l.channel, func() *wire.Flow {
			f := l.Flow(l.Credit())
			f.Available = wire.Some[uint32](0)
			return f
		}, l.isFlow)
	}
}

// echo asks for the broker's state, and waits for a flow that has counted our transfers.
// One that has not may have been on its way already, so it asks a few times before it holds that against the broker.
func (c *historyClient) echo(ch *channel, state func() *wire.Flow, answers func(wire.Packet) bool) {
	const tries = 3
	next := ch.SessionFlow().NextOutgoingID
	var answer *wire.Flow
	current := func() bool { return answer != nil && int32(answer.NextIncomingID.Or(next)-next) >= 0 }
	c.listener = func(p wire.Packet) {
		if answers(p) && !current() {
			answer = p.Body.(*wire.Flow)
		}
	}
	for try := 0; try < tries && !current(); try++ {
		answer = nil
		f := state()
		f.Echo = true
		ch.Send(f)
		ch.owe("AMQP10-2.7.4-10", "a flow in answer to ours, which asks for an echo", func() bool { return answer != nil })
	}
	ch.owe("AMQP10-2.5.6-3", fmt.Sprint("a flow whose next-incoming-id has reached ", next), current)
	c.listener = nil
	if answer.Echo {
		c.s.breach("AMQP10-2.7.4-11", "a flow without echo", "it asks for an echo in turn")
	}
}

// awaitSettlements waits until the broker has settled all that it must, as an outcome is in doubt until then.
func (c *historyClient) awaitSettlements() {
	settled := func(deliveries *[]*delivery) func() bool {
		return func() bool {
			*deliveries = slices.DeleteFunc(*deliveries, func(d *delivery) bool { return d.Settled() || d.link.over() })
			return len(*deliveries) == 0
		}
	}
	if len(c.unsettled) > 0 {
		c.ch.owe("AMQP10-2.7.5-9", "a disposition that settles, in mode first", settled(&c.unsettled))
	}
	if len(c.reported) > 0 && !c.ch.try(settled(&c.reported)) {
		c.s.NA("the broker has not settled an outcome of ours, in mode second")
	}
}

func (c *historyClient) Disconnect(done func()) {
	p, closing := c.peer, c.step.Text("closing")
	if closing == "links-first" {
		c.closeLinks()
	}
	c.left = true
	for c.manners.Has("ends-session") && len(c.sessions) > 0 {
		c.endSession(c.sessions[0])
	}
	rule := "AMQP10-2.4.3-1"
	var cause *wire.Error
	switch closing {
	case "with-error":
		cause = &wire.Error{Condition: wire.InternalError, Description: "a drill"}
	case "other-channel":
		rule = "AMQP10-2.4.3-4"
		p.apply(recoding(is[*wire.Close], func(packet wire.Packet) []byte {
			packet.Channel = c.highChannel()
			return packet.Bytes()
		}))
	}
	p.conn.Close(cause)
	answered := func() bool { return p.conn.RemoteClose() != nil }
	c.when(answered, func() {
		p.Close()
		done()
	})
	if closing != "" {
		p.owe(rule, "a close in answer to ours", answered)
	}
	if closing == "other-channel" && p.closedWith() != nil {
		c.s.breach(rule, "a close without an error", "%s", p.reaction())
	}
}

// closeLinks closes each link, and holds that the broker does too. A detach with an error may have crossed ours.
func (c *historyClient) closeLinks() {
	links := slices.Clone(c.sending)
	for _, r := range c.consuming() {
		r.closed = true
		links = append(links, r.link)
	}
	for _, l := range links {
		l.Detach(true, nil)
	}
	for _, l := range links {
		l.owe("AMQP10-2.6.6-1", "a detach in answer to ours", l.detached)
		if answer := l.RemoteDetach(); !answer.Closed && answer.Error == nil {
			c.s.breach("AMQP10-2.6.6-1", "a detach with closed set", "a detach without it")
		}
	}
}

func (c *historyClient) Socket() *netem.Conn { return c.peer.Conn }

// Trouble makes the history na if the broker has made use of a freedom that leaves nothing to account for.
func (c *historyClient) Trouble() string {
	if c.refusal != "" {
		c.s.NA("the broker %s, as it may", c.refusal)
	}
	troubled := slices.ContainsFunc(c.sessions, func(ch *channel) bool { return ch.over() }) || slices.ContainsFunc(c.sending, (*link).detached)
	for _, r := range c.receivers {
		if r.consumer != nil && r.answered() && r.source().DistributionMode == wire.Copy {
			c.s.NA("the source copies messages")
		}
		if r.closed && r.detached() && !r.RemoteDetach().Closed {
			c.s.NA("the target does not confirm that the link is closed")
		}
		troubled = troubled || r.detached() && !r.closed
	}
	if !troubled {
		return ""
	}
	c.peer.excuse()
	return c.peer.reaction()
}
