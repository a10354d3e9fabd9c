// Package jt808 is the reference platform and terminal of JT/T 808, with their
// defects and variants. The platform speaks to each terminal in that terminal's edition.
package jt808

import (
	"errors"
	"hash/crc32"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is the protocol's reference peers.
var Reference = &sim.Reference{
	NewServer: newPlatform, StartClient: startTerminal, NewDevice: newDevice, Device: deviceTraits,
	StartAdapter: adapted.WithDefects(startAdapter), ServerQuirks: platformQuirks, ClientQuirks: terminalQuirks,
}

// Bounds on what one connection holds.
const (
	maxPending  = 1024    // messages that await an answer
	maxKept     = 4       // long messages that can still be asked for again
	maxPackages = 4096    // sub-packages in a message that we take
	maxBacklog  = 1 << 20 // bytes that a peer has not read
)

// A receiver asks for missing sub-packages after gapWait, up to gapTries times.
const (
	gapWait  = 3 * time.Second
	gapTries = 5
)

var (
	errUnanswered = errors.New("no answer after the last retransmission")
	errDown       = errors.New("the connection ended before the answer")
	errFull       = errors.New("too many messages are waiting")
	errTooLong    = errors.New("the payload needs too many sub-packages")
)

// linkParts are the parts that platform and terminal have in common.
type linkParts struct {
	sim.Wraps
	// backOff gives the timeout after the nth retransmission, from the one before.
	backOff func(previous time.Duration, n int) time.Duration
	// retries gives the number of retransmissions, from the configured one.
	retries func(configured int) int
	// serial gives the serial number of the nth message, from 0.
	serial func(n uint16) uint16
	// confirmsPackages says whether each sub-package gets a general response although its message gets none.
	confirmsPackages func(jt808.ID) bool
	// taken sees each whole message before it is answered.
	taken func(*link, jt808.Message)
}

func soundLink() linkParts {
	return linkParts{
		backOff:          func(previous time.Duration, n int) time.Duration { return previous * time.Duration(n+1) }, // formula (1)
		retries:          func(n int) int { return n },
		serial:           func(n uint16) uint16 { return n },
		confirmsPackages: func(jt808.ID) bool { return false },
		taken:            func(*link, jt808.Message) {},
	}
}

// link is what both ends do on a connection: serial numbers, answers, retransmission and sub-packages.
type link struct {
	env     *sim.Env
	parts   *linkParts
	port    netem.Port
	side    codec.Side
	edition jt808.Edition
	phone   jt808.Phone

	// Serial counts the frames so far, and so is the serial number of the next.
	Serial uint16

	pending   []*request
	kept      [][]jt808.Frame
	assembler jt808.Assembler
	gap       *sim.Retransmission
	recent    []uint64 // the latest messages, to know a retransmission by
}

// request is a message that awaits its answer.
type request struct {
	frames []jt808.Frame
	retry  *sim.Retransmission
	// confirmed counts the general responses to each sub-package.
	confirmed map[uint16]int
	done      func(answer jt808.Message, err error)
}

// compose numbers a body, in sub-packages if it has more than size bytes.
func (l *link) compose(body jt808.Body, size int) []jt808.Frame {
	h := jt808.NewHeader(l.edition, l.phone, body.ID(), l.parts.serial(l.Serial))
	frames := jt808.Fragment(h, jt808.EncodeBody(l.edition, body), size)
	l.Serial += uint16(len(frames))
	if len(frames) > 1 {
		l.kept = append(l.kept[max(len(l.kept)+1-maxKept, 0):], frames)
	}
	return frames
}

// send sends a body once.
func (l *link) send(body jt808.Body) { l.transmit(l.compose(body, jt808.MaxBody)) }

func (l *link) transmit(frames []jt808.Frame) {
	if l.port.Backlog() > maxBacklog {
		l.port.Reset()
	}
	for _, f := range frames {
		l.port.Send(f.Encode())
	}
}

func (l *link) respond(to jt808.Header, result jt808.Result) {
	l.send(jt808.Response{Serial: to.Serial, To: to.ID, Result: result}.From(l.side))
}

// ask sends a body until it is answered, or the retransmissions are used up (6.1).
func (l *link) ask(body jt808.Body, timeout time.Duration, retries int, done func(jt808.Message, error)) {
	if len(l.pending) >= maxPending {
		done(jt808.Message{}, errFull)
		return
	}
	r := &request{frames: l.compose(body, jt808.MaxBody), done: done}
	l.pending = append(l.pending, r)
	schedule := func(transmission int) (time.Duration, bool) {
		if transmission > 0 {
			timeout = min(l.parts.backOff(timeout, transmission), 24*time.Hour)
		}
		return timeout, transmission < l.parts.retries(retries)
	}
	r.retry = sim.Retransmit(l.env, schedule, func(transmission int) {
		if transmission > 1 && r.confirmedAsOne() {
			l.expire(r)
		} else {
			l.transmit(r.frames)
		}
	}, func() { l.expire(r) })
}

// expire ends a request that is not to be sent again.
func (l *link) expire(r *request) {
	if !r.confirmedAsOne() {
		l.finish(r, jt808.Message{}, errUnanswered)
		return
	}
	for serial := range r.confirmed { // it has one
		l.finish(r, jt808.Message{Body: &jt808.PlatformResponse{Serial: serial, To: r.frames[0].ID}}, nil)
	}
}

func (l *link) finish(r *request, answer jt808.Message, err error) {
	r.retry.Stop()
	l.pending = slices.DeleteFunc(l.pending, func(p *request) bool { return p == r })
	r.done(answer, err)
}

// isNew remembers a frame, and reports false for a retransmission.
func (l *link) isNew(f jt808.Frame) bool {
	const remembered = 64
	key := uint64(f.ID)<<48 | uint64(f.Serial)<<32 | uint64(crc32.ChecksumIEEE(f.Data))
	if slices.Contains(l.recent, key) {
		return false
	}
	l.recent = append(l.recent[max(len(l.recent)+1-remembered, 0):], key)
	return true
}

// end fails what is pending.
func (l *link) end() {
	l.gap.Stop()
	for len(l.pending) > 0 {
		l.finish(l.pending[0], jt808.Message{}, errDown)
	}
}

// dedicated gives the answer of each message that has one of its own.
var dedicated = map[jt808.ID]jt808.ID{
	jt808.IDRegister: jt808.IDRegisterResponse, jt808.IDTimeQuery: jt808.IDTimeResponse, jt808.IDMediaUpload: jt808.IDMediaResponse,
	jt808.IDQueryAllParameters: jt808.IDParametersResponse, jt808.IDQueryParameters: jt808.IDParametersResponse,
	jt808.IDQueryAttributes: jt808.IDAttributesResponse, jt808.IDQueryLocation: jt808.IDLocationResponse,
	0x8500: 0x0500, 0x8608: 0x0608, 0x8700: 0x0700, 0x8702: 0x0702, 0x8801: 0x0805, 0x8802: 0x0802, 0x8a00: 0x0a00,
}

// confirmedAsOne knows a receiver that answers all sub-packages with one response
// (7.12) by its doing so again after a retransmission.
func (r *request) confirmedAsOne() bool {
	for _, times := range r.confirmed {
		return len(r.confirmed) == 1 && times > 1
	}
	return false
}

// answeredBy notes an answer, and reports whether it settles the request.
func (r *request) answeredBy(m jt808.Message) bool {
	first := r.frames[0]
	if g := m.General(); g != nil {
		if g.To != first.ID || int(g.Serial-first.Serial) >= len(r.frames) {
			return false
		}
		if len(r.frames) == 1 || g.Result != jt808.Success {
			return true
		}
		if r.confirmed == nil {
			r.confirmed = map[uint16]int{}
		}
		r.confirmed[g.Serial]++
		return len(r.confirmed) == len(r.frames)
	}
	if dedicated[first.ID] != m.ID || m.ID == 0 {
		return false
	}
	switch b := m.Body.(type) {
	case *jt808.RegisterResponse:
		return b.Serial == first.Serial
	case *jt808.ParametersResponse:
		return b.Serial == first.Serial
	case *jt808.LocationResponse:
		return b.Serial == first.Serial
	case *jt808.MediaResponse:
		return b.Media == mediaID(first) && len(b.Packages) == 0
	}
	return true
}

func mediaID(first jt808.Frame) uint32 {
	return (&codec.Reader{Data: first.Data}).Uint32("media ID")
}

// take handles a frame. It returns a whole message, whose Body is nil if it cannot be read,
// or false for a sub-package that completes none. Answers have already been acted on.
func (l *link) take(f jt808.Frame) (jt808.Message, bool) {
	if f.Total > 1 {
		var whole bool
		f, whole = l.join(f)
		if !whole {
			return jt808.Message{}, false
		}
	}
	m, _ := f.Decode(l.side.Other()) // an odd value in a readable body is no reason to refuse it
	if m.Body == nil {
		return m, true
	}
	l.parts.taken(l, m)
	if r := m.Resend(); r != nil {
		l.resend(r.Packages, func(first jt808.Frame) bool { return first.Serial == r.First })
	} else if b, ok := m.Body.(*jt808.MediaResponse); ok {
		l.resend(b.Packages, func(first jt808.Frame) bool { return first.ID == jt808.IDMediaUpload && mediaID(first) == b.Media })
	}
	if i := slices.IndexFunc(l.pending, func(r *request) bool { return r.answeredBy(m) }); i >= 0 {
		l.finish(l.pending[i], m, nil)
	}
	return m, true
}

func (l *link) resend(numbers []uint16, meant func(first jt808.Frame) bool) {
	for _, frames := range l.kept {
		for _, n := range numbers {
			if meant(frames[0]) && n >= 1 && int(n) <= len(frames) {
				l.transmit(frames[n-1 : n])
			}
		}
	}
}

// join collects a sub-package. Where a message has no answer of its own, each
// gets a general response (7.12), so a whole one takes the last one's serial number.
func (l *link) join(f jt808.Frame) (jt808.Frame, bool) {
	if f.Total > maxPackages {
		l.respond(f.Header, jt808.Unsupported)
		return f, false
	}
	general := dedicated[f.ID] == 0 && !f.ID.IsAnswer()
	if !general && l.parts.confirmsPackages(f.ID) {
		l.respond(f.Header, jt808.Success)
	}
	s, fresh := l.assembler.Add(f)
	if s.Complete() && (fresh || !general && f.Index == f.Total) {
		whole := s.Whole()
		if general {
			whole.Serial = f.Serial
		}
		return whole, true
	}
	if general {
		l.respond(f.Header, jt808.Success)
	}
	if !s.Complete() {
		l.gap.Stop()
		l.gap = sim.Retransmit(l.env, sim.Every(gapWait, gapTries), func(n int) {
			if n > 0 {
				l.askForRest(s)
			}
		}, nil)
	}
	return f, false
}

func (l *link) askForRest(s *jt808.Series) {
	const most = 125 // table 73
	missing := s.Missing(most)
	first, hasFirst := s.Part(1)
	switch {
	case len(missing) == 0:
		l.gap.Stop()
	case hasFirst && l.side == codec.Server && s.ID == jt808.IDMediaUpload && mediaID(first) != 0:
		l.send(&jt808.MediaResponse{Media: mediaID(first), Packages: missing})
	default:
		l.send(jt808.ResendRequest{First: s.First(), Packages: missing}.From(l.side, l.edition))
	}
}
