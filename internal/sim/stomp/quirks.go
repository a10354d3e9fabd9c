package stomp

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

var (
	quirks       = sim.NewQuirks(framingDefects, headerDefects, connectionDefects, messageDefects, acknowledgementDefects, combinationDefects, errorDefects, variants)
	clientQuirks = sim.NewQuirks(clientReadingDefects, clientWritingDefects, clientCommandDefects, applicationDefects, clientVariants)
)

// in qualifies requirement ids with the suites in which a defect breaks them.
func in(ids string, suites ...string) string {
	var b strings.Builder
	for id := range strings.FieldsSeq(ids) {
		for _, suite := range suites {
			b.WriteString(" " + suite + ":" + id)
		}
	}
	return b.String() + " "
}

func only10(ids string) string  { return in(ids, "stomp10") }
func only12(ids string) string  { return in(ids, "stomp12") }
func since11(ids string) string { return in(ids, "stomp11", "stomp12") }

// A rewrite changes a frame on its way in or out.
type rewrite = func(stomp.Frame) stomp.Frame

// on limits a rewrite to one command.
func on(command stomp.Command, change rewrite) rewrite {
	return func(f stomp.Frame) stomp.Frame {
		if f.Command == command {
			return change(f)
		}
		return f
	}
}

func omit(command stomp.Command, names ...string) rewrite {
	return on(command, func(f stomp.Frame) stomp.Frame { return f.Without(names...) })
}

// replace gives a header another value, where a frame has it.
func replace(command stomp.Command, name, value string) rewrite {
	return on(command, func(f stomp.Frame) stomp.Frame {
		if f.Has(name) {
			return f.Set(name, value)
		}
		return f
	})
}

func eachHeader(change func(stomp.Header) stomp.Header) rewrite {
	return func(f stomp.Frame) stomp.Frame {
		f.Headers = slices.Clone(f.Headers)
		for i, h := range f.Headers {
			f.Headers[i] = change(h)
		}
		return f
	}
}

func eachValue(change func(string) string) rewrite {
	return eachHeader(func(h stomp.Header) stomp.Header { return stomp.Header{Name: h.Name, Value: change(h.Value)} })
}

func eachBody(change func([]byte) []byte) rewrite {
	return func(f stomp.Frame) stomp.Frame {
		if len(f.Body) > 0 {
			return f.WithBody(change(f.Body))
		}
		return f
	}
}

func lastEntryWins(f stomp.Frame) stomp.Frame {
	for _, h := range f.Headers {
		f = f.Set(h.Name, h.Value)
	}
	return f
}

var lowerCaseNames = eachHeader(func(h stomp.Header) stomp.Header { return stomp.Header{Name: strings.ToLower(h.Name), Value: h.Value} })

// latin1 writes text as ISO 8859-1 would.
func latin1(text string) string {
	var out []byte
	for _, r := range text {
		out = append(out, byte(min(r, 0xff)))
	}
	return string(out)
}

func ascii(text string) string {
	return strings.Map(func(r rune) rune {
		if r > '~' {
			return '?'
		}
		return r
	}, text)
}

func countsCharacters(f stomp.Frame) stomp.Frame {
	if f.Has(stomp.HeaderContentLength) {
		body := f.Body
		f = f.WithBody([]byte(latin1(string(body))))
		f.Body = body
	}
	return f
}

// unescapeOpening treats the headers of CONNECT and CONNECTED as those of any other frame.
func unescapeOpening(f stomp.Frame, err error) (stomp.Frame, error) {
	if err == nil && (f.Command.Opens() || f.Command == stomp.Connected) {
		if _, err := stomp.V12.Parse(stomp.V10.Encode(stomp.Frame{Command: stomp.Send, Headers: f.Headers})); codec.RuleOf(err) == stomp.RuleUnknownEscape {
			return f, err
		}
	}
	return f, err
}

// tolerate forgets a decoder's error if it is about one of the rules.
func tolerate(rules ...string) func(stomp.Frame, error) (stomp.Frame, error) {
	return func(f stomp.Frame, err error) (stomp.Frame, error) {
		if slices.Contains(rules, codec.RuleOf(err)) {
			err = nil
		}
		return f, err
	}
}

func refuseIf(bad func(stomp.Frame) bool) func(stomp.Frame, error) (stomp.Frame, error) {
	return func(f stomp.Frame, err error) (stomp.Frame, error) {
		if err == nil && bad(f) {
			err = codec.Errorf(stomp.RuleFrame, "frame", "it cannot be read")
		}
		return f, err
	}
}

// rewritten lifts a rewrite to a decoder's result.
func rewritten(change rewrite) func(stomp.Frame, error) (stomp.Frame, error) {
	return func(f stomp.Frame, err error) (stomp.Frame, error) { return change(f), err }
}

// stopsAtNUL ends each frame at its first NUL, whatever its content-length, and reads on from there.
func stopsAtNUL(s *sim.Shim) {
	s.OnReceive = func(packet []byte) {
		for _, piece := range codec.SplitAll(stomp.V12, bytes.ReplaceAll(packet, []byte("\ncontent-length:"), []byte("\nlength:"))) {
			s.Peer.Receive(piece)
		}
	}
}

// keepsNoRemainder reads the start of a frame that came in pieces as if it were all of it.
func keepsNoRemainder(s *sim.Shim) {
	s.OnReceive = func(packet []byte) {
		if s.Port.Info().SplitIn {
			packet = packet[:len(packet)/2]
		}
		s.Peer.Receive(packet)
	}
}

// endsFrameAtEOF frames the stream itself, so as to hold the frame whose end never comes.
func endsFrameAtEOF(s *sim.Shim) {
	conn, ok := s.Port.(*netem.Conn)
	if !ok {
		return
	}
	conn.Adopt(nil, nil, func() netem.Handler { return nil }) // the handler is set when Accept returns
	framer := codec.Framer{Format: stomp.V12}
	s.OnReceive = func(segment []byte) { framer.Feed(segment, s.Peer.Receive) }
	s.OnClosed = func(why error) {
		if f, _ := stomp.V12.Parse(framer.Held()); len(f.Body) > 0 {
			s.Peer.Receive(stomp.V12.Encode(f.WithBody(f.Body)))
		}
		s.Peer.Closed(why)
	}
}

// A retiming changes how often a side sends, and how long it bears silence.
type retiming func(theirs stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration)

func beatsSlowly(theirs stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration) {
	send, patience = rhythm(theirs, ours)
	return 4 * send, patience
}

func allowsNoMargin(theirs stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration) {
	peer, _ := theirs.HeartBeat()
	return ours.To(peer), peer.To(ours)
}

// expectsOwnRate waits as long as it asked to, whatever the other side said that it can do.
func expectsOwnRate(theirs stomp.Frame, ours stomp.HeartBeat) (send, patience time.Duration) {
	send, _ = rhythm(theirs, ours)
	return send, 2 * ours.Wants
}

func isEOL(f stomp.Frame) bool { return f.Command == stomp.EOL }

func nulForEOL(f stomp.Frame, data []byte) []byte {
	if isEOL(f) {
		return []byte{0}
	}
	return data
}

func eolAfterNUL(f stomp.Frame, data []byte) []byte {
	if isEOL(f) {
		return data
	}
	return append(data, '\n')
}
