package page

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// disrupted lays out what `explore --disrupt` measured, with the plots of a simulation.
func (p *reportPage) disrupted() *simulationPage {
	d := p.Durability
	total, claim := d.Total(), "the profile claims nothing"
	if len(d.Survives) > 0 {
		claim = "claimed to survive " + words.Printable(strings.Join(d.Survives, ", "))
	}
	s := figures{&simulation.Simulation{StepSeconds: d.StepSeconds, Seconds: d.StepSeconds * float64(len(d.AcknowledgedBy))}}
	var recovery, stall float64
	for _, r := range d.Rounds {
		recovery, stall = max(recovery, r.Recovery), max(stall, r.Stall)
		if r.Disruption != "" {
			s.Outages = append(s.Outages, simulation.Outage{At: r.At, Length: r.Seconds})
		}
	}
	page := &simulationPage{Tables: p.Tables(), Tiles: []tile{
		{"Disruptions", words.Thousands(int64(p.Stats.Cases)), "on " + words.Count(d.Nodes, "node"), claim},
		{"Lost", words.Thousands(total.Lost), "of " + words.Thousands(total.Acknowledged) + " acknowledged", fmt.Sprintf("%s duplicated, %s out of order, %s of unknown outcome",
			words.Thousands(total.Duplicated), words.Thousands(total.Reordered), words.Thousands(total.Unknown))},
	}}
	if recovery > 0 {
		page.Tiles = append(page.Tiles, tile{"Recovery", words.Millis(1000 * recovery), "at the longest", "senders waited up to " + words.Millis(1000*stall)})
	}
	if total.Acknowledged == 0 {
		return page
	}
	acknowledged := s.overTime("acknowledged", 0, d.AcknowledgedBy, s.perSecond)
	acknowledged.Dashed = true
	rates := graph{Title: "Messages a second", Lines: []curve{acknowledged, s.overTime("delivered", 0, d.DeliveredBy, s.perSecond)}}
	page.Graphs = []graph{s.timeGraph(rates.linear())}
	if slices.ContainsFunc(d.LostBy, func(n int64) bool { return n > 0 }) {
		losses := graph{Title: "Messages lost a second, by time of sending", Lines: []curve{s.overTime("lost", 1, d.LostBy, s.perSecond)}}
		page.Graphs = append(page.Graphs, s.timeGraph(losses.linear()))
	}
	return page
}
