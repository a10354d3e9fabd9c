package reports

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// logCommand is what GitHub Actions, Azure Pipelines and TeamCity obey anywhere in a job's log.
var logCommand = regexp.MustCompile(`##((?:vso|teamcity)?\[)`)

// Printable makes text from a target harmless: control characters, line breaks,
// characters that reorder or hide text, and bytes that are not UTF-8 are shown
// as Go escapes such as \x1b. Applying it twice changes nothing more.
func Printable(s string) string {
	if strings.Contains(s, "##") {
		s = logCommand.ReplaceAllString(s, `#\x23$1`)
	}
	if !strings.ContainsFunc(s, func(c rune) bool { return c < ' ' || c > '~' }) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		c, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(c) && (c != utf8.RuneError || size > 1) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// printableLines is [Printable] for a message of several lines, such as a diff.
func printableLines(s string) []string {
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(s, "\t", "  "), "\n"), "\n")
	for i, l := range lines {
		if strings.HasPrefix(strings.TrimSpace(l), "::") { // GitHub Actions would obey it
			l = strings.Replace(l, ":", `\x3a`, 1)
		}
		lines[i] = Printable(l)
	}
	return lines
}

// PrintableText is [Printable] for a message that keeps its line breaks.
func PrintableText(s string) string { return strings.Join(printableLines(s), "\n") }

// firstLine gives the start of a message, where there is room for one line.
func firstLine(s string) string { return clip(printableLines(s)[0], textLineBytes) }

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

// excerpt renders at most limit lines of a transcript: those that lead up to
// the first violation, or else the last ones.
func excerpt(transcript []Line, limit int) []string {
	end := len(transcript)
	if i := slices.IndexFunc(transcript, func(l Line) bool { return len(l.Breaks) > 0 }); i >= 0 {
		end = min(end, max(i+3, limit))
	}
	start := max(0, end-limit)
	var out []string
	if start > 0 {
		out = append(out, "   ("+Count(start, "earlier line")+")")
	}
	for _, l := range transcript[start:end] {
		out = append(out, l.String())
	}
	if rest := len(transcript) - end; rest > 0 {
		out = append(out, "   ("+Count(rest, "later line")+")")
	}
	return out
}

// clip shortens text to about limit bytes, at a character's edge.
func clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}
