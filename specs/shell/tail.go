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
	const most = 400
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p[max(len(p)-most, 0):]...)
	t.text = t.text[max(len(t.text)-most, 0):]
	return len(p), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(strings.Fields(strings.ToValidUTF8(string(t.text), "")), " ")
}
