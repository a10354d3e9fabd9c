package launch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
	"github.com/mqdrill/mqdrill/specs/shell"
)

// What a transcript holds of a server's output: its first lines, its last, and the start of each.
const (
	firstLines, lastLines = 10, 30
	lineLength            = 300
)

// WithOutput returns a spec's transcript with what our servers printed from its start until a time, masked.
// It leaves out the lines that name what another spec with the run's prefix created.
func WithOutput(transcript []reports.Line, o *specs.Outcome, runPrefix string, until time.Time) []reports.Line {
	t := o.Target
	var seen []*shell.Server
	for i, part := range t.Servers() {
		if part.Server == nil || slices.Contains(seen, part.Server) {
			continue
		}
		seen = append(seen, part.Server)
		who := "the server"
		if len(t.Nodes) > 0 {
			who = fmt.Sprint("node ", i+1)
		}
		printed := slices.DeleteFunc(part.Server.Output(o.Epoch, until), func(p shell.Printed) bool {
			return strings.Contains(p.Text, runPrefix) && !strings.Contains(p.Text, o.Prefix)
		})
		if len(printed) > firstLines+lastLines {
			printed = slices.Delete(printed, firstLines, len(printed)-lastLines)
		}
		for _, p := range printed {
			text := t.Secrets.Scrub(p.Text)
			transcript = append(transcript, reports.Line{
				AtMS: float64(p.At.Sub(o.Epoch).Microseconds()) / 1000, Kind: reports.LineNote,
				Text: who + " printed: " + strings.ToValidUTF8(text[:min(len(text), lineLength)], ""),
			})
		}
	}
	if len(seen) > 0 {
		slices.SortStableFunc(transcript, func(a, b reports.Line) int { return cmp.Compare(a.AtMS, b.AtMS) })
	}
	return transcript
}
