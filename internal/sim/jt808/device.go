package jt808

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// The pass-through message of the platform (8.60), and the first type that users may define (table 83).
const (
	idDownlinkData = jt808.ID(0x8900)
	userData       = 0xf0
)

// device is a terminal whose payloads travel as pass-through data. The protocol
// has no topics, and every message is acknowledged.
type device struct {
	*terminal
	filter  string
	waiting []outgoing
	long    bool // sub-packages are on their way; a receiver joins only a few messages at once
}

type outgoing struct {
	body *jt808.UplinkData
	done func(error)
}

var deviceTraits = sim.DeviceTraits{Modes: [3]string{1: "acknowledged"}, Bridge: &sim.Bridge{
	Topics: func(env *sim.Env) (up, down string) {
		fill := strings.NewReplacer("${phone}", phoneOf(env.Login).String()).Replace
		return fill(cmp.Or(env.Settings[UplinkKey], DefaultUplink)), fill(cmp.Or(env.Settings[DownlinkKey], DefaultDownlink))
	},
	Unwrap: func(message []byte) []byte {
		var r struct{ Body jt808.UplinkData }
		if json.Unmarshal(message, &r) != nil {
			return nil
		}
		return r.Body.Data
	},
	Wrap: func(payload []byte) []byte {
		id, _ := json.Marshal(idDownlinkData)
		return fmt.Appendf(nil, `{"id":%s,"body":{"data":"%02x%x"}}`, id, userData, payload)
	},
}}

// newDevice starts a terminal for fleets and benchmarks.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	d := &device{terminal: newTerminal(env, dial)}
	if config.KeepAlive > 0 {
		d.parameters[0] = jt808.DWord(jt808.HeartbeatInterval, uint32(config.KeepAlive/time.Second))
	}
	d.onState = func(down error) {
		d.flush()
		clients.Tell(config.OnState, down)
	}
	d.onCommand = func(m jt808.Message, isNew bool) bool {
		raw, ok := m.Body.(*jt808.Raw)
		ok = ok && m.ID == idDownlinkData && len(raw.Data) > 0
		if ok && isNew && d.filter != "" && config.OnMessage != nil {
			config.OnMessage(sim.Message{Topic: d.filter, Payload: raw.Data[1:], QoS: 1})
		}
		return ok
	}
	d.connect()
	return d
}

func (d *device) Publish(m sim.Message, done func(error)) {
	switch {
	case d.stopped:
		clients.Tell(done, errDown)
	case len(d.waiting) >= maxStored:
		clients.Tell(done, errFull)
	case len(m.Payload) >= maxPackages*jt808.MaxBody:
		clients.Tell(done, errTooLong)
	default:
		d.waiting = append(d.waiting, outgoing{&jt808.UplinkData{Type: userData, Data: bytes.Clone(m.Payload)}, done})
		d.flush()
	}
}

func (d *device) flush() {
	for d.online && !d.long && len(d.waiting) > 0 && len(d.link.pending) < maxPending/2 {
		o := d.waiting[0]
		d.waiting = d.waiting[1:]
		long := len(o.body.Data) >= jt808.MaxBody
		d.long = long
		d.ask(o.body, func(m jt808.Message, err error) {
			d.long = d.long && !long
			clients.Tell(o.done, verdict(m, err))
			d.flush()
		})
	}
}

// Subscribe names the topic under which pass-through data from the platform is handed over.
func (d *device) Subscribe(filter string, _ uint8, done func(error)) {
	d.filter = filter
	clients.Tell(done, nil)
}

func (d *device) Close() {
	d.stop()
	for _, o := range d.waiting {
		clients.Tell(o.done, errDown)
	}
	d.waiting = nil
}
