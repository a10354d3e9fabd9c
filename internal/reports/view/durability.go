package view

import (
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

const claimHeld = "claim held"

// claimHeadline is [Report.Headline] for disruptions.
func (r *Report) claimHeadline() string {
	switch {
	case slices.ContainsFunc(r.Findings, func(f results.Finding) bool { return f.Impact != reports.Crash }):
		return "claim broken"
	case len(r.Findings) > 0:
		return "crashed"
	case len(r.Missing) > 0:
		return "incomplete"
	case slices.ContainsFunc(r.Durability.Rounds, func(round simulation.Round) bool { return round.Claimed && round.Struck }):
		return claimHeld
	}
	return "measured"
}

// disrupted is [Report.Work] for disruptions.
func (r *Report) disrupted() string {
	d := r.Durability
	total := d.Total()
	return fmt.Sprintf("%s on %s in %s: %s of %s acknowledged messages lost", words.Count(r.Stats.Cases, "disruption"),
		words.Count(d.Nodes, "node"), words.Duration(r.DurationMS), words.Thousands(total.Lost), words.Thousands(total.Acknowledged))
}

func durabilityTables(d *simulation.Durability) []Table {
	accounts := Table{"Messages", 1, []string{"Messages", "Acknowledged", "Lost", "Duplicated", "Out of order", "Unexpected", "Refused", "Unknown"}, nil}
	cutShort := d.Total().Undrained > 0
	if cutShort {
		accounts.Head = append(accounts.Head, "Not drained")
	}
	for _, a := range d.Accounts {
		unknown := words.Thousands(a.Unknown)
		if a.Unknown > 0 {
			unknown += ", " + words.Thousands(a.UnknownDelivered) + " came"
		}
		row := []string{
			a.Suite, words.Thousands(a.Acknowledged), words.Part(a.Lost, a.Acknowledged), words.Thousands(a.Duplicated),
			words.Thousands(a.Reordered), words.Thousands(a.Unexpected), words.Thousands(a.Refused), unknown,
		}
		if cutShort {
			row = append(row, words.Thousands(a.Undrained))
		}
		accounts.Rows = append(accounts.Rows, row)
	}
	return slices.DeleteFunc([]Table{rounds(d.Rounds), accounts}, func(t Table) bool { return len(t.Rows) == 0 })
}

// rounds lists the disruptions in their order. Of too many, it prefers those that lost messages.
func rounds(all []simulation.Round) Table {
	const most = 30
	t := Table{"Disruptions", 2, []string{"Disruption", "Claimed", "At", "For", "Backlog", "Stall", "Recovery", "Acknowledged", "Lost", "Duplicated"}, nil}
	spare := most
	for _, r := range all {
		if r.Account.Lost > 0 {
			spare--
		}
	}
	for _, r := range all {
		if r.Account.Lost == 0 {
			spare--
		}
		if len(t.Rows) < most && (r.Account.Lost > 0 || spare >= 0) {
			t.Rows = append(t.Rows, roundRow(r))
		}
	}
	if rest := len(all) - len(t.Rows); rest > 0 {
		row := make([]string, len(t.Head))
		row[0] = fmt.Sprintf("%d more in %s", rest, results.JSONFile)
		t.Rows = append(t.Rows, row)
	}
	return t
}

func roundRow(r simulation.Round) []string {
	took := func(seconds float64) string {
		if seconds <= 0 {
			return "-"
		}
		return words.Duration(max(int64(1000*seconds), 1))
	}
	name, claimed, backlog := "none", "no", "-"
	if r.Disruption != "" {
		name, backlog = fmt.Sprintf("%s node %d", r.Disruption, r.Node), words.Thousands(r.Backlog)
	}
	if r.Disruption != "" && !r.Struck {
		name += ", unnoticed"
	}
	if r.Claimed {
		claimed = "yes"
	}
	a := r.Account
	return []string{
		name, claimed, took(r.At), took(r.Seconds), backlog, took(r.Stall), took(r.Recovery),
		words.Thousands(a.Acknowledged), words.Thousands(a.Lost), words.Thousands(a.Duplicated),
	}
}
