// Package audit judges traffic that no spec provoked: the flows of a capture,
// and those of its replay.
package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/witness"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// What a report holds at most, however much traffic there is. The rest is judged and counted.
const (
	// MaxListed is how many flows are listed, besides those with a finding.
	MaxListed = 1000
	// MaxRepeats is on how many flows one side's breach of one requirement is shown.
	MaxRepeats = 5
)

// Reading is a suite, with the wire format that it has on a flow's transport.
type Reading struct {
	Suite  *specs.Suite
	Format codec.Format
}

// Ledger runs the monitors over any number of flows, in bounded memory, and keeps what a report needs.
type Ledger struct {
	// Profile gives the monitors their settings.
	Profile *profiles.Profile
	// Prepare, if set, adjusts each watch before its first event.
	Prepare func(*specs.Watch)
	// Found, if set, is told of each finding at once.
	Found func(results.Finding)
	// Secrets are masked wherever they occur, besides those that the codecs know of.
	Secrets traces.Secrets
	// Witness serves the rules that span flows. Set its Claimed and OneServer.
	Witness witness.Record

	scratch    []byte
	suspicions []suspicion
	speaker    *juror // of the event at hand
	watches    map[watchKey]*specs.Watch
	caught     []specs.Violation // by the event at hand
	recent     recent
	listed     []*Account
	findings   []results.Finding
	shown      map[breach][]int // indexes into findings

	flows, packets, incomplete int
}

type watchKey struct {
	suite *specs.Suite
	// tentative is set for the watch over flows that may be of another version. It passes no requirement.
	tentative bool
}

type breach struct{ suite, requirement, side string }

// Account is one flow in a ledger.
type Account struct {
	ledger   *Ledger
	flow     *netem.Flow
	readings []Reading
	// panels judge the flow. The watches of one panel are versions, of which only one is right.
	panels [][]juror
	opened netem.Event
	// secrets are the ledger's, and those that the flow has shown.
	secrets traces.Secrets

	number           int // in the report, from 1; 0 if it is not listed
	events           int
	packets, gaps    int
	repeats          int
	firstGap, cutOff string
	head             []results.Line
}

type juror struct {
	account    *Account
	reading    Reading
	watch      *specs.Watch
	objections int
}

// Open starts the account of a flow. Several readings are versions that the traffic does not tell apart.
func (l *Ledger) Open(flow *netem.Flow, readings ...Reading) *Account {
	a := &Account{ledger: l, flow: flow, readings: readings, secrets: l.Secrets}
	if a.midstream() {
		l.Witness.Lack("a flow starts before the capture")
	}
	if l.flows++; l.flows <= MaxListed {
		a.list()
	}
	return a
}

func (a *Account) list() {
	if l := a.ledger; a.number == 0 {
		l.listed = append(l.listed, a)
		a.number = len(l.listed)
	}
}

// Observe judges the flow's next event.
func (a *Account) Observe(e *netem.Event) {
	l := a.ledger
	l.Witness.Latest = max(l.Witness.Latest, e.At)
	switch e.Kind {
	case netem.Packet:
		a.packets++
		l.packets++
	case netem.Gap:
		if a.gaps++; a.gaps == 1 {
			a.firstGap = fmt.Sprintf("the %s's, at frame %d: %s", e.From, e.Frame, e.Note)
			l.Witness.Lack("a flow has a gap")
		}
	case netem.Fragment:
		a.cutOff = e.From.String()
	case netem.Ended:
		if a.gaps > 0 || a.cutOff != "" || a.midstream() {
			l.incomplete++
		}
	default:
	}
	if e.Kind == netem.Opened || a.events < loginEvents && len(e.Data) > recentBytes {
		a.learn(e)
	}
	a.remember(e)
	if e.Kind == netem.Opened {
		a.opened = *e
		return
	}
	if a.panels == nil {
		a.convene(e)
	}
	for _, panel := range a.panels {
		a.judge(panel, e)
	}
	if e.Kind == netem.Ended {
		a.panels = nil
	}
}

// midstream is never worth a remark for datagrams, whose start no capture shows.
func (a *Account) midstream() bool { return a.flow.Midstream && a.flow.Transport != netem.UDP }

// convene picks the watches, once the first packet can show which carrier the suite rides on.
func (a *Account) convene(first *netem.Event) {
	var carriers []Reading
	best := codec.Foreign
	for _, name := range a.readings[0].Suite.Carriers {
		suite, err := protocols.Lookup(name)
		if err != nil {
			continue
		}
		if c := suite.Format.Recognise(first.From, first.Data); c > best {
			best, carriers = c, []Reading{{suite, suite.Format}}
		} else if c == best {
			carriers = append(carriers, Reading{suite, suite.Format})
		}
	}
	for _, readings := range [][]Reading{a.readings, carriers} {
		var panel []juror
		for _, r := range readings {
			watch := a.ledger.watch(watchKey{r.Suite, len(readings) > 1})
			watch.Observe(&a.opened)
			panel = append(panel, juror{account: a, reading: r, watch: watch})
		}
		if panel != nil {
			a.panels = append(a.panels, panel)
		}
	}
}

func (l *Ledger) watch(key watchKey) *specs.Watch {
	w := l.watches[key]
	if w == nil {
		w = specs.NewWatch(key.suite, l.Profile.Values(key.suite.Settings), func(v specs.Violation) { l.caught = append(l.caught, v) })
		l.swearIn(w)
		if l.Prepare != nil {
			l.Prepare(w)
		}
		if l.watches == nil {
			l.watches, l.shown = map[watchKey]*specs.Watch{}, map[breach][]int{}
		}
		l.watches[key] = w
	}
	return w
}

