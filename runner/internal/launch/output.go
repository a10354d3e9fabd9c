package launch

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// What a transcript holds of a server's output: its first lines, its last, and the start of each.
const (
	firstLines, lastLines = 5, 15
	lineLength            = 300
)

var colour = regexp.MustCompile(`\x1b\[[0-9;]*m`)

// WithOutput returns a spec's transcript with what our servers printed from its start until a time, masked.
// If other specs ran beside it, that is only the lines that name its names or its connections.
func WithOutput(transcript []results.Line, o *specs.Outcome, alone bool, until time.Time) []results.Line {
	t := o.Target
	marks := []string{o.Prefix}
	for _, e := range o.Trace.Events {
		if e.Kind == netem.Opened && e.Flow.Client.IsValid() {
			marks = append(marks, e.Flow.Client.String())
		}
	}
	unrelated := func(p shell.Printed) bool {
		own := slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(p.Text, mark) })
		return !own && !alone
	}
	var seen []*shell.Server
	for i, part := range protocols.Servers(t) {
		if part.Server == nil || slices.Contains(seen, part.Server) {
			continue
		}
		seen = append(seen, part.Server)
		who := "the server"
		if len(t.Nodes) > 0 {
			who = fmt.Sprint("node ", i+1)
		}
		printed := slices.DeleteFunc(part.Server.Output(o.Epoch, until), unrelated)
		if len(printed) > firstLines+lastLines {
			printed = slices.Delete(printed, firstLines, len(printed)-lastLines)
		}
		for _, p := range printed {
			text := t.Secrets.Scrub(colour.ReplaceAllString(p.Text, ""))
			transcript = append(transcript, results.Line{
				AtMS: float64(p.At.Sub(o.Epoch).Microseconds()) / 1000, Kind: results.LineNote,
				Text: who + " printed: " + strings.ToValidUTF8(text[:min(len(text), lineLength)], ""),
			})
		}
	}
	if len(seen) > 0 {
		slices.SortStableFunc(transcript, func(a, b results.Line) int { return cmp.Compare(a.AtMS, b.AtMS) })
	}
	return transcript
}
