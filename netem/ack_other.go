//go:build !linux

package netem

import "net"

// ackNow leaves the acknowledgement to the kernel, which has no such setting here.
func ackNow(net.Conn) {}
