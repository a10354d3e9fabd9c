package mqttsn

import (
	"encoding/binary"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// defaultAdvertise is over the 15 minutes that 7.2 advises.
const defaultAdvertise = 16 * time.Minute

// Listening implements [hosted.Listener]. In a group, the gateway sends ADVERTISE for as long as it listens (6.1).
func (g *gateway) Listening(e *netem.Endpoint) {
	e.Group.Joined = func(group netem.Port) netem.Handler {
		everyone := &node{address: &address{g: g, port: group}}
		advertise := func(int) {
			everyone.say(sn.Message{Type: sn.ADVERTISE, GwID: gatewayID, Duration: seconds(g.advertised)})
		}
		return advertiser{sim.Retransmit(g, sim.Every(g.period, sim.Endless), advertise, nil)}
	}
}

type advertiser struct{ *sim.Retransmission }

func (advertiser) Receive([]byte) {}
func (a advertiser) Closed(error) { a.Stop() }

// isForEveryGateway reports whether a message means something to a gateway that it was not addressed to.
func isForEveryGateway(m sn.Message) bool {
	return m.Type == sn.SEARCHGW || m.Type == sn.PUBLISH && m.QoS == sn.QoSMinusOne
}

// decodeFromGroup reads what a gateway or another client has sent.
func decodeFromGroup(datagram []byte) (sn.Message, error) {
	if m, err := sn.Decode(codec.Server, datagram); err == nil {
		return m, nil
	}
	return sn.Decode(codec.Client, datagram)
}

// discovery is a client's part in 6.1.
type discovery struct {
	known         *sn.Message // the GWINFO by which it tells others of its gateway
	delayedSearch *netem.Timer
	delayedInfo   *netem.Timer
}

func (c *device) inGroup() bool { return c.open().Info().Group.IsValid() }

// search asks for a gateway at ever longer intervals. GWINFO makes the client connect.
func (c *device) search() {
	ask := func() { c.say(sn.Message{Type: sn.SEARCHGW, Radius: 1}) }
	c.searching = sim.Retransmit(c, c.searches, func(int) {
		if c.inGroup() {
			c.delayedSearch = c.After(c.delay(), ask)
		} else {
			ask()
		}
	}, nil)
}

// overhear acts on what others have sent to the group.
func (c *device) overhear(m sn.Message) {
	if c.port == nil || !c.port.Info().GroupIn {
		return
	}
	switch m.Type {
	case sn.ADVERTISE, sn.GWINFO:
		at := c.port.Info().Server
		c.known = &sn.Message{Type: sn.GWINFO, GwID: m.GwID, Data: binary.BigEndian.AppendUint16(at.Addr().AsSlice(), at.Port())}
		if m.Type == sn.GWINFO {
			c.delayedInfo.Stop()
		}
	case sn.SEARCHGW:
		if m.Radius == 1 {
			c.delayedSearch.Stop()
		}
		if c.known != nil && !c.delayedInfo.Pending() {
			c.delayedInfo = c.After(c.delay(), func() { c.say(*c.known) })
		}
	default:
	}
}
