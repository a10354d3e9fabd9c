package netem

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Link describes a bad network. Its zero value is a clean one.
type Link struct {
	Up   Impairment // from client to server
	Down Impairment
}

// Impairment is what one direction of a link does to datagrams and to the segments of a stream.
type Impairment struct {
	Loss, Dup, Reorder float64 // probabilities
	Corrupt            float64 // of datagrams; TCP's checksum makes it a loss
	Burst              float64 // the mean number lost in a row, if above 1
	Delay, Jitter      time.Duration
	Rate               float64 // bits a second, or 0 for no limit
	MSS                int     // if set, a stream is cut at random into segments up to this size
	Outages            []Outage
}

// Outage is a time, counted from the loop's start, in which nothing gets through.
type Outage struct{ Start, Length time.Duration }

// Clean reports whether the link does nothing.
func (l Link) Clean() bool { return l.Up.clean() && l.Down.clean() }

func (i *Impairment) clean() bool {
	return i.Loss+i.Dup+i.Reorder+i.Corrupt+i.Rate == 0 && i.Delay+i.Jitter == 0 && i.MSS+len(i.Outages) == 0
}

// Presets are the named links.
var Presets = map[string]string{
	"clean":     "",
	"lossy":     "loss=5%,dup=2%,reorder=5%,delay=5ms,jitter=5ms,mss=128",
	"cellular":  "loss=1%,burst=2,reorder=1%,delay=40ms,jitter=20ms,rate=5mbit",
	"nbiot":     "loss=3%,burst=2,dup=1%,delay=600ms,jitter=300ms,up.rate=60kbit,down.rate=25kbit",
	"satellite": "loss=0.5%,delay=300ms,jitter=10ms,rate=2mbit",
}

// ParseLink reads a preset, settings such as "loss=10%,up.delay=20ms", or a preset followed by settings.
func ParseLink(spec string) (Link, error) {
	var l Link
	err := l.apply(spec)
	return l, err
}

func (l *Link) apply(spec string) error {
	for item := range strings.SplitSeq(strings.ToLower(spec), ",") {
		key, value, isSetting := strings.Cut(item, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		if !isSetting {
			preset, ok := Presets[key]
			if !ok && key != "" {
				return fmt.Errorf("%q is neither a setting such as loss=10%% nor one of %s",
					key, strings.Join(slices.Sorted(maps.Keys(Presets)), ", "))
			}
			if preset != "" {
				_ = l.apply(preset) // a test parses every preset
			}
			continue
		}
		directions := []*Impairment{&l.Up, &l.Down}
		if k, ok := strings.CutPrefix(key, "up."); ok {
			key, directions = k, directions[:1]
		} else if k, ok := strings.CutPrefix(key, "down."); ok {
			key, directions = k, directions[1:]
		}
		for _, i := range directions {
			if err := i.set(key, value); err != nil {
				return fmt.Errorf("%q: %w", strings.TrimSpace(item), err)
			}
		}
	}
	return nil
}

func (i *Impairment) set(key, value string) (err error) {
	switch key {
	case "loss":
		i.Loss, err = parsePercent(value)
	case "dup":
		i.Dup, err = parsePercent(value)
	case "reorder":
		i.Reorder, err = parsePercent(value)
	case "corrupt":
		i.Corrupt, err = parsePercent(value)
	case "delay":
		i.Delay, err = parseDuration(value)
	case "jitter":
		i.Jitter, err = parseDuration(value)
	case "rate":
		i.Rate, err = parseRate(value)
	case "burst":
		i.Burst, err = parseNumber(value, 1, 1000)
	case "mss":
		var n float64
		n, err = parseNumber(value, 1, 65535)
		i.MSS = int(n)
	case "outage":
		start, length, _ := strings.Cut(value, "+")
		var o Outage
		if o.Start, err = parseDuration(start); err == nil {
			o.Length, err = parseDuration(length)
		}
		if err != nil {
			return errors.New("want a start and a length, such as 10s+2s")
		}
		i.Outages = append(i.Outages, o)
	default:
		return errors.New("the settings are loss, dup, reorder, corrupt, burst, delay, jitter, rate, mss and outage")
	}
	return err
}

func parseNumber(s string, least, most float64) (float64, error) {
	n, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
	if err != nil || !(n >= least && n <= most) {
		return 0, fmt.Errorf("want a number from %g to %g", least, most)
	}
	return n, nil
}

// parsePercent insists on the sign, as "loss=0.5" could mean two things.
func parsePercent(s string) (float64, error) {
	digits, ok := strings.CutSuffix(s, "%")
	n, err := parseNumber(digits, 0, 100)
	if err != nil || !ok && n != 0 {
		return 0, errors.New("want a percentage from 0% to 100%, with its sign")
	}
	return n / 100, nil
}

func parseDuration(s string) (time.Duration, error) {
	d, err := time.ParseDuration(s)
	if err != nil || d < 0 || d > 10000*time.Hour {
		return 0, errors.New("want a duration with its unit, such as 20ms")
	}
	return d, nil
}

func parseRate(s string) (float64, error) {
	scale := 1.0
	for _, unit := range []string{"bit", "kbit", "mbit", "gbit"} {
		if digits, ok := strings.CutSuffix(s, unit); ok {
			if n, err := parseNumber(digits, 1/scale, 1e12); err == nil {
				return n * scale, nil
			}
		}
		scale *= 1000
	}
	return 0, errors.New("want a rate in bit, kbit, mbit or gbit, such as 250kbit")
}
