package view

import (
	"cmp"
	"math"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// outages states each outage and its cost. That is read from the timelines, so it is exact to one of their steps.
func outages(s *simulation.Simulation) Table {
	t := Table{"Outages", 2, []string{"Outage", "Groups", "Dropped", "All back", "Attempts", "Sent", "Lost", "Longest delay"}, nil}
	step := func(seconds float64) int { return int(min(max(seconds/s.StepSeconds+1e-9, 0), 1e6)) }
	for _, o := range s.Outages {
		// Its effects last until the devices are back, and at most until the next outage of the same groups.
		from, over, next := step(o.At), step(o.At+o.Length), math.MaxInt
		for _, other := range s.Outages {
			shared := len(o.Groups) == 0 || len(other.Groups) == 0 || slices.ContainsFunc(other.Groups, func(g string) bool { return slices.Contains(o.Groups, g) })
			if shared && step(other.At) > over {
				next = min(next, step(other.At))
			}
		}
		var dropped, attempts int64
		back, stillOut := over, false
		for _, g := range s.Groups {
			if len(o.Groups) > 0 && !slices.Contains(o.Groups, g.Name) || len(g.Online) == 0 {
				continue
			}
			before := g.Online[min(max(from-1, 0), len(g.Online)-1)]
			if from == 0 {
				before = slices.Max(g.Online)
			}
			after := window(g.Online, over, next)
			i := slices.IndexFunc(after, func(n int64) bool { return n >= before })
			if i < 0 {
				i, stillOut = len(after), stillOut || len(after) > 0
			}
			back = max(back, over+i)
			dropped += before - slices.Min(append(window(g.Online, from, over+i+1), before))
			attempts += sum(window(g.Dials, from, over+i+1))
		}
		// What was on its way when the outage began may be lost to it, and what others sent may be lost to those cut off.
		all, _ := s.Total("")
		end := min(back+1, next)
		sent, lost := sum(window(all.Timeline.SentBy, from, end)), sum(window(all.Timeline.LostBy, from-1, end))
		row := []string{
			words.Span(o.Length) + " at " + words.Span(o.At), cmp.Or(words.Some(o.Groups, 3), "all"), words.Thousands(dropped),
			"within " + words.Span(float64(back+1)*s.StepSeconds-o.At-o.Length), words.Thousands(attempts), words.Thousands(sent), words.Thousands(lost),
			words.Millis(float64(slices.Max(append(window(all.Timeline.WorstBy, from, next), 0))) / 1000),
		}
		if o.Silent {
			row[0] += ", silent"
		}
		if stillOut {
			row[3] = "never"
		} else if dropped == 0 && attempts == 0 {
			row[3] = "-"
		}
		if all.Counts.Expected == 0 || all.Counts.Lost > 0 && len(all.Timeline.LostBy) == 0 { // the first release kept no timeline of it
			row[6] = "-"
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// window returns a copy of the steps from one to before another.
func window(series []int64, from, to int) []int64 {
	to = max(min(to, len(series)), 0)
	return slices.Clone(series[min(max(from, 0), to):to])
}

func sum(series []int64) (total int64) {
	for _, n := range series {
		total += n
	}
	return total
}
