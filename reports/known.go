package reports

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
)

// WriteKnown writes a known-failures file that accepts what fails the gate in this report, and nothing else.
func (r *Report) WriteKnown(w io.Writer) error {
	out := bufio.NewWriter(w)
	fmt.Fprintf(out, "# Known failures of %s, for --known. A line reads: [flaky] GLOB # reason\n", Printable(r.Subject()))
	entries := r.entries()
	slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Compare(a.ID, b.ID) })
	written := map[string]bool{}
	for _, e := range entries {
		gates := slices.ContainsFunc(e.Failures, func(f Failure) bool { return r.Gates(f.Level) })
		if written[e.ID] || !gates && e.Verdict != Inconclusive {
			continue
		}
		written[e.ID] = true
		if !gates { // the evidence may tell next time
			fmt.Fprint(out, "flaky ")
		}
		fmt.Fprintf(out, "%s # %s\n", Printable(e.ID), cmp.Or(Printable(e.Known), firstLine(e.Message), string(e.Verdict)))
	}
	return out.Flush()
}
