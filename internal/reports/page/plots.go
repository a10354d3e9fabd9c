package page

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/simulation"
	"github.com/mqdrill/mqdrill/internal/reports/view"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// The page draws a plot's lines in a square of 100 by 100 that it stretches, and sets the labels as text around it.

// graph is lines over two axes.
type graph struct {
	Title  string
	Lines  []curve
	X, Y   []tick
	Shades []shade
}

type curve struct {
	Name   string
	Colour int
	Dashed bool
	Path   string

	xs, ys []float64
}

type tick struct {
	At    float64 // in percent of its axis
	Label string
}

type shade struct{ From, Width float64 }

// bars compare the modes of a benchmark.
type bars struct {
	Title string
	Rows  []barRow
}

type barRow struct {
	Name, Label string
	Colour      int
	Width       float64
}

const (
	colours   = 6  // that the style sheet has
	mostLines = 12 // in one graph
)

// simulationPage is a simulation arranged for simulation.html.
type simulationPage struct {
	Tiles  []tile
	Tables []view.Table
	Bars   []bars
	Graphs []graph
}

type tile struct{ Title, Figure, Unit, Legend string }

// figures draws a simulation.
type figures struct{ *simulation.Simulation }

// Measured lays out the report's simulation, if it has one.
func (p *reportPage) Measured() *simulationPage {
	if p.Durability != nil {
		return p.disrupted()
	}
	if p.Simulation == nil {
		return nil
	}
	s := figures{p.Simulation}
	page := &simulationPage{Tables: p.Tables()}
	graphs := []graph{s.rates(), s.percentiles(), s.worstLatency()}
	if p.Command == "bench" {
		page.Bars = s.costs()
	} else {
		page.Tiles, graphs = s.tiles(), append(graphs, s.connections()...)
	}
	page.Graphs = slices.DeleteFunc(graphs, func(g graph) bool { return len(g.Lines) == 0 })
	return page
}

func (s figures) tiles() []tile {
	t, g := s.Total("")
	c, w, clock := t.Counts, g.Wire, "real"
	if s.Virtual {
		clock = "virtual"
	}
	tiles := []tile{{"Fleet", words.Thousands(w.Devices), "devices", fmt.Sprintf("%s of %s time, %s on the wire", words.Span(s.Seconds), clock, words.Size(float64(w.BytesUp+w.BytesDown)))}}
	if c.Expected > 0 {
		tiles = append(tiles, tile{"Delivered", words.Thousands(c.Delivered), "of " + words.Thousands(c.Expected), fmt.Sprintf("%s lost, %s duplicated, %s reordered",
			words.Part(c.Lost, c.Expected), words.Thousands(c.Duplicated), words.Thousands(c.Reordered))})
	}
	if l := t.Latency; c.Delivered > 0 {
		tiles = append(tiles, tile{"Latency", words.Millis(l.P99), "at p99", fmt.Sprintf("median %s, longest %s", words.Millis(l.P50), words.Millis(l.Max))})
	}
	return tiles
}

// costs sets the modes of a benchmark side by side. The groups of a mode are named after it.
func (s figures) costs() (all []bars) {
	add := func(title string, label func(float64) string, value func(*simulation.Traffic) float64) {
		b, most := bars{Title: title}, 1e-9
		for i := range s.Traffic {
			most = max(most, value(&s.Traffic[i]))
		}
		for i, t := range s.Traffic {
			b.Rows = append(b.Rows, barRow{fmt.Sprint("QoS ", t.QoS), label(value(&t)), i % colours, 100 * value(&t) / most})
		}
		all = append(all, b)
	}
	add("Delivered a second", words.Figure, func(t *simulation.Traffic) float64 { return t.DeliveredRate })
	add("Latency at p99", words.Millis, func(t *simulation.Traffic) float64 { return t.Latency.P99 })
	add("Bytes on the wire for a message", words.Size, func(t *simulation.Traffic) (bytes float64) {
		for _, g := range s.Groups {
			if strings.HasPrefix(g.Name, t.Name+"-") {
				bytes += float64(g.Wire.BytesUp + g.Wire.BytesDown)
			}
		}
		return bytes / float64(max(t.Counts.Sent, 1))
	})
	return all
}

// steps is how many a timeline shows: the time of sending, and what still arrived after it.
func (s figures) steps() int {
	n := int(min(math.Round(s.Seconds/s.StepSeconds), 1000))
	for _, t := range s.Traffic {
		// A few stragglers in one more step would only draw a plunge at the edge.
		if len(t.Timeline.ReceivedBy) > n+1 {
			n = len(t.Timeline.ReceivedBy)
		}
	}
	return max(n, 1)
}

// overTime draws a series, whose values it scales.
func (s figures) overTime(name string, colour int, series []int64, scale func(int64) float64) curve {
	c := curve{Name: name, Colour: colour % colours}
	for i := range s.steps() {
		var value int64
		if i < len(series) {
			value = series[i]
		}
		c.xs, c.ys = append(c.xs, 100*(float64(i)+0.5)/float64(s.steps())), append(c.ys, scale(value))
	}
	return c
}

func (s figures) perSecond(n int64) float64 { return float64(n) / s.StepSeconds }

