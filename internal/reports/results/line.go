package results

import (
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// String gives the line in the notation of logs, failures and docs. "->" is from
// the client, "<-" from the server, and "!" marks a fault that we injected:
//
//	0.002s  #1 publisher   ->  PUBLISH qos=2 id=1
//	0.003s  #1 publisher   <!  cut before PUBREC
func (l Line) String() string {
	text := l.Text
	if text == "" && l.Kind != LinePacket {
		text = string(l.Kind)
	}
	if l.Frame > 0 {
		text += fmt.Sprintf("  [frame %d]", l.Frame)
	}
	if len(l.Breaks) > 0 {
		text += "  [breaks " + strings.Join(l.Breaks, ", ") + "]"
	}
	flow := l.Label
	if l.Flow > 0 {
		flow = fmt.Sprintf("#%d %s", l.Flow, l.Label)
	}
	return fmt.Sprintf("%8.3fs  %-13s  %s  %s", l.AtMS/1000, words.Printable(flow), l.arrow(), words.Printable(text))
}

func (l Line) arrow() string {
	shaft := "-"
	if l.Kind == LineFault {
		shaft = "!"
	}
	switch {
	case l.Kind == LineNote:
		return "  "
	case l.From == "client":
		return shaft + ">"
	case l.From == "server":
		return "<" + shaft
	}
	return shaft + shaft
}

// Milliseconds gives a time as transcripts have it.
func Milliseconds(d time.Duration) float64 {
	return float64(d.Round(10*time.Microsecond)) / float64(time.Millisecond)
}
