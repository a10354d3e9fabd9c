package results_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/santhosh-tekuri/jsonschema/v6"
	textunicode "golang.org/x/text/encoding/unicode"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/reportstest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/reports"
)

const schemaPath = "../../../docs/report.schema.json"

func render(t testing.TB, write func(io.Writer) error) string {
	t.Helper()
	var b strings.Builder
	if err := write(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestSaveAndLoad(t *testing.T) {
	dir, want := filepath.Join(t.TempDir(), "new", "folder"), reportstest.Run(20)
	if err := forms.Save(want, dir); err != nil {
		t.Fatal(err)
	}
	if files, _ := os.ReadDir(dir); len(files) != 4 {
		t.Errorf("wrote %v", files)
	}
	text := render(t, want.WriteJSON)
	utf16, _ := textunicode.UTF16(textunicode.LittleEndian, textunicode.UseBOM).NewEncoder().String(text)
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), utf16} {
		if err := os.WriteFile(filepath.Join(dir, results.JSONFile), []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := results.Load(dir)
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
		if _, err := results.Load(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", content, err, want)
		}
	}
}

func TestFailedWriteKeepsTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	for _, failure := range []error{nil, errors.New("disk full")} {
		err := results.WriteFile(path, func(w io.Writer) error {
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
	empty := &results.Report{Result: results.Partial, Specs: []results.Spec{{Level: reports.May, Verdict: reports.NA, Plots: []reports.Plot{{}}}}}
	for _, r := range []*results.Report{reportstest.Run(20), reportstest.Check(), reportstest.Poisoned(), empty} {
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
	walk(reflect.TypeFor[results.Report](), &root)
}
