package amqp10

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
	"github.com/mqdrill/mqdrill/specs"
)

// replay is AMQP 1.0's part of `mqdrill replay`.
func replay(p *replays.Playback) replays.Replayer {
	return &replayer{Playback: p, nodes: map[string]bool{}, login: *p.Target}
}

type replayer struct {
	*replays.Playback
	// nodes are the moved addresses that links were attached to, and whether a message was sent there.
	nodes    map[string]bool
	login    specs.Target // with the credentials that were used
	rabbitMQ bool
}

// CleanUp does what [session.cleanUp] does after a spec.
func (r *replayer) CleanUp() {
	r.Target = &r.login
	s := newSession(r.Session)
	s.addresses = slices.DeleteFunc(slices.Sorted(maps.Keys(r.nodes)), func(address string) bool {
		return r.rabbitMQ && !strings.HasPrefix(address, rabbitQueue) || !r.rabbitMQ && !r.nodes[address]
	})
	if r.rabbitMQ && len(s.addresses) > 0 {
		s.deleteQueues()
		return
	}
	for _, address := range s.addresses {
		s.empty(address)
	}
}

// The kinds of value that a server chooses.
const (
	replayAddresses    = "address"
	replayTransactions = "transaction"
)

// replayFlow keeps the client's own channels, handles and delivery ids, and follows the live server's counters.
type replayFlow struct {
	*replays.Track
	all        *replayer
	sessions   map[uint16]*replaySession // by the client's channel
	frameLimit int
}

type replaySession struct {
	name  string
	links map[uint32]*replayLink // by the client's handle
	// The live server's counters.
	nextIncoming uint32
	windowEnd    uint32
	begun        bool
	// nextOutgoing counts the client's transfers, which may be more than in the recording.
	nextOutgoing uint32
}

type replayLink struct {
	name        string
	role        wire.Role // the client's
	address     string    // of the node at the server, if it was moved
	coordinator bool
	midDelivery bool
	// count is the delivery count as the client sees it live, and limit is where the server's credit ends.
	count, limit uint32
	detached     bool
}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	return &replayFlow{Track: t, all: r, sessions: map[uint16]*replaySession{}, frameLimit: wire.MinMaxFrameSize}
}

func (f *replayFlow) Request(data []byte) {
	packet, err := wire.Decode(data)
	if packet.Body == nil {
		if err == nil || f.Verbatim {
			f.Send(data)
		} else {
			f.Stop(replays.Unmovable)
		}
		return
	}
	recorded := packet.Bytes()
	if err != nil && !f.Verbatim && !bytes.Equal(recorded, data) {
		f.Stop(replays.Unmovable)
		return
	}
	for _, body := range f.adapt(packet.Channel, packet.Body) {
		packet.Body = body
		if changed := packet.Bytes(); bytes.Equal(changed, recorded) {
			f.Send(data)
		} else {
			f.Send(changed)
		}
	}
}

// adapt returns what to send in place of a frame's body.
func (f *replayFlow) adapt(channel uint16, body wire.Composite) []wire.Composite {
	session := f.sessions[channel]
	if session == nil {
		session = &replaySession{links: map[uint32]*replayLink{}}
	}
	switch p := body.(type) {
	case *wire.SASLInit:
		secretless := p.Mechanism == wire.Anonymous || p.Mechanism == "EXTERNAL"
		if t := f.Target; (t.Username != "" || !secretless) && f.ReplacesLogin() {
			body = wire.Login(t.Username, t.Password)
		} else if username, password, ok := wire.PlainCredentials(p.InitialResponse); ok {
			f.all.login.Username, f.all.login.Password = string(username), string(password)
		}
	case *wire.Open:
		p.Properties = f.entries(p.Properties)
		p.ContainerID = f.Move("%s.", p.ContainerID)
		if f.Target.Path != "" {
			p.Hostname = wire.VirtualHost(f.Target.Path)
		}
	case *wire.Begin:
		f.sessions[channel] = &replaySession{name: fmt.Sprint("channel ", channel), links: map[uint32]*replayLink{}, nextOutgoing: p.NextOutgoingID}
	case *wire.Attach:
		f.attach(session, p)
	case *wire.Flow:
		p.NextOutgoingID = session.nextOutgoing
		if p.NextIncomingID.Set {
			p.NextIncomingID.Value = session.nextIncoming
		}
		if link := session.links[p.Handle.Value]; p.Handle.Set && link != nil && p.DeliveryCount.Set && link.role == wire.Receiver {
			p.DeliveryCount.Value = link.count
		}
	case *wire.Transfer:
		return f.transfer(session, p)
	case *wire.Disposition:
		return f.disposition(session, p)
	case *wire.Close:
		f.Leaving = true
	}
	return []wire.Composite{body}
}

