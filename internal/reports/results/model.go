// Package results holds the result of a command, and the gate. report.json is
// the [Report] itself, and the package forms makes every other form from it.
package results

import (
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/reports"
)

// formatVersion is the version of report.json that this package writes.
const formatVersion = 1

// Report is everything that one command found.
type Report struct {
	Format     int              `json:"format"`
	Result     Result           `json:"result"`
	Seed       uint64           `json:"seed"`
	Tool       string           `json:"tool"`    // mqdrill's version
	Command    string           `json:"command"` // "run", "check", "fuzz" and so on
	Started    time.Time        `json:"started"`
	DurationMS int64            `json:"duration_ms"`
	Product    Product          `json:"product,omitzero"`
	Targets    []Target         `json:"targets"`
	Net        string           `json:"net,omitempty"`
	Strict     bool             `json:"strict,omitempty"`
	FailOn     []reports.Impact `json:"fail_on,omitempty"`  // the impacts that fail the gate, if not all
	Filtered   bool             `json:"filtered,omitempty"` // --only or --skip left specs out
	Shard      Shard            `json:"shard,omitzero"`

	// Interrupted is set when a signal ended the command early.
	Interrupted bool `json:"interrupted,omitempty"`
	// Problems say why there is no full verdict: the target was lost, say.
	Problems []string `json:"problems,omitempty"`
	// Unmet are the versions and features that the profile claims and the target lacks.
	Unmet []string `json:"unmet,omitempty"`
	// Missing is what would turn a partial result into a complete one.
	Missing []string `json:"missing,omitempty"`
	// Notes are remarks that change no verdict.
	Notes []string `json:"notes,omitempty"`
	// Stale are the lines of the known-failures file that matched no failure.
	Stale []string `json:"stale,omitempty"`
	// Unjudged is what the known-failures file records as judged, and this run did not judge.
	Unjudged []string `json:"no_longer_judged,omitempty"`

	Causes       []Cause               `json:"causes"`
	Specs        []Spec                `json:"specs"`
	Requirements []reports.Requirement `json:"requirements"`
	Flows        []Flow                `json:"flows"`
	Findings     []Finding             `json:"findings"`
	Stats        Stats                 `json:"stats"`
	// Simulation is set by sim and bench, whose Specs are their thresholds.
	Simulation *simulation.Simulation `json:"simulation,omitempty"`
	// Durability is set by explore --disrupt.
	Durability *simulation.Durability `json:"durability,omitempty"`
}

// Product names what was tested, as its profile does.
type Product struct {
	Name    string `json:"name,omitempty"`
	Version string `json:"version,omitempty"`
}

// Target is one suite at one address.
type Target struct {
	URL      string `json:"url"` // without credentials; "reference" for the built-in peers
	Suite    string `json:"suite"`
	Standard string `json:"standard"`
	Side     string `json:"side,omitempty"` // the side judged, "client" or "server"; "" for both
	// Params are the choices that the run was made under, such as the dialect.
	Params map[string]string `json:"params,omitempty"`
	// Facts are what the target said of itself.
	Facts map[string]string `json:"facts,omitempty"`
	// Unspoken says why the suite was not run: the target lacks this version.
	Unspoken string `json:"unspoken,omitempty"`
}

// Shard says which part of a split command a report holds.
type Shard struct {
	Index int `json:"index"` // from 1
	Count int `json:"count"`
	// Plan is a digest of the whole, unsplit work. Shards that differ in it do not belong together.
	Plan string `json:"plan"`
}

