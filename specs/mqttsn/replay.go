package mqttsn

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/replays"
)

// newReplayer is MQTT-SN's part of `mqdrill replay`. Client ids and topic names move
// under the replay's prefix, and topic ids follow the live gateway's choices.
func newReplayer(p *replays.Playback) replays.Replayer {
	return &replayer{Playback: p, s: newSession(p.Session), clients: map[string]*replayClient{}}
}

type replayer struct {
	*replays.Playback
	s        *session
	clients  map[string]*replayClient // by recorded client id
	order    []*replayClient
	retained []string
}

// replayClient is a recorded client, whose topic ids outlive a flow.
type replayClient struct {
	liveID  string
	asked   map[uint16]string    // the name in each REGISTER and SUBSCRIBE, by MsgId
	names   [2]map[uint16]string // by the recorded gateway's ids, and by the live one's
	liveIDs map[string]uint16
	filters []string
}

// hasOneWay reports whether a topic reaches the client by one subscription. The copies of several may come in any order.
func (c *replayClient) hasOneWay(topic string) bool {
	return len(slices.DeleteFunc(slices.Clone(c.filters), func(filter string) bool { return !mqtt.Match(filter, topic) })) == 1
}

func (r *replayer) client(id string) *replayClient {
	c := r.clients[id]
	if c == nil {
		c = &replayClient{liveID: id, asked: map[uint16]string{}, names: [2]map[uint16]string{{}, {}}, liveIDs: map[string]uint16{}}
		if !r.Verbatim && id != "" {
			h := fnv.New32a()
			h.Write([]byte(id))
			c.liveID = r.s.Name(fmt.Sprintf("%08x", h.Sum32()))
		}
		r.clients[id], r.order = c, append(r.order, c)
	}
	return c
}

// CleanUp removes the sessions and wills, and then the retained messages.
func (r *replayer) CleanUp() {
	for _, c := range r.order {
		if c.liveID != "" {
			p := r.s.dial("cleanup")
			p.clientID = c.liveID
			p.connect()
		}
	}
	if len(r.retained) > 0 {
		p := r.s.login("cleanup")
		for _, name := range slices.Compact(slices.Sorted(slices.Values(r.retained))) {
			p.removeRetained(name)
		}
	}
}

func (r *replayer) Flow(t *replays.Track) replays.Player {
	return &replayFlow{
		Track: t, all: r, nodes: map[string]*replayClient{}, msgIDs: fmt.Sprint("MsgId on flow ", t.Number), redundant: map[string]bool{},
	}
}

type replayFlow struct {
	*replays.Track
	all       *replayer
	nodes     map[string]*replayClient // by node id, which is "" without a forwarder
	msgIDs    string                   // the kind of the gateway's MsgIds
	redundant map[string]bool          // the recorded REGACKs of topics that were known already
}

func (f *replayFlow) clientOf(m sn.Message) *replayClient {
	if m.ClientID != "" {
		f.nodes[m.NodeID] = f.all.client(m.ClientID)
	}
	if c := f.nodes[m.NodeID]; c != nil {
		return c
	}
	return f.all.client("")
}

func (f *replayFlow) Request(packet []byte) {
	m, err := sn.Decode(codec.Client, packet)
	switch {
	case f.redundant[string(packet)]:
		delete(f.redundant, string(packet))
	case err == nil:
		if f.rewrite(&m) {
			f.Send(m.Encode())
		}
	case f.Verbatim:
		f.Send(packet)
	default:
		f.Stop(replays.Unmovable)
	}
}

// rewrite gives a message the live names and ids. It reports whether to send it.
func (f *replayFlow) rewrite(m *sn.Message) bool {
	c := f.clientOf(*m)
	if m.ClientID != "" {
		m.ClientID = c.liveID
	}
	name := m.TopicName
	m.TopicName = f.move(name)
	switch m.Type {
	case sn.REGISTER:
		c.asked[m.MsgID] = name
	case sn.SUBSCRIBE, sn.UNSUBSCRIBE:
		c.asked[m.MsgID] = name
		if !slices.Contains(c.filters, name) {
			c.filters = append(c.filters, name)
		}
		return f.permitted(*m)
	case sn.WILLTOPIC, sn.WILLTOPICUPD:
		f.retains(*m, name)
		f.Sends(name, "")
	case sn.PUBLISH:
		if m.TopicIDType != sn.Normal {
			return f.permitted(*m)
		}
		f.retains(*m, c.names[0][m.TopicID])
		f.Sends(c.names[0][m.TopicID], fmt.Sprint("QoS ", m.QoS, " of ", m.NodeID))
		m.TopicID = f.liveID(c, m.TopicID)
	case sn.REGACK, sn.PUBACK, sn.PUBREC, sn.PUBCOMP:
		if live := c.liveIDs[c.names[0][m.TopicID]]; live != 0 {
			m.TopicID = live
		}
		var mapping replays.Mapping
		if m.MsgID, mapping = replays.Map(f.Playback, f.kind(m.Type == sn.REGACK, m.NodeID), m.MsgID); mapping == replays.Unmapped {
			f.LeaveOut("it answers a message that the live gateway did not send")
			return false
		}
	default:
	}
	return true
}

