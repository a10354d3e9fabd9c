package checker

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	sn "github.com/mqdrill/mqdrill/codec/mqttsn"
	"github.com/mqdrill/mqdrill/internal/specs/witness"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// Witness shows the checker one flow of other people's traffic, and tells it from the answers when a request is over.
// A missing datagram leaves no sign, so it serves only a trace that is complete. It follows no wills and no retained
// messages, owes nothing, and judges a delivery only if exactly one publication has had its data.
type Witness struct {
	witness.Hearing
	*observed
	gateway *Checker
	client  *Client // nil before a CONNECT
	latest  *message
}

// The most that is followed of a trace. Messages are then forgotten, and further clients end the judging.
const maxMessages, maxClients = 128, 256

// observed is what all the witnesses of a trace share. It is the [Host] of their checkers.
type observed struct {
	gateways  map[netip.AddrPort]*Checker
	clients   map[clientAt]*Client
	published map[witness.Print]*message
	serial    int

	speaker *Witness // of the current event
	now     time.Duration
}

type clientAt struct {
	gateway *Checker
	id      string
}

func (o *observed) Now() time.Duration                       { return o.now }
func (o *observed) Quiet() time.Duration                     { return o.speaker.Record.Quiet }
func (o *observed) Slack() time.Duration                     { return o.speaker.Record.Tolerance }
func (o *observed) Breach(e *netem.Event, f reports.Failure) { o.speaker.Suspect(e, "", f) }
func (o *observed) Reached(...int)                           {}

// NewWitness returns the witness of a flow.
func NewWitness(record *witness.Record, court witness.Court) *Witness {
	o := witness.Shared[observed](record)
	if o.gateways == nil {
		o.gateways, o.clients, o.published = map[netip.AddrPort]*Checker{}, map[clientAt]*Client{}, map[witness.Print]*message{}
	}
	return &Witness{Hearing: witness.Hearing{Record: record, Court: court}, observed: o}
}

// Message takes a legal message.
func (w *Witness) Message(e *netem.Event, m sn.Message) {
	w.speaker, w.now = w, e.At
	if m.Forwarded || m.TopicIDType == sn.Predefined && m.Type == sn.SUBSCRIBE {
		w.Record.Lack("a client used a forwarder or subscribed to a predefined topic, which the checker does not follow")
	}
	if e.From == codec.Client && m.ClientID != "" && w.Record.Complete() {
		w.identify(e.Flow, m.ClientID)
	}
	switch {
	case !w.Record.Complete():
	case w.client == nil || m.Type == sn.WILLMSG || m.Type == sn.WILLMSGUPD:
		w.untie(m.Data)
	case e.From == codec.Client:
		w.gateway.event = e
		w.gateway.tick()
		w.fromClient(e, m)
	default:
		w.gateway.event = e
		w.gateway.tick()
		w.fromGateway(m)
	}
}

func (w *Witness) identify(flow *netem.Flow, id string) {
	if len(w.clients) >= maxClients {
		w.Record.Lack("there were more clients than the checker follows")
		return
	}
	server := w.Record.Server(flow)
	if w.gateways[server] == nil {
		w.gateways[server] = New(w.observed, "", "")
	}
	w.gateway = w.gateways[server]
	key := clientAt{w.gateway, id}
	if w.clients[key] == nil {
		w.clients[key] = w.gateway.Add("the client " + codec.Brief(id))
	}
	w.client = w.clients[key]
}

// untie takes data whose delivery cannot be judged, and reports whether it is new.
func (w *Witness) untie(data []byte) bool {
	mark := w.Record.PrintOf("", data)
	delete(w.published, mark)
	return w.Record.Meet(mark)
}

