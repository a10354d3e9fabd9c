// Package words makes text harmless, and words numbers for people.
package words

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// LineBytes is the longest line that a terminal or a summary is given.
const LineBytes = 400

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

// Lines is [Printable] for a message of several lines, such as a diff.
func Lines(s string) []string {
	lines := strings.Split(strings.TrimRight(strings.ReplaceAll(s, "\t", "  "), "\n"), "\n")
	for i, l := range lines {
		if strings.HasPrefix(strings.TrimSpace(l), "::") { // GitHub Actions would obey it
			l = strings.Replace(l, ":", `\x3a`, 1)
		}
		lines[i] = Printable(l)
	}
	return lines
}

// Text is [Printable] for a message that keeps its line breaks.
func Text(s string) string { return strings.Join(Lines(s), "\n") }

// FirstLine gives the start of a message, where there is room for one line.
func FirstLine(s string) string { return Clip(Lines(s)[0], LineBytes) }

// Clip shortens text to about limit bytes, at a character's edge.
func Clip(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	return strings.ToValidUTF8(s[:limit], "") + "…"
}

// Count writes a number with its noun: "1 spec", "2 specs".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Thousands writes a whole number with commas.
func Thousands(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// Figure writes a number to three digits, or to all before its point.
func Figure(x float64) string {
	if x >= 99.95 {
		return Thousands(int64(math.Round(x)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func Millis(ms float64) string {
	if ms >= 1000 {
		return Figure(ms/1000) + " s"
	}
	return Figure(ms) + " ms"
}

func Size(bytes float64) string {
	units := []string{"B", "kB", "MB", "GB", "TB"}
	for ; bytes >= 999.5 && len(units) > 1; units = units[1:] {
		bytes /= 1000
	}
	return Figure(bytes) + " " + units[0]
}

func Part(n, of int64) string {
	if n == 0 || of == 0 {
		return Thousands(n)
	}
	return fmt.Sprintf("%s (%s%%)", Thousands(n), Figure(100*float64(n)/float64(of)))
}

// Span writes seconds as a scenario would: 1h30m, not 1h30m0s.
func Span(seconds float64) string {
	text := time.Duration(math.Round(seconds*1e6) * 1e3).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

func Duration(ms int64) string {
	d := time.Duration(ms) * time.Millisecond
	if d >= time.Second {
		d = d.Round(100 * time.Millisecond)
	}
	return d.String()
}

// Naturally orders text with its numbers by value: 3.2 comes before 3.10.
func Naturally(a, b string) int {
	for a != "" && b != "" {
		na, nb := 1, 1
		if StartsWithDigit(a) && StartsWithDigit(b) {
			na, nb = len(a)-len(strings.TrimLeft(a, "0123456789")), len(b)-len(strings.TrimLeft(b, "0123456789"))
		}
		if c := cmp.Or(cmp.Compare(na, nb), cmp.Compare(a[:na], b[:nb])); c != 0 {
			return c
		}
		a, b = a[na:], b[nb:]
	}
	return cmp.Compare(a, b)
}

func StartsWithDigit(s string) bool { return s != "" && '0' <= s[0] && s[0] <= '9' }

// Some names the first few items, and counts the rest.
func Some(items []string, most int) string {
	if len(items) <= most {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
}
