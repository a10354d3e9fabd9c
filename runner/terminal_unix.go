//go:build unix

package runner

import (
	"os"

	"golang.org/x/sys/unix"
)

// inForeground reports whether we may read a terminal. A job in the background that did so would be stopped.
func inForeground(terminal *os.File) bool {
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err == nil && group == own
}
