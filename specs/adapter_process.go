package specs

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/mqdrill/mqdrill/internal/sim/adapter"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
)

// The most that an adapter may print: in one line, and in one spec.
const (
	maxAdapterLine   = 1 << 20
	maxAdapterOutput = 8 << 20
)

// runAdapter starts the user's adapter, and returns what gives it a command.
func (s *Session) runAdapter(vars map[string]string) func(adapter.Command) {
	p, output, err := shell.StartPiped(s.Target.Adapter, vars)
	if err != nil {
		s.Inconclusive("cannot start the adapter: %v", err)
	}
	s.device.process = p
	go s.noteExit(p)
	go func() {
		defer output.Close()
		// What a copy still had to say is dropped once another has been started.
		current := func(f func()) {
			s.loop.Do(func() {
				if s.device.process == p {
					f()
				}
			})
		}
		err := readEvents(output, func(e adapter.Event) { current(func() { s.hear(e) }) })
		if err != nil {
			current(func() { s.device.app.fault = err.Error() })
			_, _ = io.Copy(io.Discard, output) // so that it does not die of a broken pipe
		}
	}()
	// An adapter that does not read must not block the loop, so each line is written aside, after the one before it.
	written := make(chan struct{})
	close(written)
	return func(command adapter.Command) {
		earlier, done := written, make(chan struct{})
		written = done
		go func() {
			defer close(done)
			<-earlier
			_ = json.NewEncoder(p.Input).Encode(command) // it fails only if the adapter has ended, which is noticed
		}()
	}
}

func readEvents(output io.Reader, hear func(adapter.Event)) error {
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxAdapterLine)
	var total int
	for number := 1; lines.Scan(); number++ {
		total += len(lines.Bytes()) + 1
		if total > maxAdapterOutput {
			return fmt.Errorf("the adapter printed more than %d MiB in one spec", maxAdapterOutput>>20)
		}
		line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\uFEFF")))
		if len(line) == 0 {
			continue
		}
		e, err := adapter.Parse(line)
		if err != nil { // the line is not quoted, as it may hold a password
			return fmt.Errorf("line %d of the adapter's standard output is no event (logs belong on standard error): %w", number, err)
		}
		hear(e)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("the adapter printed a line of more than %d MiB", maxAdapterLine>>20)
	}
	return lines.Err()
}