func (w *Witness) fromClient(e *netem.Event, m sn.Message) {
	c, cl := w.gateway, w.client
	if m.TopicIDType == sn.Short {
		m.TopicName = sn.ShortName(m.TopicID)
	}
	switch m.Type {
	case sn.PUBLISH:
		w.publish(e, m)
	case sn.PINGREQ:
		if cl.State == Asleep {
			m.ClientID = cl.name // a gateway may wake a client that leaves its id out
			w.request(m)
		}
	case sn.CONNECT, sn.SUBSCRIBE, sn.UNSUBSCRIBE, sn.DISCONNECT:
		w.request(m)
	case sn.PUBACK, sn.PUBREC, sn.PUBREL, sn.PUBCOMP, sn.REGISTER, sn.REGACK:
		c.fromClient(cl, m)
	default:
	}
	cl.heard = e.At
	if len(cl.subscriptions)+len(cl.exchanges) > 4*maxMessages {
		w.Record.Lack("a client had more subscriptions than the checker follows")
	}
}

// request begins a request, unless it is a copy of the one under way.
func (w *Witness) request(m sn.Message) {
	c, cl := w.gateway, w.client
	if open := cl.request; open == nil || open.Type != m.Type || open.MsgID != m.MsgID || open.TopicName != m.TopicName || open.Sleep != m.Sleep {
		c.Begin(cl, m, nil)
	}
	c.fromClient(cl, m)
}

func (w *Witness) publish(e *netem.Event, m sn.Message) {
	c, cl, mark := w.gateway, w.client, w.Record.PrintOf("", m.Data)
	if first := w.published[mark]; first != nil && first.from == cl && m.QoS > 0 && first.msgID == m.MsgID {
		m.Data = []byte(first.name)
		c.fromClient(cl, m)
		return
	}
	if m.TopicIDType == sn.Normal {
		m.TopicName = cl.names[m.TopicID]
	}
	w.latest = nil
	if !w.untie(m.Data) || m.Retain || m.TopicName == "" {
		return
	}
	if w.serial++; w.serial%maxMessages == 0 {
		w.forget()
	}
	m.Data = []byte("in frame " + strconv.Itoa(e.Frame))
	if c.find(m.Data) != nil { // the proxy numbers no frames once its capture is full
		m.Data = []byte("number " + strconv.Itoa(w.serial))
	}
	w.latest = c.newMessage(cl, m, c.now)
	c.messages, w.published[mark] = append(c.messages, w.latest), w.latest
	c.fromClient(cl, m)
}

func (o *observed) forget() {
	clear(o.published)
	for _, c := range o.gateways {
		c.messages = nil
	}
	for _, cl := range o.clients {
		clear(cl.deliveries)
	}
}

// answerTo has the answer that ends each request.
var answerTo = map[sn.Type]sn.Type{
	sn.CONNECT: sn.CONNACK, sn.SUBSCRIBE: sn.SUBACK, sn.UNSUBSCRIBE: sn.UNSUBACK, sn.DISCONNECT: sn.DISCONNECT, sn.PINGREQ: sn.PINGRESP,
}

func (w *Witness) fromGateway(m sn.Message) {
	c, cl := w.gateway, w.client
	if m.Type == sn.PUBLISH {
		w.deliver(m)
		return
	}
	c.fromGateway(cl, m)
	switch open, latest := cl.request, w.latest; {
	case m.ReturnCode != sn.Accepted:
	case open != nil && answerTo[open.Type] == m.Type && open.MsgID == m.MsgID:
		c.End(cl, m)
	case m.Type == sn.DISCONNECT:
		c.doubtSession(cl)
	case latest != nil && latest.msgID == m.MsgID && (m.Type == sn.PUBACK || m.Type == sn.PUBCOMP):
		latest.accepted = true // before the client's next message, which so cannot have overtaken it
	}
}

func (w *Witness) deliver(p sn.Message) {
	c, cl := w.gateway, w.client
	m := w.published[w.Record.PrintOf("", p.Data)]
	if m == nil || c.find([]byte(m.name)) != m {
		return
	}
	if p.TopicIDType != sn.Normal { // it needs no REGISTER
		p.TopicIDType, p.TopicID, cl.names[0] = sn.Normal, 0, m.topic
	}
	p.Data = []byte(m.name)
	c.fromGateway(cl, p)
}
