package stomp

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	peers "github.com/mqdrill/mqdrill/internal/sim/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

// session is a spec's session, with STOMP's verbs.
type session struct {
	*specs.Session
	version stomp.Version

	peers  []*peer
	serial int
}

func newSession(s *specs.Session) *session {
	return &session{Session: s, version: stomp.Version(s.Target.Suite.Version)}
}

// newID returns a short identifier that this session has not used.
func (s *session) newID(kind string) string {
	s.serial++
	return kind + strconv.Itoa(s.serial)
}

// peer is our end of a connection, to a broker or from a device. Line ends between frames are not kept.
type peer struct {
	*specs.Mailbox[stomp.Frame]
	s       *session
	version stomp.Version

	// connected is the broker's answer to our CONNECT. It has no command if none came.
	connected stomp.Frame
	sentAt    time.Duration // when we last sent a frame
	asBroker
}

func (s *session) newPeer(v stomp.Version) *peer {
	p := &peer{s: s, version: v}
	p.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (stomp.Frame, error) {
		// The monitor reports every fault. A spec can go on unless the framing is in doubt.
		f, err := p.version.Parse(packet)
		if rule := codec.RuleOf(err); rule != "" && rule != stomp.RuleFrame && rule != stomp.RuleLength {
			err = nil
		}
		return f, err
	})
	p.Intercept, p.Refuses, p.Show = is(stomp.EOL), is(stomp.Error, stomp.Disconnect), showFrame
	s.peers = append(s.peers, p)
	return p
}

// send writes frames in one segment.
func (p *peer) send(frames ...stomp.Frame) {
	var data []byte
	for _, f := range frames {
		data = p.version.Append(data, f)
	}
	p.Send(data)
	if !p.Ending() {
		p.sentAt = p.s.Now()
	}
}

func begin(id string) stomp.Frame  { return stomp.New(stomp.Begin, stomp.HeaderTransaction, id) }
func commit(id string) stomp.Frame { return stomp.New(stomp.Commit, stomp.HeaderTransaction, id) }
func abort(id string) stomp.Frame  { return stomp.New(stomp.Abort, stomp.HeaderTransaction, id) }

// connectFrame returns the CONNECT of a sound client of this version.
func (s *session) connectFrame() stomp.Frame { return s.offering(s.version) }

// offering returns a CONNECT with the user's credentials that offers some versions.
func (s *session) offering(versions ...stomp.Version) stomp.Frame {
	return peers.ConnectFrame(s.Target.Path, sim.Login{Username: s.Target.Username, Password: s.Target.Password}, versions...)
}

// dial connects to the broker, and sends nothing.
func (s *session) dial(label string, faults ...*netem.Fault) *peer {
	p := s.newPeer(s.version)
	p.Dial(label, faults...)
	return p
}

// tryConnect opens a connection with a frame, and waits for whatever answers it.
func (s *session) tryConnect(label string, connect stomp.Frame) *peer {
	p := s.dial(label)
	p.send(connect)
	p.connected, _ = p.Await(nil)
	return p
}

// expectConnected requires that a frame opens a session.
func (s *session) expectConnected(connect stomp.Frame, faults ...*netem.Fault) *peer {
	p := s.dial("client", faults...)
	p.send(connect)
	p.connected = p.Expect("CONNECTED", is(stomp.Connected))
	return p
}

// login returns a connection in the suite's version. Headers are added to its CONNECT.
func (s *session) login(label string, headers ...string) *peer {
	p := s.tryConnect(label, s.connectFrame().With(headers...))
	p.endIfAtLimit()
	s.Assume(p.connected.Command == stomp.Connected && chosen(p.connected, s.version) == s.version, "a login", "%s", p.seen(p.connected))
	return p
}

// An ERROR has no codes, so only its words tell one cause from another.
var (
	atLimit      = regexp.MustCompile(`(?i)limit|too many|maximum|overload`)
	aboutVersion = regexp.MustCompile(`(?i)(protocol|stomp|support|accept).{0,30}version|version.{0,30}(support|mismatch)`)
)