// timeGraph adds the axis of time and the outages.
func (s figures) timeGraph(g graph) graph {
	whole := float64(s.steps()) * s.StepSeconds
	every := roundStep(whole / 6)
	for _, seconds := range []float64{60, 120, 300, 600, 900, 1800, 3600, 7200, 14400, 21600, 43200, 86400} {
		if whole/6 > 30 && seconds >= whole/6 {
			every = seconds
			break
		}
	}
	if every > 86400 {
		every = 86400 * math.Ceil(whole/6/86400)
	}
	for i := 0.0; i*every <= whole*1.0001; i++ {
		g.X = append(g.X, tick{100 * i * every / whole, words.Span(i * every)})
	}
	for _, o := range s.Outages {
		g.Shades = append(g.Shades, shade{100 * o.At / whole, 100 * o.Length / whole})
	}
	return g
}

// roundStep returns the least of 1, 2 and 5 times a power of ten that reaches x.
func roundStep(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(x)))
	for _, m := range []float64{1, 2, 5} {
		if m*power >= x*0.9999 {
			return m * power
		}
	}
	return 10 * power
}

func (s figures) rates() graph {
	g := graph{Title: "Messages a second"}
	for i, t := range s.Traffic {
		if t.Counts.Sent > 0 {
			g.Lines = append(g.Lines, s.overTime(t.Name+" sent", i, t.Timeline.SentBy, s.perSecond))
			g.Lines[len(g.Lines)-1].Dashed = true
		}
		if t.Counts.Received > 0 {
			g.Lines = append(g.Lines, s.overTime(t.Name+" received", i, t.Timeline.ReceivedBy, s.perSecond))
		}
	}
	return s.timeGraph(g.linear())
}

func (s figures) worstLatency() graph {
	g := graph{Title: "Longest latency, by time of arrival"}
	for i, t := range s.Traffic {
		if t.Counts.Delivered > 0 {
			g.Lines = append(g.Lines, s.overTime(t.Name, i, t.Timeline.WorstBy, func(micros int64) float64 { return float64(micros) / 1000 }))
		}
	}
	return s.timeGraph(g.logarithmic())
}

// percentiles gives each further nine the same room, as the tail is what matters.
func (s figures) percentiles() graph {
	const nines = 4
	g := graph{Title: "Latency by percentile"}
	for i, label := range [nines + 1]string{"0", "90%", "99%", "99.9%", "99.99%"} {
		g.X = append(g.X, tick{100 * float64(i) / nines, label})
	}
	for i, t := range s.Traffic {
		c, seen := curve{Name: t.Name, Colour: i % colours}, 0.0
		place := func() float64 {
			return 100 * min(-math.Log10(max(1-seen/float64(t.Counts.Delivered), 1e-9)), nines) / nines
		}
		for n, count := range t.Latency.Counts {
			from, ms := place(), min(float64(t.Latency.Micros[n])/1000, t.Latency.Max)
			if seen += float64(count); from < 100 && (len(c.xs) == 0 || place()-c.xs[len(c.xs)-1] > 0.2) {
				c.xs, c.ys = append(c.xs, from, place()), append(c.ys, ms, ms)
			}
		}
		if t.Counts.Delivered > 0 {
			g.Lines = append(g.Lines, c)
		}
	}
	return g.logarithmic()
}

func (s figures) connections() []graph {
	online, dials := graph{Title: "Devices connected"}, graph{Title: "Attempts to connect, a second"}
	for i, g := range s.Groups {
		c := s.overTime(g.Name, i, g.Online, func(n int64) float64 { return float64(n) })
		online.Lines = append(online.Lines, curve{Name: c.Name, Colour: c.Colour, xs: c.xs[:min(len(c.xs), len(g.Online))], ys: c.ys})
		if len(g.Dials) > 0 {
			dials.Lines = append(dials.Lines, s.overTime(g.Name, i, g.Dials, s.perSecond))
		}
	}
	return []graph{s.timeGraph(online.linear()), s.timeGraph(dials.linear())}
}

func (g graph) linear() graph {
	most := 1e-6
	for _, c := range g.Lines {
		most = max(most, slices.Max(append(c.ys, 0)))
	}
	every := roundStep(most / 5)
	top := every * math.Ceil(most/every)
	for i := 0.0; i*every <= top*1.0001; i++ {
		g.Y = append(g.Y, tick{100 * i * every / top, words.Figure(i * every)})
	}
	return g.drawn(func(y float64) float64 { return y / top })
}

// logarithmic is for latencies. It leaves out zeros.
func (g graph) logarithmic() graph {
	low, high := math.Inf(1), math.Inf(-1)
	for _, c := range g.Lines {
		for _, y := range c.ys {
			if y > 0 {
				low, high = min(low, math.Floor(math.Log10(y))), max(high, math.Floor(math.Log10(y))+1)
			}
		}
	}
	for power := low; power <= high; power++ {
		g.Y = append(g.Y, tick{100 * (power - low) / (high - low), words.Millis(math.Pow(10, power))})
	}
	return g.drawn(func(y float64) float64 { return (math.Log10(y) - low) / (high - low) })
}

// drawn writes the paths, with scale giving each height from 0 to 1.
func (g graph) drawn(scale func(float64) float64) graph {
	if len(g.Lines) > mostLines {
		g.Title, g.Lines = fmt.Sprintf("%s: the first %d of %d lines", g.Title, mostLines, len(g.Lines)), g.Lines[:mostLines]
	}
	for i, c := range g.Lines {
		var path strings.Builder
		pen := "M%.2f %.2fh0" // so that a point on its own shows
		for n, x := range c.xs {
			if y := scale(c.ys[n]); y >= 0 && y <= 1.001 {
				fmt.Fprintf(&path, pen, x, 100*(1-y))
				pen = "L%.2f %.2f"
			} else {
				pen = "M%.2f %.2fh0"
			}
		}
		g.Lines[i].Path = path.String()
	}
	return g
}
