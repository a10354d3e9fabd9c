// Package replays plays the clients of a capture against a live server, and compares its answers with the recorded ones.
package replays

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Protocol makes a protocol's part of one `mqdrill replay`. A suite that has none
// can still be replayed with --verbatim, and its answers are then compared byte by byte.
//
// The recorded answers and the live ones are read by the same code, which says
// what each packet means and leaves out what a server is free to choose. The
// rest is done for it: waiting, pairing, comparing and reporting.
type Protocol func(*Playback) Replayer

// Replays implements [replays.Protocol].
func (Protocol) Replays() {}

// Replayer is a protocol's part of one replay. The versions of a protocol share one.
type Replayer interface {
	// Flow returns the player of a recorded flow.
	Flow(*Track) Player
	// CleanUp removes what the replay created, once all its connections are closed. It is not called under --verbatim.
	CleanUp()
}

// Player replays one flow.
type Player interface {
	// Request is given each recorded packet of the client in turn, and sends it
	// on its track: changed, as it is, or not at all. It may keep the packet, and may wait.
	Request(packet []byte)
	// Reader returns what reads the server's packets into answers. It is called
	// once for the recording and once for the live server. It may keep the packets, and must not wait.
	Reader(*Answers) func(packet []byte)
}

// Track is one flow of a replay.
type Track struct {
	*Playback
	// Suite and Format are the recorded flow's.
	Suite  *specs.Suite
	Format codec.Format
	// Number counts the flows from 1.
	Number int
	// Leaving is to be set with the client's goodbye. From then on it is no difference whether the server closes first.
	Leaving bool
	// Resending counts the packets that the player is still retransmitting. Answers are awaited as long as it is above 0.
	Resending int
	// Farewell, if set, is called last, unjudged, if the connection is still open.
	Farewell func()

	recording  *RecordedFlow
	lastPacket *netem.Event // of the client
	player     Player
	conn       *netem.Conn
	answers    [2]Answers // the recorded and the live
	read       [2]func([]byte)
	state      trackState
}

// Send sends a packet to the live server. Unless the recorded credentials were asked for, any that are still in it are masked.
func (t *Track) Send(packet []byte) {
	t.conn.Send(t.Withhold(t.Format, packet))
	t.state.sent = true
}

// LeaveOut notes that the packet at hand is not sent, and why.
func (t *Track) LeaveOut(why string) { t.leftOut[why]++ }

// Stop ends the flow's replay before the packet at hand.
func (t *Track) Stop(why string) {
	t.state.stopped = true
	t.Note("flow %d was replayed only up to frame %d: %s", t.Number, t.frame, why)
}

// Unmovable is the reason for stopping at an illegal packet whose names cannot be moved.
const Unmovable = "its next packet is illegal, so the names in it cannot be moved; --verbatim sends it"

// Move puts a name under the replay's own prefix, unless the replay is verbatim or the name is empty.
// The pattern says how, as in "%s." or "topics/%s/". Answers are compared without what it adds.
func (p *Playback) Move(pattern, name string) string {
	if p.Verbatim || name == "" {
		return name
	}
	root := strings.Replace(pattern, "%s", p.Name(""), 1)
	if !p.roots[root] {
		p.roots[root] = true
		p.unmove = nil
	}
	return root + name
}

// MoveAddress is [Playback.Move] for the addresses that brokers make up for
// STOMP and AMQP 1.0. It keeps what says the kind, as "/queue/" and "topic://" do.
func (p *Playback) MoveAddress(address string) string {
	parts := strings.Split(address, ",") // ActiveMQ reads a list
	for i, part := range parts {
		kept := 0
		if at := strings.Index(part, "://"); at >= 0 {
			kept = at + len("://")
		} else if at := strings.IndexByte(strings.TrimPrefix(part, "/"), '/'); at >= 0 && part[0] == '/' {
			kept = at + len("//")
		}
		// RabbitMQ's own exchanges that route by key keep their names, and the key is moved.
		for _, further := range []string{"queue/", "amq.topic/", "amq.direct/"} {
			if kept > 0 && strings.HasPrefix(part[kept:], further) && len(part) > kept+len(further) {
				kept += len(further)
				break
			}
		}
		parts[i] = part[:kept] + p.moveEach(part[kept:], "::") // Artemis reads an address and a queue
	}
	return strings.Join(parts, ",")
}

