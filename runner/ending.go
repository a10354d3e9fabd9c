package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
)

// What ends a command early. SIGTERM is also the orderly end of one that has no other.
var (
	errInterrupted = errors.New("interrupted")
	errTerminated  = fmt.Errorf("%w", errInterrupted)
)

// repeatAfter is how long after the first signal another counts as a second. GNU timeout sends two at once.
const repeatAfter = time.Second

// untilSignal returns a context that ends with the first signal, so that the command cleans up and reports.
// A second Ctrl-C or SIGTERM ends the process, and the commands that it has started, at once.
func untilSignal() context.Context {
	// With this, a write to a closed pipe fails and does not kill us. A socket's raises it too, so it is no sign in itself.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	go func() {
		if <-signals == syscall.SIGTERM {
			cancel(errTerminated)
		}
		cancel(errInterrupted)
		first := time.Now()
		for next := range signals {
			if next != syscall.SIGHUP && time.Since(first) >= repeatAfter {
				shell.EndAll()
				os.Exit(results.ExitInterrupted)
			}
		}
	}()
	return ctx
}

// output is standard output. It remembers a failed write, and interrupts the command once nobody reads.
type output struct {
	io.Writer
	interrupt context.CancelCauseFunc
	failure   atomic.Pointer[error]
}

func (o *output) Write(p []byte) (int, error) {
	n, err := o.Writer.Write(p)
	if err != nil {
		o.failure.CompareAndSwap(nil, &err)
	}
	if errors.Is(err, syscall.EPIPE) {
		o.interrupt(errInterrupted)
	}
	return n, err
}

// settle returns how a command ends, given how its output fared. A verdict other than success stands.
func (o *output) settle(exit exitError) exitError {
	switch failure := o.failure.Load(); {
	case failure == nil:
	case errors.Is(*failure, syscall.EPIPE): // the reader has had enough, and needs no message
		if exit.code == results.ExitPassed || errors.Is(exit.err, errInterrupted) {
			return exitError{code: results.ExitInterrupted}
		}
	case exit.code == results.ExitPassed:
		return exitError{results.ExitUsage, *failure}
	case exit.err == nil:
		exit.err = *failure
	}
	return exit
}
