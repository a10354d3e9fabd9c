package evidence

import (
	"encoding/hex"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/netem"
)

// shownBytes is how much of a packet a transcript holds. The capture has the rest.
const shownBytes = 96

// Line words an event, whose secrets must have been overwritten. With no format, packets are just bytes.
func Line(format codec.Format, e *netem.Event) results.Line {
	l := results.Line{AtMS: results.Milliseconds(e.At), Kind: results.LineNote, Text: e.Note}
	if e.Flow != nil {
		l.Flow, l.Label, l.From = e.Flow.ID, e.Flow.Label, e.From.String()
	}
	l.Hex = hex.EncodeToString(e.Data[:min(len(e.Data), shownBytes)])
	switch e.Kind {
	case netem.Opened:
		l.Kind, l.Text = results.LineOpen, "open"
	case netem.Packet:
		l.Kind, l.Text = results.LinePacket, words.Count(len(e.Data), "byte")
		if format := e.Format(format); format != nil {
			d, err := format.Dissect(e.From, e.Data)
			if d.Summary != "" {
				l.Text = d.Summary
			}
			if err != nil {
				l.Text += " (illegal: " + err.Error() + ")"
			}
		}
		if e.ToGroup {
			l.Text += ", to the group"
		}
	case netem.Fragment:
		l.Kind, l.Text = results.LinePacket, fmt.Sprintf("the first %s of a packet", words.Count(len(e.Data), "byte"))
	case netem.Closed:
		l.Kind, l.Text = results.LineClose, "close"
		if e.Reset {
			l.Text = "reset"
		}
	case netem.Injected:
		l.Kind = results.LineFault
	case netem.Gap, netem.Ended, netem.Remark:
		l.From = ""
	}
	return l
}

// Transcript words a trace in about limit lines: its start, its end, and what
// leads up to each violation. breaks holds the broken requirements by frame.
func Transcript(format codec.Format, events []netem.Event, breaks map[int][]string, limit int) []results.Line {
	const lead = 12
	keep := make([]bool, len(events))
	for i, e := range events {
		keep[i] = keep[i] || i < limit/3 || i >= len(events)-(limit-limit/3)
		if breaks[e.Frame] != nil {
			for j := max(i-lead, 0); j <= min(i+2, len(events)-1); j++ {
				keep[j] = true
			}
		}
	}
	var lines []results.Line
	var skipped int
	for i := range events {
		e := &events[i]
		switch {
		case e.Kind == netem.Ended, e.Kind == netem.Opened && e.Flow.Transport == netem.UDP:
		case !keep[i]:
			skipped++
		default:
			l := Line(format, e)
			if skipped > 0 {
				lines = append(lines, results.Line{AtMS: l.AtMS, Kind: results.LineNote, Text: words.Count(skipped, "event") + " left out"})
				skipped = 0
			}
			l.Breaks = breaks[e.Frame]
			lines = append(lines, l)
		}
	}
	return lines
}
