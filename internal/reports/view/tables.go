package view

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// Table is figures that each form lays out in its own way. Its first Words columns are text, and the rest numbers.
type Table struct {
	Title string
	Words int
	Head  []string
	Rows  [][]string
}

// Tables gives the figures of the simulation, if there is one.
func (r *Report) Tables() []Table {
	if r.Durability != nil {
		return durabilityTables(r.Durability)
	}
	s := r.Simulation
	if s == nil {
		return nil
	}
	messages := Table{"Messages", 2, []string{"Messages", "QoS", "Sent", "Delivered", "Lost", "Duplicated", "Reordered"}, nil}
	speed := Table{"Rate and latency", 1, []string{"Speed", "Offered/s", "Delivered/s", "p50", "p90", "p99", "p99.9", "Max"}, nil}
	for _, t := range s.Traffic {
		c, l := t.Counts, t.Latency
		row := []string{t.Name, fmt.Sprintf("%d, %s", t.QoS, t.Mode), words.Thousands(c.Sent)}
		switch {
		case t.Stamped && c.Expected > 0:
			row = append(row, words.Thousands(c.Delivered), words.Part(c.Lost, c.Expected), words.Part(c.Duplicated, c.Expected), words.Part(c.Reordered, c.Expected))
		case t.Stamped && c.Sent > 0 && c.Received == 0:
			row = append(row, "no subscriber", "-", "-", "-")
		default:
			if c.Sent == 0 && !t.Stamped { // a will, which the server sends
				row[2] = "-"
			}
			row = append(row, words.Thousands(c.Received)+" arrived", "-", "-", "-")
		}
		if messages.Rows = append(messages.Rows, row); c.Delivered > 0 {
			speed.Rows = append(speed.Rows, []string{
				t.Name, words.Figure(t.OfferedRate), words.Figure(t.DeliveredRate), words.Millis(l.P50), words.Millis(l.P90), words.Millis(l.P99), words.Millis(l.P999), words.Millis(l.Max),
			})
		}
	}
	wire := Table{"On the wire", 3, []string{"Group", "Protocol", "Link", "Devices", "Connects", "Drops", "Packets", "Up", "Down"}, nil}
	for _, g := range s.Groups {
		w := g.Wire
		wire.Rows = append(wire.Rows, []string{
			g.Name, g.Protocol, cmp.Or(g.Link, "clean"), words.Thousands(w.Devices), words.Thousands(w.Connects), words.Thousands(w.Drops),
			words.Thousands(w.PacketsUp + w.PacketsDown), words.Size(float64(w.BytesUp)), words.Size(float64(w.BytesDown)),
		})
	}
	return slices.DeleteFunc([]Table{messages, outages(s), speed, wire}, func(t Table) bool { return len(t.Rows) == 0 })
}

// simulated is [Report.Work] for a simulation.
func (r *Report) simulated() string {
	s := r.Simulation
	_, all := s.Total("")
	done := fmt.Sprintf("%s devices sent %s messages for %s", words.Thousands(all.Wire.Devices), words.Thousands(int64(r.Stats.Cases)), words.Span(s.Seconds))
	switch {
	case r.Command == "bench" && len(s.Traffic) == 1:
		done = fmt.Sprintf("%s messages in %s", words.Thousands(int64(r.Stats.Cases)), words.Span(s.Seconds))
	case r.Command == "bench":
		done = fmt.Sprintf("%s messages, for %s in each of %s", words.Thousands(int64(r.Stats.Cases)), words.Span(s.Seconds), words.Count(len(s.Traffic), "mode"))
	case s.Virtual:
		done += " of virtual time, in " + words.Duration(r.DurationMS)
	}
	if len(r.Specs) > 0 {
		done += "; " + words.Count(len(r.Specs), "threshold") + ": " + r.SpecTally().String()
	}
	return done
}
