package runner

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list [SUITE]",
		Short: "List specs, requirements, defects or suites",
		Example: `  mqdrill list --suites
  mqdrill list mqtt311
  mqdrill list coap --requirements --json`,
		Args:              arguments(0, 1),
		ValidArgsFunction: completeAmong(specs.Suites),
	}
	flags := cmd.Flags()
	requirements := flags.Bool("requirements", false, "list the catalogue, and what judges each entry")
	defects := flags.Bool("defects", false, "list the defects and legal variants of the built-in peers")
	overview := flags.Bool("suites", false, "list the suites, with their schemes and coverage")
	asJSON := flags.Bool("json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("requirements", "defects", "suites")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		suites := specs.Suites()
		if len(args) == 1 {
			suite, err := protocols.LookupAny(args[0])
			if err != nil {
				return err
			}
			suites = []*specs.Suite{suite}
		}
		switch out := cmd.OutOrStdout(); {
		case *requirements:
			return printList(out, *asJSON, suites, listRequirements)
		case *defects:
			return printList(out, *asJSON, suites, listQuirks)
		case *overview:
			return printList(out, *asJSON, suites, listSuite)
		default:
			return printList(out, *asJSON, suites, listSpecs)
		}
	}
	return cmd
}

func printList[T interface{ columns() []string }](out io.Writer, asJSON bool, suites []*specs.Suite, list func(*specs.Suite) []T) error {
	rows := []T{}
	for _, suite := range suites {
		rows = append(rows, list(suite)...)
	}
	if asJSON {
		return writeJSON(out, rows)
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row.columns(), "\t"))
	}
	return table.Flush()
}

func writeJSON[T any](out io.Writer, value T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

type specRow struct {
	ID           string            `json:"id"`
	Suite        string            `json:"suite"`
	Side         string            `json:"side"`
	Section      string            `json:"section"`
	Title        string            `json:"title"`
	Level        reports.Level     `json:"level"`
	Requirements []string          `json:"requirements"`
	Cases        []string          `json:"cases,omitempty"`
	Action       string            `json:"action,omitempty"`
	Params       map[string]string `json:"params,omitempty"`
}

func (r specRow) columns() []string {
	return []string{r.ID, r.Side, fmt.Sprintf("%s [%s]", r.Title, strings.Join(slices.Concat(r.Requirements, r.Cases), " "))}
}

func listSpecs(suite *specs.Suite) (rows []specRow) {
	for _, s := range protocols.AllSpecs(suite) {
		rows = append(rows, specRow{s.ID, suite.Name, s.Side.String(), s.Section, s.Title, s.Level(), s.Requirements(), s.Cases, s.Action, s.Params})
	}
	return rows
}

type requirementRow struct {
	Suite        string        `json:"suite"`
	ID           string        `json:"id"`
	Level        reports.Level `json:"level"`
	Section      string        `json:"section"`
	Binds        string        `json:"binds"`
	Summary      string        `json:"summary"`
	Specs        []string      `json:"specs"`
	Monitor      bool          `json:"monitor"`
	Unobservable string        `json:"unobservable,omitempty"`
	Unjudged     string        `json:"unjudged,omitempty"`
	Unnumbered   bool          `json:"unnumbered,omitempty"`
}

func (r requirementRow) judged() bool { return r.Monitor || len(r.Specs) > 0 }

func (r requirementRow) columns() []string {
	var by []string
	if len(r.Specs) > 0 {
		by = append(by, words.Count(len(r.Specs), "spec"))
	}
	if r.Monitor {
		by = append(by, "monitor")
	}
	if r.Unobservable != "" {
		by, r.Summary = append(by, "unobservable"), r.Summary+" ("+r.Unobservable+")"
	}
	if r.Unjudged != "" {
		r.Summary += " (" + r.Unjudged + ")"
	}
	return []string{r.Suite, r.ID, string(r.Level), r.Binds, cmp.Or(strings.Join(by, ", "), "untested"), r.Summary}
}

func listRequirements(suite *specs.Suite) (rows []requirementRow) {
	citing := map[string][]string{}
	for _, s := range protocols.AllSpecs(suite) {
		for _, id := range s.Requirements() {
			citing[id] = append(citing[id], s.ID)
		}
	}
	for _, r := range suite.Catalogue.Entries {
		rows = append(rows, requirementRow{
			suite.Name, r.ID, r.Level, r.Section, r.Binds, r.Summary,
			append([]string{}, citing[r.ID]...), slices.Contains(suite.Watched, r.ID), r.Unobservable, r.Unjudged, r.Unnumbered,
		})
	}
	return rows
}

type suiteRow struct {
	Suite        string   `json:"suite"`
	Standard     string   `json:"standard"`
	Schemes      []string `json:"schemes"`
	ServerSpecs  int      `json:"server_specs"`
	ClientSpecs  int      `json:"client_specs"`
	Requirements int      `json:"requirements"`
	Judged       int      `json:"judged"`
	Unobservable int      `json:"unobservable"`
	// Unnumbered is how many of the requirements are not among their standard's numbered statements.
	Unnumbered int `json:"unnumbered,omitempty"`
}

func (r suiteRow) columns() []string {
	return []string{
		r.Suite, r.Standard, words.Count(r.ServerSpecs+r.ClientSpecs, "spec"),
		fmt.Sprintf("%d of %d requirements", r.Judged, r.Requirements), strings.Join(r.Schemes, " "),
	}
}

func listSuite(suite *specs.Suite) []suiteRow {
	row := suiteRow{Suite: suite.Name, Standard: suite.Standard, Schemes: []string{}, Requirements: len(suite.Catalogue.Entries)}
	for _, s := range suite.Schemes {
		row.Schemes = append(row.Schemes, s.Name)
	}
	for _, s := range protocols.AllSpecs(suite) {
		if s.Side == codec.Server {
			row.ServerSpecs++
		} else {
			row.ClientSpecs++
		}
	}
	for _, r := range listRequirements(suite) {
		if r.Unnumbered {
			row.Unnumbered++
		}
		if r.judged() {
			row.Judged++
		} else if r.Unobservable != "" {
			row.Unobservable++
		}
	}
	return []suiteRow{row}
}

type quirkRow struct {
	Suite   string   `json:"suite"`
	Side    string   `json:"side"`
	Name    string   `json:"name"`
	Summary string   `json:"summary"`
	Breaks  []string `json:"breaks"`
}

func (r quirkRow) columns() []string {
	return []string{r.Suite, r.Side, r.Name, fmt.Sprintf("%s [%s]", r.Summary, cmp.Or(strings.Join(r.Breaks, " "), "legal"))}
}

func listQuirks(suite *specs.Suite) (rows []quirkRow) {
	for _, side := range []codec.Side{codec.Server, codec.Client} {
		for _, q := range protocols.Quirks(suite, side) {
			rows = append(rows, quirkRow{suite.Name, side.String(), q.Name, q.Summary, append([]string{}, q.Breaks(suite.Name)...)})
		}
	}
	return rows
}

// checkQuirks refuses a name that none of these peers has.
func checkQuirks(names []string, suites []*specs.Suite, sides ...codec.Side) error {
	var known []string
	for _, suite := range suites {
		for _, side := range sides {
			for _, q := range protocols.Quirks(suite, side) {
				known = append(known, q.Name)
			}
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no defect %q; the nearest is %q, and `mqdrill list --defects` shows all", name, userfile.Nearest(name, known))
		}
	}
	return nil
}
