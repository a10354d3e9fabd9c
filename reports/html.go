package reports

import (
	"bytes"
	"fmt"
	"html"
	"io"
)

func inHTML(s string) string { return html.EscapeString(Printable(s)) }

// WriteHTML writes report.html.
func (r *Report) WriteHTML(w io.Writer) error {
	var text bytes.Buffer
	if err := r.WriteText(&text, false); err != nil {
		return err
	}
	_, err := fmt.Fprintf(w, "<!doctype html><meta charset=utf-8><title>%s</title><pre>%s</pre>\n", inHTML(r.Subject()), html.EscapeString(text.String()))
	return err
}