// Spec is the outcome of one spec.
type Spec struct {
	ID      string          `json:"id"`
	Suite   string          `json:"suite"`
	Target  string          `json:"target"` // the URL of one of the report's targets
	Side    string          `json:"side"`
	Section string          `json:"section"`
	Title   string          `json:"title"`
	Level   reports.Level   `json:"level"` // the strongest among the requirements that it cites
	Verdict reports.Verdict `json:"verdict"`
	Impact  reports.Impact  `json:"impact,omitempty"` // the worst among the failures that decide its verdict
	// Requirements are those that it cites, then any others that it failed by.
	Requirements []string `json:"requirements"`
	Message      string   `json:"message"`
	DurationMS   int64    `json:"duration_ms"`
	// Cases are the public test cases that it covers, such as "TD_COAP_CORE_01".
	Cases    []string          `json:"cases,omitempty"`
	Known    string            `json:"known,omitempty"` // why its failure is accepted
	Failures []reports.Failure `json:"failures,omitempty"`
	// InPassing are breaches of requirements that it does not cite, which are charged to other specs.
	InPassing []reports.Failure `json:"in_passing,omitempty"`
	// Answer is set if such a breach is charged to this spec, as no other failed by it.
	Answer *Answer        `json:"answer,omitempty"`
	Notes  []string       `json:"notes,omitempty"`
	Plots  []reports.Plot `json:"plots,omitempty"`
	// Steps are all that its body announced, also those that the transcript leaves out.
	Steps []string `json:"-"`
	// Features are the optional features that it found the target to have or to lack.
	Features map[string]bool `json:"features,omitempty"`
	// Untried are the URL schemes to which it is limited, if the target's is none of them.
	Untried []string `json:"untried,omitempty"`
	// Transcript is bounded: a long exchange keeps its start, its end and what surrounds a failure.
	Transcript []Line `json:"transcript,omitempty"`
	// Attempts are the earlier tries, if it was run again.
	Attempts []Attempt `json:"attempts,omitempty"`
	Capture  string    `json:"capture,omitempty"` // relative to report.json
	Rerun    string    `json:"rerun,omitempty"`   // the shell command that runs it alone
}

// Answer is how a spec's own question was answered.
type Answer struct {
	Verdict reports.Verdict `json:"verdict"`
	Message string          `json:"message"`
	Known   string          `json:"known,omitempty"`
}

// Attempt is an earlier try of a spec.
type Attempt struct {
	Verdict    reports.Verdict `json:"verdict"`
	Message    string          `json:"message"`
	Transcript []Line          `json:"transcript,omitempty"`
}

// LineKind is what a line of a transcript shows.
type LineKind string

// The kinds of line.
const (
	LineOpen   LineKind = "open"
	LinePacket LineKind = "packet"
	LineClose  LineKind = "close"
	LineFault  LineKind = "fault" // something that we did to the traffic from that side
	LineNote   LineKind = "note"  // a remark; it belongs to no side, and to no flow if Flow is 0
)

// Line is one event of a transcript.
type Line struct {
	AtMS   float64  `json:"at_ms"`
	Kind   LineKind `json:"kind"`
	Flow   int      `json:"flow,omitempty"`  // numbered from 1 within the transcript
	Label  string   `json:"label,omitempty"` // what the spec calls the flow, such as "subscriber"
	From   string   `json:"from,omitempty"`  // "client" or "server"
	Text   string   `json:"text"`
	Hex    string   `json:"hex,omitempty"`    // the packet's first bytes
	Frame  int      `json:"frame,omitempty"`  // in a capture, Wireshark's frame number
	Breaks []string `json:"breaks,omitempty"` // the requirements that it was found to break
}

// Flow is one connection, or one pair of datagram addresses.
type Flow struct {
	Suite      string   `json:"suite"`
	Client     string   `json:"client"`
	Server     string   `json:"server"`
	Packets    int      `json:"packets"`
	Notes      []string `json:"notes,omitempty"`
	Transcript []Line   `json:"transcript,omitempty"`
}

// Finding is a violation, crash, hang or difference that was found outside a spec.
type Finding struct {
	Suite       string         `json:"suite"`
	Requirement string         `json:"requirement"` // "" for a crash, a hang or a difference
	Level       reports.Level  `json:"level"`
	Impact      reports.Impact `json:"impact,omitempty"`
	Side        string         `json:"side"`
	Frame       int            `json:"frame"`
	Kind        string         `json:"kind"` // "violation", "crash", "hang" or "difference"
	Acceptable  string         `json:"acceptable,omitempty"`
	Seen        string         `json:"seen"`
	Flow        int            `json:"flow,omitempty"`  // the index in Flows, from 1
	Count       int            `json:"count,omitempty"` // how often it occurred, if more than once
	Known       string         `json:"known,omitempty"`
	File        string         `json:"file,omitempty"` // what `mqdrill replay` plays, relative to report.json
	Rerun       string         `json:"rerun,omitempty"`
	Transcript  []Line         `json:"transcript,omitempty"`
}

// Stats counts the work done.
type Stats struct {
	Cases   int     `json:"cases"` // specs, packets, fuzz cases or messages
	Seconds float64 `json:"seconds"`
}