func (f *replayFlow) kind(register bool, node string) string {
	return fmt.Sprint(f.msgIDs, register, node)
}

func (f *replayFlow) move(name string) string {
	return f.Move(strings.TrimPrefix(strings.TrimSuffix(f.Values.Text(profiles.TopicPrefix), "/")+"/%s/", "/"), name)
}

func (f *replayFlow) retains(m sn.Message, name string) {
	if m.Retain && name != "" && !sn.HasWildcard(name) {
		f.all.retained = append(f.all.retained, f.move(name))
	}
}

// liveID maps a topic id. One that stood for nothing stays so: on a gateway with one table for all, it could be a stranger's.
func (f *replayFlow) liveID(c *replayClient, recorded uint16) uint16 {
	if live := c.liveIDs[c.names[0][recorded]]; live != 0 {
		return live
	}
	if f.Verbatim {
		return recorded
	}
	return 0xffff
}

// permitted reports whether a message may go out although its short or predefined topic cannot be moved.
func (f *replayFlow) permitted(m sn.Message) bool {
	topics := f.all.s.predefined()
	ours := m.TopicIDType == sn.Short && sn.ShortName(m.TopicID) == f.Values.Text(shortTopic) ||
		m.TopicIDType == sn.Predefined && len(topics) > 0 && topics[0].ID == m.TopicID
	if f.Verbatim || m.TopicIDType == sn.Normal || ours && !m.Retain {
		return true
	}
	f.LeaveOut("its short or predefined topic cannot be moved; the fixtures short_topic and predefined_topics, or --verbatim, allow it")
	if m.Type != sn.PUBLISH || m.QoS > 0 {
		f.Stop("what follows may depend on a short or predefined topic")
	}
	return false
}

func (f *replayFlow) Reader(a *replays.Answers) func([]byte) {
	return func(packet []byte) {
		if m, err := sn.Parse(packet); err != nil {
			a.Add("an illegal message", replays.Fields{"rule": codec.RuleOf(err)})
		} else {
			f.read(a, m)
		}
	}
}

func (f *replayFlow) read(a *replays.Answers, m sn.Message) {
	c, side := f.clientOf(sn.Message{Envelope: m.Envelope}), 0
	if a.Live {
		side = 1
	}
	learn := func(name string) {
		if name = a.Plain(name); name != "" && !sn.HasWildcard(name) && m.ReturnCode == sn.Accepted {
			c.names[side][m.TopicID] = name
			if a.Live {
				c.liveIDs[name] = m.TopicID
			}
		}
	}
	key, fields := m.Type.String(), replays.Fields{}
	if m.Forwarded {
		key += " node=" + codec.Brief(m.NodeID)
	}
	if m.Type.HasReturnCode() {
		fields["code"] = m.ReturnCode.String()
	}
	switch m.Type {
	case sn.ADVERTISE, sn.GWINFO, sn.PINGREQ: // the first two may be broadcast
		a.Optional(key, nil)
		return
	case sn.REGISTER:
		// A gateway is free to announce a topic again. That is no answer, and we acknowledge it ourselves.
		ack := m.Reply(sn.REGACK, sn.Accepted)
		ack.Envelope = m.Envelope
		if c.names[side][m.TopicID] == a.Plain(m.TopicName) {
			if a.Live {
				f.Send(ack.Encode())
			} else {
				f.redundant[string(ack.Encode())] = true
			}
			return
		}
		learn(m.TopicName)
		replays.Choose(a, f.kind(true, m.NodeID), m.MsgID, m.TopicName)
		key += " " + codec.Brief(a.Plain(m.TopicName))
	case sn.PUBLISH:
		if m.DUP {
			return
		}
		topic := c.names[side][m.TopicID]
		if m.TopicIDType != sn.Normal {
			topic = fmt.Sprint(m.TopicIDType, " ", m.TopicID)
		}
		key += " " + codec.Brief(topic)
		fields = replays.Fields{"qos": fmt.Sprint(m.QoS), "retain": fmt.Sprint(m.Retain), "data": replays.Content(m.Data)}
		if m.QoS > 0 {
			replays.Choose(a, f.kind(false, m.NodeID), m.MsgID, key)
		}
	case sn.PUBREL:
		key += " for " + replays.NameOf(a, f.kind(false, m.NodeID), m.MsgID)
	case sn.REGACK, sn.SUBACK:
		learn(c.asked[m.MsgID])
		if m.Type == sn.SUBACK && m.ReturnCode == sn.Accepted {
			fields["qos"] = fmt.Sprint(m.QoS)
		}
		fallthrough
	default:
		if m.Type.HasMsgID() {
			key += fmt.Sprint(" id=", m.MsgID)
		}
	}
	a.Add(key, fields)
	// Datagrams may overtake one another unless each waits for its acknowledgement.
	if m.Type == sn.PUBLISH && m.QoS > 0 && !m.Retain && m.TopicIDType == sn.Normal && c.hasOneWay(c.names[side][m.TopicID]) {
		a.InOrder(c.names[side][m.TopicID], fields["qos"])
	}
}
