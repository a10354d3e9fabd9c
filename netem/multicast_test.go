package netem_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/netem"
)

// groupEar notes each datagram with the way that it came.
type groupEar struct {
	conn  *netem.Conn
	heard []string
}

func (e *groupEar) Receive(packet []byte) {
	e.heard = append(e.heard, fmt.Sprint(string(packet), " ", e.conn.Info().GroupIn))
}

func (*groupEar) Closed(error) {}

func TestADatagramKeepsItsWayOnASlowLink(t *testing.T) {
	loop := netem.NewVirtual(t.Context())
	network := netem.NewVirtualNetwork(loop)
	e := netem.Endpoint{Transport: netem.UDP, Address: "127.0.0.1:5683"}
	e.Group = netem.Group{Interface: "virtual", Address: netip.MustParseAddrPort("224.0.1.187:0")}
	slow, err := netem.ParseLink("delay=50ms")
	if err != nil {
		t.Fatal(err)
	}
	var server, client, outsider groupEar
	_, err = network.Listen(e, nil, func(c *netem.Conn) {
		server.conn = c
		c.Handle(&server)
		c.Impair(slow, 1)
		netem.SendToGroup(c, []byte("all"))
		c.Send([]byte("you"))
	})
	if err != nil {
		t.Fatal(err)
	}
	client.conn = network.Dial(e, nil)
	client.conn.Handle(&client)
	client.conn.Impair(slow, 1)
	e.Group.SendOnly = true
	outsider.conn = network.Dial(e, nil)
	outsider.conn.Handle(&outsider)

	netem.SendToGroup(client.conn, []byte("all"))
	client.conn.Send([]byte("you"))
	loop.Run(time.Second, nil)
	want := []string{"all true", "you false"}
	if !slices.Equal(server.heard, want) || !slices.Equal(client.heard, want) || outsider.heard != nil {
		t.Errorf("the server heard %q, its client %q and one that did not join %q; want %q twice, and nothing", server.heard, client.heard, outsider.heard, want)
	}
}
