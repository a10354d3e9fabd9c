// Package forms renders reports, and comparisons of them, for people and for CI systems.
package forms

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/mqdrill/mqdrill/internal/reports/page"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/view"
)

const htmlFile = "report.html"

// Save writes every form of a concluded report into dir, which it creates if need be.
// Each file is written whole or not at all.
func Save(r *results.Report, dir string) error {
	v := view.Of(r)
	// A long run's forms are written side by side. For any other report that would only raise the peak of memory.
	const longRun = 500
	return saveAll(dir, 1+len(r.Specs)/longRun, []form{
		{results.JSONFile, r.WriteJSON},
		{"junit.xml", func(w io.Writer) error { return writeJUnit(w, v) }},
		{"report.md", func(w io.Writer) error { return writeMarkdown(w, v) }},
		{htmlFile, func(w io.Writer) error { return page.WriteReport(w, v, "") }},
	})
}

// form is one file of an output folder.
type form struct {
	name  string
	write func(io.Writer) error
}

func saveAll(dir string, atOnce int, forms []form) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return fmt.Errorf("cannot create the report folder: %w", err)
	}
	var writes errgroup.Group
	writes.SetLimit(atOnce)
	for _, f := range forms {
		writes.Go(func() error { return results.WriteFile(filepath.Join(dir, f.name), f.write) })
	}
	return writes.Wait()
}
