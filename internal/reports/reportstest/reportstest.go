// Package reportstest makes reports for tests of what renders and reads them.
package reportstest

import (
	"fmt"
	"io"
	"path"
	"path/filepath"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// Hostile is text that would do harm if any form of a report took it for markup.
const Hostile = "</script></pre><img src=x onerror=\"document.title='owned'\"><!--]]>&amp; `` ``` | @all [x](http://a.invalid)\n" +
	"::error::x\r\x1b[2J\x00\xff\u202e\ufffe{{.}}"

// Run returns the report of a run of n specs. Of each 20, the first fails, the
// second warns, the third is skipped, the fourth does not apply and the rest pass.
func Run(n int) *results.Report {
	const url = "mqtt://127.0.0.1:1883"
	r := &results.Report{
		Format: 1, Seed: 7, Tool: "1.0.0", Command: "run", DurationMS: 9300,
		Started: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC), Product: results.Product{Name: "Example Broker", Version: "2.1"},
		Targets: []results.Target{{URL: url, Suite: "mqtt311", Standard: "MQTT 3.1.1", Side: "server", Facts: map[string]string{"maximum QoS": "2"}}},
		Stats:   results.Stats{Cases: n, Seconds: 9.3},
	}
	for i := range n {
		id, section := fmt.Sprintf("MQTT-3.%d.1-%d", i/10+1, i%10+1), fmt.Sprintf("3.%d", i/10+1)
		s := results.Spec{
			ID: fmt.Sprintf("mqtt311/qos2/case-%d", i), Suite: "mqtt311", Target: url, Side: "server", Section: section + " Delivery",
			Title: fmt.Sprintf("delivers once when PUBLISH no. %d is resent", i), Level: reports.Must, Verdict: reports.Pass,
			Requirements: []string{id}, DurationMS: 41, Transcript: transcript(),
		}
		switch i % 20 {
		case 0:
			Break(&s, reports.Must)
			s.Cases = []string{fmt.Sprintf("TD_%02d", i/20+1)}
		case 1:
			s.Level = reports.Should
			Break(&s, reports.Should)
			s.Plots = []reports.Plot{{Title: "Gaps between retransmissions", Marks: []reports.Mark{
				{Label: "1st", Measured: 2.4, Earliest: 2, Latest: 3},
				{Label: "2nd", Measured: 4.8, Earliest: 4, Latest: 6},
				{Label: "3rd", Measured: 4.8, Earliest: 8, Latest: 12},
			}}}
		case 2:
			s.Verdict, s.Message, s.Transcript = reports.Skip, "needs hooks.restart in the profile", nil
		case 3:
			s.Verdict, s.Message, s.Transcript = reports.NA, "the broker grants at most QoS 1", nil
		}
		r.Specs = append(r.Specs, s)
		r.Requirements = append(r.Requirements, reports.Requirement{
			Suite: "mqtt311", ID: id, Level: s.Level, Verdict: s.Verdict, Section: section + ".1", Binds: "server",
			Summary: "A repeated QoS 2 PUBLISH is acknowledged again and not delivered again.",
		})
	}
	r.Requirements = append(r.Requirements, reports.Requirement{
		Suite: "mqtt311", ID: "MQTT-7.0.0-1", Level: reports.Must, Verdict: reports.Untested, Section: "7", Binds: "both",
		Summary: "No extension is needed to interoperate.", Unobservable: "it is about every possible peer",
	})
	r.Conclude()
	return r
}

// Break makes a spec of [Run] break its requirement.
func Break(s *results.Spec, level reports.Level) {
	s.Verdict, s.Message = level.Broken(), `the subscriber received "once" twice`
	s.Failures = []reports.Failure{{Requirement: s.Requirements[0], Level: level, Impact: reports.Corruption, Acceptable: "one copy of the message", Seen: s.Message}}
	s.Transcript = append(transcript(), results.Line{
		AtMS: 40, Kind: results.LinePacket, Flow: 1, Label: "subscriber", From: "server",
		Text: `PUBLISH qos=2 id=2 topic="t" payload="once"`, Hex: "340900017400026f6e6365",
	})
	s.Capture, s.Rerun = "captures/"+s.ID+".pcapng", "mqdrill run "+s.Target+" --only "+s.ID
}