func (p *Playback) moveEach(names, separator string) string {
	parts := strings.Split(names, separator)
	for i, part := range parts {
		parts[i] = p.Move("%s.", part)
	}
	return strings.Join(parts, separator)
}

// Mapping says what became of a value that the recorded server may have chosen.
type Mapping uint8

// The mappings.
const (
	Unchosen Mapping = iota // the server did not choose it
	Mapped                  // the live server has chosen its counterpart
	Unmapped                // the live server has not
)

// Map returns what the live server chose where the recorded one chose this value, or else the value itself.
func Map[T comparable](p *Playback, kind string, recorded T) (T, Mapping) {
	name, chosen := p.choices[0].names[choice{kind, recorded}]
	if !chosen {
		return recorded, Unchosen
	}
	if live, ok := p.choices[1].values[choice{kind, name}].(T); ok {
		return live, Mapped
	}
	return recorded, Unmapped
}

// Answers collects what a server's packets mean, on one flow of the recording or of the replay.
type Answers struct {
	Live bool

	track *Track
	list  []answer
	count map[string]int // of the answers that are not optional, by key
}

// Fields are the parts of an answer that are compared.
type Fields map[string]string

// Add notes an answer. Its key says which answer it is, as "SUBACK id=1" does.
// The client waits for as many of each key as the recording had.
// With nil fields in the recording, any fields will do.
func (a *Answers) Add(key string, fields Fields) { a.add(key, fields, false) }

// Optional notes an answer that the other server need not give, and that nothing waits for.
func (a *Answers) Optional(key string, fields Fields) { a.add(key, fields, true) }

// Plain returns text without the prefixes that [Playback.Move] added. Keys, fields and names need no call of it.
func (a *Answers) Plain(text string) string { return a.track.plain(text) }

// choice is a value, or a name, within a kind. Its type is the protocol's own.
type choice struct {
	kind  string
	value any
}

// choices are the values that one server chose, and the names under which they are paired with the other's.
type choices struct {
	names  map[choice]string
	values map[choice]any
	uses   map[choice]int
}

func (a *Answers) choices() *choices {
	if a.Live {
		return &a.track.choices[1]
	}
	return &a.track.choices[0]
}

// Choose notes a value that the server was free to choose, such as a packet id or a queue's name. The
// name says what it stands for, in words that both servers share; one that is used again is numbered.
// A kind is shared by all the flows.
func Choose[T comparable](a *Answers, kind string, value T, name string) {
	c := a.choices()
	name = a.Plain(name)
	key := choice{kind, name}
	if c.uses[key]++; c.uses[key] > 1 {
		name = fmt.Sprintf("%s #%d", name, c.uses[key])
	}
	c.names[choice{kind, value}], c.values[choice{kind, name}] = name, value
}

// NameOf returns the name of a value that the server chose, or else the value itself.
func NameOf[T comparable](a *Answers, kind string, value T) string {
	if name, ok := a.choices().names[choice{kind, value}]; ok {
		return name
	}
	return fmt.Sprint(value)
}

// Content shows a payload in a field: briefly, and so that two that differ look different.
func Content(payload []byte) string {
	if len(payload) <= 64 {
		return codec.Show(payload)
	}
	return fmt.Sprintf("%s crc=%08x", codec.Brief(payload), crc32.ChecksumIEEE(payload))
}

// plainReplayer serves a suite that has no [Protocol] of its own.
type plainReplayer struct{ *Track }

func (plainReplayer) Flow(t *Track) Player    { return plainReplayer{t} }
func (plainReplayer) CleanUp()                {}
func (r plainReplayer) Request(packet []byte) { r.Send(packet) }

func (r plainReplayer) Reader(a *Answers) func([]byte) {
	return func(packet []byte) {
		a.Add(r.Format.Type(codec.Server, packet), Fields{"bytes": Content(r.redacted(packet))})
	}
}

func (r plainReplayer) redacted(packet []byte) []byte {
	r.Format.Redact(codec.Server, packet)
	return packet
}
