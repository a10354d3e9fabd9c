package shell

import (
	"context"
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
