// Package shell runs lines in the system's shell: hooks, clients and servers.
package shell

import (
	"fmt"
	"regexp"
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

// exception is how Python, Node and Java name the error that ends a program, amid its long trace.
var exception = regexp.MustCompile(`(?m)^(Exception in thread |[\w.]*(Error|Exception)\b).*`)

// Exception returns the last line that names an exception, or else [Tail.String].
func (t *Tail) Exception() string {
	if lines := exception.FindAllString(t.all(), -1); lines != nil {
		return fmt.Sprintf("%.400s", strings.ToValidUTF8(lines[len(lines)-1], ""))
	}
	return t.String()
}

// fatalLine is how runtimes begin a report of a fault, which a long trace may follow.
var fatalLine = regexp.MustCompile(`(?m)^(panic: |fatal error: |=+\d+=+ERROR: |thread .* panicked ).*`)

// LastWords returns the few whole lines that best say why a program ended.
func (t *Tail) LastWords() string {
	const most = 3
	text := strings.ToValidUTF8(t.all(), "")
	if line := fatalLine.FindString(text); line != "" {
		return line
	}
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	return strings.Join(lines[max(len(lines)-most, 0):], " | ")
}
