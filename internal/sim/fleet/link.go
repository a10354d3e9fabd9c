package fleet

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// connection stands between a device and its link, and counts what passes.
type connection struct {
	*netem.Conn
	device  *device
	handler netem.Handler
}

var errOutage = fmt.Errorf("%w during an outage", netem.ErrUnreachable)

// dialTimeout is how long an attempt to connect takes to fail when nothing answers.
const dialTimeout = 10 * time.Second

// dial is the device's [sim.Dialer].
func (d *device) dial(h netem.Handler) netem.Port {
	f := d.fleet
	if d.own && f.phase == running {
		*cell(&d.result.Dials, f.step(f.loop.Now()))++
	}
	if d.outages > 0 && !d.datagrams() {
		wait := netem.Latency
		if d.silent {
			wait = dialTimeout
		}
		port := new(deadPort)
		port.failure = f.loop.After(wait, func() { h.Closed(errOutage) })
		return port
	}
	e := d.Protocol.Endpoint
	e.Handshakes = func(h *netem.Handshake) { h.Impair(d.link, d.rand.Uint64()) }
	c := &connection{Conn: f.network.Dial(e, d.Protocol.Format), device: d, handler: h}
	d.conn = c.Conn
	d.impair()
	c.Handle(c)
	if f.open++; d.outages > 0 {
		d.partition()
	}
	return c
}

// aside is the device's [sim.Env.Aside]. Its connections are on a clean link.
func (d *device) aside(format codec.Format) sim.Dialer {
	return func(h netem.Handler) netem.Port {
		c := d.fleet.network.Dial(d.Protocol.Endpoint, format)
		c.Handle(errand{h, d.fleet})
		d.fleet.open++
		return c
	}
}

// errand is the handler of a connection aside, which the fleet waits for when it leaves.
type errand struct {
	netem.Handler
	fleet *Fleet
}

func (e errand) Closed(why error) {
	e.fleet.open--
	e.Handler.Closed(why)
}

func (g *group) datagrams() bool { return g.Protocol.Endpoint.Transport == netem.UDP }

func (d *device) impair() { d.conn.Impair(d.link, d.rand.Uint64()) }

func (c *connection) Send(data []byte) {
	d := c.device
	if d.fleet.phase < leaving {
		d.result.PacketsUp++
		d.result.BytesUp += int64(len(data))
		d.fleet.trace(data)
	}
	c.Conn.Send(data)
}

func (c *connection) Receive(packet []byte) {
	d := c.device
	if d.fleet.phase < leaving {
		d.result.PacketsDown++
		d.result.BytesDown += int64(len(packet))
		d.fleet.trace(packet)
	}
	c.handler.Receive(packet)
}

func (c *connection) Closed(why error) {
	f := c.device.fleet
	if f.open--; c.device.conn == c.Conn {
		c.device.conn = nil
	}
	if f.phase == leaving {
		f.progress, f.closing = f.loop.Now(), append(f.closing, c.Conn)
	}
	if errors.Is(why, netem.ErrClosed) && c.device.outages > 0 {
		why = netem.ErrCut
	}
	c.handler.Closed(why)
}

func (f *Fleet) trace(packet []byte) {
	const prime = 0x100000001b3
	if f.loop.Virtual() {
		f.result.Trace = ((f.result.Trace^uint64(f.loop.Now()))*prime ^ uint64(crc32.Checksum(packet, castagnoli))) * prime
	}
}

// deadPort is a stream that never opens.
type deadPort struct {
	info    netem.Info
	failure *netem.Timer
}

func (*deadPort) Send([]byte)         {}
func (*deadPort) Backlog() int        { return 0 }
func (p *deadPort) Info() *netem.Info { return &p.info }
func (p *deadPort) Reset()            { p.Close() }

func (p *deadPort) Close() {
	if p.failure.Pending() {
		p.failure.Reset(0)
	}
}

// scheduleOutages runs when the clock starts.
func (g *group) scheduleOutages() {
	f := g.fleet
	for _, o := range f.plan.Outages {
		if len(o.Groups) == 0 || slices.Contains(o.Groups, g.Name) {
			f.after(o.At, func() { g.fail(o.Silent) })
			f.after(o.At+o.Length, g.restore)
		}
	}
	shift := func(outages []netem.Outage) (shifted []netem.Outage) {
		for _, o := range outages {
			shifted = append(shifted, netem.Outage{Start: f.start + o.Start, Length: o.Length})
			f.restored = max(f.restored, f.start+o.Start+o.Length)
		}
		return shifted
	}
	if len(g.Link.Up.Outages)+len(g.Link.Down.Outages) > 0 {
		g.link.Up.Outages, g.link.Down.Outages = shift(g.Link.Up.Outages), shift(g.Link.Down.Outages)
		for _, d := range g.devices {
			if d.conn != nil {
				d.impair()
			}
		}
	}
}

// fail starts an outage. Datagrams have no connection to reset, so for them each one is silent.
func (g *group) fail(silent bool) {
	g.outages, g.silent = g.outages+1, silent
	for _, d := range g.devices {
		switch {
		case d.conn == nil:
		case silent || g.datagrams():
			d.partition()
		default:
			d.conn.Reset()
		}
	}
}

func (d *device) partition() {
	d.conn.Partition()
	d.partitioned = append(d.partitioned, d.conn)
}

func (g *group) restore() {
	if g.outages--; g.outages > 0 {
		return
	}
	for _, c := range g.partitioned {
		c.Heal()
	}
	g.outages, g.partitioned = 0, nil
}
