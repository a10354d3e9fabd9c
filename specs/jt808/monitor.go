package jt808

import (
	"hash/crc32"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

var watched = slices.Concat(frameRules, []string{
	"JT808-4.2-2", "JT808-4.4.3-2", "JT808-4.4.3-3", "JT808-4.4.3-4", "JT808-4.4.3-5", "JT808-4.4.3-7", "JT808-4.4.3-8", "JT808-4.4.3-9",
	"JT808-7.2.2-1", "JT808-7.2.2-2", "JT808-7.12-1", "JT808-8.1-1", "JT808-8.1-2", "JT808-8.1-3", "JT808-8.2-1", "JT808-8.2-2",
	"JT808-8.2-3", "JT808-8.3-1", "JT808-8.4-1", "JT808-8.5-1", "JT808-8.6-1", "JT808-8.8-1", "JT808-8.8-2", "JT808-8.9-1",
	"JT808-8.9-2", "JT808-8.9-3", "JT808-8.9-4", "JT808-8.10-1", "JT808-8.11-1", "JT808-8.12-1", "JT808-8.12-2", "JT808-8.13-1",
	"JT808-8.14-1", "JT808-8.15-1", "JT808-8.15-2", "JT808-8.16-1", "JT808-8.17-1", "JT808-8.18-1", "JT808-8.21-1", "JT808-8.21-2",
	"JT808-8.21-3", "JT808-8.21-4", "JT808-8.21-5", "JT808-8.21-6", "JT808-8.22-1", "JT808-8.23-1", "JT808-8.23-2", "JT808-8.24-1",
	"JT808-8.25-1", "JT808-8.26-1", "JT808-8.27-1", "JT808-8.48-1", "JT808-8.48-2", "JT808-8.51-1", "JT808-8.52-1", "JT808-8.61-1",
})

// frameRules are what every frame that decodes has met.
var frameRules = []string{"JT808-4.2-1", "JT808-4.4.1-1", "JT808-4.4.2-1", "JT808-4.4.2-2", "JT808-4.4.3-1", "JT808-4.4.5-1", "JT808-B-1"}

// valueRules are what a body that decodes has met besides its layout.
var valueRules = map[jt808.ID][]string{
	jt808.IDTerminalResponse: {"JT808-8.1-2"}, jt808.IDPlatformResponse: {"JT808-8.2-2"}, jt808.IDRegister: {"JT808-4.2-2", "JT808-8.8-2"},
	jt808.IDRegisterResponse: {"JT808-4.2-2", "JT808-8.9-2", "JT808-8.9-3"}, jt808.IDAuthenticate: {"JT808-4.2-2"}, jt808.IDSetParameters: {"JT808-8.12-2"},
	jt808.IDParametersResponse: {"JT808-8.12-2"}, jt808.IDText: {"JT808-4.2-2"}, jt808.IDLocationBatch: {"JT808-8.48-2"},
}

// Bounds on what the monitor remembers.
const (
	maxTerminals = 4096 // histories that outlive their flow
	maxOnFlow    = 1024 // terminals that share one flow
	generation   = 2048 // messages of one terminal; twice as many may be held
	maxOpen      = 64   // unanswered messages
)

type monitor struct {
	*specs.Watch
	histories map[jt808.Phone]*history
}

func newMonitor(w *specs.Watch) specs.Monitor {
	return &monitor{w, map[jt808.Phone]*history{}}
}

// sending names one message.
type sending struct {
	from   codec.Side
	id     jt808.ID
	serial uint16
}

// history is the recent messages to and from a terminal, on any connection, as
// an answer may come on a later one. It says of each whether its checksum was right.
type history struct{ recent, older map[sending]bool }

func (h *history) add(m sending, verified bool) {
	if len(h.recent) >= generation {
		h.recent, h.older = map[sending]bool{}, h.recent
	}
	h.recent[m] = h.recent[m] || verified
}

func (h *history) find(m sending) (verified, found bool) {
	recent, inRecent := h.recent[m]
	older, inOlder := h.older[m]
	return recent || older, inRecent || inOlder
}

// flow is one connection, which a forwarder may share among terminals.
type flow struct {
	*monitor
	stream    bool
	whole     bool // nothing that either side received is missing from the trace
	terminals map[jt808.Phone]*dialogue
}

// dialogue is one terminal on one flow.
type dialogue struct {
	*history
	editions      [2]bool // the terminal has used 2013, 2019
	fromLogin     bool    // its first message was a login
	authenticated bool
	open          []sending
	sides         [2]sender
}

// sender is what one side last sent.
type sender struct {
	last      jt808.Header // of its latest new message; Edition is 0 if there is none
	sum       uint32
	lastPart  jt808.Header
	assembler jt808.Assembler
}

func (m *monitor) Flow(nf *netem.Flow) func(*netem.Event) {
	f := &flow{monitor: m, stream: nf.Transport != netem.UDP, terminals: map[jt808.Phone]*dialogue{}}
	f.whole = !nf.Midstream && (f.stream || !m.Captured)
	// A stream that is joined late, or after a gap, may start inside a frame.
	adrift := [2]bool{nf.Midstream && f.stream, nf.Midstream && f.stream}
	return func(e *netem.Event) {
		switch e.Kind {
		case netem.Gap:
			f.whole, adrift[e.From] = false, f.stream
			clear(f.terminals)
		case netem.Packet:
			for data := range jt808.Frames(e.Data) {
				frame, err := jt808.DecodeFrame(data)
				adrift[e.From] = adrift[e.From] && err != nil
				if !adrift[e.From] {
					f.frame(e, frame, err)
				}
			}
		default:
		}
	}
}

func (f *flow) frame(e *netem.Event, frame jt808.Frame, err error) {
	f.Illegal(e, err)
	if frame.Edition == 0 {
		f.whole = false // the other side may make something of it
		return
	}
	d := f.dialogue(e, frame.Header, err == nil)
	if d == nil {
		return
	}
	this := sending{e.From, frame.ID, frame.Serial}
	_, repeated := d.find(this)
	d.add(this, codec.RuleOf(err) != "JT808-4.4.5-1")
	if err != nil {
		f.whole = f.whole && codec.RuleOf(err) == "JT808-4.4.5-1"
		return
	}
	if !frame.ID.IsAnswer() && !repeated {
		d.open = append(d.open[max(len(d.open)+1-maxOpen, 0):], this)
	}
	f.header(e, d, frame)
	f.serial(e, d, frame, repeated)
	f.login(e, d, frame.ID)
	f.body(e, d, frame)
	// In a capture of ours, the later sub-packages of a message with secrets are masked.
	if frame.Total > 1 && (!f.Captured || !frame.ID.HoldsSecrets()) {
		if series, fresh := d.sides[e.From].assembler.Add(frame); fresh && series.Complete() {
			f.body(e, d, series.Whole())
		}
	}
}

// dialogue returns the state of a frame's terminal, or nil if it is not followed.
func (f *flow) dialogue(e *netem.Event, h jt808.Header, legal bool) *dialogue {
	d := f.terminals[h.Phone]
	if e.From == codec.Server && legal && f.whole && len(f.terminals) > 0 && f.Broken(e.From, "JT808-4.4.3-3", d != nil) {
		f.Fail(e, e.From, "JT808-4.4.3-3", "the phone number of a terminal on this connection", "%s", h.Phone)
		return nil
	}
	if d != nil {
		return d
	}
	if len(f.terminals) >= maxOnFlow || e.From == codec.Server && f.whole {
		f.whole = f.whole && e.From == codec.Server
		return nil
	}
	if f.histories[h.Phone] == nil {
		if len(f.histories) >= maxTerminals {
			clear(f.histories)
		}
		f.histories[h.Phone] = &history{recent: map[sending]bool{}}
	}
	d = &dialogue{history: f.histories[h.Phone], fromLogin: h.ID == jt808.IDRegister || h.ID == jt808.IDAuthenticate}
	f.terminals[h.Phone] = d
	if e.From == codec.Client && legal && f.whole && f.stream && f.Broken(e.From, "JT808-7.2.2-1", d.fromLogin) {
		f.Fail(e, e.From, "JT808-7.2.2-1", "an authentication or a registration first", "%s", h.ID)
	}
	return d
}

func (f *flow) header(e *netem.Event, d *dialogue, frame jt808.Frame) {
	for _, id := range frameRules {
		f.Pass(e.From, id)
	}
	edition := 0
	if frame.Edition == jt808.Edition2019 {
		edition = 1
		f.Pass(e.From, "JT808-4.4.3-2")
	}
	if frame.Split {
		f.Pass(e.From, "JT808-4.4.3-9")
	}
	if f.Broken(e.From, "JT808-4.4.3-8", !frame.Reserved && frame.Encryption <= 1) {
		f.Fail(e, e.From, "JT808-4.4.3-8", "bits 11, 12 and 15 of the attributes clear", "bit 15 is %t, and the encryption is %d", frame.Reserved, frame.Encryption)
	}
	if e.From == codec.Client {
		d.editions[edition] = true
	} else if f.whole && d.editions != [2]bool{} && f.Broken(e.From, "JT808-4.4.3-7", d.editions[edition]) {
		f.Fail(e, e.From, "JT808-4.4.3-7", "the header of the terminal's edition", "the header of %d", frame.Edition)
	}
}

// serial judges a frame's number by the one before it. Gaps are legal, as one counter may serve many terminals.
func (f *flow) serial(e *netem.Event, d *dialogue, frame jt808.Frame, repeated bool) {
	s := &d.sides[e.From]
	last, sum := s.last, crc32.ChecksumIEEE(frame.Data)
	// A new session may count from 0 again, and a retransmission keeps its number.
	login := frame.ID == jt808.IDRegister || frame.ID == jt808.IDAuthenticate || frame.ID == jt808.IDRegisterResponse
	if login {
		d.sides[codec.Client].last, d.sides[codec.Server].last = jt808.Header{}, jt808.Header{}
		return
	}
	if last.Edition != 0 && (frame.Header != last || sum != s.sum) && f.Broken(e.From, "JT808-4.4.3-4", frame.Serial != last.Serial) {
		f.Fail(e, e.From, "JT808-4.4.3-4", "a new serial number", "%d, as in the %s before", frame.Serial, last.ID)
	}
	if repeated && last.Edition != 0 {
		return
	}
	s.last, s.sum = frame.Header, sum
	if last.Edition != 0 && f.stream && f.whole && f.Broken(e.From, "JT808-4.4.3-5", int16(frame.Serial-last.Serial) >= 0) {
		f.Fail(e, e.From, "JT808-4.4.3-5", "a serial number past the one before", "%d after %d", frame.Serial, last.Serial)
	}
	if frame.Total <= 1 || frame.Edition != jt808.Edition2013 {
		return
	}
	before := s.lastPart
	s.lastPart = frame.Header
	step := frame.Serial - before.Serial
	// After lost datagrams it may be a sub-package of a later message, more than Total away.
	if before.ID == frame.ID && before.Total == frame.Total && before.Index+1 == frame.Index && (f.stream || step <= frame.Total) &&
		f.Broken(e.From, "JT808-7.12-1", step == 1) {
		f.Fail(e, e.From, "JT808-7.12-1", "consecutive serial numbers", "sub-package %d has %d, and the one before had %d", frame.Index, frame.Serial, before.Serial)
	}
}

// login holds a terminal to silence until a success has at least been sent to it. Answers are let off.
func (f *flow) login(e *netem.Event, d *dialogue, id jt808.ID) {
	if e.From == codec.Client && f.whole && d.fromLogin && id != jt808.IDRegister && id != jt808.IDAuthenticate && !id.IsAnswer() &&
		f.Broken(e.From, "JT808-7.2.2-2", d.authenticated) {
		f.Fail(e, e.From, "JT808-7.2.2-2", "nothing else until the authentication has succeeded", "%s", id)
	}
}
