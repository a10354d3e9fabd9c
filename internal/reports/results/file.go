package results

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mqdrill/mqdrill/reports"
)

// JSONFile is the name of the report in its folder.
const JSONFile = "report.json"

// WriteFile replaces the file at path with what write produces. If that fails, the old file stays.
func WriteFile(path string, write func(io.Writer) error) error {
	// Not os.CreateTemp: its mode of 0600 would hide the report from a CI job's other users.
	draft := fmt.Sprintf("%s.%d.tmp", path, os.Getpid())
	f, err := os.Create(draft)
	if err == nil {
		w := bufio.NewWriterSize(f, 64<<10)
		if err = errors.Join(write(w), w.Flush(), f.Close()); err == nil {
			err = os.Rename(draft, path)
		}
	}
	if err != nil {
		_ = os.Remove(draft)
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// WriteJSON writes report.json, which docs/report.schema.json describes.
func (r *Report) WriteJSON(w io.Writer) error {
	out := *r
	out.Format = formatVersion
	out.Targets, out.Requirements = list(r.Targets), list(r.Requirements)
	out.Causes = r.FindCauses()
	out.Flows, out.Findings = list(r.Flows), list(r.Findings)
	out.Specs = list(slices.Clone(r.Specs))
	for i := range out.Specs {
		s := &out.Specs[i]
		s.Requirements = list(s.Requirements)
		s.Plots = slices.DeleteFunc(slices.Clone(s.Plots), func(p reports.Plot) bool { return len(p.Marks) == 0 })
	}
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	enc.SetIndent("", " ")
	return enc.Encode(&out)
}

// list returns a slice that JSON shows as [] when it is empty, so that scripts can always loop over it.
func list[T any](s []T) []T {
	if s == nil {
		return []T{}
	}
	return s
}

// Load reads a report.json, given its path or that of its folder.
func Load(path string) (*Report, error) {
	path = JSONPath(path)
	data, err := readJSON(path)
	if err != nil {
		return nil, err
	}
	r, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// maxJSON is the largest report that is read, in bytes.
const maxJSON = 256 << 20

// readJSON reads a file only as far as it can be a report.
func readJSON(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	// Windows PowerShell saves what it pipes as UTF-16, or with a byte order mark.
	in := bufio.NewReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)))
	start, err := in.Peek(in.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if !bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return nil, fmt.Errorf("%s: this is not a report.json", path)
	}
	tooLarge := fmt.Errorf("%s is larger than %d MiB, which no report is", path, maxJSON>>20)
	if info, err := f.Stat(); err == nil && info.Size() > 2*maxJSON { // even in UTF-16
		return nil, tooLarge
	}
	data, err := io.ReadAll(io.LimitReader(in, maxJSON+1))
	if len(data) > maxJSON {
		return nil, tooLarge
	}
	return data, err
}

// JSONPath returns the path of the report.json in a folder. Any other path it returns as it is.
func JSONPath(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, JSONFile)
	}
	return path
}

func parse(data []byte) (*Report, error) {
	var r Report
	err := json.Unmarshal(data, &r)
	switch {
	case r.Format > formatVersion:
		return nil, fmt.Errorf("this report has format %d and needs a newer mqdrill; this one reads up to format %d", r.Format, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("this report is damaged: %w", err)
	case r.Format < 1:
		return nil, errors.New(`this is not a report.json: it has no "format"`)
	}
	r.Causes = r.FindCauses()
	return &r, errors.Join(r.validate(), r.Simulation.Validate(), r.Durability.Validate())
}

// validate refuses the values that the gate would otherwise read as harmless.
func (r *Report) validate() error {
	if !slices.Contains([]Result{Conformant, Partial, Nonconformant}, r.Result) {
		return fmt.Errorf("unknown result %q", r.Result)
	}
	var err error
	impacts := slices.Clone(r.FailOn)
	check := func(id string, l reports.Level, v reports.Verdict) {
		switch {
		case err != nil:
		case l != "" && !slices.Contains(reports.Levels, l):
			err = fmt.Errorf("%q has the unknown level %q", id, l)
		case !slices.Contains(reports.Verdicts, v):
			err = fmt.Errorf("%q has the unknown verdict %q", id, v)
		}
	}
	for _, s := range r.Specs {
		check(s.ID, s.Level, s.Verdict)
		for _, f := range slices.Concat(s.Failures, s.InPassing) {
			check(s.ID, f.Level, s.Own().Verdict)
			impacts = append(impacts, f.Impact)
		}
	}
	for _, q := range r.Requirements {
		check(q.ID, q.Level, q.Verdict)
	}
	for _, f := range r.Findings {
		check(f.Requirement, f.Level, reports.Fail)
		impacts = append(impacts, f.Impact)
	}
	if i := slices.IndexFunc(impacts, func(i reports.Impact) bool { return i != "" && !slices.Contains(reports.Impacts, i) }); i >= 0 {
		return fmt.Errorf("unknown impact %q", impacts[i])
	}
	return err
}
