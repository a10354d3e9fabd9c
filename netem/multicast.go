package netem

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"syscall"

	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/mqdrill/mqdrill/codec"
)

// Group is a multicast group on one interface. What is sent to it has a hop limit of 1, and so stays on that link.
//
// A connection in a group is still an exchange with one address, whose datagrams may each go by way of the group:
// see [Info.GroupIn] and [SendToGroup]. So one that we dial hears no other member.
type Group struct {
	Interface string
	// Address has the port 0 if the group's port is that of the server.
	Address netip.AddrPort
	// SendOnly keeps a client from joining the group.
	SendOnly bool
	// Joined, if set, is given a listener's connection with the whole group, which only sends, and which ends when the listener does.
	Joined func(Port) Handler
}

// Named reports whether there is a group.
func (g Group) Named() bool { return g.Interface != "" }

func (g Group) network() string {
	if g.Address.Addr().Is4() {
		return "udp4"
	}
	return "udp6"
}

// At returns the group's address for a server on a port.
func (g Group) At(port uint16) netip.AddrPort {
	if g.Address.Port() != 0 {
		return g.Address
	}
	return netip.AddrPortFrom(g.Address.Addr(), port)
}

// SendToGroup sends one datagram to a connection's group in place of its other end.
func SendToGroup(p Port, data []byte) {
	info := p.Info()
	before := info.GroupOut
	info.GroupOut = true
	p.Send(data)
	info.GroupOut = before
}

// byGroup returns the flag that says whether the lane's datagram in hand goes by way of the group.
func (l *lane) byGroup() *bool {
	if l == &l.conn.in {
		return &l.conn.info.GroupIn
	}
	return &l.conn.info.GroupOut
}

// joinGroup makes a listener's connection with its group. withPipe gives that its pipe.
func joinGroup(loop *Loop, e Endpoint, format codec.Format, own netip.AddrPort, withPipe func(*Conn) pipe) *Conn {
	c := newConn(loop, codec.Server, e, format)
	c.info.Group = e.Group.At(own.Port())
	c.info.Client, c.info.Server, c.info.GroupOut = c.info.Group, own, true
	c.pipe, c.opened = withPipe(c), true
	if e.Group.Joined != nil {
		c.Handle(e.Group.Joined(c))
	}
	return c
}

// member is our place in a group: a socket with an address of its own, from which everything is
// sent, and a second one for the group's datagrams unless the first receives those as well.
type member struct {
	own, second *net.UDPConn
	link        *net.Interface
	group       netip.AddrPort
	ours        []netip.Addr // from which our own datagrams come back
}

// newMember binds an address. serverPort is 0 if we are the server.
func newMember(address string, g Group, serverPort uint16) (*member, error) {
	link, err := net.InterfaceByName(g.Interface)
	if err != nil {
		return nil, fmt.Errorf("this machine has no interface %q", g.Interface)
	}
	if link.Flags&net.FlagMulticast == 0 || link.Flags&net.FlagUp == 0 {
		return nil, fmt.Errorf("the interface %s is down, or has multicast switched off", g.Interface)
	}
	bound, err := net.ListenPacket(g.network(), address)
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", address, cause(err))
	}
	m := &member{own: bound.(*net.UDPConn), link: link}
	if serverPort == 0 {
		serverPort = m.address().Port()
	}
	m.group = g.At(serverPort)
	err = m.optionsOf(m.own).SetMulticastInterface(link)
	if err == nil && !g.SendOnly {
		err = m.join()
	}
	if err != nil {
		m.close()
		return nil, fmt.Errorf("join %s on %s: %w", m.group, g.Interface, cause(err))
	}
	return m, nil
}

func (m *member) address() netip.AddrPort { return addrOf(m.own.LocalAddr()) }

// socketOptions are what the sockets of both versions of IP have.
type socketOptions interface {
	SetMulticastInterface(*net.Interface) error
	JoinGroup(*net.Interface, net.Addr) error
}

func (m *member) optionsOf(socket *net.UDPConn) socketOptions {
	if m.group.Addr().Is4() {
		return ipv4.NewPacketConn(socket)
	}
	return ipv6.NewPacketConn(socket)
}

func (m *member) join() (err error) {
	own, hearing := m.address(), m.own
	if !own.Addr().IsUnspecified() || own.Port() != m.group.Port() {
		m.second, err = bindGroup(m.group, m.link)
		if err != nil {
			return err
		}
		hearing = m.second
	} else if err := sharePort(m.own); err != nil {
		return err
	}
	m.ours = []netip.Addr{own.Addr().WithZone("")}
	if own.Addr().IsUnspecified() {
		all, _ := net.InterfaceAddrs() // without them we hear ourselves, as a stranger
		for _, a := range all {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				m.ours = append(m.ours, prefix.Addr())
			}
		}
	}
	return m.optionsOf(hearing).JoinGroup(m.link, net.UDPAddrFromAddrPort(m.group))
}

func (m *member) close() {
	_ = m.own.Close()
	if m.second != nil {
		_ = m.second.Close()
	}
}

