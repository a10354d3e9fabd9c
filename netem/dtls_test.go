package netem_test

import (
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pion/dtls/v3"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"

	"github.com/mqdrill/mqdrill/netem"
)

var withKey = netem.Endpoint{Transport: netem.UDP, Secure: true, Address: "127.0.0.1:0", PSK: []byte("key"), PSKIdentity: "me"}

// device is a DTLS client whose power can be cut.
type device struct {
	net.PacketConn
	off atomic.Bool
}

func (d *device) WriteTo(datagram []byte, to net.Addr) (int, error) {
	if d.off.Load() {
		return len(datagram), nil
	}
	return d.PacketConn.WriteTo(datagram, to)
}

func (*device) Close() error { return nil }

// boot connects from a socket, and returns a function that has a line echoed, and one that cuts the power.
func boot(t *testing.T, socket net.PacketConn, server net.Addr, options ...dtls.ClientOption) (echo func(line string), cut func()) {
	d := &device{PacketConn: socket}
	conn, err := dtls.ClientWithOptions(d, server, append(options, dtls.WithCipherSuites(dtls.TLS_PSK_WITH_AES_128_CCM_8),
		dtls.WithPSKIdentityHint([]byte("me")), dtls.WithPSK(func([]byte) ([]byte, error) { return withKey.PSK, nil }))...)
	if err != nil {
		t.Error(err)
	}
	echo = func(line string) {
		stop := time.AfterFunc(30*time.Second, func() { _ = conn.Close() })
		defer stop.Stop()
		buf := make([]byte, 100)
		_, writeErr := conn.Write([]byte(line + "\n"))
		n, err := conn.Read(buf)
		if string(buf[:n]) != line+"\n" {
			t.Errorf("%q came back as %q: %v", line, buf[:n], errors.Join(writeErr, err))
		}
	}
	return echo, func() {
		d.off.Store(true)
		_ = conn.Close()
	}
}

// serveEchoes runs a DTLS listener while client does, and returns its connections.
func serveEchoes(t *testing.T, client func(socket net.PacketConn, server net.Addr)) (ends []*end) {
	loop := netem.NewReal(t.Context())
	defer loop.Close()
	l, err := netem.Sockets{Loop: loop}.Listen(withKey, lines{}, func(c *netem.Conn) {
		ends = append(ends, &end{echo: c})
		c.Handle(ends[len(ends)-1])
	})
	socket, socketErr := net.ListenPacket("udp", "127.0.0.1:0")
	if err := errors.Join(err, socketErr); err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	defer l.Close()
	var done bool
	go func() {
		client(socket, net.UDPAddrFromAddrPort(l.Addr()))
		loop.Do(func() { done = true })
	}()
	loop.Run(netem.Forever, func() bool { return done })
	loop.Run(time.Minute, func() bool { return len(ends) < 2 || ends[0].why != nil })
	return ends
}

func TestADeviceThatLostPowerComesBackOnItsPort(t *testing.T) {
	sameRandom := dtls.WithHelloRandomBytesGenerator(func() (random [handshake.RandomBytesLength]byte) { return random })
	for name, options := range map[string][]dtls.ClientOption{"plainly": nil, "with the same random": {sameRandom}, "in fragments": {dtls.WithMTU(50)}} {
		t.Run(name, func(t *testing.T) {
			ends := serveEchoes(t, func(socket net.PacketConn, server net.Addr) {
				for _, line := range []string{"BEFORE", "AFTER"} {
					echo, cut := boot(t, socket, server, options...)
					echo(line)
					cut()
				}
			})
			if len(ends) != 2 || !errors.Is(ends[0].why, netem.ErrReset) || !slices.Equal(ends[1].got, []string{"AFTER"}) {
				t.Errorf("want the old connection reset and a new one served, got %+v", ends)
			}
		})
	}
}

// spy keeps the datagrams that are written to a socket.
type spy struct {
	net.PacketConn
	written chan []byte
}

func (s spy) WriteTo(datagram []byte, to net.Addr) (int, error) {
	s.written <- slices.Clone(datagram)
	return s.PacketConn.WriteTo(datagram, to)
}

func TestAClientHelloAloneEndsNoAssociation(t *testing.T) {
	ends := serveEchoes(t, func(socket net.PacketConn, server net.Addr) {
		watched := spy{socket, make(chan []byte, 100)}
		echo, cut := boot(t, watched, server)
		defer cut()
		echo("BEFORE")
		hellos := [][]byte{<-watched.written, <-watched.written}
		const inRandom = 13 + 12 + 2 + 8
		for range 2 { // first as late copies, then as another client's
			for _, hello := range hellos {
				_, _ = socket.WriteTo(hello, server)
				hello[inRandom]++
				echo("AFTER")
			}
		}
	})
	if len(ends) != 1 || ends[0].why != nil {
		t.Errorf("want one connection that lives on, got %+v", ends)
	}
}
