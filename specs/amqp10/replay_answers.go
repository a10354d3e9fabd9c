package amqp10

import (
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
	wire "github.com/mqdrill/mqdrill/codec/amqp10"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
)

// replayReader says what one server's frames mean. It names sessions and links as the client does.
type replayReader struct {
	flow     *replayFlow
	answers  *replays.Answers
	sessions map[uint16]*replayServerSession // by the server's channel
}

type replayServerSession struct {
	*replaySession
	handles map[uint32]*replayServerLink // by the server's handle
	judged  map[uint32]bool              // the client's deliveries that have an outcome
}

type replayServerLink struct {
	*replayLink
	arriving *wire.Transfer // with the payload so far
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	return (&replayReader{f, a, map[uint16]*replayServerSession{}}).read
}

func (r *replayReader) begin(channel uint16, client *replaySession) *replayServerSession {
	if client == nil {
		client = &replaySession{name: "a session of the server's own"}
	}
	r.sessions[channel] = &replayServerSession{client, map[uint32]*replayServerLink{}, map[uint32]bool{}}
	return r.sessions[channel]
}

func (s *replayServerSession) link(handle uint32) *replayServerLink {
	if s.handles[handle] == nil {
		s.handles[handle] = &replayServerLink{replayLink: &replayLink{name: "an unattached link"}}
	}
	return s.handles[handle]
}

func (r *replayReader) read(data []byte) {
	a, f := r.answers, r.flow
	packet, err := wire.Decode(data)
	if err != nil {
		a.Add("an illegal "+wire.Format{}.Type(codec.Server, data), replays.Fields{"rule": codec.RuleOf(err)})
		return
	}
	session := r.sessions[packet.Channel]
	if session == nil {
		session = r.begin(packet.Channel, nil)
	}
	switch p := packet.Body.(type) {
	case nil:
	case *wire.ProtocolHeader:
		a.Add("protocol header", replays.Fields{"id": fmt.Sprint(uint8(p.Protocol))})
	case *wire.SASLOutcome:
		a.Add(packet.Name(), replays.Fields{"code": p.Code.String()})
	case *wire.Open:
		a.Add("open", nil)
		if a.Live {
			f.all.rabbitMQ = wire.Equal(p.Properties.Get(wire.Symbol("product")), wire.String("RabbitMQ"))
			f.frameLimit = int(min(max(p.FrameLimit(), wire.MinMaxFrameSize), codec.MaxPacket))
		}
	case *wire.Begin:
		session = r.begin(packet.Channel, f.sessions[p.RemoteChannel.Value])
		a.Add("begin on "+session.name, nil)
		if a.Live {
			session.begun, session.nextIncoming, session.windowEnd = true, p.NextOutgoingID, session.nextOutgoing+min(p.IncomingWindow, 1<<30)
		}
	case *wire.Attach:
		r.attach(session, p)
	case *wire.Flow:
		r.credit(session, p)
	case *wire.Transfer:
		r.transfer(session, p)
	case *wire.Disposition:
		r.disposition(session, p)
	case *wire.Detach:
		link := session.link(p.Handle)
		link.detached = link.detached || a.Live
		a.Add(fmt.Sprintf("detach of %q", link.name), replayError(p.Error))
	case *wire.End:
		a.Add("end on "+session.name, replayError(p.Error))
	case *wire.Close:
		a.Add("close", replayError(p.Error))
	default:
		a.Add(packet.Name(), nil)
	}
}

func replayError(e *wire.Error) replays.Fields {
	if e == nil {
		return replays.Fields{}
	}
	return replays.Fields{"error": string(e.Condition)}
}

