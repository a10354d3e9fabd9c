package reports

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// tally counts verdicts.
type tally map[Verdict]int

// share is one verdict's part of a tally.
type share struct {
	Verdict Verdict
	N       int
}

// Shares lists the verdicts that occurred, in the order in which people read them.
func (t tally) Shares() []share {
	var out []share
	for _, v := range []Verdict{Pass, Fail, Warn, Error, Inconclusive, Skip, NA, Untested} {
		if t[v] > 0 {
			out = append(out, share{v, t[v]})
		}
	}
	return out
}

// Total counts every verdict.
func (t tally) Total() int {
	total := 0
	for _, n := range t {
		total += n
	}
	return total
}

// Judged counts the verdicts that say how the target behaved.
func (t tally) Judged() int { return t[Pass] + t[Warn] + t[Fail] }

func (t tally) String() string {
	var parts []string
	for _, s := range t.Shares() {
		parts = append(parts, fmt.Sprintf("%d %s", s.N, s.Verdict))
	}
	return strings.Join(parts, ", ")
}

func (r *Report) specTally() tally {
	t := tally{}
	for _, s := range r.Specs {
		t[s.Verdict]++
	}
	return t
}

// coverage is how much of a suite's catalogue, or of one section of it, was judged.
type coverage struct {
	Name         string
	Standard     string
	Tally        tally
	Requirements []Requirement
}

// coverBy groups requirements under a name, in the order in which the names first occur.
func coverBy(requirements []Requirement, name func(Requirement) string) []coverage {
	var out []coverage
	index := map[string]int{}
	for _, q := range requirements {
		n := name(q)
		i, ok := index[n]
		if !ok {
			i, index[n] = len(out), len(out)
			out = append(out, coverage{Name: n, Tally: tally{}})
		}
		out[i].Tally[q.Verdict]++
		out[i].Requirements = append(out[i].Requirements, q)
	}
	return out
}

func (r *Report) coverage() []coverage {
	suites := coverBy(r.Requirements, func(q Requirement) string { return q.Suite })
	for i, s := range suites {
		if t := slices.IndexFunc(r.Targets, func(t Target) bool { return t.Suite == s.Name }); t >= 0 {
			suites[i].Standard = r.Targets[t].Standard
		}
	}
	return suites
}

// Sections splits a suite's coverage by the first two levels of the standard's sections.
func (c coverage) Sections() []coverage {
	return coverBy(c.Requirements, func(q Requirement) string {
		levels := strings.SplitN(q.Section, ".", 3)
		if len(levels) < 3 || !startsWithDigit(levels[2]) {
			return q.Section
		}
		return levels[0] + "." + levels[1]
	})
}

func startsWithDigit(s string) bool { return s != "" && '0' <= s[0] && s[0] <= '9' }

func (c coverage) String() string {
	return fmt.Sprintf("%d of %s judged: %s", c.Tally.Judged(), Count(c.Tally.Total(), "requirement"), c.Tally)
}

// Subject names what the report is about: the product, or else the targets.
func (r *Report) Subject() string {
	if name := strings.TrimSpace(r.Product.Name + " " + r.Product.Version); name != "" {
		return name
	}
	if s := r.Simulation; s != nil && s.Name != "" {
		return s.Name
	}
	var urls []string
	for _, t := range r.Targets {
		if t.URL != "" && !slices.Contains(urls, t.URL) {
			urls = append(urls, t.URL)
		}
	}
	if len(urls) > 3 {
		urls = append(urls[:2], strconv.Itoa(len(urls)-2)+" more")
	}
	return cmp.Or(strings.Join(urls, ", "), strings.TrimSpace("mqdrill "+r.Command))
}

// work says what was done, and in what time.
func (r *Report) work() string {
	if r.Simulation != nil {
		return r.Simulation.work(r)
	}
	took := " in " + duration(r.DurationMS)
	if len(r.Specs) > 0 {
		return Count(len(r.Specs), "spec") + took + ": " + r.specTally().String()
	}
	var done string
	switch r.Command {
	case "run":
		return "no spec ran"
	case "check", "replay", "proxy":
		done = Count(r.Stats.Cases, "packet")
	default:
		done = Count(r.Stats.Cases, "case")
	}
	return done + took + ": " + Count(len(r.Findings), "finding")
}

func duration(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d >= time.Second {
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}

// gate says in words what the exit code means.
func (r *Report) gate() string {
	switch r.ExitCode() {
	case ExitInterrupted:
		return "interrupted, so the gate does not pass"
	case ExitFailed:
		return "the gate fails"
	case ExitNoVerdict:
		return "no verdict, so the gate does not pass"
	}
	if r.tone() == Fail {
		return "the gate passes, as every failure is known"
	}
	return "the gate passes"
}

// remark is a list of sentences about the whole report.
type remark struct {
	Title string
	Items []string
	// Verdict is Fail or Error for what keeps the gate from passing.
	Verdict Verdict
}

func (r *Report) remarks() []remark {
	var unspoken []string
	for _, t := range r.Targets {
		if t.Unspoken != "" {
			unspoken = append(unspoken, fmt.Sprintf("%s at %s: %s", t.Suite, t.URL, t.Unspoken))
		}
	}
	return slices.DeleteFunc([]remark{
		{"Notes", r.Notes, ""},
		{"Not run", unspoken, ""},
		{"Problems", r.Problems, Error},
		{"Claimed by the profile, and lacking", r.Unmet, Fail},
		{"Listed as known failures, and no longer failing", r.Stale, Fail},
		{"Judged when the known failures were written, and no longer", r.Unjudged, Fail},
		{"What would complete the result", r.Missing, ""},
	}, func(m remark) bool { return len(m.Items) == 0 })
}
