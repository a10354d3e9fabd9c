package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/forms"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
)

func reportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "report REPORT.json...",
		Short: "Render a report again, merge shards, or compare releases or products",
		Long: `One report is rendered and gated again. The shards of a command are merged.
Two reports of one product are compared as releases, the old one first, and a regression fails the gate.
Reports of several products give a matrix. A folder stands for the report.json in it.`,
		Example: `  mqdrill report mqdrill-report --write-known known.txt
  mqdrill report shard-*/report.json -o merged
  mqdrill report v1/report.json v2/report.json -o changes
  mqdrill report --matrix a.json b.json c.json -o matrix`,
		Args: arguments(1, -1),
	}
	gate := gateFlags(cmd)
	matrix := cmd.Flags().Bool("matrix", false, "set the reports side by side as products, and gate nothing")
	cmd.RunE = func(cmd *cobra.Command, paths []string) error {
		all := make([]*results.Report, len(paths))
		for i, name := range paths {
			var err error
			if all[i], err = results.Load(name); err != nil {
				return err
			}
		}
		sharded := slices.ContainsFunc(all, func(r *results.Report) bool { return r.Shard.Count > 1 })
		if len(all) > 1 && !sharded || *matrix {
			return gate.compare(all, paths, *matrix)
		}
		return gate.render(all, paths, sharded)
	}
	return cmd
}

// reapply puts this command's --strict, --fail-on and --known in place of those that a report was made under.
func (g *gate) reapply(r *results.Report) {
	if g.cmd.Flags().Changed("strict") {
		r.Strict = g.strict
	}
	if g.cmd.Flags().Changed("fail-on") {
		r.FailOn = g.failOn
	}
	if g.knownPath != "" {
		g.known.Apply(r)
	}
	r.Conclude()
}

// render writes one report, or the merger of shards, in every form.
func (g *gate) render(all []*results.Report, paths []string, sharded bool) error {
	merge := func() (*results.Report, error) { return all[0], nil }
	if sharded {
		merge = func() (*results.Report, error) { return results.Merge(all, paths) }
		if i := slices.IndexFunc(paths, func(p string) bool { return sameFile(results.JSONPath(p), filepath.Join(g.out, results.JSONFile)) }); i >= 0 {
			return fmt.Errorf("the merged report would overwrite the shard %s; choose another folder with --out", paths[i])
		}
	}
	if _, err := merge(); err != nil { // before anything is written
		return err
	}
	if err := g.prepare(); err != nil {
		return err
	}
	taken := map[string]bool{}
	for i, r := range all {
		gather(r, filepath.Dir(results.JSONPath(paths[i])), g.out, taken)
	}
	r, err := merge()
	if err != nil {
		return err
	}
	g.reapply(r)
	return g.publish(r)
}

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// gather copies the captures and findings that a report links to into its new folder.
// One whose name another shard has taken goes into a folder of its shard's.
func gather(r *results.Report, from, to string, taken map[string]bool) {
	if sameFile(from, to) {
		return
	}
	var links []*string
	for i := range r.Specs {
		links = append(links, &r.Specs[i].Capture)
	}
	for i := range r.Findings {
		links = append(links, &r.Findings[i].File)
	}
	moved, lost := map[string]string{"": ""}, 0
	for _, link := range links {
		name, done := moved[*link]
		if !done {
			if name = *link; taken[name] {
				name = path.Join(fmt.Sprint("shard-", r.Shard.Index), name)
			}
			if copied, err := copyWithin(from, *link, to, name); err == nil {
				name = copied
			} else {
				lost++
			}
			taken[name], moved[*link] = true, name
		}
		*link = name
	}
	if lost > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("not copied: %s that %s does not hold", words.Count(lost, "linked file"), from))
	}
}

// copyWithin copies a file that a report names. The report may be a stranger's, so the name cannot lead out of either folder.
func copyWithin(from, name, to, newName string) (string, error) {
	in, err := os.OpenInRoot(from, name)
	if err != nil {
		return "", err
	}
	defer in.Close()
	return folder.Write(to, newName, func(w io.Writer) error {
		_, err := io.Copy(w, in)
		return err
	})
}

func (g *gate) compare(all []*results.Report, paths []string, matrix bool) error {
	if g.writeKnown != "" {
		return errors.New("--write-known takes one report, or the shards of one")
	}
	if i := slices.IndexFunc(all, func(r *results.Report) bool { return r.Shard.Count > 1 }); i >= 0 {
		return fmt.Errorf("%s is one shard; merge the shards first, and compare the result", paths[i])
	}
	g.writes = folder.Comparison
	if err := g.prepare(); err != nil {
		return err
	}
	releases := !matrix && len(all) == 2 && sameProduct(all[0].Product, all[1].Product)
	stdout := g.cmd.OutOrStdout()
	if releases {
		g.reapply(all[1])
	} else if !matrix {
		fmt.Fprintln(stdout, "Nothing was gated: only two reports of one product are compared as releases.")
	}
	code, err := g.terminal().Compare(stdout, forms.Comparison{Reports: all, Paths: paths, Releases: releases, Dir: g.out, WriteLinked: folder.Write})
	if err == nil && code != results.ExitPassed {
		return exitError{code: code}
	}
	return err
}

// sameProduct is true unless both are named, and differently.
func sameProduct(a, b results.Product) bool {
	return a.Name == "" || b.Name == "" || strings.EqualFold(a.Name, b.Name)
}
