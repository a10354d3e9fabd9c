// Package stomp holds the reference broker and client of STOMP 1.0, 1.1 and 1.2,
// with their defects and variants.
//
// On the broker, a destination under /topic/ gives each subscriber a copy and
// keeps nothing. Any other is a queue: it keeps a message until one subscriber
// has consumed it. As a gateway, the broker takes a destination for an MQTT topic.
package stomp

import (
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is the reference peers of all three versions.
var Reference = &sim.Reference{
	NewServer:    func(env *sim.Env) sim.Server { return newBroker(env) },
	StartClient:  startClient,
	StartAdapter: adapted.WithDefects(startAdapter),
	NewDevice:    newDevice,
	NewQueue:     newLasting,
	Device:       deviceTraits,
	ServerQuirks: quirks,
	ClientQuirks: clientQuirks,
}

// The broker's limits. A frame past one of them draws an ERROR.
const (
	maxHeaders    = 1000
	maxHeaderLine = 32 << 10
	maxBody       = 4 << 20
	maxOpen       = 1024      // the subscriptions, and the transactions, of one connection
	maxQueued     = 64 << 20  // bytes in one queue, or in one connection's transactions
	maxStored     = 256 << 20 // bytes in all of them
)

// fastestBeat is the shortest heart-beat interval that the broker agrees to.
const fastestBeat = 250 * time.Millisecond

// parts are the steps of the broker's work. Quirks wrap them.
type parts struct {
	sim.Wraps
	versions []stomp.Version
	beats    stomp.HeartBeat
	prefetch int // unacknowledged messages for each subscription

	decode    func(*session, []byte) (stomp.Frame, error)
	execute   func(*session, stomp.Frame) error
	emit      func(*session, stomp.Frame)
	encode    func(*session, stomp.Frame) []byte
	refuse    func(c *session, cause stomp.Frame, why error)
	negotiate func(offered []stomp.Version) (stomp.Version, bool)
	// rhythm returns how often to send, and how long a silence ends the connection; 0 is never.
	rhythm func(connect stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration)
	// alive reports whether a packet counts as a sign of life.
	alive func(stomp.Frame) bool
	// covered returns the range of a subscription's unacknowledged messages that an ACK or NACK of the ith settles.
	covered func(c stomp.Command, s *subscription, i int) (from, to int)
	// unconsumed takes a message that was refused, or whose subscription ended without acknowledging it.
	unconsumed func(q *queue, m *message)
	leave      func(*session)
}

type broker struct {
	parts
	env    *sim.Env
	router router
	stored int
	serial uint64
}

func newBroker(env *sim.Env) *broker {
	b := &broker{env: env}
	b.parts = parts{
		versions: stomp.Versions, beats: stomp.HeartBeat{Can: fastestBeat, Wants: fastestBeat}, prefetch: 1024,
		decode: decode, execute: (*session).execute, emit: (*session).write, refuse: (*session).fail,
		encode:    func(c *session, f stomp.Frame) []byte { return c.version.Append(c.buffer[:0], f) },
		negotiate: b.highest, rhythm: rhythm, alive: func(stomp.Frame) bool { return true },
		covered: covered, unconsumed: (*queue).putBack, leave: (*session).release,
	}
	if v := env.Params["version"]; v != "" {
		b.versions = []stomp.Version{stomp.Version(v)}
	}
	if b.router = (&destinations{queues: map[string]*queue{}, topics: map[string][]*subscription{}}); env.Hub != nil {
		b.router = gateway{}
	}
	quirks.Apply(env, &b.parts)
	return b
}

// Accept implements [sim.Server].
func (b *broker) Accept(port netem.Port) netem.Handler {
	return b.Wraps.Accept(b.env, port, func(port netem.Port) netem.Handler {
		c := &session{broker: b, port: port, version: stomp.V10}
		c.pulse.expect(b.env, time.Minute, c.timeOut)
		return c
	})
}

func (b *broker) nextID() string {
	b.serial++
	return strconv.FormatUint(b.serial, 10)
}

func (b *broker) highest(offered []stomp.Version) (stomp.Version, bool) {
	for _, v := range slices.Backward(b.versions) {
		if slices.Contains(offered, v) {
			return v, true
		}
	}
	return "", false
}

// rhythm leaves a wide margin, as a long frame shows no sign of life until it is whole.
func rhythm(theirs stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration) {
	peer, _ := theirs.HeartBeat()
	if due := peer.To(ours); due > 0 {
		patience = 2*due + 2*time.Second
	}
	return ours.To(peer), patience
}

func covered(_ stomp.Command, s *subscription, i int) (from, to int) {
	if s.mode == stomp.AckIndividual {
		return i, i + 1
	}
	return 0, i + 1
}

var errTooLarge = errors.New("the frame is past a size limit")

func decode(c *session, packet []byte) (stomp.Frame, error) {
	v := c.version
	if !c.connected {
		v = stomp.V12 // it reads the CONNECT of any version
	}
	f, err := v.Parse(packet)
	if err != nil && codec.RuleOf(err) != stomp.RuleUnescaped { // many clients leave colons bare, to no harm
		return f, err
	}
	if len(f.Headers) > maxHeaders || len(f.Body) > maxBody ||
		slices.ContainsFunc(f.Headers, func(h stomp.Header) bool { return len(h.Name)+len(h.Value) > maxHeaderLine }) {
		return f, errTooLarge
	}
	if !c.connected {
		return f, nil
	}
	return f, v.Validate(codec.Client, f)
}