// receive gives each datagram to arrive on the loop, until the sockets are closed.
func (m *member) receive(loop *Loop, arrive func(from netip.AddrPort, data []byte, byGroup bool)) error {
	for _, socket := range []*net.UDPConn{m.own, m.second} {
		if socket == nil {
			continue
		}
		destinationOf, err := m.askForDestinations(socket)
		if err != nil {
			m.close()
			return fmt.Errorf("this system cannot tell which datagrams went to a group: %w", cause(err))
		}
		go m.read(loop, socket, destinationOf, arrive)
	}
	return nil
}

// destinationReader finds, in a datagram's control messages, the address that it went to and the index of the interface that it came by.
type destinationReader func(control []byte) (net.IP, int)

func (m *member) askForDestinations(socket *net.UDPConn) (destinationReader, error) {
	if m.group.Addr().Is4() {
		return func(control []byte) (net.IP, int) {
			var message ipv4.ControlMessage
			_ = message.Parse(control) // what cannot be read counts as unicast
			return message.Dst, message.IfIndex
		}, ipv4.NewPacketConn(socket).SetControlMessage(ipv4.FlagDst|ipv4.FlagInterface, true)
	}
	return func(control []byte) (net.IP, int) {
		var message ipv6.ControlMessage
		_ = message.Parse(control) // as above
		return message.Dst, message.IfIndex
	}, ipv6.NewPacketConn(socket).SetControlMessage(ipv6.FlagDst|ipv6.FlagInterface, true)
}

func (m *member) read(loop *Loop, socket *net.UDPConn, destinationOf destinationReader, arrive func(netip.AddrPort, []byte, bool)) {
	buf, control, ownPort := make([]byte, maxDatagram), make([]byte, 128), m.address().Port()
	for {
		n, controlSize, _, from, err := socket.ReadMsgUDPAddrPort(buf, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		to, index := destinationOf(control[:controlSize])
		byGroup := to.IsMulticast()
		// A socket is given the datagrams of every group that any program has joined, on any interface.
		foreign := !to.Equal(m.group.Addr().AsSlice()) || index != m.link.Index
		echo := from.Port() == ownPort && slices.Contains(m.ours, from.Addr().WithZone(""))
		if err != nil || byGroup && (foreign || echo) {
			continue
		}
		if !loop.Do(func() { arrive(from, buf[:n], byGroup) }) {
			return
		}
	}
}

// listenInGroup is [Sockets.listenUDP] for a member of a group.
func (s Sockets) listenInGroup(e Endpoint, format codec.Format, accept func(*Conn)) (Listener, error) {
	m, err := newMember(e.Address, e.Group, 0)
	if err != nil {
		return nil, err
	}
	l := s.newUDPListener(m.own, e, format, accept)
	l.group = m.group
	if err := m.receive(s.Loop, l.arrive); err != nil {
		return nil, err
	}
	everyone := joinGroup(s.Loop, e, format, m.address(), func(c *Conn) pipe { return memberPipe{m, c} })
	return groupListener{l, everyone}, nil
}

type groupListener struct {
	Listener
	everyone *Conn
}

func (l groupListener) Close() {
	l.everyone.Close()
	l.Listener.Close()
}

// dialInGroup is [Sockets.Dial] with a socket that can also send to a group, and hears what the server sends there.
func (s Sockets) dialInGroup(e Endpoint, format codec.Format) *Conn {
	c := newConn(s.Loop, codec.Client, e, format)
	m, err := memberToward(c, e)
	if err == nil {
		server := c.info.Server
		err = m.receive(s.Loop, func(from netip.AddrPort, data []byte, byGroup bool) {
			if from.Port() == server.Port() && from.Addr().WithZone("") == server.Addr().WithZone("") {
				c.info.GroupIn = byGroup
				c.arrive(data, false)
			}
		})
	}
	if err != nil {
		c.pipe = memberPipe{conn: c}
		s.Loop.After(0, func() { c.hangUp(fmt.Errorf("%w to %s: %w", ErrUnreachable, e.Address, err)) })
		return c
	}
	c.info.Client, c.info.Group = m.address(), m.group
	c.pipe, c.opened = memberPipe{m, c}, true
	return c
}

// memberToward finds a connection's server, and binds the address by which this machine reaches it.
func memberToward(c *Conn, e Endpoint) (*member, error) {
	route, err := net.Dial(e.Group.network(), e.Address) // it sends nothing
	if err != nil {
		return nil, cause(err)
	}
	defer route.Close()
	c.info.Server = addrOf(route.RemoteAddr())
	local := netip.AddrPortFrom(addrOf(route.LocalAddr()).Addr(), 0)
	m, err := newMember(local.String(), e.Group, c.info.Server.Port())
	if errors.Is(err, syscall.EADDRINUSE) {
		err = fmt.Errorf("%w; a program on this machine has the group's port to itself", err)
	}
	return m, err
}

// memberPipe is that of a connection that has a member to itself. It has none if that could not be made.
type memberPipe struct {
	member *member
	conn   *Conn
}

// write ignores errors: a datagram that cannot be sent is a lost one.
func (p memberPipe) write(data []byte) {
	to := p.conn.info.Server
	if p.conn.info.GroupOut {
		to = p.conn.info.Group
	}
	if p.member != nil {
		_, _ = p.member.own.WriteToUDPAddrPort(data, to)
	}
}

func (p memberPipe) close(bool) {
	if p.member != nil {
		p.member.close()
	}
	p.conn.hangUp(ErrClosed)
}

func (memberPipe) backlog() int { return 0 }
