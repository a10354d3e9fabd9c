package disrupt

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/reports"
)

// timelineSteps is how many values a timeline has, unless the run is very short.
const timelineSteps = 200

// accounts say what became of one lane's messages in each round.
type accounts map[*round]simulation.Account

func (m message) lost() bool { return m.answer == acknowledged && !m.came && m.round.drained }

func (m message) account() (a simulation.Account) {
	switch {
	case m.answer == refused:
		a.Refused = 1
	case m.answer == unknown && m.came:
		a.Unknown, a.UnknownDelivered = 1, 1
	case m.answer == unknown:
		a.Unknown = 1
	case m.lost():
		a.Acknowledged, a.Lost = 1, 1
	case !m.came:
		a.Acknowledged, a.Undrained = 1, 1
	case m.overtaken:
		a.Acknowledged, a.Reordered = 1, 1
	default:
		a.Acknowledged = 1
	}
	return a
}

func (l *lane) accounts() accounts {
	all := accounts{}
	for r, strays := range l.strays {
		all[r] = *strays
	}
	for _, m := range l.messages {
		a := all[m.round]
		a.Add(m.account())
		all[m.round] = a
	}
	return all
}

// account puts the figures in the report, and a finding for each way in which the claim is broken.
func (c *campaign) account() {
	d := &simulation.Durability{Nodes: len(c.nodes), Queues: len(c.lanes)}
	byLane := map[*lane]accounts{}
	for _, t := range c.targets {
		total := simulation.Account{Suite: t.Suite.Name}
		lanes := slices.DeleteFunc(slices.Clone(c.lanes), func(l *lane) bool { return l.target != t })
		for _, l := range lanes {
			byLane[l] = l.accounts()
			for r, a := range byLane[l] {
				total.Add(a)
				r.Account.Add(a)
			}
		}
		d.Accounts = append(d.Accounts, total)
		for _, b := range c.breaches() {
			for _, kind := range append([]shell.Disruption{""}, c.kinds...) {
				c.judge(b, kind, lanes, byLane)
			}
		}
	}
	for _, r := range c.rounds {
		d.Rounds = append(d.Rounds, r.Round)
	}
	for _, kind := range c.claim.Survives {
		d.Survives = append(d.Survives, string(kind))
		if !slices.Contains(c.kinds, kind) {
			c.report.Notes = append(c.report.Notes, fmt.Sprintf("the claim about %s was not tried, as --disrupt does not list that", kind))
		}
	}
	if len(d.Survives) == 0 {
		c.report.Notes = append(c.report.Notes, "no loss fails the gate, as the profile has no durability.survives")
	}
	c.drawTimelines(d)
	c.report.Durability = d
}

func (c *campaign) drawTimelines(d *simulation.Durability) {
	const grain = 100 * time.Millisecond // a multiple of the senders' pace, which would otherwise show as a ripple
	step := (c.loop.Now() / timelineSteps).Truncate(grain) + grain
	steps := c.loop.Now()/step + 1
	d.StepSeconds = step.Seconds()
	d.AcknowledgedBy, d.DeliveredBy, d.LostBy = make([]int64, steps), make([]int64, steps), make([]int64, steps)
	for _, l := range c.lanes {
		for _, m := range l.messages {
			a := m.account()
			d.AcknowledgedBy[m.sent/step] += a.Acknowledged
			d.LostBy[m.sent/step] += a.Lost
			if m.came {
				d.DeliveredBy[m.arrived/step]++
			}
		}
	}
}

// breach is a way to break the claim.
type breach struct {
	name   string
	impact reports.Impact
	// promise completes "every acknowledged message", and seen has a place for a count.
	promise, seen string
	count         func(simulation.Account) int64
	// shows picks the messages that it is about, if it is about any that were sent.
	shows func(message) bool
}

func (c *campaign) breaches() []breach {
	all := []breach{
		{"lost", reports.Loss, "is delivered", "%s never came", func(a simulation.Account) int64 { return a.Lost }, message.lost},
		{"unexpected", reports.Corruption, "comes as it was sent, and nothing else comes", "%s came that nobody had sent to that queue",
			func(a simulation.Account) int64 { return a.Unexpected }, nil},
	}
	if c.claim.Ordered {
		all = append(all, breach{"reordered", reports.Corruption, "comes in the order of sending", "%s came after a later one",
			func(a simulation.Account) int64 { return a.Reordered }, func(m message) bool { return m.account().Reordered > 0 }})
	}
	if c.claim.ExactlyOnce {
		all = append(all, breach{"duplicated", reports.Corruption, "comes only once", "%s came again",
			func(a simulation.Account) int64 { return a.Duplicated }, nil})
	}
	return all
}

// judge adds a finding if one suite's lanes show a breach in the claimed rounds of one kind.
func (c *campaign) judge(b breach, kind shell.Disruption, lanes []*lane, byLane map[*lane]accounts) {
	var total simulation.Account
	var played, broken int
	var story []results.Line
	for _, r := range c.rounds {
		if r.kind != kind || !r.Claimed {
			continue
		}
		before := b.count(total)
		for _, l := range lanes {
			total.Add(byLane[l][r])
			if story == nil && b.count(total) > 0 {
				story = l.story(r, b)
			}
		}
		played++
		if b.count(total) > before {
			broken++
		}
	}
	if broken == 0 {
		return
	}
	f := results.Finding{
		Suite: lanes[0].suite(), Level: reports.Must, Impact: b.impact, Side: codec.Server.String(), Transcript: story,
		Kind:       b.name + "-undisrupted",
		Acceptable: "every acknowledged message " + b.promise + ", as the profile claims",
		Seen:       fmt.Sprintf(b.seen+", of %d that were acknowledged", words.Count(int(b.count(total)), "message"), total.Acknowledged),
	}
	if kind == "" {
		f.Seen = "with no disruption, " + f.Seen
	} else {
		f.Kind, f.Seen = b.name+"-after-"+string(kind), fmt.Sprintf("after %d of %s, %s", broken, words.Count(played, string(kind)), f.Seen)
	}
	c.report.Findings = append(c.report.Findings, f)
}

// story tells what happened to a lane in a round, and which of its messages show a breach.
func (l *lane) story(r *round, b breach) (lines []results.Line) {
	const mostEvents, mostRuns = 40, 5
	var events []event
	for _, e := range r.log {
		if e.lane == nil || e.lane == l && len(events) < mostEvents {
			events = append(events, e)
		}
	}
	shows := func(i int) bool {
		return b.shows != nil && i < len(l.messages) && l.messages[i].round == r && b.shows(l.messages[i])
	}
	for i, runs := 0, 0; i < len(l.messages) && runs < mostRuns; i++ {
		if !shows(i) {
			continue
		}
		first := i
		for shows(i + 1) {
			i++
		}
		text := fmt.Sprintf("%s in %s: %s, sent from %.2fs to %.2fs",
			b.name, l.name, words.Count(i-first+1, "acknowledged message"), l.messages[first].sent.Seconds(), l.messages[i].sent.Seconds())
		events = append(events, event{r.log[len(r.log)-1].at, l, text})
		runs++
	}
	for _, e := range events {
		text := strings.ToValidUTF8(l.target.Secrets.Scrub(e.text), "")
		lines = append(lines, results.Line{AtMS: float64(e.at.Microseconds()) / 1000, Kind: results.LineNote, Text: text})
	}
	return lines
}
