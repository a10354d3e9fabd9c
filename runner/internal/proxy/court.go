package proxy

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/pcap"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/specs"
)

// maxCapture is how many bytes of packets a capture takes. Later ones are still judged.
const maxCapture = 256 << 20

// captureBuffer is how much of a capture is written at once.
const captureBuffer = 256 << 10

// court judges the two parties. Where the proxy changes the traffic, each is
// judged on its own leg, so that a fault of ours is charged to neither.
type court struct {
	*Proxy
	report  *results.Report
	secrets traces.Secrets
	benches []*bench // the client's leg, then the server's if that differs
}

// bench is the record of one leg of every flow.
type bench struct {
	audit.Ledger
	name     string
	file     *os.File
	buffer   *bufio.Writer
	capture  *pcap.Writer
	captured int
}

func newCourt(p *Proxy, report *results.Report) (*court, error) {
	near := p.Near[0]
	c := &court{Proxy: p, report: report, secrets: slices.Concat(near.Secrets, p.Far[0].Secrets)}
	names := []string{"proxy"}
	if p.impairs() {
		names = []string{"client", "server"}
	}
	for i, name := range names {
		b := &bench{name: name + ".pcapng"}
		b.Profile, b.Secrets, b.Found = near.Profile, c.secrets, c.announce
		b.Witness.Claimed, b.Witness.OneServer = p.Complete, true
		b.Prepare = func(w *specs.Watch) {
			for _, t := range slices.Concat(p.Near, p.Far) {
				if t.Suite == w.Suite {
					maps.Copy(w.Params, t.Params)
				}
			}
			w.Captured = true // the proxy knows no more of either party than a capture does
			w.Judges[codec.Side(i).Other()] = len(names) == 1
		}
		var err error
		if b.file, err = os.Create(filepath.Join(p.Dir, b.name)); err != nil {
			return nil, err
		}
		b.buffer = bufio.NewWriterSize(b.file, captureBuffer)
		b.capture = pcap.NewWriter(b.buffer, p.loop.Epoch(), "", near.Suite.PlainPort(near.Datagram()))
		c.benches = append(c.benches, b)
	}
	return c, nil
}

func (c *court) announce(f results.Finding) {
	fmt.Fprintln(c.Out, words.Printable(fmt.Sprintf("%s: the %s broke %s: %s", f.Level.Broken(), f.Side, f.Requirement, f.Seen)))
}

func (c *court) problem(err error) {
	if !slices.Contains(c.report.Problems, err.Error()) && len(c.report.Problems) < 10 {
		c.report.Problems = append(c.report.Problems, err.Error())
	}
}

// hear puts a new flow on record.
func (c *court) hear(id int, legs [2]*netem.Conn, fits []*specs.Target) {
	var readings []audit.Reading
	for _, t := range fits {
		readings = append(readings, audit.Reading{Suite: t.Suite, Format: t.Scheme.Format})
	}
	format := readings[0].Format
	var first *audit.Account
	for i, b := range c.benches {
		var account *audit.Account
		legs[i].Record(id, "", func(e *netem.Event) {
			if account == nil {
				account = b.Open(e.Flow, readings...)
			}
			if i == 0 {
				first = account
			} else if first != nil { // a fault may keep the login from the server's leg
				account.LearnFrom(first)
			}
			// The log shows each packet as its sender sent it.
			logged := c.Log && e.Kind != netem.Ended && (len(c.benches) == 1 || e.From == codec.Side(i) || e.Kind == netem.Injected)
			if b.captured += len(e.Data); logged || b.captured <= maxCapture || e.Kind == netem.Ended {
				shown := account.Redacted(e)
				if b.captured <= maxCapture || e.Kind == netem.Ended {
					b.capture.Add(&shown)
					e.Frame = b.capture.Frames()
				}
				if logged {
					fmt.Fprintln(c.Out, evidence.Line(format, &shown))
				}
			}
			account.Observe(e)
		})
	}
}

// hearHandshake captures a party's handshake, and logs what is done to it.
func (c *court) hearHandshake(party codec.Side, h *netem.Handshake) {
	b := c.benches[party]
	h.Capture = func(e *netem.Event) {
		if b.captured += len(e.Data); b.captured <= maxCapture || e.Kind == netem.Ended {
			c.secrets.Mask(e.Data)
			b.capture.Add(e)
		}
	}
	if c.Log {
		h.Note = func(text string) { fmt.Fprintf(c.Out, "in the %v's handshake, %s\n", party, text) }
	}
}

// close sums the benches up in the report.
func (c *court) close() (err error) {
	r := c.report
	for _, b := range c.benches {
		err = errors.Join(err, b.capture.Close(), b.buffer.Flush(), b.file.Close())
		var part results.Report
		for _, suite := range b.Fill(&part) {
			if !slices.ContainsFunc(r.Targets, func(t results.Target) bool { return t.Suite == suite.Name }) {
				r.Targets = append(r.Targets, results.Target{URL: c.Far[0].URL, Suite: suite.Name, Standard: suite.Standard})
			}
		}
		for _, f := range part.Findings {
			f.Flow, f.File = f.Flow+len(r.Flows), b.name
			r.Findings = append(r.Findings, f)
		}
		for _, f := range part.Flows {
			f.Notes = append(f.Notes, "captured in "+b.name)
			r.Flows = append(r.Flows, f)
		}
		for _, q := range part.Requirements {
			if i := slices.IndexFunc(r.Requirements, func(p reports.Requirement) bool { return p.Suite == q.Suite && p.ID == q.ID }); i >= 0 {
				r.Requirements[i].Verdict = r.Requirements[i].Verdict.Combine(q.Verdict)
			} else {
				r.Requirements = append(r.Requirements, q)
			}
		}
		r.Notes, r.Stats.Cases = append(r.Notes, part.Notes...), max(r.Stats.Cases, part.Stats.Cases)
		if b.captured > maxCapture {
			r.Notes = append(r.Notes, fmt.Sprintf("%s holds the first %d MiB; all of the traffic was judged", b.name, maxCapture>>20))
		}
	}
	return err
}
