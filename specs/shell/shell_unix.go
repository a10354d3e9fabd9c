//go:build unix

package shell

import (
	"context"
	"os/exec"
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
