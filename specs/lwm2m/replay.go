package lwm2m

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/netem"
)

// newReplayer is LwM2M's part of `mqdrill replay`. The client's own operations are sent under a name of the replay's, and
// their answers compared. What a server asks is its operator's doing, so it is answered as a small device would, and not compared.
func newReplayer(p *replays.Playback) replays.Replayer {
	return &replayer{s: newSession(p.Session), live: map[string]bool{}}
}

type replayer struct {
	s    *session
	live map[string]bool // the locations that the replay holds
}

const replayLocations = "registration"

// CleanUp has nothing to do: each flow de-registers as it leaves.
func (*replayer) CleanUp() {}

type replayFlow struct {
	*replays.Track
	all        *replayer
	device     *client
	sent       map[uint16]bool
	operations map[string]lwm2m.Operation // by token
	held       []string                   // the locations that this flow was given
}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	f := &replayFlow{Track: t, all: r, device: r.s.newClient(), sent: map[uint16]bool{}, operations: map[string]lwm2m.Operation{}}
	f.device.Endpoint = r.s.newEndpoint(trackPort{t}, f.device.serve)
	t.Farewell = f.leave
	return f
}

// trackPort lets a CoAP endpoint send on a track, so that it resends, acknowledges and answers for the recorded client.
type trackPort struct{ *replays.Track }

func (trackPort) Close()            {}
func (trackPort) Reset()            {}
func (trackPort) Backlog() int      { return 0 }
func (trackPort) Info() *netem.Info { return &netem.Info{Transport: netem.UDP} }

func (f *replayFlow) transmit(m coap.Message) {
	f.Resending++
	f.device.Request(m, func(coap.Message, error) { f.Resending-- })
}

func (f *replayFlow) leave() {
	for _, location := range f.held {
		if f.all.live[location] && !f.Verbatim {
			f.transmit(coap.Request(coap.DELETE, location))
		}
	}
	f.Wait(f.Quiet(), func() bool { return f.Resending == 0 })
}

func (f *replayFlow) Request(packet []byte) {
	m, err := coap.UDP.Parse(packet)
	op := lwm2m.Classify(codec.Client, &m).Op
	switch {
	case err != nil && f.Verbatim:
		f.Send(packet)
	case err != nil:
		f.Stop(replays.Unmovable)
	case !m.Code.IsRequest() || f.sent[m.ID]: // the live server's requests are answered as they come, and we resend by ourselves
	case op == lwm2m.Unknown && !f.Verbatim:
		f.LeaveOut("requests that are not LwM2M's; --verbatim sends them")
	default:
		f.sent[m.ID] = true
		if f.rewrite(op, &m) {
			recorded := string(m.Token) // a recording may use one token for everything, which an endpoint cannot
			m.Token = binary.BigEndian.AppendUint64(nil, f.Rand.Uint64())
			f.operations[recorded], f.operations[string(m.Token)] = op, op
			f.transmit(m)
		}
	}
}

// rewrite gives a request our name and the live location. It reports whether to send it.
func (f *replayFlow) rewrite(op lwm2m.Operation, m *coap.Message) bool {
	if op == lwm2m.Update || op == lwm2m.Deregister {
		location, mapping := replays.Map(f.Playback, replayLocations, m.Options.Path())
		if mapping != replays.Mapped && !f.Verbatim {
			f.LeaveOut("requests for a registration that the replay did not make")
			return false
		}
		*m = m.With(coap.URI(location)...)
		if op == lwm2m.Deregister {
			delete(f.all.live, location)
		}
	}
	if f.Verbatim {
		return true
	}
	*m = m.Without(coap.URIHost, coap.URIPort)
	for i, o := range m.Options {
		if name, ok := strings.CutPrefix(string(o.Value), "ep="); ok && o.Number == coap.URIQuery {
			m.Options[i] = o.Number.Text("ep=" + cmp.Or(f.Values.Text(endpoint), f.Move("%s-", name)))
		}
	}
	return true
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	answered := map[string]bool{}
	return func(packet []byte) {
		m, err := coap.UDP.Parse(packet)
		if err != nil {
			a.Add("an illegal message", replays.Fields{"rule": codec.RuleOf(err)})
			return
		}
		if a.Live {
			f.device.Receive(packet)
		}
		op, asked := f.operations[string(m.Token)]
		identity := fmt.Sprintf("%t %d %x", m.Type.IsReply(), m.ID, m.Token)
		if !m.Code.IsResponse() || !asked || answered[identity] {
			return
		}
		answered[identity] = true
		key := "response to " + op.String()
		if location := m.Options.Location(); m.Code == coap.Created {
			replays.Choose(a, replayLocations, location, key)
			if a.Live {
				f.all.live[location], f.held, f.device.location = true, append(f.held, location), location
			}
		}
		a.Add(key, replays.Fields{"code": m.Code.String()})
	}
}
