package shell

import (
	"bytes"
	"slices"
	"sync"
	"time"
)

// Printed is a line of a server's output.
type Printed struct {
	At   time.Time
	Text string
}

// What a log keeps: the latest lines, and the start of each.
const (
	logBytes  = 8 << 20
	lineBytes = 4 << 10
)

// log keeps a server's latest output, with the time of each line.
type log struct {
	mu      sync.Mutex
	lines   []Printed
	size    int
	partial []byte
}

func (l *log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for piece := range bytes.Lines(p) {
		l.partial = append(l.partial, piece[:min(len(piece), lineBytes-len(l.partial))]...)
		if piece[len(piece)-1] == '\n' {
			l.add(string(bytes.TrimSpace(l.partial)))
			l.partial = l.partial[:0]
		}
	}
	return len(p), nil
}

func (l *log) add(text string) {
	const overhead = 40
	if text == "" {
		return
	}
	l.lines, l.size = append(l.lines, Printed{time.Now(), text}), l.size+len(text)+overhead
	for l.size > logBytes {
		l.lines, l.size = l.lines[1:], l.size-len(l.lines[0].Text)-overhead
	}
}

func (l *log) between(from, to time.Time) []Printed {
	l.mu.Lock()
	defer l.mu.Unlock()
	index := func(t time.Time) int {
		i, _ := slices.BinarySearchFunc(l.lines, t, func(p Printed, t time.Time) int { return p.At.Compare(t) })
		return i
	}
	return slices.Clone(l.lines[index(from):index(to)])
}
