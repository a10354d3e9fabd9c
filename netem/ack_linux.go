package netem

import (
	"net"
	"syscall"
)

// ackNow sends the TCP acknowledgement that the kernel is holding back. The setting does not last, so it follows each read.
func ackNow(raw net.Conn) {
	tcp, ok := raw.(*net.TCPConn)
	if !ok {
		return
	}
	if direct, err := tcp.SyscallConn(); err == nil {
		_ = direct.Control(func(fd uintptr) {
			_ = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_QUICKACK, 1) // only speed depends on it
		})
	}
}
