package mqtt

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Front is one way into the broker, with client identifiers of its own. It takes
// MQTT connections as a [sim.Server], or seats another protocol's clients.
type Front struct {
	broker   *Broker
	usher    Usher
	sessions map[string]*Session
}

// Usher admits a client, with the mountpoint that is to go before each of its
// topics, or gives the reason why not. port is nil for a guest.
type Usher func(port netem.Port, login sim.Login) (a Attendant, mountpoint string, refusal mqtt.Code)

// Attendant follows one client for a gateway. The topics that it sees have their
// mountpoint. It is called in the midst of the broker's work, and must not call back.
type Attendant interface {
	Allows(access Access, topic string) bool

	Connected(*Session)
	Disconnected(reason string)
	Subscribed(*Subscription)
	Unsubscribed(*Subscription)
	Published(*Message)
	// Delivered and Dropped count the messages that an MQTT client's session took, and had no room for.
	Delivered()
	Dropped()
}

// left is the reason of a client that disconnected in good order.
const left = "left"

// reasonOf is a code's name without its number, which means nothing in other protocols.
func reasonOf(code mqtt.Code) string {
	_, name, _ := strings.Cut(code.String(), "(")
	return strings.TrimSuffix(name, ")")
}

// NewFront adds a front. With a nil usher it admits whom the broker does.
func (b *Broker) NewFront(usher Usher) *Front {
	return &Front{broker: b, usher: usher, sessions: map[string]*Session{}}
}

// Accept implements [sim.Server].
func (f *Front) Accept(port netem.Port) netem.Handler { return door{f, f.broker.Versions}.Accept(port) }

// Server returns the front as a server of the versions that env allows.
func (f *Front) Server(env *sim.Env) sim.Server {
	if env.Params["version"] == f.broker.Params["version"] {
		return door{f, f.broker.Versions}
	}
	return door{f, versions(env)}
}

type door struct {
	front    *Front
	versions []mqtt.Version
}

func (d door) Accept(port netem.Port) netem.Handler {
	b := d.front.broker
	return b.Wraps.Accept(b.Env, port, func(port netem.Port) netem.Handler {
		c := &Conn{Broker: b, Port: port, front: d.front, versions: d.versions}
		c.timer = b.after(ConnectTimer, connectTimeout, func() { b.Close(c) })
		return c
	})
}

// Listening implements [hosted.Listener].
func (d door) Listening(e *netem.Endpoint) { d.front.broker.Listening(e) }

func (f *Front) admit(port netem.Port, login sim.Login) (Attendant, string, mqtt.Code) {
	if f.usher == nil {
		return nil, "", mqtt.Success
	}
	return f.usher(port, login)
}

// Session returns a client's session, or nil.
func (f *Front) Session(clientID string) *Session { return f.sessions[clientID] }

// Len is the number of sessions.
func (f *Front) Len() int { return len(f.sessions) }

// Sessions returns the sessions by client identifier.
func (f *Front) Sessions() []*Session {
	return slices.SortedFunc(maps.Values(f.sessions), func(x, y *Session) int { return cmp.Compare(x.ClientID, y.ClientID) })
}

// hand gives the session to whoever has just logged in. What it holds for an earlier user is authorised again.
func (s *Session) hand(a Attendant, username string) {
	other := username != s.Username
	if s.Attendant, s.Username = a, username; a != nil {
		a.Connected(s)
	}
	if other && s.bytes > 0 {
		for _, d := range append(s.InOrder(), s.Queue...) {
			if !d.Released && !s.may(Receiving, d.Topic) {
				s.Finish(d, nil)
			}
		}
	}
}

// may is Authorize for a topic or filter that a mountpoint may have made too long for MQTT.
func (s *Session) may(access Access, topic string) bool {
	return len(topic) <= math.MaxUint16 && s.front.broker.Authorize(s, access, topic)
}

// mounted returns the broker's name for one of the client's filters.
func (s *Session) mounted(filter string) string {
	if s.mount == "" {
		return filter
	}
	_, topics := split(filter)
	return filter[:len(filter)-len(topics)] + s.mount + topics
}

// Unmounted returns the client's name for one of [Session.Filters].
func (s *Session) Unmounted(filter string) string {
	_, topics := split(filter)
	return filter[:len(filter)-len(topics)] + topics[len(s.mount):]
}

// canMount reports whether a message's Response Topic, if it has one, still fits in a packet with the mountpoint before it.
func (s *Session) canMount(props mqtt.Properties) bool {
	return s.mount == "" || len(s.mount)+len(props.Text(mqtt.ResponseTopic)) <= math.MaxUint16
}

// responseTopic returns the client's name for a publisher's Response Topic. One that lies outside the
// client's mountpoint is left as written, so that the client learns nothing of another's mountpoint.
func (s *Session) responseTopic(written string, publisher *Session) string {
	topic := written
	if publisher != nil {
		topic = publisher.mount + written
	}
	if own, inside := strings.CutPrefix(topic, s.mount); inside && own != "" {
		return own
	}
	return written
}

// Heeded reports whether a subscription may match a topic that starts with $ and has these levels. It is cheaper than Match.
func (b *Broker) Heeded(first, second string) bool {
	n := b.topics.Child(first)
	return n != nil && (n.Child("+") != nil || n.Child("#") != nil || n.Child(second) != nil)
}
