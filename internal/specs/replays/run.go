package replays

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// RecordedFlow is a flow of a capture, from its start.
type RecordedFlow struct {
	// Target is where it is played, and names its suite.
	Target *specs.Target
	// Number is the flow's in the capture, as `check` counts.
	Number int
	Events []netem.Event
}

// Recording is what `mqdrill replay` plays, and how.
type Recording struct {
	Flows []*RecordedFlow
	// Verbatim keeps the recorded names, and the requests that change something.
	Verbatim bool
	// Credentials allows the recorded passwords and tokens to be sent.
	Credentials bool
	// Speed is a factor on the recorded pace. At 0, each packet goes as soon as the answers before it have come.
	Speed float64
	// Open is told of each live flow, and returns what observes its events.
	Open func(*RecordedFlow, *netem.Flow) func(*netem.Event)
	// Differ is told of each difference, at the end.
	Differ func(*RecordedFlow, Difference)
}

// Playback is one replay under way.
type Playback struct {
	*specs.Session
	Verbatim, Credentials bool

	recording *Recording
	guard     guard
	tracks    []*Track
	waiting   []*Track // those that may still lack an answer
	choices   [2]choices
	roots     map[string]bool
	unmove    *strings.Replacer
	leftOut   map[string]int
	senders   map[string]string // by address
	frame     int               // of the recorded event at hand

	// The client's last act: its track, and when it was in the recording.
	actor   *Track
	actedAt time.Duration
}

type trackState struct {
	sent     bool // the packet at hand led to one being sent
	answered bool // the recorded server spoke after the client's last packet
	stopped  bool // nothing more is played
	left     bool // we closed the connection
	ended    bool // the live server did
	closed   bool // the recording shows a close
	tardy    bool // an answer has failed to come in time
	// due are the keys of the recorded answers that are awaited, and delay is how long the last of them took.
	due   []string
	delay time.Duration
	// tail is how many live answers had come when the client's last packet was sent.
	tail int
}

const (
	closeKey = "the close of the connection"
	// answerTime is how much longer than in the recording an answer may take before the replay goes on without it.
	answerTime = 5 * time.Second
	// switchPause bounds the pause that lets a packet with no answer take effect before another flow acts.
	switchPause = 200 * time.Millisecond
)

// Spec returns the replay as a spec, for a [specs.Job] against the first flow's target.
func (r *Recording) Spec() *specs.Spec {
	var first, last time.Duration
	events := 0
	for _, f := range r.Flows {
		first, last = min(first, f.Events[0].At), max(last, f.Events[len(f.Events)-1].At)
		events += len(f.Events)
	}
	length := time.Duration(float64(last-first)/min(cmp.Or(r.Speed, 1), 1)) + time.Duration(events)*time.Second
	return &specs.Spec{Suite: r.Flows[0].Target.Suite, ID: "replay", Side: codec.Server, Traits: specs.Traits{Cited: []string{}, Duration: length}, Body: r.play}
}

// step is an event of the recording.
type step struct {
	*netem.Event
	track *Track
}

