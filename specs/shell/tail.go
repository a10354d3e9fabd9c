// Package shell runs lines in the system's shell: hooks, clients and servers.
package shell

import (
	"strings"
	"sync"
)

// Tail keeps the end of a command's output.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(p []byte) (int, error) {
	const most = 16 << 10
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(len(p)-most, 0):]...)
	t.text = t.text[max(len(t.text)-most, 0):]
	return len(p), nil
}

func (t *Tail) all() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.text)
}

// String returns the last few lines as one.
func (t *Tail) String() string {
	const most = 400
	text := t.all()
	return strings.Join(strings.Fields(strings.ToValidUTF8(text[max(len(text)-most, 0):], "")), " ")
}
