package shell

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// HookTimeout is how long a hook may run.
const HookTimeout = 2 * time.Minute

// Run runs a hook to its end. What it leaves in the background, such as a restarted broker, lives on.
func Run(ctx context.Context, line string) error { return RunWith(ctx, line, nil) }

// RunWith is [Run] with vars in the environment, as for [Start].
func RunWith(ctx context.Context, line string, vars map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, HookTimeout)
	defer cancel()
	// A pipe would break under a daemon that inherits it.
	log, err := os.CreateTemp("", "mqdrill-hook-")
	if err != nil {
		return err
	}
	defer os.Remove(log.Name())
	defer log.Close()
	cmd := Command(ctx, line)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(vars), log, log
	if err := cmd.Run(); err != nil {
		var out Tail
		size, _ := log.Seek(0, io.SeekEnd)
		_, _ = io.Copy(&out, io.NewSectionReader(log, 0, size))
		return fmt.Errorf("%w: %s", err, out.String())
	}
	return nil
}

// Process is a client or a server that we started, with its children.
type Process struct {
	Output Tail
	// Input is its standard input. That stays open, as many programs quit at its end.
	Input io.Writer
	// Ended is closed when the shell has ended.
	Ended chan struct{}

	cmd     *exec.Cmd
	drained chan struct{} // closed when it and all its children have closed their output
	killed  chan struct{}
}

// Start starts a line whose placeholders, such as {url}, are filled in from vars. Their values hold nothing
// that a shell would act on. They are in the environment too, as MQDRILL_URL and so on.
func Start(line string, vars map[string]string) (*Process, error) { return start(line, vars, nil, nil) }

// StartPiped is [Start] for a program whose standard output the caller reads and closes. Output then holds only its standard error.
func StartPiped(line string, vars map[string]string) (*Process, io.ReadCloser, error) {
	printed, stdout, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer stdout.Close()
	p, err := start(line, vars, nil, stdout)
	if err != nil {
		return nil, nil, errors.Join(err, printed.Close())
	}
	return p, printed, nil
}

// environment returns ours with vars added, as MQDRILL_URL and so on.
func environment(vars map[string]string) []string {
	env := os.Environ()
	for name, value := range vars {
		env = append(env, "MQDRILL_"+strings.ToUpper(name)+"="+value)
	}
	return env
}

// start with a log starts a server, which lives for as long as a child that its shell has left in the background.
func start(line string, vars map[string]string, log *log, stdout *os.File) (*Process, error) {
	for name, value := range vars {
		line = strings.ReplaceAll(line, "{"+name+"}", value)
	}
	printed, output, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	p := &Process{cmd: Command(context.Background(), line), Ended: make(chan struct{}), drained: make(chan struct{}), killed: make(chan struct{}, 1)}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = environment(vars), output, output
	if stdout != nil {
		p.cmd.Stdout = stdout
	}
	p.Input, err = p.cmd.StdinPipe()
	if err = errors.Join(err, p.cmd.Start()); err != nil {
		return nil, errors.Join(err, printed.Close())
	}
	go func() {
		defer close(p.drained)
		defer printed.Close()
		var to io.Writer = &p.Output
		if log != nil {
			to = io.MultiWriter(to, log)
		}
		_, _ = io.Copy(to, printed)
	}()
	go func() {
		defer close(p.Ended)
		_ = p.cmd.Wait() // the state is kept in the command
		if log != nil && p.cmd.ProcessState.Success() {
			select {
			case <-p.drained:
			case <-p.killed:
			}
		}
		select {
		case <-p.drained:
		case <-time.After(time.Second): // it has left a child in the background
		}
	}()
	return p, nil
}

// Kill ends the process at once, and what its shell left in the background.
func (p *Process) Kill() {
	_ = p.cmd.Cancel() // it fails only if all have ended
	select {
	case p.killed <- struct{}{}:
	default:
	}
	<-p.Ended
}

// Status says how the process ended, or is "" while it runs.
func (p *Process) Status() string {
	select {
	case <-p.Ended:
		return p.cmd.ProcessState.String()
	default:
		return ""
	}
}

// Failed reports whether the process has ended with an error.
func (p *Process) Failed() bool { return p.Status() != "" && !p.cmd.ProcessState.Success() }

// caughtFault is what runtimes print that catch a memory fault themselves, and then exit.
var caughtFault = regexp.MustCompile(`(?m)^panic: runtime error: |^\[signal SIG[A-Z]+: |ERROR: AddressSanitizer`)

// Crashed reports whether the process has died of a fault. To exit with an error is no crash.
func (p *Process) Crashed() bool {
	if !p.Failed() {
		return false
	}
	output := p.Output.all()
	return faulted(p.cmd.ProcessState, output) || caughtFault.MatchString(output)
}
