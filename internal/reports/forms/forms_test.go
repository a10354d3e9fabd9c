package forms_test

import (
	"encoding/xml"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/reportstest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

// folder returns the files in a folder by their names, and under "text" what the terminal showed.
func folder(t testing.TB, dir, text string) map[string]string {
	t.Helper()
	files := map[string]string{"text": text}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if data, readErr := os.ReadFile(filepath.Join(dir, name)); readErr == nil {
			files[name] = string(data)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// render returns every form of a report.
func render(t testing.TB, r *results.Report) map[string]string {
	t.Helper()
	dir := t.TempDir()
	if err := forms.Save(r, dir); err != nil {
		t.Fatal(err)
	}
	return folder(t, dir, shown(forms.Terminal{}, r))
}

func shown(terminal forms.Terminal, r *results.Report) string {
	var text strings.Builder
	_ = terminal.Write(&text, r)
	return text.String()
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func TestTextExplainsEachFailure(t *testing.T) {
	wantAll(t, shown(forms.Terminal{}, reportstest.Run(20)),
		"CORRUPTION Data is changed, repeated or out of order, whereas a sound server delivers once when PUBLISH no. 0 is resent.",
		"where       mqtt311/qos2/case-0", "broke MQTT-3.1.1-1 (MUST, section 3.1.1)", "A repeated QoS 2 PUBLISH",
		"acceptable  one copy", "happened    the subscriber", "<!  cut before PUBREC", "[breaks MQTT-3.1.1-1]",
		"capture     captures/mqtt311/qos2/case-0.pcapng", "rerun       mqdrill run", "CORRUPTION (WARNING)",
		"18 of 21 requirements on the server judged", "needs hooks.restart in the profile (1 spec)", "Result: nonconformant; the gate fails.")
	wantAll(t, shown(forms.Terminal{}, reportstest.Check()),
		"violation by the client in frame 12, 10.0.0.7:50122 to 10.0.0.1:1883", "PINGREQ flags=1", "2 packets in 9.3s: 1 finding")
}

func TestOneEventIsToldOnce(t *testing.T) {
	r := reportstest.Run(1)
	first := r.Specs[0].Failures[0]
	sender, monitor := first, first
	sender.Requirement, sender.Unenforced, monitor.Seen, monitor.Monitor = "MQTT-7.0.0-1", true, "the monitor's words", true
	r.Specs[0].Failures = []reports.Failure{first, sender, monitor}
	text := shown(forms.Terminal{}, r)
	if wantAll(t, text, "broke MQTT-3.1.1-1", "did not enforce MQTT-7.0.0-1", first.Seen); strings.Count(text, "happened") != 1 {
		t.Error(text)
	}
}

type junit struct {
	Tests    int `xml:"tests,attr"`
	Failures int `xml:"failures,attr"`
	Errors   int `xml:"errors,attr"`
	Cases    []struct {
		Name    string    `xml:"name,attr"`
		Failure *string   `xml:"failure"`
		Skipped *struct{} `xml:"skipped"`
	} `xml:"testsuite>testcase"`
}

func parseJUnit(t *testing.T, r *results.Report) (j junit) {
	t.Helper()
	if err := xml.Unmarshal([]byte(render(t, r)["junit.xml"]), &j); err != nil {
		t.Fatal(err)
	}
	return j
}

func TestJUnitAgreesWithTheGate(t *testing.T) {
	type counts struct{ exit, failures, errors int }
	for name, c := range map[string]struct {
		change func(*results.Report)
		want   counts
	}{
		"known failure":  {func(*results.Report) {}, counts{0, 0, 0}},
		"failure":        {func(r *results.Report) { r.Specs[0].Known = "" }, counts{1, 1, 0}},
		"strict":         {func(r *results.Report) { r.Strict = true }, counts{1, 1, 0}},
		"stale":          {func(r *results.Report) { r.Stale = []string{"x"} }, counts{1, 1, 0}},
		"less judged":    {func(r *results.Report) { r.Unjudged = []string{"x"} }, counts{1, 1, 0}},
		"another impact": {func(r *results.Report) { r.Specs[0].Known, r.FailOn = "", []reports.Impact{reports.Loss} }, counts{0, 0, 0}},
		"unmet":          {func(r *results.Report) { r.Unmet = []string{"x"} }, counts{1, 1, 0}},
		"finding":        {func(r *results.Report) { r.Findings = reportstest.Check().Findings }, counts{1, 1, 0}},
		"lost":           {func(r *results.Report) { r.Problems = []string{"x"} }, counts{3, 0, 1}},
		"inconclusive":   {func(r *results.Report) { r.Specs[4].Verdict = reports.Inconclusive }, counts{3, 0, 1}},
		"only skips":     {func(r *results.Report) { r.Specs = r.Specs[2:4] }, counts{3, 0, 1}},
		"interrupted":    {func(r *results.Report) { r.Interrupted = true }, counts{130, 0, 1}},
	} {
		r := reportstest.Run(5)
		r.Specs[0].Known = "ticket 7"
		c.change(r)
		j := parseJUnit(t, r)
		if got := (counts{r.ExitCode(), j.Failures, j.Errors}); got != c.want || j.Tests != len(j.Cases) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestJUnitTellsTargetsApart(t *testing.T) {
	r := reportstest.Run(1)
	r.Specs = append(r.Specs, r.Specs[0])
	r.Specs[1].Target = "mqtts://b"
	j := parseJUnit(t, r)
	wantAll(t, j.Cases[2].Name+*j.Cases[2].Failure, "case-0 at mqtts://b", "acceptable", "rerun")
}

func TestMarkdownFitsAComment(t *testing.T) {
	r := reportstest.Run(400)
	for i := range r.Specs {
		reportstest.Break(&r.Specs[i], reports.Must)
		r.Notes = append(r.Notes, strings.Repeat("n", 1000))
	}
	r.Problems, r.Stale, r.Unmet, r.Missing = r.Notes, r.Notes, r.Notes, r.Notes
	r.Unjudged = r.Notes
	changes, _ := compare(t, true, reportstest.Run(400), r)
	for _, text := range []string{render(t, r)["report.md"], changes["comparison.md"]} {
		if len(text) > 65536 {
			t.Errorf("%d bytes", len(text))
		}
		wantAll(t, text, "case-4", "more are in")
	}
}

// outsideCode returns what Markdown would interpret.
func outsideCode(text string) string {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, "`")
		if out.WriteString(before); !found {
			return out.String()
		}
		inside := strings.TrimLeft(rest, "`")
		_, text, _ = strings.Cut(inside, strings.Repeat("`", 1+len(rest)-len(inside)))
	}
}

func TestHostileTextStaysText(t *testing.T) {
	r := reportstest.Poisoned()
	all := render(t, r)
	changes, _ := compare(t, true, reportstest.Run(1), r)
	for name, text := range changes {
		all["compared "+name] = text
	}
	all["progress text"], all["verbose text"] = forms.Terminal{}.Line(r.Specs[0]), shown(forms.Terminal{Verbose: true}, r)
	for name, text := range all {
		if strings.HasSuffix(name, ".json") || strings.HasSuffix(name, "1.html") {
			continue
		}
		if i := strings.IndexFunc(text, func(c rune) bool { return !unicode.IsGraphic(c) && c != '\n' }); i >= 0 || !utf8.ValidString(text) {
			t.Errorf("%s holds a control character: %.40q", name, text[max(i-20, 0):])
		}
		wantAll(t, text, "onerror")
		live := text
		switch {
		case strings.HasSuffix(name, "text"):
			// GitHub Actions obeys a line of a log that starts so.
			for line := range strings.Lines(text) {
				if strings.HasPrefix(strings.TrimSpace(line), "::") {
					t.Errorf("%s holds a workflow command: %s", name, line)
				}
			}
			continue
		case strings.HasSuffix(name, ".md"):
			live = outsideCode(text)
		}
		for _, harm := range []string{"<img", `href="javascript`, "<!--"} {
			if strings.Contains(live, harm) {
				t.Errorf("%s holds a live %s", name, harm)
			}
		}
	}
	parseJUnit(t, r)
}

func BenchmarkSave(b *testing.B) {
	r, dir := reportstest.Run(2000), b.TempDir()
	for b.Loop() {
		if err := forms.Save(r, dir); err != nil {
			b.Fatal(err)
		}
	}
}

func TestFormsAreRepeatable(t *testing.T) {
	first := render(t, reportstest.Run(40))
	if !maps.Equal(first, render(t, reportstest.Run(40))) {
		t.Fatal("two renderings differ")
	}
	wantAll(t, first["report.html"], "Example Broker 2.1", "TD_02", "Gaps between retransmissions", "it is about every possible peer")
}

// troubled returns a run in which every spec fails by a cause of its own. Only the last loses data.
func troubled(n int) *results.Report {
	r := reportstest.Run(n)
	for i := range r.Specs {
		reportstest.Break(&r.Specs[i], reports.Must)
		r.Specs[i].Failures[0].Impact = reports.Leniency
		r.Notes = append(r.Notes, fmt.Sprint("note ", i))
	}
	r.Specs[n-1].Failures[0].Impact = reports.Loss
	r.Conclude()
	return r
}

func TestEveryFormOpensWithTheWorstCause(t *testing.T) {
	for name, text := range render(t, troubled(60)) {
		worst, other := strings.Index(text, "is lost"), strings.Index(text, "case-0")
		if worst < 0 || other < worst {
			t.Errorf("%s has the loss at %d, and the first spec at %d", name, worst, other)
		}
	}
}

func TestTheTerminalIsBrief(t *testing.T) {
	for _, n := range []int{1, 12, 60, 400} {
		r := troubled(n)
		text := shown(forms.Terminal{}, r)
		if lines := strings.Count(text, "\n"); lines > 180 {
			t.Errorf("%d causes take %d lines", n, lines)
		}
		wantAll(t, text, fmt.Sprint("--only mqtt311/qos2/case-", n-1), "went wrong here", "Result: ")
		if named := strings.Count(text, " whereas "); n <= 60 && named != n {
			t.Errorf("%d of %d causes are named", named, n)
		}
		if explained := strings.Count(shown(forms.Terminal{Verbose: true}, r), "\nFAIL mqtt311/"); explained != n {
			t.Errorf("-v explains %d of %d specs", explained, n)
		}
	}
}

func TestTheLineAtWhichItWentWrong(t *testing.T) {
	r := reportstest.Run(1)
	r.Specs[0].Failures[0].AtMS = 6
	wantAll(t, shown(forms.Terminal{}, r), "granted=2\n     0.006s                     went wrong here: the subscriber received")
}

func TestKeepAlivesDoNotCrowdOutWhatWasLost(t *testing.T) {
	r := reportstest.Run(1)
	for i := range 8 {
		r.Specs[0].Transcript = append(r.Specs[0].Transcript, results.Line{AtMS: 29_000 + float64(i), Kind: results.LinePacket, Text: "PINGREQ"})
	}
	wantAll(t, shown(forms.Terminal{}, r), "PUBLISH qos=2 id=2", "(7 lines left out)", "went wrong here")
}

func TestWhatWasTested(t *testing.T) {
	r := reportstest.Run(8)
	r.Product = results.Product{}
	r.Specs[3].Untried, r.Specs[4].Features = []string{"ws"}, map[string]bool{"retain": true, "qos2": false}
	r.Requirements[6].Binds, r.Requirements[7].Binds, r.Requirements[7].Verdict, r.Specs = "client", "proxy", reports.Untested, r.Specs[:7]
	all := render(t, r)
	wantAll(t, all["text"], "set product.name", "4 of 7 requirements on the server judged", "enforcing its peers' rules: 1 pass")
	wantAll(t, all["report.html"], `"has">retain`, `"lacks">qos2`, `"untried">ws`, "Not tried: it needs a run over ws.",
		"Not judged: needs hooks.restart", "a role that was not on trial (proxy)", "mqtt-v3.1.1-os.html#:~:text=MQTT%2D3.1.1%2D1")
	r.Targets[0].Facts = map[string]string{"product": "RabbitMQ", "version": "4.2.5"}
	wantAll(t, render(t, r)["report.html"], "<h1>RabbitMQ 4.2.5</h1>")
}

// The first release wrote this report, of a broker that resends without the DUP flag.
func TestAReportOfTheFirstRelease(t *testing.T) {
	r, err := results.Load("testdata/first-release.json")
	if err != nil {
		t.Fatal(err)
	}
	r.FailOn = []reports.Impact{reports.Loss} // its failures may have any impact
	wantAll(t, render(t, r)["text"], "1 cause.", "FAIL The server departs from the standard", "MQTT-3.3.1-1", "the gate fails")

	// The same broker today: the second spec only sees the breach in passing.
	today, _ := results.Load("testdata/first-release.json")
	for i := range today.Specs {
		s := &today.Specs[i]
		s.Failures[0].Impact = reports.Interop
		if s.Requirements[0] != "MQTT-3.3.1-1" {
			s.Failures[0].InPassing = true
			s.Verdict, s.Failures, s.InPassing, s.Requirements = reports.Pass, nil, s.Failures, s.Requirements[:len(s.Requirements)-1]
		}
	}
	today.Conclude()
	if changes, exit := compare(t, true, r, today); exit != 0 || !strings.Contains(changes["text"], "no change") {
		t.Errorf("exit code %d:\n%s", exit, changes["text"])
	}
}