// turnedAway reports whether the answer to CONNECT is what a broker gives at a limit.
func (p *peer) turnedAway() bool {
	answer := p.connected
	return answer.Command == stomp.EOL && p.HungUp() || answer.Command == stomp.Error && atLimit.MatchString(complaint(answer))
}

func (p *peer) endIfAtLimit() {
	if p.turnedAway() {
		p.s.Busy("a sound CONNECT was turned away: %s", p.seen(p.connected))
	}
}

// complaint is an ERROR's message and the first line of its body.
func complaint(f stomp.Frame) string {
	line, _, _ := bytes.Cut(f.Body, []byte("\n"))
	return f.Get(stomp.HeaderMessage) + ": " + string(line)
}

// refusesVersion reports whether an ERROR lists the broker's versions without ours, or says that the version is the trouble.
func refusesVersion(refusal stomp.Frame, v stomp.Version) bool {
	if versions, listed := refusal.Lookup(stomp.HeaderVersion); listed {
		return !strings.Contains(versions, string(v))
	}
	return aboutVersion.MatchString(complaint(refusal))
}

// seen words the answer to a request, which has no command if none came.
func (p *peer) seen(answer stomp.Frame) string { return p.Seen(answer, answer.Command != stomp.EOL) }

func (s *session) hello() {
	p := s.tryConnect("client", s.connectFrame())
	p.endIfAtLimit()
	answer := p.connected
	switch {
	case answer.Command == stomp.Error && refusesVersion(answer, s.version):
		s.Unspoken("%s", p.seen(answer))
	case answer.Command == stomp.Error:
		s.Refused("%s", p.seen(answer))
	case answer.Command != stomp.Connected:
		s.Inconclusive("no CONNECTED: %s", p.seen(answer))
	case chosen(answer, s.version) != s.version:
		s.Unspoken("it chose version %s", codec.Brief(answer.Chosen()))
	}
	if name, ok := answer.Lookup(stomp.HeaderServer); ok {
		s.Learn(stomp.HeaderServer, name)
	}
	if s.isActiveMQ() && s.Values.Text(scratch) == scratch.Default {
		s.Learn(scratch.Key, "/temp-queue/{name}")
	}
	s.Hold(nil)
	p.disconnect()
}

// sendForReceipt sends a frame with a receipt header, and returns that header's value.
func (p *peer) sendForReceipt(f stomp.Frame) string {
	id := p.s.newID("r")
	p.send(f.With(stomp.HeaderReceipt, id))
	return id
}

// request sends a frame with a receipt header, and returns what answers it: its RECEIPT, or an ERROR.
func (p *peer) request(f stomp.Frame) (stomp.Frame, bool) {
	return p.Await(answers(p.sendForReceipt(f)))
}

// prepare has the broker confirm frames, one by one, that only set the scene.
func (p *peer) prepare(frames ...stomp.Frame) {
	for _, f := range frames {
		p.Get("a RECEIPT for "+f.Command.String(), isReceipt(p.sendForReceipt(f)))
	}
}

// expectReceipts is [peer.prepare] for frames that are on trial.
func (p *peer) expectReceipts(frames ...stomp.Frame) {
	for _, f := range frames {
		p.Expect("a RECEIPT for "+f.Command.String(), isReceipt(p.sendForReceipt(f)))
	}
}

// ping asks for the receipt of a frame that changes nothing. It shows that the connection is still served.
func (p *peer) ping() (stomp.Frame, bool) {
	id := p.s.newID("t")
	p.send(begin(id))
	return p.request(abort(id))
}

// expectServing requires that the connection is still served.
func (p *peer) expectServing(acceptable string) {
	answer, _ := p.ping()
	p.s.Require(answer.Command == stomp.Receipt, acceptable, "%s", p.seen(answer))
}

// disconnect leaves in good order, and judges nothing.
func (p *peer) disconnect() {
	if !p.Ended() {
		p.Within(p.s.Quiet(), answers(p.sendForReceipt(stomp.New(stomp.Disconnect))))
	}
	p.Close()
}

