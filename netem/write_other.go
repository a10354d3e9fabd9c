//go:build !unix

package netem

import "syscall"

// writeNow leaves everything to the writing goroutine: sockets here have no non-blocking write.
func writeNow(syscall.RawConn, []byte) int { return 0 }
