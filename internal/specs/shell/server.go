package shell

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Disruption is something that can be done to a server, and undone.
type Disruption string

// The disruptions.
const (
	Stop      Disruption = "stop"      // it is asked to end, and may save its state
	Kill      Disruption = "kill"      // it ends at once
	Pause     Disruption = "pause"     // it stands still, with its connections open
	Partition Disruption = "partition" // it is cut off from the other nodes
)

// Disruptions lists them all.
var Disruptions = []Disruption{Stop, Kill, Pause, Partition}

// Hooks are the user's lines for a server. For a process of our own, only Isolate and Heal are used.
type Hooks struct {
	Start, Stop, Kill, Pause, Resume, Isolate, Heal string
}

// stopGrace is how long a server may take to end in good order.
const stopGrace = 30 * time.Second

// Server controls one server: a process of our own if Line is set, or else through hooks. It touches nothing else.
type Server struct {
	// Line runs the server in the foreground.
	Line  string
	Hooks Hooks

	log log

	acting sync.Mutex
	state  Disruption // the one in effect

	mu      sync.Mutex
	process *Process // nil while we mean it to be down
	dismiss func()
}

// Start starts the server's line, if it has one. The server may need a while to answer.
func (s *Server) Start() error {
	if s.Line == "" {
		return nil
	}
	p, err := start(s.Line, nil, &s.log, nil)
	if err != nil {
		return err
	}
	dismiss, err := p.guard()
	if err != nil {
		p.Kill()
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.process, s.dismiss = p, dismiss
	return nil
}

// Process returns our process, or nil if we have none or have ended it. So if it has ended, that was not our doing.
func (s *Server) Process() *Process {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

// end ends our process, giving it as long as grace to do so itself.
func (s *Server) end(grace time.Duration) {
	s.mu.Lock()
	p, dismiss := s.process, s.dismiss
	s.process = nil
	s.mu.Unlock()
	if p == nil {
		return
	}
	defer dismiss()
	if grace > 0 {
		p.terminate(grace)
	} else {
		p.Kill()
	}
}

// hooks returns the hook that brings a disruption about, and the one that undoes it.
func (s *Server) hooks(d Disruption) (do, undo string) {
	switch d {
	case Stop:
		return s.Hooks.Stop, s.Hooks.Start
	case Kill:
		return s.Hooks.Kill, s.Hooks.Start
	case Pause:
		return s.Hooks.Pause, s.Hooks.Resume
	case Partition:
		return s.Hooks.Isolate, s.Hooks.Heal
	}
	return "", ""
}

// Can reports whether there is a way to bring a disruption about, and to undo it. A nil server has none.
func (s *Server) Can(d Disruption) bool {
	if s == nil {
		return false
	}
	do, undo := s.hooks(d)
	return do != "" && undo != "" || s.Line != "" && d != Partition
}

// Disrupt brings a disruption about. It lasts until [Server.Mend] or [Server.Close].
func (s *Server) Disrupt(ctx context.Context, d Disruption) error {
	s.acting.Lock()
	defer s.acting.Unlock()
	switch {
	case !s.Can(d):
		return fmt.Errorf("there is no way to %s the server", d)
	case s.state != "":
		return fmt.Errorf("cannot %s the server before its %s is undone", d, s.state)
	}
	s.state = d // also if a hook fails, as it may have done half of its work
	do, _ := s.hooks(d)
	switch {
	case s.Line == "" || d == Partition:
		return hook(ctx, string(d), do)
	case d == Stop:
		s.end(stopGrace)
	case d == Kill:
		s.end(0)
	case s.Process() == nil:
		return errors.New("the server is not running")
	default:
		return s.Process().pause()
	}
	return nil
}

// Mend undoes the disruption that is in effect, if any. The server may need a while to answer again.
func (s *Server) Mend(ctx context.Context) (err error) {
	s.acting.Lock()
	defer s.acting.Unlock()
	_, undo := s.hooks(s.state)
	switch {
	case s.state == "":
	case s.Line == "" || s.state == Partition:
		err = hook(ctx, "undo the "+string(s.state)+" of", undo)
	case s.state != Pause:
		err = s.Start()
	case s.Process() != nil:
		err = s.Process().resume()
	}
	if err == nil {
		s.state = ""
	}
	return err
}

func hook(ctx context.Context, verb, line string) error {
	if err := Run(ctx, line); err != nil {
		return fmt.Errorf("the hook to %s the server: %w", verb, err)
	}
	return nil
}

// Close ends our own process, and undoes what hooks have done. It does so also after an interrupt.
func (s *Server) Close() (err error) {
	s.acting.Lock()
	byHook := s.Line == "" || s.state == Partition
	s.acting.Unlock()
	if byHook {
		err = s.Mend(context.Background())
	}
	s.end(stopGrace / 3)
	return err
}

// Output returns the lines that our process printed between two times, unmasked.
func (s *Server) Output(from, to time.Time) []Printed { return s.log.between(from, to) }
