package reports

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// Printable makes text from a target harmless: control characters, line breaks, characters that reorder
// or hide text, and bytes that are not UTF-8 are shown as Go escapes such as \x1b.
func Printable(s string) string { return words.Printable(s) }

// PrintableText is [Printable] for a message that keeps its line breaks.
func PrintableText(s string) string { return words.Text(s) }

// Count writes a number with its noun: "1 spec", "2 specs".
func Count(n int, noun string) string { return words.Count(n, noun) }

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
	return fmt.Sprintf("%8.3fs  %-13s  %s  %s", l.AtMS/1000, Printable(flow), l.arrow(), Printable(text))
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