func transcript() []results.Line {
	var lines []results.Line
	add := func(kind results.LineKind, flow int, from, text string) {
		label := []string{"", "subscriber", "publisher", "publisher"}[flow]
		lines = append(lines, results.Line{AtMS: 1.5 * float64(len(lines)), Kind: kind, Flow: flow, Label: label, From: from, Text: text})
	}
	for flow := 1; flow <= 3; flow++ {
		add(results.LineOpen, flow, "client", "opens TCP")
		add(results.LinePacket, flow, "client", `CONNECT client="drill1" keep-alive=60`)
		add(results.LinePacket, flow, "server", "CONNACK accepted")
		if flow == 1 {
			add(results.LinePacket, flow, "client", `SUBSCRIBE id=1 "t" qos=2`)
			add(results.LinePacket, flow, "server", "SUBACK id=1 granted=2")
			continue
		}
		add(results.LinePacket, flow, "client", `PUBLISH qos=2 id=1 topic="t" payload="once"`)
		if flow == 2 {
			add(results.LineFault, flow, "server", "cut before PUBREC")
			add(results.LineClose, flow, "client", "resets")
			add(results.LinePacket, 1, "server", `PUBLISH qos=2 id=1 topic="t" payload="once"`)
			add(results.LineNote, 0, "", "the publisher resumes its session")
		}
	}
	return lines
}

// Check returns the report of a capture with one flow and one finding.
func Check() *results.Report {
	lines := []results.Line{
		{Kind: results.LinePacket, Flow: 1, From: "client", Text: "PINGREQ flags=1", Hex: "c100", Frame: 12, Breaks: []string{"MQTT-3.1.1-1"}},
		{AtMS: 3, Kind: results.LinePacket, Flow: 1, From: "server", Text: "PINGRESP", Hex: "d000", Frame: 13},
	}
	r := Run(1)
	r.Command, r.Specs, r.Product, r.Stats.Cases = "check", nil, results.Product{}, 2
	r.Targets[0].URL, r.Targets[0].Side = "field.pcap", ""
	r.Flows = []results.Flow{{Suite: "mqtt311", Client: "10.0.0.7:50122", Server: "10.0.0.1:1883", Packets: 2, Transcript: lines}}
	r.Findings = []results.Finding{{
		Suite: "mqtt311", Requirement: "MQTT-3.1.1-1", Level: reports.Must, Side: "client", Frame: 12,
		Kind: "violation", Impact: reports.Interop, Acceptable: "flags of 0", Seen: "flags of 1", Flow: 1,
	}}
	r.Conclude()
	return r
}

// Poisoned returns a report with [Hostile] in every field that holds free text.
func Poisoned() *results.Report {
	const h = Hostile
	all := []string{h}
	lines := []results.Line{{Kind: results.LinePacket, Flow: 1, Label: h, From: "server", Text: h, Hex: h, Breaks: all}}
	return &results.Report{
		Format: 1, Result: results.Nonconformant, Tool: h, Command: h, Net: h, Product: results.Product{Name: h, Version: h},
		Targets:  []results.Target{{URL: h, Suite: h, Standard: h, Side: h, Params: map[string]string{h: h}, Facts: map[string]string{h: h}, Unspoken: h}},
		Problems: all, Unmet: all, Missing: all, Notes: all, Stale: all, Unjudged: all,
		Specs: []results.Spec{{
			ID: h, Suite: h, Target: h, Side: h, Section: h, Title: h, Level: reports.Must, Verdict: reports.Fail, Requirements: all, Message: h,
			Cases: all, Notes: all, Transcript: lines, Capture: "javascript:alert(1)", Rerun: h,
			Failures:  []reports.Failure{{Requirement: h, Level: reports.Must, Acceptable: h, Seen: h}},
			InPassing: []reports.Failure{{Requirement: h, Level: reports.Must, Acceptable: h, Seen: h, InPassing: true}},
			Features:  map[string]bool{h: true}, Untried: all,
			Plots:    []reports.Plot{{Title: h, Marks: []reports.Mark{{Label: h}}}},
			Attempts: []results.Attempt{{Verdict: reports.Inconclusive, Message: h, Transcript: lines}},
		}},
		Requirements: []reports.Requirement{{Suite: h, ID: h, Level: reports.Must, Verdict: reports.Fail, Section: h, Binds: h, Summary: h, Unobservable: h}},
		Flows:        []results.Flow{{Suite: h, Client: h, Server: h, Notes: all, Transcript: lines}},
		Findings:     []results.Finding{{Suite: h, Requirement: h, Level: reports.Must, Side: h, Kind: h, Acceptable: h, Seen: h, Flow: 1, Known: h, File: h, Rerun: h}},
	}
}

// Compared sets reports side by side in a folder, as if they had been read from a.json, b.json and so on.
func Compared(dir string, releases bool, all ...*results.Report) forms.Comparison {
	c := forms.Comparison{Reports: all, Releases: releases, Dir: dir}
	for i := range all {
		c.Paths = append(c.Paths, fmt.Sprintf("%c.json", 'a'+i))
	}
	c.WriteLinked = func(dir, name string, write func(io.Writer) error) (string, error) {
		name = path.Base(name)
		return name, results.WriteFile(filepath.Join(dir, name), write)
	}
	return c
}
