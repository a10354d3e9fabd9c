//go:build unix

package netem

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"syscall"
)

// bindGroup binds a group's own address, beside any other program that does. Package net would
// bind the wildcard in its place, and so take unicast datagrams from a server on this machine.
func bindGroup(group netip.AddrPort, link *net.Interface) (*net.UDPConn, error) {
	family := syscall.AF_INET6
	var address syscall.Sockaddr = &syscall.SockaddrInet6{Port: int(group.Port()), Addr: group.Addr().As16(), ZoneId: uint32(link.Index)}
	if group.Addr().Is4() {
		family, address = syscall.AF_INET, &syscall.SockaddrInet4{Port: int(group.Port()), Addr: group.Addr().As4()}
	}
	syscall.ForkLock.RLock() // a client that is started meanwhile must not inherit it
	fd, err := syscall.Socket(family, syscall.SOCK_DGRAM, 0)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), group.String())
	defer file.Close()
	if err := syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return nil, err
	}
	if err := syscall.Bind(fd, address); err != nil {
		return nil, err
	}
	socket, err := net.FilePacketConn(file)
	if err != nil {
		return nil, err
	}
	return socket.(*net.UDPConn), nil
}

// sharePort lets other programs on this machine join a group on the port of a socket that is bound to every address.
// It comes after the bind, so that a second server still cannot have the port.
func sharePort(socket *net.UDPConn) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var refused error
	err = raw.Control(func(fd uintptr) {
		refused = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	})
	return errors.Join(err, refused)
}
