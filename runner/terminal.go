package runner

import (
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/term"

	"github.com/mqdrill/mqdrill/reports"
)

// isTerminal reports whether a person is watching w.
func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// useColor follows the NO_COLOR convention.
func useColor(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }

var urlPassword = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)

// printableLines makes a message harmless, and keeps its line breaks. Messages of the flag parser may quote a whole URL.
func printableLines(text string) string {
	lines := strings.Split(urlPassword.ReplaceAllString(text, "${1}***@"), "\n")
	for i, line := range lines {
		lines[i] = reports.Printable(strings.ReplaceAll(line, "\t", "  "))
	}
	return strings.Join(lines, "\n")
}
