package reports

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// table is figures that each form lays out in its own way. Its first Words columns are text, and the rest numbers.
type table struct {
	Title string
	Words int
	Head  []string
	Rows  [][]string
}

// thousands writes a whole number with commas.
func thousands(n int64) string {
	s := strconv.FormatInt(n, 10)
	for i := len(s) - 3; i > 0 && s[i-1] != '-'; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

// figure writes a number to three digits, or to all before its point.
func figure(x float64) string {
	if x >= 99.95 {
		return thousands(int64(math.Round(x)))
	}
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func millis(ms float64) string {
	if ms >= 1000 {
		return figure(ms/1000) + " s"
	}
	return figure(ms) + " ms"
}

func size(bytes float64) string {
	units := []string{"B", "kB", "MB", "GB", "TB"}
	for ; bytes >= 999.5 && len(units) > 1; units = units[1:] {
		bytes /= 1000
	}
	return figure(bytes) + " " + units[0]
}

func part(n, of int64) string {
	if n == 0 || of == 0 {
		return thousands(n)
	}
	return fmt.Sprintf("%s (%s%%)", thousands(n), figure(100*float64(n)/float64(of)))
}

// span writes seconds as a scenario would: 1h30m, not 1h30m0s.
func span(seconds float64) string {
	text := time.Duration(math.Round(seconds*1e6) * 1e3).String()
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(text)
}

func (s *Simulation) tables() []table {
	messages := table{"Messages", 2, []string{"Messages", "QoS", "Sent", "Delivered", "Lost", "Duplicated", "Reordered"}, nil}
	speed := table{"Rate and latency", 1, []string{"Speed", "Offered/s", "Delivered/s", "p50", "p90", "p99", "p99.9", "Max"}, nil}
	for _, t := range s.Traffic {
		c, l := t.Counts, t.Latency
		row := []string{t.Name, fmt.Sprintf("%d, %s", t.QoS, t.Mode), thousands(c.Sent)}
		switch {
		case t.Stamped && c.Expected > 0:
			row = append(row, thousands(c.Delivered), part(c.Lost, c.Expected), part(c.Duplicated, c.Expected), part(c.Reordered, c.Expected))
		case t.Stamped && c.Sent > 0 && c.Received == 0:
			row = append(row, "no subscriber", "-", "-", "-")
		default:
			if c.Sent == 0 && !t.Stamped { // a will, which the server sends
				row[2] = "-"
			}
			row = append(row, thousands(c.Received)+" arrived", "-", "-", "-")
		}
		if messages.Rows = append(messages.Rows, row); c.Delivered > 0 {
			speed.Rows = append(speed.Rows, []string{
				t.Name, figure(t.OfferedRate), figure(t.DeliveredRate), millis(l.P50), millis(l.P90), millis(l.P99), millis(l.P999), millis(l.Max),
			})
		}
	}
	wire := table{"On the wire", 3, []string{"Group", "Protocol", "Link", "Devices", "Connects", "Drops", "Packets", "Up", "Down"}, nil}
	for _, g := range s.Groups {
		w := g.Wire
		wire.Rows = append(wire.Rows, []string{
			g.Name, g.Protocol, cmp.Or(g.Link, "clean"), thousands(w.Devices), thousands(w.Connects), thousands(w.Drops),
			thousands(w.PacketsUp + w.PacketsDown), size(float64(w.BytesUp)), size(float64(w.BytesDown)),
		})
	}
	return slices.DeleteFunc([]table{messages, speed, wire}, func(t table) bool { return len(t.Rows) == 0 })
}

// work is [Report.work] for a simulation.
func (s *Simulation) work(r *Report) string {
	_, all := s.total("")
	done := fmt.Sprintf("%s devices sent %s messages for %s", thousands(all.Wire.Devices), thousands(int64(r.Stats.Cases)), span(s.Seconds))
	switch {
	case r.Command == "bench":
		done = fmt.Sprintf("%s messages, for %s in each of %s", thousands(int64(r.Stats.Cases)), span(s.Seconds), Count(len(s.Traffic), "mode"))
	case s.Virtual:
		done += " of virtual time, in " + duration(r.DurationMS)
	}
	if len(r.Specs) > 0 {
		done += "; " + Count(len(r.Specs), "threshold") + ": " + r.specTally().String()
	}
	return done
}

// writeText lays out the tables for a terminal, and for a benchmark a bar for each rate.
func (s *Simulation) writeText(out io.Writer, command string, color bool) {
	if s == nil {
		return
	}
	for _, t := range s.tables() {
		rows, widths := append([][]string{t.Head}, t.Rows...), make([]int, len(t.Head))
		for _, row := range rows {
			for i := range row {
				row[i] = clip(Printable(row[i]), 64)
				widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
			}
		}
		for n, row := range rows {
			for i := range row {
				if i < t.Words {
					row[i] = fmt.Sprintf("%-*s", widths[i], row[i])
				} else {
					row[i] = fmt.Sprintf("%*s", widths[i], row[i])
				}
			}
			fmt.Fprintln(out, bold.paint(strings.Join(row, "  "), color && n == 0))
		}
		fmt.Fprintln(out)
	}
	if command != "bench" || len(s.Traffic) < 2 {
		return
	}
	const width = 50
	most := slices.MaxFunc(s.Traffic, func(a, b Traffic) int { return cmp.Compare(a.DeliveredRate, b.DeliveredRate) }).DeliveredRate
	for _, t := range s.Traffic {
		bar := strings.Repeat("█", int(math.Ceil(width*max(t.DeliveredRate, 0)/max(most, 0.001))))
		fmt.Fprintf(out, "%s  %s %s/s\n", Printable(t.Name), green.paint(bar, color), figure(t.DeliveredRate))
	}
	fmt.Fprintln(out)
}

func (s *Simulation) writeMarkdown(p *markdown) {
	if s == nil {
		return
	}
	for _, t := range s.tables() {
		p.printf("\n| %s |\n|%s%s\n", strings.Join(t.Head, " | "), strings.Repeat("---|", t.Words), strings.Repeat("--:|", len(t.Head)-t.Words))
		p.fill(p.Len()+markdownBudget/6, len(t.Rows), func(i int) string {
			row := t.Rows[i]
			for n := range t.Words {
				row[n] = cell(row[n])
			}
			return "| " + strings.Join(row, " | ") + " |\n"
		}, HTMLFile)
	}
}
