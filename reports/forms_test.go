package reports_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/santhosh-tekuri/jsonschema/v6"
	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/reports/reportstest"
)

const schemaPath = "../docs/report.schema.json"

func render(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var b strings.Builder
	if err := write(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func plain(write func(io.Writer, bool) error) func(io.Writer) error {
	return func(w io.Writer) error { return write(w, false) }
}

func wantAll(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%.3000s", part, text)
		}
	}
}

func ExampleLine_String() {
	fmt.Println("|", reports.Line{AtMS: 2, Kind: reports.LinePacket, Flow: 1, Label: "publisher", From: "client", Text: "PUBLISH qos=2 id=1"})
	fmt.Println("|", reports.Line{AtMS: 3, Kind: reports.LineFault, Flow: 1, Label: "publisher", From: "server", Text: "cut before PUBREC"})
	fmt.Println("|", reports.Line{AtMS: 1250, Kind: reports.LinePacket, Flow: 2, From: "server", Text: "PINGRESP", Frame: 9, Breaks: []string{"MQTT-2.2.2-2"}})
	// Output:
	// |    0.002s  #1 publisher   ->  PUBLISH qos=2 id=1
	// |    0.003s  #1 publisher   <!  cut before PUBREC
	// |    1.250s  #2             <-  PINGRESP  [frame 9]  [breaks MQTT-2.2.2-2]
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		`a "b" \n`: `a "b" \n`, "温度 °C \ufffd": "温度 °C \ufffd", "a\r\nb\t": `a\r\nb\t`, "\x1b[2J\x7f": `\x1b[2J\x7f`,
		"a ##[group] ##vso[x] ## [": `a #\x23[group] #\x23vso[x] ## [`,
		"\xff\xc3":                  `\xff\xc3`, "\u202e\u009b\u2028": `\u202e\u009b\u2028`,
	} {
		if got := reports.Printable(in); got != want || reports.Printable(got) != got {
			t.Errorf("Printable(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestTextExplainsEachFailure(t *testing.T) {
	wantAll(t, render(t, plain(reportstest.Run(20).WriteText)),
		"FAIL mqtt311/qos2/case-0: delivers once", "broke MQTT-3.1.1-1 (MUST, section 3.1.1)", "A repeated QoS 2 PUBLISH",
		"acceptable  one copy", "happened    the subscriber", "<!  cut before PUBREC", "[breaks MQTT-3.1.1-1]",
		"capture     captures/mqtt311/qos2/case-0.pcapng", "rerun       mqdrill run", "WARN mqtt311/qos2/case-1",
		"18 of 21 requirements judged", "needs hooks.restart in the profile (1 spec)", "Result: nonconformant; the gate fails.")
	wantAll(t, render(t, plain(reportstest.Check().WriteText)),
		"violation by the client in frame 12, 10.0.0.7:50122 to 10.0.0.1:1883", "PINGREQ flags=1", "2 packets in 9.3s: 1 finding")
}

func TestOneEventIsToldOnce(t *testing.T) {
	r := reportstest.Run(1)
	first := r.Specs[0].Failures[0]
	sender, monitor := first, first
	sender.Requirement, sender.Unenforced, monitor.Seen = "MQTT-7.0.0-1", true, "the monitor's words"
	r.Specs[0].Failures = []reports.Failure{first, sender, monitor}
	text := render(t, plain(r.WriteText))
	if wantAll(t, text, "broke MQTT-3.1.1-1", "did not enforce MQTT-7.0.0-1", first.Seen); strings.Count(text, "happened") != 1 {
		t.Error(text)
	}
}

func TestSaveAndLoad(t *testing.T) {
	dir, want := filepath.Join(t.TempDir(), "new", "folder"), reportstest.Run(20)
	if err := want.Save(dir); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(dir); len(files) != 4 {
		t.Errorf("wrote %v", files)
	}
	text := render(t, want.WriteJSON)
	utf16, _ := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
		if err := os.WriteFile(filepath.Join(dir, reports.JSONFile), []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := reports.Load(dir)
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%v\n%s", err, diff)
		}
	}
}

func TestLoadNamesTheCause(t *testing.T) {
	good := render(t, reportstest.Run(1).WriteJSON)
	for content, want := range map[string]string{
		"":                           "not a report.json",
		"<testsuites/>":              "not a report.json",
		`{"name": "other"}`:          `no "format"`,
		good[:len(good)/2]:           "damaged",
		`{"format": 2, "specs": {}}`: "newer mqdrill",
		strings.Replace(good, `"fail"`, `"FAIL"`, 1): `unknown verdict "FAIL"`,
		strings.ReplaceAll(good, `"MUST"`, `"must"`): `unknown level "must"`,
	} {
		path := filepath.Join(t.TempDir(), "r.json")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := reports.Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", content, err, want)
		}
	}
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	for _, failure := range []error{nil, errors.New("disk full")} {
		err := reports.WriteFile(path, func(w io.Writer) error {
			fmt.Fprint(w, failure)
			return failure
		})
		got, _ := os.ReadFile(path)
		if files, _ := os.ReadDir(dir); !errors.Is(err, failure) || string(got) != "<nil>" || len(files) != 1 {
			t.Errorf("error %v, content %q, files %v", err, got, files)
		}
	}
}

