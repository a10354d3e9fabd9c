//go:build !unix

package netem

import (
	"errors"
	"net"
	"net/netip"
)

func bindGroup(netip.AddrPort, *net.Interface) (*net.UDPConn, error) {
	return nil, errors.ErrUnsupported
}

func sharePort(*net.UDPConn) error { return errors.ErrUnsupported }