// expectRefusal requires the broker to end the connection now. One that still answers has decided at once.
func (p *peer) expectRefusal(acceptable string) {
	if !p.s.Wait(p.s.Quiet(), p.Ended) {
		answer, answered := p.ping()
		p.s.Require(!answered, acceptable, "the session went on, and the next frame drew %s", p.seen(answer))
	}
	p.s.Require(p.HungUp(), acceptable, "the connection stayed open")
}

// expectError judges the answer to a frame that must draw an ERROR. A reset may have swallowed that.
func (p *peer) expectError(answer stomp.Frame, acceptable string) {
	if answer.Command == stomp.EOL && errors.Is(p.Why, netem.ErrReset) {
		p.s.Note("the connection was reset, which may have swallowed an ERROR")
		return
	}
	p.s.Require(answer.Command == stomp.Error, acceptable, "%s", p.seen(answer))
}

// unroutable is a SEND that no broker can process.
var unroutable = stomp.New(stomp.Send)

// provokeError sends a frame that a broker may refuse, and returns the ERROR. Without one, the spec is na.
func (s *session) provokeError(f stomp.Frame) (*peer, stomp.Frame) {
	p := s.login("client")
	p.send(f.With(stomp.HeaderReceipt, "cause"))
	// Anything sent sooner could turn the broker's close into a reset, and lose the ERROR.
	answer, ok := p.Within(s.Quiet(), answers("cause"))
	if !ok && !p.Ended() {
		answer, ok = p.ping()
		s.Assume(ok || p.Ended(), "an answer or a close", "the broker has stopped answering")
	}
	if answer.Command != stomp.Error {
		s.NA("the broker sent no ERROR: %s", p.seen(answer))
	}
	return p, answer
}

// expectEcho requires that a receipt header's value comes back in the RECEIPT.
func (p *peer) expectEcho(value string) {
	p.send(begin(p.s.newID("t")).With(stomp.HeaderReceipt, value))
	receipt := p.Expect("a RECEIPT for "+codec.Brief(value), is(stomp.Receipt))
	p.s.Expect(receipt).To(haveHeader(stomp.HeaderReceiptID, value))
}

// tryEcho reports whether a receipt header's value comes back unchanged.
func (p *peer) tryEcho(value string) bool {
	p.send(begin(p.s.newID("t")).With(stomp.HeaderReceipt, value))
	answer, _ := p.Await(is(stomp.Receipt, stomp.Error))
	return answer.Get(stomp.HeaderReceiptID) == value
}

// sent reports whether the target has sent bytes that match on this connection.
func (p *peer) sent(match func(data []byte) bool) bool {
	return slices.ContainsFunc(p.s.Events(), func(e netem.Event) bool {
		return e.Flow != nil && e.Flow.Info == p.Info() && e.From == p.s.Target.Side && match(e.Data)
	})
}

// sentNext reports whether the target soon sends these bytes as if they began a frame.
func (p *peer) sentNext(start string) bool {
	return p.s.Wait(p.s.Quiet(), func() bool {
		return p.sent(func(data []byte) bool { return bytes.HasPrefix(data, []byte(start)) })
	})
}

// bareColon is a header value that we send with its colon unescaped. A peer that copies headers as they
// stand passes any round trip of escapes, and only such a value tells it from one that decodes and encodes.
const bareColon = "bare:colon"

func withBareColon(frame []byte) []byte {
	return bytes.Replace(frame, []byte(`bare\ccolon`), []byte(bareColon), 1)
}

// expectNoCopiedEscapes judges a peer that has repeated an escaped a:b and then [bareColon].
// One that escaped neither does decode, and the monitor charges it for its encoding.
func (p *peer) expectNoCopiedEscapes() {
	wrote := func(text string) bool {
		return p.sent(func(data []byte) bool { return bytes.Contains(data, []byte(text)) })
	}
	p.s.Require(!wrote(`a\cb`) || !wrote(bareColon), "escapes decoded on reading and encoded on writing",
		"it wrote an escaped colon back escaped and a bare one back bare, so it does neither")
}

// everyByte returns the bytes from first to 255.
func everyByte(first int) string {
	var b []byte
	for i := first; i < 256; i++ {
		b = append(b, byte(i))
	}
	return string(b)
}