func (f *replayFlow) attach(session *replaySession, p *wire.Attach) {
	link := &replayLink{name: p.Name, role: p.Role, count: p.InitialDeliveryCount.Value, limit: p.InitialDeliveryCount.Value}
	session.links[p.Handle] = link
	p.Properties, p.DesiredCapabilities = f.entries(p.Properties), f.capabilities(p.DesiredCapabilities)
	if source, ok := p.Source.(*wire.Source); ok {
		f.node(&source.Node)
		f.selectors(source.Filter)
		source.Capabilities, source.DefaultOutcome = f.capabilities(source.Capabilities), f.state(source.DefaultOutcome)
	}
	if target, ok := p.Target.(*wire.Target); ok {
		f.node(&target.Node)
		target.Capabilities = f.capabilities(target.Capabilities)
	}
	node := wire.NodeOf(p.Target)
	if p.Role == wire.Receiver {
		node = wire.NodeOf(p.Source)
	}
	if strings.Contains(node.Address, f.Name("")) {
		link.address = node.Address
	}
	_, link.coordinator = p.Target.(*wire.Coordinator)
}

func (f *replayFlow) address(address string) string {
	if live, mapping := replays.Map(f.Playback, replayAddresses, address); mapping == replays.Mapped {
		return live
	}
	return f.MoveAddress(address)
}

func (f *replayFlow) transaction(id []byte) []byte {
	live, _ := replays.Map(f.Playback, replayTransactions, string(id))
	return []byte(live)
}

func (f *replayFlow) state(state wire.State) wire.State {
	switch s := state.(type) {
	case *wire.TransactionalState:
		return &wire.TransactionalState{TxnID: f.transaction(s.TxnID), Outcome: f.state(s.Outcome)}
	case *wire.Modified:
		s.MessageAnnotations = f.entries(s.MessageAnnotations)
	}
	return state
}

func (f *replayFlow) transfer(session *replaySession, p *wire.Transfer) (frames []wire.Composite) {
	p.State = f.state(p.State)
	if link := session.links[p.Handle]; link != nil {
		if !link.midDelivery {
			if p.More && !f.Verbatim && !reachesBody(p.Payload) {
				f.Stop("a message's properties go on in a later frame, so the names in them cannot be moved; --verbatim sends it")
				return nil
			}
			// The recorded client waited for credit, which each server grants at its own pace.
			f.Wait(f.Quiet(), func() bool { return link.detached || wire.Before(link.count, link.limit) })
			link.count++
			if link.address != "" && !link.detached {
				f.all.nodes[link.address] = true
			}
			p.Payload = f.message(link, p.Payload)
		}
		link.midDelivery = p.More && !p.Aborted
	}
	f.Wait(f.Quiet(), func() bool { return !session.begun || wire.Before(session.nextOutgoing, session.windowEnd) })
	const header = 128 // more than a transfer's fields take
	if size := len(wire.Packet{Body: p}.Bytes()); size > f.frameLimit {
		for most := f.frameLimit - header; len(p.Payload) > most; p.Payload = p.Payload[most:] {
			part := *p
			part.More, part.Payload = true, p.Payload[:most]
			frames = append(frames, &part)
		}
	}
	frames = append(frames, p)
	session.nextOutgoing += uint32(len(frames))
	return frames
}

// message maps the transaction in a discharge, and moves the names in a message.
func (f *replayFlow) message(link *replayLink, payload []byte) []byte {
	if link.coordinator {
		m, _ := wire.DecodeMessage(payload)
		control, _ := wire.DecodeControl(m.Value)
		if discharge, ok := control.(*wire.Discharge); ok {
			discharge.TxnID = f.transaction(discharge.TxnID)
			m.Value = wire.Encode(discharge)
			return m.Bytes()
		}
		return payload
	}
	var moved []byte
	sections, rest := wire.Sections(payload)
	for _, section := range sections {
		moved = append(moved, f.section(section)...)
	}
	return append(moved, rest...)
}

func (f *replayFlow) deliveries(session *replaySession) string {
	return fmt.Sprint("delivery id on flow ", f.Number, " ", session.name)
}

// disposition settles the live counterpart of each delivery, as their ids need not form a range.
func (f *replayFlow) disposition(session *replaySession, p *wire.Disposition) (frames []wire.Composite) {
	p.State = f.state(p.State)
	if p.Role == wire.Sender {
		return []wire.Composite{p}
	}
	for _, id := range replayRange(p) {
		if live, mapping := replays.Map(f.Playback, f.deliveries(session), id); mapping == replays.Mapped || mapping == replays.Unchosen && !p.Last.Set {
			one := *p
			one.First, one.Last = live, wire.Opt[uint32]{}
			frames = append(frames, &one)
		}
	}
	return frames
}

func replayRange(p *wire.Disposition) (ids []uint32) {
	const most = 100_000
	for n := range min(p.Last.Or(p.First)-p.First, most) + 1 {
		ids = append(ids, p.First+n)
	}
	return ids
}