func (r *Recording) play(s *specs.Session) {
	p := &Playback{Session: s, Verbatim: r.Verbatim, Credentials: r.Credentials, recording: r, roots: map[string]bool{}, leftOut: map[string]int{}}
	p.guard, p.senders = newGuard(s.Target.Password), map[string]string{}
	for i := range p.choices {
		p.choices[i] = choices{map[choice]string{}, map[choice]any{}, map[choice]int{}}
	}
	var replayer Replayer = plainReplayer{}
	if protocol, ok := s.Target.Suite.Replay.(Protocol); ok {
		replayer = protocol(p)
	}
	if !r.Verbatim {
		s.Defer(replayer.CleanUp)
	}
	s.Defer(p.sayGoodbye)
	defer p.noteGuard()

	var steps []step
	for _, f := range r.Flows {
		t := p.newTrack(f, replayer)
		for i := range f.Events {
			e := &f.Events[i]
			if steps = append(steps, step{e, t}); e.Kind == netem.Packet && e.From == codec.Client {
				t.lastPacket = e
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.Frame, b.Frame) })
	start, origin := s.Now(), steps[0].At
	p.actedAt = origin
	for _, st := range steps {
		switch p.frame = st.Frame; {
		case st.track.state.stopped:
		case st.Kind == netem.Gap:
			st.track.Stop("the capture has a gap there")
		case st.From == codec.Server:
			st.track.expect(st.Event)
		default:
			p.awaitAnswers()
			if r.Speed > 0 {
				s.Sleep(start + time.Duration(float64(st.At-origin)/r.Speed) - s.Now())
			}
			p.act(st)
		}
	}
	p.awaitAnswers()
	p.finish(steps[len(steps)-1].At)
}

func (p *Playback) newTrack(f *RecordedFlow, replayer Replayer) *Track {
	t := &Track{Playback: p, Suite: f.Target.Suite, Format: f.Target.Scheme.Format, Number: f.Number, recording: f}
	t.player = replayer.Flow(t)
	for i := range t.answers {
		t.answers[i] = Answers{Live: i == 1, track: t, count: map[string]int{}}
		t.read[i] = t.player.Reader(&t.answers[i])
	}
	p.tracks = append(p.tracks, t)
	return t
}

// expect reads a recorded event of the server.
func (t *Track) expect(e *netem.Event) {
	recorded := &t.answers[0]
	before := len(recorded.list)
	switch {
	case t.conn == nil || t.state.left: // the client did not stay to hear it
	case e.Kind == netem.Packet:
		t.read[0](t.asWithheld(e.Data))
	case e.Kind == netem.Closed:
		t.state.closed = true
		recorded.add(closeKey, nil, t.Leaving)
	}
	if len(t.state.due) == 0 && len(recorded.list) > before {
		t.waiting = append(t.waiting, t)
	}
	for _, a := range recorded.list[before:] {
		if !a.optional {
			t.state.due, t.state.delay, t.state.answered = append(t.state.due, a.key), e.At-t.actedAt, true
		}
	}
}

// awaitAnswers waits, on every flow, for the answers that the recorded client had by now.
func (p *Playback) awaitAnswers() {
	for _, t := range p.waiting {
		done := func() bool {
			for len(t.state.due) > 0 && t.answers[1].count[t.state.due[0]] >= t.answers[0].count[t.state.due[0]] {
				t.state.due = t.state.due[1:]
			}
			return len(t.state.due) == 0 || t.state.ended
		}
		limit := min(t.state.delay, p.Patience()) + answerTime + 4*p.Target.RTT
		if p.recording.Speed > 0 {
			limit = t.state.delay + answerTime + 4*p.Target.RTT
		}
		if t.state.tardy { // once a flow has diverged, each further answer may be missing
			limit = p.Quiet() / 10
		}
		if !p.Wait(limit, done) && (t.Resending == 0 || !p.awaitResent(t, done)) {
			t.state.tardy = true
		}
		t.state.due = nil
	}
	p.waiting = p.waiting[:0]
}

func (p *Playback) awaitResent(t *Track, done func() bool) bool {
	p.Wait(time.Hour, func() bool { return t.Resending == 0 || done() }) // the player gives up long before
	return p.Wait(answerTime, done)
}

