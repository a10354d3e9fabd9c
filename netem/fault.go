package netem

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// Aim picks the packets that a fault acts on: by default, the first that matches.
type Aim struct {
	from  [2]bool
	kind  string
	match func(packet []byte) bool
	skip  int
	times int
}

// From aims at a side's packets of one type, as [codec.Format.Type] names it, or of any type if it is "".
func From(side codec.Side, packetType string) Aim {
	a := Aim{kind: packetType, times: 1}
	a.from[side] = true
	return a
}

// Where narrows the aim to the packets that match accepts.
func (a Aim) Where(match func(packet []byte) bool) Aim { a.match = match; return a }

// Nth lets the first n-1 matches pass.
func (a Aim) Nth(n int) Aim { a.skip = n - 1; return a }

// Times aims at n matches in a row.
func (a Aim) Times(n int) Aim { a.times = n; return a }

// Every aims at all matches.
func (a Aim) Every() Aim { return a.Times(-1) }

type action uint8

const (
	drop action = iota
	duplicate
	hold
	stall
	swap
	split
	cutBefore
	cutAfter
)

var actionNames = [...]string{"drop", "duplicate", "hold", "stall", "swap", "split", "cut-before", "cut-after"}

// Fault is something done to one protocol packet. It counts its matches, so
// each use needs a Fault of its own; one may span several connections.
type Fault struct {
	aim      Aim
	action   action
	delay    time.Duration
	offset   int
	optional bool
	matches  int
	hits     int
}

// Drop loses the packet. On a stream it goes whole, and leaves no hole in another.
func Drop(a Aim) *Fault { return &Fault{aim: a, action: drop} }

// Duplicate delivers the packet twice.
func Duplicate(a Aim) *Fault { return &Fault{aim: a, action: duplicate} }

// Hold delays the packet and, on a stream, all that follows it.
func Hold(a Aim, d time.Duration) *Fault { return &Fault{aim: a, action: hold, delay: d} }

// Stall stops the packet and all that follows it in its direction, until [Conn.Heal].
func Stall(a Aim) *Fault { return &Fault{aim: a, action: stall} }

// Swap delivers the packet after the next one from the same side.
func Swap(a Aim) *Fault { return &Fault{aim: a, action: swap} }

// Split sends a stream packet of ours as two segments, the first of offset
// bytes, with a pause between them. Offset 0 sends it a byte at a time. The pause
// grows with the time that the other end has taken to answer, so that a busy one still reads them apart.
func Split(a Aim, offset int) *Fault { return &Fault{aim: a, action: split, offset: offset} }

// CutBefore breaks the connection in place of delivering the packet.
func CutBefore(a Aim) *Fault { return &Fault{aim: a, action: cutBefore} }

// CutAfter delivers the packet and breaks the connection before any answer to it.
func CutAfter(a Aim) *Fault { return &Fault{aim: a, action: cutAfter} }

// Optional lets a spec pass although the fault never met its packet.
func (f *Fault) Optional() *Fault { f.optional = true; return f }

// Type is the packet type that the fault is aimed at, or "" for any.
func (f *Fault) Type() string { return f.aim.kind }

// Hits is the number of packets that the fault has acted on.
func (f *Fault) Hits() int { return f.hits }

// Missed reports whether a fault that had to act never did.
func (f *Fault) Missed() bool { return f.hits == 0 && !f.optional }

func (f *Fault) String() string {
	if f.aim.kind == "" {
		return actionNames[f.action]
	}
	return actionNames[f.action] + " " + f.aim.kind
}

// strikes counts a packet against the aim, and reports whether the fault is due.
func (f *Fault) strikes(from codec.Side, kind string, packet []byte) bool {
	a := &f.aim
	if !a.from[from] || !a.names(kind) || a.match != nil && !a.match(packet) {
		return false
	}
	f.matches++
	return f.matches > a.skip && f.hits != a.times
}

// names reports whether the aim is at a packet's type, or at one of them.
func (a *Aim) names(types string) bool {
	for kind := range strings.SplitSeq(types, typeSeparator) {
		if a.kind == "" || strings.EqualFold(a.kind, kind) {
			return true
		}
	}
	return false
}

// ParseFault reads ACTION:[SIDE/]TYPE[:WHICH], such as "drop:ACK:2",
// "cut-after:server/PUBREC", "hold=2s:PUBACK:all" or "split=3:*".
func ParseFault(spec string) (*Fault, error) {
	f, err := parseFault(strings.Split(spec, ":"))
	if err != nil {
		return nil, fmt.Errorf("fault %q: %w", spec, err)
	}
	return f, nil
}

func parseFault(parts []string) (f *Fault, err error) {
	if len(parts) < 2 || len(parts) > 3 || parts[1] == "" {
		return nil, errors.New("want ACTION:[SIDE/]TYPE[:WHICH], such as drop:ACK:2")
	}
	a := Aim{from: [2]bool{true, true}, kind: parts[1], times: 1}
	for _, side := range []codec.Side{codec.Client, codec.Server} {
		if kind, ok := strings.CutPrefix(parts[1], side.String()+"/"); ok {
			a = From(side, kind)
		}
	}
	if a.kind == "*" {
		a.kind = ""
	}
	if len(parts) == 3 {
		switch n, _ := strconv.Atoi(parts[2]); {
		case parts[2] == "all":
			a = a.Every()
		case n > 0:
			a = a.Nth(n)
		default:
			return nil, errors.New("the last part is a number from 1, or all")
		}
	}
	name, arg, hasArg := strings.Cut(parts[0], "=")
	for i, known := range actionNames {
		if name == known {
			f = &Fault{aim: a, action: action(i)}
		}
	}
	switch {
	case f == nil:
		err = fmt.Errorf("the actions are %s", strings.Join(actionNames[:], ", "))
	case f.action == hold:
		f.delay, err = parseDuration(arg)
	case f.action == split && hasArg:
		var n float64
		n, err = parseNumber(arg, 1, codec.MaxPacket)
		f.offset = int(n)
	case hasArg:
		err = fmt.Errorf("%s takes no value", name)
	}
	return f, err
}