func (r *replayReader) attach(session *replayServerSession, p *wire.Attach) {
	link := &replayLink{name: p.Name}
	for _, l := range session.links {
		if l.name == p.Name && l.role != p.Role && (link.detached || !l.detached) {
			link = l
		}
	}
	session.handles[p.Handle] = &replayServerLink{replayLink: link}
	if r.answers.Live && p.Role == wire.Sender {
		link.count = p.InitialDeliveryCount.Value
	}
	if nodes := r.flow.all.nodes; r.answers.Live && p.Local() != nil && link.address != "" && !nodes[link.address] {
		nodes[link.address] = false
	}
	key := fmt.Sprintf("attach of %q", p.Name)
	if node := wire.NodeOf(p.Local()); node.Dynamic {
		replays.Choose(r.answers, replayAddresses, node.Address, fmt.Sprintf("the node made for %q", p.Name))
	}
	r.answers.Add(key, replays.Fields{"refused": fmt.Sprint(p.Local() == nil)})
}

// credit follows the live server's grants. How much a server grants, and when, is its own affair.
func (r *replayReader) credit(session *replayServerSession, p *wire.Flow) {
	if r.answers.Live && p.NextIncomingID.Set {
		session.windowEnd = p.NextIncomingID.Value + min(p.IncomingWindow, 1<<30)
	}
	if !p.Handle.Set {
		return
	}
	switch link := session.link(p.Handle.Value); {
	case link.role == wire.Receiver && p.Drain && p.LinkCredit.Value == 0:
		r.answers.Add(fmt.Sprintf("drain of %q", link.name), nil)
		if r.answers.Live {
			link.count = p.DeliveryCount.Or(link.count)
		}
	case link.role == wire.Sender && r.answers.Live:
		link.limit = p.DeliveryCount.Or(link.count) + min(p.LinkCredit.Value, 1<<30)
	}
}

func (r *replayReader) transfer(session *replayServerSession, p *wire.Transfer) {
	a, link := r.answers, session.link(p.Handle)
	if a.Live {
		session.nextIncoming++
	}
	if link.arriving == nil {
		link.arriving = p
		if a.Live {
			link.count++
		}
	} else if len(link.arriving.Payload) < codec.MaxPacket {
		link.arriving.Payload = append(link.arriving.Payload, p.Payload...)
	}
	if p.More && !p.Aborted {
		return
	}
	whole := link.arriving
	link.arriving = nil
	if p.Aborted {
		return
	}
	// Only the bare message is the sender's: a broker may change the header and the annotations.
	m, _ := wire.DecodeMessage(whole.Payload)
	body := wire.Message{Data: m.Data, Sequences: m.Sequences, Value: m.Value}
	fields := replays.Fields{"body": body.String(), "bytes": replays.Content(body.Bytes())}
	for i, entry := range m.ApplicationProperties {
		if name, ok := entry.Key.(wire.String); ok {
			m.ApplicationProperties[i].Key = wire.String(a.Plain(string(name)))
		}
	}
	if m.ApplicationProperties != nil {
		fields["application-properties"] = wire.Show(m.ApplicationProperties)
	}
	if p := m.Properties; p != nil {
		p.To, p.ReplyTo = a.Plain(replays.NameOf(a, replayAddresses, p.To)), a.Plain(replays.NameOf(a, replayAddresses, p.ReplyTo))
		fields["properties"] = (&wire.Message{Properties: p}).String()
	}
	key := fmt.Sprintf("transfer on %q", link.name)
	replays.Choose(a, r.flow.deliveries(session.replaySession), whole.DeliveryID.Value, key+fields["bytes"])
	a.Add(key, fields)
}

// disposition counts an outcome for each of the client's deliveries, however the server batches them.
func (r *replayReader) disposition(session *replayServerSession, p *wire.Disposition) {
	state := p.State
	if s, ok := state.(*wire.TransactionalState); ok {
		state = s.Outcome
	}
	if p.Role != wire.Receiver || state == nil && !p.Settled || wire.KindOf(state) == wire.DescReceived {
		return
	}
	for _, id := range replayRange(p) {
		if session.judged[id] {
			continue
		}
		session.judged[id] = true
		key := fmt.Sprintf("outcome of delivery %d on %s", id, session.name)
		if declared, ok := state.(*wire.Declared); ok {
			replays.Choose(r.answers, replayTransactions, string(declared.TxnID), fmt.Sprint(key, " of flow ", r.flow.Number))
		}
		r.answers.Add(key, replays.Fields{"state": wire.KindOf(state).String()})
	}
}
