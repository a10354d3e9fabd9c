package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// packetsListed reads a row's count of packets from SOURCES.tsv, or adds up its counts by type.
func packetsListed(total, byType string) int {
	n, err := strconv.Atoi(total)
	if err == nil {
		return n
	}
	byType, _, _ = strings.Cut(byType, "; topics")
	for _, m := range regexp.MustCompile(`([^;,=]+)=(\d+)`).FindAllStringSubmatch(byType, -1) {
		// These two are envelopes, whose contents are counted too.
		if count, _ := strconv.Atoi(m[2]); !strings.Contains(m[1], "ws-opcode") && !strings.Contains(m[1], "Encapsulated") {
			n += count
		}
	}
	return n
}

// TestOtherPeoplesCaptures checks the files in $MQDRILL_CAPTURES. Their packets must number what
// its SOURCES.tsv says, and their findings must be those in expected/captures.tsv.
func TestOtherPeoplesCaptures(t *testing.T) {
	t.Parallel()
	dir := capturetest.OthersDir(t)
	expected := map[string][]string{}
	for _, row := range tableRows(t, filepath.Join("expected", "captures.tsv")) {
		expected[row[0]] = append(expected[row[0]], strings.Join(row[1:4], " "))
	}
	for _, row := range tableRows(t, filepath.Join(dir, "SOURCES.tsv")) {
		file := row[0]
		t.Run(file, func(t *testing.T) {
			r := mqdrill(t, "check", filepath.Join(dir, file))
			if r.Report == nil || r.Code > results.ExitFailed {
				t.Fatalf("exit code %d:\n%s", r.Code, r.Output)
			}
			packets := r.Report.Stats.Cases
			for _, f := range r.Report.Flows { // tshark does not count AMQP's protocol header
				if strings.HasPrefix(f.Suite, "amqp") && slices.ContainsFunc(f.Transcript, func(l results.Line) bool { return strings.HasPrefix(l.Hex, "414d5150") }) {
					packets--
				}
			}
			if want := packetsListed(row[2], row[3]); packets != want {
				t.Errorf("%d packets, want %d", packets, want)
			}
			var found []string
			for _, f := range r.Report.Findings {
				found = append(found, fmt.Sprint(f.Frame, " ", f.Side, " ", f.Requirement))
			}
			if diff := cmp.Diff(slices.Sorted(slices.Values(expected[file])), slices.Sorted(slices.Values(found))); diff != "" {
				t.Errorf("findings (-listed +found):\n%s\n%s", diff, r.Output)
			}
		})
	}
}

// tableRows reads a file of tab-separated values, less its heading.
func tableRows(t *testing.T, path string) (rows [][]string) {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Split(strings.TrimSuffix(line, "\n"), "\t"))
	}
	return rows[1:]
}