// judge blames a side only if every version objects, and then in the words of the version that has fitted best.
func (a *Account) judge(panel []juror, e *netem.Event) {
	l := a.ledger
	var verdict []specs.Violation
	var speaker *juror
	unanimous := true
	for i := range panel {
		j := &panel[i]
		l.caught, l.speaker = nil, j
		if j.watch.Observe(e); len(l.caught) == 0 {
			unanimous = false
		} else if j.objections++; speaker == nil || j.objections < speaker.objections {
			speaker, verdict = j, l.caught
		}
	}
	if unanimous {
		for _, v := range verdict {
			a.charge(speaker.reading.Suite, v, e)
		}
	}
}

func (a *Account) charge(suite *specs.Suite, v specs.Violation, e *netem.Event) {
	l := a.ledger
	if v.Flow != a.flow { // a monitor may conclude something about one flow from another
		if i := slices.IndexFunc(l.listed, func(other *Account) bool { return other.flow == v.Flow }); i >= 0 {
			a, e = l.listed[i], nil
		}
	}
	key := breach{suite.Name, v.Requirement, v.Side.String()}
	shown := l.shown[key]
	i := slices.IndexFunc(shown, func(i int) bool { return l.findings[i].Flow == a.number })
	if i < 0 && len(shown) == MaxRepeats {
		i = MaxRepeats - 1
	}
	if i >= 0 {
		l.findings[shown[i]].Count = max(l.findings[shown[i]].Count, 1) + 1
		return
	}
	transcript := a.leadUp(e, v)
	seen := a.secrets.Scrub(v.Seen)
	if v.Unenforced {
		seen = "did not enforce it: " + seen
	}
	l.shown[key] = append(shown, len(l.findings))
	a.Add(results.Finding{
		Suite: suite.Name, Requirement: v.Requirement, Level: v.Level, Impact: v.Impact, Side: key.side, Frame: v.Frame, Kind: "violation",
		Acceptable: a.secrets.Scrub(v.Acceptable), Seen: seen, Transcript: transcript,
	})
}

// Add records a finding on the flow.
func (a *Account) Add(f results.Finding) {
	a.list()
	f.Flow = a.number
	a.ledger.findings = append(a.ledger.findings, f)
	if a.ledger.Found != nil {
		a.ledger.Found(f)
	}
}

// Fill puts the flows, the findings and each suite's catalogue into a report, and returns the suites that were met.
func (l *Ledger) Fill(r *results.Report) []*specs.Suite {
	verdicts := map[*specs.Suite]map[string]reports.Verdict{}
	for key, w := range l.watches {
		if !key.tentative {
			verdicts[key.suite] = w.Verdicts()
		}
	}
	for _, a := range l.listed {
		r.Flows = append(r.Flows, a.report())
		if suite := a.readings[0].Suite; verdicts[suite] == nil {
			verdicts[suite] = map[string]reports.Verdict{}
		}
	}
	for _, f := range l.findings {
		if suite, err := protocols.Lookup(f.Suite); err == nil && f.Requirement != "" {
			if verdicts[suite] == nil {
				verdicts[suite] = map[string]reports.Verdict{}
			}
			verdicts[suite][f.Requirement] = verdicts[suite][f.Requirement].Combine(f.Level.Broken())
		}
	}
	suites := slices.SortedFunc(maps.Keys(verdicts), func(a, b *specs.Suite) int { return cmp.Compare(a.Name, b.Name) })
	for _, suite := range suites {
		r.Requirements = append(r.Requirements, evidence.Requirements(suite, verdicts[suite])...)
	}
	r.Findings = append(r.Findings, l.findings...)
	slices.SortStableFunc(r.Findings, func(a, b results.Finding) int { return cmp.Compare(a.Frame, b.Frame) })
	r.Stats.Cases += l.packets
	if l.flows > len(l.listed) {
		r.Notes = append(r.Notes, fmt.Sprintf("all %d flows were judged; the first %d are listed, and others where they show a finding", l.flows, MaxListed))
	}
	r.Notes = append(r.Notes, l.unproven()...)
	if l.incomplete > 0 {
		r.Notes = append(r.Notes, words.Count(l.incomplete, "flow")+" started before the capture, had gaps or ended within a packet; what was not seen was not judged")
	}
	return suites
}

func (a *Account) report() results.Flow {
	f := results.Flow{
		Suite: a.readings[0].Suite.Name, Client: a.flow.Client.String(), Server: a.flow.Server.String(), Packets: a.packets, Transcript: a.head,
	}
	note := func(when bool, format string, args ...any) {
		if when {
			f.Notes = append(f.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(a.flow.Secure && a.flow.Transport != netem.UDP, "within TLS")
	note(a.flow.Secure && a.flow.Transport == netem.UDP, "within DTLS")
	note(a.flow.Transport == netem.WebSocket, "within a WebSocket")
	note(a.midstream(), "it starts before the capture")
	note(len(a.readings) > 1, "the capture does not show its version, so only what breaks every version is reported; --as %d=SUITE settles it", a.flow.Server.Port())
	note(a.repeats > 0, "%s captured twice, and judged once", words.Count(a.repeats, "packet"))
	note(a.gaps > 0, "%s; the first is %s", words.Count(a.gaps, "gap"), a.firstGap)
	note(a.cutOff != "", "it ends within a packet of the %s", a.cutOff)
	if rest := a.events - len(a.head); rest > 0 && len(a.head) > 0 {
		f.Transcript = append(f.Transcript, results.Line{AtMS: a.head[len(a.head)-1].AtMS, Kind: results.LineNote, Text: words.Count(rest, "event") + " left out"})
	}
	return f
}