func TestOutputFitsTheSchema(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	validate := func(text string) error {
		doc, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
		return errors.Join(err, schema.Validate(doc))
	}
	empty := &reports.Report{Result: reports.Partial, Specs: []reports.Spec{{Level: reports.May, Verdict: reports.NA, Plots: []reports.Plot{{}}}}}
	for _, r := range []*reports.Report{reportstest.Run(20), reportstest.Check(), reportstest.Poisoned(), empty} {
		if err := validate(render(t, r.WriteJSON)); err != nil {
			t.Error(err)
		}
	}
	if validate(strings.Replace(render(t, empty.WriteJSON), `"na"`, `"ok"`, 1)) == nil {
		t.Error("the schema accepts an unknown verdict")
	}
}

type schemaNode struct {
	Ref        string                 `json:"$ref"`
	Defs       map[string]*schemaNode `json:"$defs"`
	Items      *schemaNode
	Properties map[string]*schemaNode
}

func TestSchemaNamesEveryField(t *testing.T) {
	var root schemaNode
	text, err := os.ReadFile(schemaPath)
	if err := errors.Join(err, json.Unmarshal(text, &root)); err != nil {
		t.Fatal(err)
	}
	var walk func(reflect.Type, *schemaNode)
	walk = func(typ reflect.Type, node *schemaNode) {
		switch {
		case node.Ref != "":
			walk(typ, root.Defs[filepath.Base(node.Ref)])
		case typ.Kind() == reflect.Pointer:
			walk(typ.Elem(), node)
		case typ.Kind() == reflect.Slice:
			walk(typ.Elem(), node.Items)
		case typ.Kind() == reflect.Struct && typ.PkgPath() != "time":
			fields := slices.DeleteFunc(slices.Collect(typ.Fields()), func(f reflect.StructField) bool { return f.Tag.Get("json") == "-" })
			if len(fields) != len(node.Properties) {
				t.Errorf("%s has %d fields, and its schema %d", typ, len(fields), len(node.Properties))
			}
			for _, field := range fields {
				if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); node.Properties[name] == nil {
					t.Errorf("%s lacks %s.%s", schemaPath, typ, name)
				} else {
					walk(field.Type, node.Properties[name])
				}
			}
		}
	}
	walk(reflect.TypeFor[reports.Report](), &root)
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

func parseJUnit(t *testing.T, r *reports.Report) (j junit) {
	t.Helper()
	if err := xml.Unmarshal([]byte(render(t, r.WriteJUnit)), &j); err != nil {
		t.Fatal(err)
	}
	return j
}

func TestJUnitAgreesWithTheGate(t *testing.T) {
	type counts struct{ exit, failures, errors int }
	for name, c := range map[string]struct {
		change func(*reports.Report)
		want   counts
	}{
		"known failure": {func(*reports.Report) {}, counts{0, 0, 0}},
		"failure":       {func(r *reports.Report) { r.Specs[0].Known = "" }, counts{1, 1, 0}},
		"strict":        {func(r *reports.Report) { r.Strict = true }, counts{1, 1, 0}},
		"stale":         {func(r *reports.Report) { r.Stale = []string{"x"} }, counts{1, 1, 0}},
		"unmet":         {func(r *reports.Report) { r.Unmet = []string{"x"} }, counts{1, 1, 0}},
		"finding":       {func(r *reports.Report) { r.Findings = reportstest.Check().Findings }, counts{1, 1, 0}},
		"lost":          {func(r *reports.Report) { r.Problems = []string{"x"} }, counts{3, 0, 1}},
		"inconclusive":  {func(r *reports.Report) { r.Specs[4].Verdict = reports.Inconclusive }, counts{3, 0, 1}},
		"only skips":    {func(r *reports.Report) { r.Specs = r.Specs[2:4] }, counts{3, 0, 1}},
		"interrupted":   {func(r *reports.Report) { r.Interrupted = true }, counts{130, 0, 1}},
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
	wantAll(t, j.Cases[1].Name+*j.Cases[1].Failure, "case-0 at mqtts://b", "acceptable", "rerun")
}

func TestMarkdownFitsAComment(t *testing.T) {
	r := reportstest.Run(2000)
	for i := range r.Specs {
		reportstest.Break(&r.Specs[i], reports.Must)
		r.Notes = append(r.Notes, strings.Repeat("n", 1000))
	}
	r.Problems, r.Stale, r.Unmet, r.Missing = r.Notes, r.Notes, r.Notes, r.Notes
	for _, text := range []string{render(t, r.WriteMarkdown), render(t, reports.Compare(reportstest.Run(2000), r).WriteMarkdown)} {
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
	c := reports.Compare(reportstest.Run(1), r)
	for name, write := range map[string]func(io.Writer) error{
		"text": plain(r.WriteText), "junit": r.WriteJUnit, "markdown": r.WriteMarkdown, "html": r.WriteHTML,
		"comparison text": plain(c.WriteText), "comparison markdown": c.WriteMarkdown, "comparison html": c.WriteHTML,
		"progress text": func(w io.Writer) error { _, err := io.WriteString(w, r.Specs[0].Line(false)); return err },
	} {
		text := render(t, write)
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
		case strings.HasSuffix(name, "markdown"):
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
		if err := r.Save(dir); err != nil {
			b.Fatal(err)
		}
	}
}

func TestHTMLIsRepeatable(t *testing.T) {
	var first, second bytes.Buffer
	r := reportstest.Run(40)
	if err := errors.Join(r.WriteHTML(&first), r.WriteHTML(&second)); err != nil || first.String() != second.String() {
		t.Fatalf("two renderings differ (%v)", err)
	}
	wantAll(t, first.String(), "Example Broker 2.1", "TD_02", "Gaps between retransmissions", "it is about every possible peer")
}
