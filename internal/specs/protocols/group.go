package protocols

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"slices"

	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// The URL parameters that put a target in a multicast group.
const interfaceParam, groupParam = "interface", "group"

// setGroup reads the group from a URL. Without an interface there is none.
func setGroup(t *specs.Target, query url.Values) error {
	if !query.Has(interfaceParam) && !query.Has(groupParam) {
		return nil
	}
	if t.Scheme.Groups == nil {
		return fmt.Errorf("%s has no multicast, and so takes neither interface nor group", t.Scheme.Name)
	}
	name := query.Get(interfaceParam)
	if name == "" {
		return errors.New("multicast needs the interface to use, as in ?interface=eth0")
	}
	if _, err := net.InterfaceByName(name); err != nil {
		return fmt.Errorf("this machine has no interface %q", name)
	}
	group, err := groupAddress(t, query.Get(groupParam))
	t.Group = netem.Group{Interface: name, Address: group}
	return err
}

// groupAddress reads a group's address, with or without a port. By default it is the scheme's, for the host's version of IP.
func groupAddress(t *specs.Target, written string) (netip.AddrPort, error) {
	host, _ := netip.ParseAddr(t.Host) // a name counts as IPv4, unless the group says otherwise
	if written == "" {
		i := slices.IndexFunc(t.Scheme.Groups, func(group netip.Addr) bool { return group.Is6() == host.Is6() })
		if i < 0 {
			return netip.AddrPort{}, fmt.Errorf("%s has no usual group in IPv6; name one with group=", t.Scheme.Name)
		}
		return netip.AddrPortFrom(t.Scheme.Groups[i], 0), nil
	}
	group, err := netip.ParseAddrPort(written)
	if err != nil {
		addr, _ := netip.ParseAddr(written)
		group = netip.AddrPortFrom(addr, 0)
	}
	switch addr := group.Addr(); {
	case !addr.IsMulticast() || addr.Zone() != "" || addr.Is4In6():
		return group, fmt.Errorf("the group %q is no multicast address, such as 224.0.1.187, 225.1.1.1:1883 or ff02::fd", written)
	case host.IsValid() && host.Is6() != addr.Is6():
		return group, fmt.Errorf("the group %s and the host %s are of different versions of IP", addr, host)
	}
	return group, nil
}