// act does what the recorded client did.
func (p *Playback) act(st step) {
	t := st.track
	if last := p.actor; last != nil && last != t && !last.state.answered {
		p.Wait(min(st.At-p.actedAt, switchPause)+p.Target.RTT, func() bool { return false })
	}
	t.noteSecrets(st.Data)
	switch t.state.sent = false; {
	case st.Kind == netem.Opened:
		t.dial()
		t.state.answered = true
		return
	case t.conn == nil || t.state.left:
		return
	case st.Kind == netem.Closed && st.Reset:
		p.Wait(p.Quiet()/10, func() bool { return t.state.answered }) // a reset may overtake what was sent
		t.conn.Reset()
	case st.Kind == netem.Closed:
		t.conn.Close()
	case st.Kind == netem.Packet:
		if t.state.tardy && st.Event == t.lastPacket {
			// What was given up on may have waited for one of the client's later packets.
			p.Wait(p.Quiet(), func() bool { return t.state.ended })
		}
		tail := len(t.answers[1].list)
		if t.conn.Info().TextOut = st.Text; !t.state.ended {
			t.player.Request(st.Data)
		}
		if !t.state.sent {
			return
		}
		t.state.tail = tail
		p.Wait(p.Patience(), func() bool { return t.conn.Backlog() < 1<<20 || t.state.ended })
	case st.Kind == netem.Fragment && p.Verbatim:
		t.Send(st.Data)
	default:
		return
	}
	if st.Kind == netem.Closed {
		t.state.left, t.state.closed = true, true
	}
	p.actor, p.actedAt, t.state.answered = t, st.At, false
}

func (t *Track) dial() {
	var observe func(*netem.Event)
	t.DialObserved(t.recording.Target, t.Number, func(c *netem.Conn) netem.Handler {
		t.conn = c
		return trackHandler{t}
	}, func(e *netem.Event) {
		if observe == nil {
			observe = t.Playback.recording.Open(t.recording, e.Flow)
		}
		observe(e)
	})
}

type trackHandler struct{ *Track }

func (h trackHandler) Receive(packet []byte) {
	if len(h.answers[1].list) > memory.MaxEvents+2*len(h.recording.Events) {
		h.Abort(fmt.Errorf("the target floods us: %w", memory.ErrFlood))
		return
	}
	h.read[1](bytes.Clone(packet))
}

func (h trackHandler) Closed(why error) {
	h.state.ended = true
	if errors.Is(why, io.EOF) || errors.Is(why, netem.ErrReset) {
		h.answers[1].add(closeKey, nil, h.Leaving)
	} else if errors.Is(why, netem.ErrUnreachable) && h.conn.Opened() {
		h.Abort(why)
	}
}

// finish gives late answers their time, and compares.
func (p *Playback) finish(recordingEnd time.Duration) {
	open := func(t *Track) bool { return t.conn != nil && !t.state.left && !t.state.ended }
	p.Wait(p.Quiet()/2, func() bool { return !slices.ContainsFunc(p.tracks, open) })
	for _, t := range p.tracks {
		for _, d := range t.differences(recordingEnd) {
			p.recording.Differ(t.recording, d)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(p.leftOut)) {
		p.Note("%s left out: %s", words.Count(p.leftOut[why], "packet"), why)
	}
}

// sayGoodbye closes what the recording left open, so that wills are published before the clean-up.
func (p *Playback) sayGoodbye() {
	var conns []*netem.Conn
	for _, t := range p.tracks {
		if t.conn == nil {
			continue
		}
		if t.Farewell != nil && !t.state.left && !t.state.ended {
			t.Farewell()
		}
		t.conn.Close()
		conns = append(conns, t.conn)
	}
	p.Wait(p.Quiet(), func() bool {
		conns = slices.DeleteFunc(conns, func(c *netem.Conn) bool { return c.Finished() || p.Target.Datagram() })
		return len(conns) == 0
	})
}

func (p *Playback) plain(text string) string {
	if !strings.Contains(text, p.Name("")) {
		return text
	}
	if p.unmove == nil {
		var pairs []string
		for _, root := range slices.SortedFunc(maps.Keys(p.roots), func(a, b string) int { return len(b) - len(a) }) {
			pairs = append(pairs, root, "")
		}
		p.unmove = strings.NewReplacer(pairs...)
	}
	return p.unmove.Replace(text)
}
