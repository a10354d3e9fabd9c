//go:build unix

package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Command returns the command that runs a line in the system's shell. Cancelling it ends its children too.
func Command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(untilEndAll(ctx), "/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// faulted reports whether a process died of a signal that a fault raises. If it was the shell's child, the shell
// exits with 128 more than the signal and names it. The code alone proves nothing: MQTT clients exit with reason codes.
func faulted(state *os.ProcessState, output string) bool {
	status, _ := state.Sys().(syscall.WaitStatus)
	faults := []syscall.Signal{syscall.SIGSEGV, syscall.SIGABRT, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE, syscall.SIGTRAP}
	return slices.ContainsFunc(faults, func(fault syscall.Signal) bool {
		return status.Signaled() && status.Signal() == fault ||
			status.ExitStatus() == 128+int(fault) && strings.Contains(strings.ToLower(output), fault.String())
	})
}

func (p *Process) signal(s syscall.Signal) error { return syscall.Kill(-p.cmd.Process.Pid, s) }

func (p *Process) pause() error  { return p.signal(syscall.SIGSTOP) }
func (p *Process) resume() error { return p.signal(syscall.SIGCONT) }

// terminate asks the process and its children to end, and kills those that have not within grace.
func (p *Process) terminate(grace time.Duration) {
	_ = p.signal(syscall.SIGTERM) // it fails only if all have ended
	_ = p.resume()
	// The shell ends at once, while the server may still be saving its state. Its output closes when it is done.
	select {
	case <-p.drained:
	case <-time.After(grace):
	}
	p.Kill()
}

// guard starts a shell that ends the process's group if we die without doing so, as by SIGKILL.
// It waits for the end of a pipe that only we hold. dismiss ends the guard alone.
func (p *Process) guard() (dismiss func(), err error) {
	const script = `read line; kill -TERM -%[1]d; kill -CONT -%[1]d; sleep 3; kill -KILL -%[1]d`
	cmd := Command(context.Background(), fmt.Sprintf(script, p.cmd.Process.Pid))
	_, err = cmd.StdinPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Cancel()
		_ = cmd.Wait() // it says that we killed it
	}, nil
}
