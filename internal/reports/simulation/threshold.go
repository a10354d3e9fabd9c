package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// Threshold is a bound on a figure of a simulation, such as "readings.p99 <= 250ms".
type Threshold struct {
	Of     string `json:"of,omitempty"` // a kind of message or a group; "" for the whole fleet
	Metric string `json:"metric"`
	Is     string `json:"is"` // <, <=, =, >= or >
	// Limit is in milliseconds for a latency.
	Limit   float64 `json:"limit"`
	Percent bool    `json:"percent,omitempty"`
}

// metric reads a figure. Its base is what a percentage is of; where that is 0, nothing was measured.
type metric struct {
	read             func(*Traffic, *Wire) (value, base float64)
	latency, percent bool
	ofGroups         bool
}

func ofExpected(read func(Counts) int64) metric {
	return metric{percent: true, read: func(t *Traffic, _ *Wire) (float64, float64) {
		return float64(read(t.Counts)), float64(t.Counts.Expected)
	}}
}

func ofLatency(read func(*Latency) float64) metric {
	return metric{latency: true, read: func(t *Traffic, _ *Wire) (float64, float64) { return read(&t.Latency), float64(t.Counts.Delivered) }}
}

func ofWire(read func(*Wire) int64) metric {
	return metric{ofGroups: true, read: func(_ *Traffic, w *Wire) (float64, float64) { return float64(read(w)), 1 }}
}

var metrics = map[string]metric{
	"sent":     {read: func(t *Traffic, _ *Wire) (float64, float64) { return float64(t.Counts.Sent), 1 }},
	"received": {read: func(t *Traffic, _ *Wire) (float64, float64) { return float64(t.Counts.Received), 1 }},
	"failed":   {percent: true, read: func(t *Traffic, _ *Wire) (float64, float64) { return float64(t.Counts.Failed), float64(t.Counts.Sent) }},
	"rate":     {read: func(t *Traffic, _ *Wire) (float64, float64) { return t.DeliveredRate, float64(t.Counts.Expected) }},

	"delivered":  ofExpected(func(c Counts) int64 { return c.Delivered }),
	"lost":       ofExpected(func(c Counts) int64 { return c.Lost }),
	"duplicated": ofExpected(func(c Counts) int64 { return c.Duplicated }),
	"reordered":  ofExpected(func(c Counts) int64 { return c.Reordered }),

	"p50":  ofLatency(func(l *Latency) float64 { return l.P50 }),
	"p90":  ofLatency(func(l *Latency) float64 { return l.P90 }),
	"p95":  ofLatency(func(l *Latency) float64 { return l.quantile(950) }),
	"p99":  ofLatency(func(l *Latency) float64 { return l.P99 }),
	"p999": ofLatency(func(l *Latency) float64 { return l.P999 }),
	"max":  ofLatency(func(l *Latency) float64 { return l.Max }),

	"connects": ofWire(func(w *Wire) int64 { return w.Connects }),
	"drops":    ofWire(func(w *Wire) int64 { return w.Drops }),
	"bytes":    ofWire(func(w *Wire) int64 { return w.BytesUp + w.BytesDown }),
}

// The comparisons, by the results of [cmp.Compare] that satisfy them.
var comparisons = map[string][]int{"<": {-1}, "<=": {-1, 0}, "=": {0}, ">=": {0, 1}, ">": {1}}

var (
	thresholdSigns = strings.NewReplacer("≤", "<=", "≥", ">=", "==", "=", "p99.9", "p999")
	thresholdForm  = regexp.MustCompile(`^\s*(?:([\w-]+)\.)?(\w+)\s*([<>]=?|=)\s*(\d[\w.µ]*?)\s*(%|[a-zµ]*)\s*$`)
)

// ParseThreshold reads "[NAME.]METRIC <= LIMIT".
func ParseThreshold(text string) (t Threshold, err error) {
	parts := thresholdForm.FindStringSubmatch(thresholdSigns.Replace(text))
	if parts == nil {
		return t, fmt.Errorf("%.60q is not a threshold such as `lost <= 0.1%%` or `readings.p99 < 250ms`", text)
	}
	t = Threshold{Of: parts[1], Metric: strings.ToLower(parts[2]), Is: parts[3], Percent: parts[5] == "%"}
	if metrics[t.Metric].latency {
		d, wrong := time.ParseDuration(parts[4] + parts[5])
		if t.Limit = float64(d) / float64(time.Millisecond); wrong != nil {
			err = errors.New("a latency needs its unit, such as 250ms")
		}
	} else if t.Limit, err = strconv.ParseFloat(parts[4]+strings.TrimSuffix(parts[5], "%"), 64); err != nil {
		err = errors.New("the limit is a number or a percentage, such as 100 or 0.1%")
	} else if !t.Percent && t.Metric != "rate" && strings.Contains(parts[4], ".") {
		err = errors.New("a count is a whole number; write a share with its sign, such as 0.1%")
	}
	if err = cmp.Or(t.check(), err); err != nil {
		err = fmt.Errorf("%.60q: %w", text, err)
	}
	return t, err
}

func (t Threshold) check() error {
	switch m, known := metrics[t.Metric]; {
	case !known || comparisons[t.Is] == nil:
		return fmt.Errorf("the figures are %s", strings.Join(slices.Sorted(maps.Keys(metrics)), ", "))
	case t.Percent && !m.percent:
		return fmt.Errorf("%s is not a share of anything", t.Metric)
	}
	return nil
}

// OfGroups reports whether the figure is one of connections, which a kind of message does not have.
func (t Threshold) OfGroups() bool { return metrics[t.Metric].ofGroups }

func (t Threshold) show(value float64) string {
	switch {
	case metrics[t.Metric].latency:
		return words.Span(value / 1000)
	case t.Percent:
		return strconv.FormatFloat(value, 'g', 6, 64) + "%"
	}
	return strconv.FormatFloat(value, 'f', -1, 64)
}

func (t Threshold) String() string {
	return strings.TrimPrefix(t.Of+"."+t.Metric, ".") + " " + t.Is + " " + t.show(t.Limit)
}

// Judge words what was measured, and reports whether that meets the threshold. It returns "" if nothing was.
func (t Threshold) Judge(s *Simulation) (measured string, met bool) {
	traffic, group := s.Total(t.Of)
	value, base := metrics[t.Metric].read(&traffic, &group.Wire)
	if base == 0 {
		return "", false
	}
	var part string
	if t.Percent {
		value, part = 100*value/base, fmt.Sprintf(" (%.0f of %.0f)", value, base)
	}
	return t.Metric + " was " + t.show(value) + part, slices.Contains(comparisons[t.Is], cmp.Compare(value, t.Limit))
}
