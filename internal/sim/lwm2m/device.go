package lwm2m

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/clients"
	"github.com/mqdrill/mqdrill/sim"
)

// The data container's Instances, as its users have it: 0 goes up, and 1 comes down.
var (
	uplinkData   = lwm2m.At(dataObject, 0, 0, 0)
	uplinkTopic  = lwm2m.At(dataObject, 0, 3)
	downlinkData = lwm2m.At(dataObject, 1, 0, 0)
)

const maxWaiting = 1024

// device is a client whose messages travel in the data container: up in a Send,
// with the topic as their description, and down in a Write. Each is acknowledged.
type device struct {
	*client
	filter  string
	waiting []outgoing
	sending bool
}

type outgoing struct {
	records lwm2m.Records
	done    func(error)
}

// mountpoint keeps the topics of one client apart from those of the others.
const mountpoint = "lwm2m/${endpoint_name}/"

var deviceTraits = sim.DeviceTraits{Modes: [3]string{1: "confirmable"}, Sleeps: true, ClientIDs: true, Bridge: &sim.Bridge{
	Topics: func(env *sim.Env) (up, down string) {
		own := strings.Replace(mountpoint, "${endpoint_name}", (&client{env: env}).name(), 1)
		down = strings.NewReplacer("#", "write", "+", "write").Replace(cmp.Or(env.Settings[DownlinkKey], DefaultDownlink))
		return own + cmp.Or(env.Settings[UplinkKey], DefaultUplink) + "/send", own + down
	},
	Unwrap: func(message []byte) []byte {
		var r report
		if json.Unmarshal(message, &r) != nil {
			return nil
		}
		rs, _ := model.Decode(lwm2m.SenMLJSON, lwm2m.Path{}, r.Values)
		for _, path := range []lwm2m.Path{uplinkData, downlinkData} {
			if v, ok := rs.Get(path); ok {
				return []byte(v.Text)
			}
		}
		return nil
	},
	Wrap: func(payload []byte) []byte {
		// Neither can fail: the path is legal, and bytes have a form in SenML.
		values, _ := lwm2m.Encode(lwm2m.SenMLJSON, lwm2m.Path{}, lwm2m.Records{{Path: downlinkData, Value: lwm2m.Bytes(payload)}})
		message, _ := json.Marshal(order{Type: "write", Path: downlinkData.Up(lwm2m.ResourceLevel), Values: values})
		return message
	},
}}

// newDevice starts a client for fleets and benchmarks. With a time to sleep, it uses Queue Mode.
func newDevice(env *sim.Env, dial sim.Dialer, config sim.DeviceConfig) sim.Device {
	s := smallStore()
	s.objects = append(s.objects, dataObject)
	s.put(uplinkData, lwm2m.Bytes(nil))
	s.put(downlinkData, lwm2m.Bytes(nil))
	d := &device{client: newClient(env, dial, s)}
	d.queue, d.sleep = config.Sleep > 0, config.Sleep
	if period := max(config.KeepAlive, config.Sleep); period > 0 {
		if d.queue {
			period += 2 * d.awake
		}
		s.put(lwm2m.At(lwm2m.ServerObject, 0, lwm2m.Lifetime), lwm2m.Int(int64(2*max(period, time.Second)/time.Second)))
		d.renewal = func(lifetime time.Duration) time.Duration { return lifetime / 2 }
	}
	up := false
	d.onState = func(down error) {
		if was := up; config.OnState != nil && (down != nil || !was) {
			up = down == nil
			config.OnState(down)
		}
		d.flush()
	}
	d.serve = func(q *call) coap.Message {
		m := d.operate(q)
		if m.Code == coap.Changed && q.Op.Writes() && d.filter != "" && config.OnMessage != nil {
			rs, _ := d.values(q)
			if v, ok := rs.Get(downlinkData); ok {
				config.OnMessage(sim.Message{Topic: d.filter, Payload: []byte(v.Text), QoS: 1})
			}
		}
		return m
	}
	d.start()
	return d
}

func (d *device) Publish(m sim.Message, done func(error)) {
	switch {
	case d.phase == stopped:
		clients.Tell(done, errAway)
	case len(d.waiting) >= maxWaiting:
		clients.Tell(done, errTooMany)
	default:
		rs := lwm2m.Records{{Path: uplinkData, Value: lwm2m.Bytes(m.Payload)}, {Path: uplinkTopic, Value: lwm2m.Str(m.Topic)}}
		d.waiting = append(d.waiting, outgoing{rs, done})
		d.wake()
		d.flush()
	}
}

func (d *device) flush() {
	if d.phase != registered || d.sending || len(d.waiting) == 0 {
		return
	}
	o := d.waiting[0]
	d.waiting, d.sending = d.waiting[1:], true
	d.send(o.records, func(err error) {
		d.sending = false
		clients.Tell(o.done, err)
		if err != nil {
			d.update() // if the server has forgotten us, its answer makes us register
		}
		d.flush()
	})
}

// Subscribe names the topic under which the server's writes to the container are handed over.
func (d *device) Subscribe(filter string, _ uint8, done func(error)) {
	d.filter = filter
	clients.Tell(done, nil)
}

func (d *device) Close() {
	waiting := d.waiting
	d.waiting = nil
	d.stop()
	for _, o := range waiting {
		clients.Tell(o.done, errAway)
	}
}
