package jt808

import (
	"bytes"
	"slices"
)

// Fragment returns the frames of a message: one if the body has at most size
// bytes, and otherwise sub-packages whose serial numbers count up from the header's.
func Fragment(h Header, body []byte, size int) []Frame {
	if len(body) <= size {
		return []Frame{{h, body}}
	}
	h.Split, h.Total = true, uint16((len(body)+size-1)/size)
	frames := make([]Frame, 0, h.Total)
	for part := range slices.Chunk(body, size) {
		h.Index++
		frames = append(frames, Frame{h, part})
		h.Serial++
	}
	return frames
}

// maxSeries is how many long messages an [Assembler] keeps; the oldest that is complete, or else the oldest, gives way.
const maxSeries = 8

// Assembler joins the sub-packages of one sender, in any order and with repeats.
type Assembler struct{ series []*Series }

// Series is the sub-packages of one message that have come so far.
type Series struct {
	Header // that of the lowest-numbered one
	latest Header
	parts  map[uint16]Frame
}

// Add keeps a copy of a legal sub-package. It returns the series, and whether the package is new to it.
func (a *Assembler) Add(f Frame) (s *Series, fresh bool) {
	i := slices.IndexFunc(a.series, func(s *Series) bool { return s.takes(f) })
	if i < 0 {
		if len(a.series) == maxSeries {
			old := max(slices.IndexFunc(a.series, (*Series).Complete), 0)
			a.series = slices.Delete(a.series, old, old+1)
		}
		i = len(a.series)
		a.series = append(a.series, &Series{Header: f.Header, parts: map[uint16]Frame{}})
	}
	s = a.series[i]
	if _, held := s.parts[f.Index]; held {
		return s, false
	}
	if f.Index < s.Index {
		s.Header = f.Header
	}
	s.latest, s.parts[f.Index] = f.Header, Frame{f.Header, bytes.Clone(f.Data)}
	return s, true
}

// takes reports whether a sub-package belongs to the series. No field says so.
// 2019 lets other messages take serial numbers in between, but the first
// serials of two messages are at least Total apart.
func (s *Series) takes(f Frame) bool {
	if f.ID != s.ID || f.Total != s.Total {
		return false
	}
	if held, ok := s.parts[f.Index]; ok {
		return held.Serial == f.Serial
	}
	drift := int(int16(f.First() - s.latest.First()))
	return max(drift, -drift) < int(s.Total)
}

// First returns the serial number of a message's first sub-package, if they are consecutive.
func (h Header) First() uint16 { return h.Serial - max(h.Index, 1) + 1 }

// Complete reports whether every sub-package has come.
func (s *Series) Complete() bool { return len(s.parts) == int(s.Total) }

// Missing returns the first numbers that have not come, at most limit of them.
func (s *Series) Missing(limit int) []uint16 {
	var missing []uint16
	for n := 1; n <= int(s.Total) && len(missing) < limit; n++ {
		if _, ok := s.parts[uint16(n)]; !ok {
			missing = append(missing, uint16(n))
		}
	}
	return missing
}

// Part returns one sub-package, if it has come.
func (s *Series) Part(index uint16) (Frame, bool) {
	f, ok := s.parts[index]
	return f, ok
}

// Whole returns a complete series as one frame, with the first sub-package's serial number.
func (s *Series) Whole() Frame {
	f := Frame{Header: s.Header}
	f.Split, f.Total, f.Index = false, 0, 0
	for n := range s.Total {
		f.Data = append(f.Data, s.parts[n+1].Data...)
	}
	return f
}
