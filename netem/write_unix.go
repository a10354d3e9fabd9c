//go:build unix

package netem

import "syscall"

// writeNow writes as much as the socket takes without blocking. That saves waking a goroutine for each reply.
func writeNow(c syscall.RawConn, data []byte) (n int) {
	_ = c.Write(func(fd uintptr) bool {
		n, _ = syscall.Write(int(fd), data)
		return true
	})
	return max(n, 0)
}
