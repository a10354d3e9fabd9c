package fuzz

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
)

// How long the user's decoder may take to give its first answer, and each later one.
const (
	startTime  = 30 * time.Second
	answerTime = 3 * time.Second
)

// pipe is the user's decoder. It reads lines of "SIDE HEX", and answers each with "ok", "reject REASON" or "skip".
type pipe struct {
	command string

	cmd      *exec.Cmd
	cancel   context.CancelFunc
	stdin    io.Writer
	lines    chan string
	stderr   *shell.Tail
	warm     bool // this process has answered
	answered bool // any process has
}

// pipeFault is a crash or a hang of the user's decoder.
type pipeFault struct{ kind, how string }

func (f *pipeFault) Error() string { return f.how }

func (p *pipe) start() error {
	ctx, cancel := context.WithCancel(context.Background())
	cmd := shell.Command(ctx, p.command)
	p.stderr, p.warm = new(shell.Tail), false
	cmd.Stderr = p.stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		cancel()
		return err
	}
	lines := make(chan string, codecBatch)
	p.cmd, p.cancel, p.stdin, p.lines = cmd, cancel, stdin, lines
	go func() {
		defer close(lines)
		scanner := bufio.NewScanner(stdout)
		for scanner.Buffer(nil, codec.MaxPacket); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return nil
}

// stop ends the process, and says how it had ended.
func (p *pipe) stop() string {
	if p.cmd == nil {
		return ""
	}
	cmd := p.cmd
	p.cmd = nil
	p.cancel()
	_ = cmd.Wait() // the state is kept in the command
	return fmt.Sprintf("%v: %s", cmd.ProcessState, p.stderr)
}

// ask calls each with every input's answer: nil, a rejection, [errors.ErrUnsupported] or a [*pipeFault].
func (p *pipe) ask(ctx context.Context, inputs []Input, each func(Input, error)) error {
	for len(inputs) > 0 && ctx.Err() == nil {
		n, fault, err := p.exchange(ctx, inputs, each)
		if err != nil || fault == nil {
			return err
		}
		if !p.answered {
			return fmt.Errorf("--exec gave no answer to its first line (%s); it must print and flush ok, reject or skip for each line that it reads", fault.how)
		}
		// It may have died with answers still in its buffer, so the input is tried alone.
		if _, again, err := p.exchange(ctx, inputs[n:n+1], each); err != nil {
			return err
		} else if again != nil {
			each(inputs[n], again)
		}
		inputs = inputs[n+1:]
	}
	return nil
}

// exchange sends all the inputs at once, and returns how many were answered before any fault.
func (p *pipe) exchange(ctx context.Context, inputs []Input, each func(Input, error)) (int, *pipeFault, error) {
	if p.cmd == nil {
		if err := p.start(); err != nil {
			return 0, nil, fmt.Errorf("--exec: %w", err)
		}
	}
	var request bytes.Buffer
	for _, in := range inputs {
		fmt.Fprintln(&request, in)
	}
	go func(w io.Writer) { _, _ = request.WriteTo(w) }(p.stdin) // a broken pipe shows as a missing answer
	timeout := time.NewTimer(startTime)
	defer timeout.Stop()
	for i, in := range inputs {
		if p.warm {
			timeout.Reset(answerTime)
		}
		select {
		case <-ctx.Done():
			return i, nil, nil
		case <-timeout.C:
			p.stop()
			return i, &pipeFault{hang, "it stopped answering"}, nil
		case line, open := <-p.lines:
			if !open {
				time.Sleep(20 * time.Millisecond) // so that it ends by itself, with its own status
				return i, &pipeFault{crash, "it ended with " + p.stop()}, nil
			}
			p.warm, p.answered = true, true
			switch word, reason, _ := strings.Cut(strings.TrimSpace(line), " "); word {
			case "ok":
				each(in, nil)
			case "reject":
				each(in, errors.New(reason[:min(len(reason), 200)]))
			case "skip":
				each(in, errors.ErrUnsupported)
			default:
				return i, nil, fmt.Errorf("--exec answered %s; want ok, reject or skip, and anything else on standard error", codec.Brief(line))
			}
		}
	}
	return len(inputs), nil, nil
}
