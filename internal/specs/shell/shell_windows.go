package shell

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// Command returns the command that runs a line in the system's shell. Cancelling it ends its children too.
func Command(ctx context.Context, line string) *exec.Cmd {
	cmd := exec.CommandContext(untilEndAll(ctx), "cmd")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd /S /C "` + line + `"`}
	cmd.Cancel = func() error { return exec.Command("taskkill", "/T", "/F", "/PID", strconv.Itoa(cmd.Process.Pid)).Run() }
	cmd.WaitDelay = time.Second
	return cmd
}

// faulted reports whether a process ended with the status of an exception, such as an access violation.
func faulted(state *os.ProcessState, _ string) bool { return uint32(state.ExitCode())>>28 == 0xc }

func (p *Process) pause() error  { return errors.New("a process cannot be paused on Windows") }
func (p *Process) resume() error { return nil }

// terminate kills the process: Windows has no signal that asks a console program to end.
func (p *Process) terminate(time.Duration) { p.Kill() }

func (p *Process) guard() (dismiss func(), err error) { return func() {}, nil }
