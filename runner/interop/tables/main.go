// Tables writes docs/coverage.md and docs/peers.md. `make tables` runs it.
//
//	tables MQDRILL REPORTS DOCS
//
// REPORTS is a folder in which `make interop` has kept its reports.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/reports"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: tables MQDRILL REPORTS DOCS")
	}
	coverage, coverageErr := coverage(os.Args[1])
	peers, peersErr := peers(os.Args[2])
	if err := errors.Join(coverageErr, peersErr); err != nil {
		log.Fatal(err)
	}
	for name, text := range map[string][]byte{"coverage.md": coverage, "peers.md": peers} {
		if err := os.WriteFile(filepath.Join(os.Args[3], name), text, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

func coverage(mqdrill string) ([]byte, error) {
	var suites []struct {
		Suite, Standard                    string
		Server                             int `json:"server_specs"`
		Client                             int `json:"client_specs"`
		Requirements, Judged, Unobservable int
	}
	listed, err := exec.Command(mqdrill, "list", "--suites", "--json").Output()
	if err = errors.Join(err, json.Unmarshal(listed, &suites)); err != nil {
		return nil, err
	}
	b := bytes.NewBufferString(`# Coverage

` + "`make tables` writes this page, and `mqdrill list SUITE --requirements` shows each entry." + ` A requirement counts as judged when a spec
or a monitor rule passes it against the reference and fails it under a defect. An unobservable one says why the wire cannot show it.

| Suite | Standard | Server specs | Client specs | Requirements | Judged | Unobservable | Untested |
|---|---|--:|--:|--:|--:|--:|--:|
`)
	for _, s := range suites {
		fmt.Fprintf(b, "| `%s` | %s | %d | %d | %d | %d | %d | %d |\n", s.Suite, s.Standard, s.Server, s.Client,
			s.Requirements, s.Judged, s.Unobservable, s.Requirements-s.Judged-s.Unobservable)
	}
	return b.Bytes(), nil
}

func peers(dir string) ([]byte, error) {
	kept, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	b := bytes.NewBufferString(`# Results for real peers

` + "`make tables` writes this page from a run of `make interop`." + ` It counts specs. Each name links to the list of that peer's failures and
warnings, with what the transcript shows against the clause. The readings are model-made, and no maintainer of a peer has confirmed them.

| Peer | Suite | Side | Over | Pass | Fail | Warn | Not applicable | Skipped |
|---|---|---|---|--:|--:|--:|--:|--:|
`)
	// Of several runs of one kind, the one with the most specs stands for them.
	rows, sizes := map[string]string{}, map[string]int{}
	for _, entry := range kept {
		if !entry.IsDir() { // a capture that a test kept
			continue
		}
		r, err := reports.Load(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		name, _, _ := strings.Cut(entry.Name(), "+")
		for _, t := range r.Targets {
			scheme, _, _ := strings.Cut(t.URL, "://")
			if t.Suite == "gateway" { // it spans the endpoints of a profile
				scheme = "several"
			}
			lead := fmt.Sprintf("| [%s](../runner/interop/expected/%[1]s.known) | `%s` | %s | %s |", name, t.Suite, t.Side, scheme)
			if t.Unspoken != "" || strings.HasSuffix(name, "-serve") || r.Net != "" || len(r.Specs) <= sizes[lead] {
				continue
			}
			sizes[lead] = len(r.Specs)
			count := map[reports.Verdict]int{}
			for _, s := range r.Specs {
				if s.Suite == t.Suite && s.Target == t.URL {
					count[s.Verdict]++
				}
			}
			rows[lead] = fmt.Sprintf("%s %d | %d | %d | %d | %d |\n", lead, count[reports.Pass], count[reports.Fail], count[reports.Warn],
				count[reports.NA], count[reports.Skip]+count[reports.Inconclusive])
		}
	}
	for _, lead := range slices.Sorted(maps.Keys(rows)) {
		b.WriteString(rows[lead])
	}
	return b.Bytes(), nil
}
