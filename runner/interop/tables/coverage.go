package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"strings"
)

const coverageHead = "# Coverage\n\n`make tables` writes this page, and `mqdrill list SUITE --requirements` shows each entry." + ` A requirement is judged if a spec
or a monitor rule passes it against the reference and fails it under a defect. An unobservable one says why the wire cannot show it.

| Suite | Written server specs | Written client specs | Generated histories | Requirements | Judged | Unobservable | Untested |
|---|--:|--:|--:|--:|--:|--:|--:|
`

// The rows that `mqdrill list --json` prints with --suites, with no other flag, and with --requirements.
type (
	suite       struct{ Suite string }
	spec        struct{ ID, Suite, Side string }
	requirement struct {
		Suite, ID, Unobservable, Unjudged string
		Specs                             []string
		Monitor, Unnumbered               bool
	}
)

func (r requirement) judged() bool { return r.Monitor || len(r.Specs) > 0 }

// statement is the same for a requirement in each version of STOMP. The versions of MQTT use one id for different statements.
func (r requirement) statement() string {
	if strings.HasPrefix(r.Suite, "stomp") {
		return r.ID
	}
	return r.Suite + "/" + r.ID
}

// tally is one row of the table.
type tally struct{ server, client, generated, requirements, judged, unobservable int }

func (t *tally) addSpec(s spec) {
	switch {
	case strings.HasPrefix(s.ID, s.Suite+"/history/"):
		t.generated++
	case s.Side == "server":
		t.server++
	default:
		t.client++
	}
}

func (t *tally) addRequirement(r requirement) {
	t.requirements++
	if r.judged() {
		t.judged++
	} else if r.Unobservable != "" {
		t.unobservable++
	}
}

func (t *tally) row(name string) string {
	return fmt.Sprintf("| %s | %d | %d | %d | %s", name, t.server, t.client, t.generated, t.requirementCells())
}

func (t *tally) requirementCells() string {
	return fmt.Sprintf("%d | %d | %d | %d |\n", t.requirements, t.judged, t.unobservable, t.requirements-t.judged-t.unobservable)
}

func list[Row suite | spec | requirement](mqdrill string, flags ...string) (rows []Row, err error) {
	listed, err := exec.Command(mqdrill, append([]string{"list", "--json"}, flags...)...).Output()
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(listed, &rows)
	return rows, err
}

func coverage(mqdrill string) ([]byte, error) {
	suites, suitesErr := list[suite](mqdrill, "--suites")
	specs, specsErr := list[spec](mqdrill)
	requirements, requirementsErr := list[requirement](mqdrill, "--requirements")
	if err := errors.Join(suitesErr, specsErr, requirementsErr); err != nil {
		return nil, err
	}
	tallies, apart := map[string]*tally{}, map[string]*tally{}
	for _, s := range suites {
		tallies[s.Suite], apart[s.Suite] = &tally{}, &tally{}
	}
	var total tally
	for _, s := range specs {
		tallies[s.Suite].addSpec(s)
		if s.Suite != "gateway" {
			total.addSpec(s)
		}
	}
	statements := map[string]requirement{}
	for _, r := range requirements {
		if r.Unnumbered {
			apart[r.Suite].addRequirement(r)
		} else {
			tallies[r.Suite].addRequirement(r)
		}
		if r.Suite != "gateway" && !statements[r.statement()].judged() {
			statements[r.statement()] = r
		}
	}
	for _, r := range statements {
		total.addRequirement(r)
	}
	b := bytes.NewBufferString(coverageHead)
	for _, s := range suites {
		b.WriteString(tallies[s.Suite].row("`" + s.Suite + "`"))
		if t := apart[s.Suite]; t.requirements > 0 {
			fmt.Fprintf(b, "| `%s`, unnumbered | | | | %s", s.Suite, t.requirementCells())
		}
	}
	b.WriteString(total.row("**Total**"))
	b.WriteString(`
The total counts a requirement that the STOMP versions share once, and a spec once for each suite that runs it. It leaves out the gateway, whose claims are no standard's.
`)
	b.WriteString(untested(requirements))
	return b.Bytes(), nil
}

// untested lists the requirements that the wire could show and nothing judges, with a row for each reason of a suite.
func untested(requirements []requirement) string {
	type cause struct{ suite, why string }
	var causes []cause
	ids, listed := map[cause][]string{}, map[string]bool{}
	for _, r := range requirements {
		if r.judged() || r.Unobservable != "" || listed[r.statement()] {
			continue
		}
		c := cause{r.Suite, r.Unjudged}
		if ids[c] == nil {
			causes = append(causes, c)
		}
		ids[c], listed[r.statement()] = append(ids[c], r.ID), true
	}
	text := "\n## Untested\n\n| Suite | Requirements | Why |\n|---|---|---|\n"
	for _, c := range causes {
		text += fmt.Sprintf("| `%s` | %s | %s |\n", c.suite, strings.Join(ids[c], ", "), c.why)
	}
	return text
}
