package runner

import (
	"io"
	"os"
	"regexp"

	"golang.org/x/term"

	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// isTerminal reports whether a person is watching w.
func isTerminal(w io.Writer) bool {
	if out, ok := w.(*output); ok {
		w = out.Writer
	}
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb"
}

// keyboard returns the input, unless it is a file or a pipe, whose lines are not meant for us, or the terminal of another job.
func keyboard(in io.Reader) io.Reader {
	if f, ok := in.(*os.File); ok && (!term.IsTerminal(int(f.Fd())) || !inForeground(f)) {
		return nil
	}
	return in
}

// useColor follows the NO_COLOR convention.
func useColor(w io.Writer) bool { return isTerminal(w) && os.Getenv("NO_COLOR") == "" }

var urlPassword = regexp.MustCompile(`(://[^\s:/@]*:)\S*@`)

// printableError makes an error harmless, and keeps its line breaks. Those of the flag parser may quote a whole URL.
func printableError(err error) string {
	return words.Text(urlPassword.ReplaceAllString(err.Error(), "${1}***@"))
}
