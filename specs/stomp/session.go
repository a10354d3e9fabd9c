package stomp

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	peers "github.com/mqdrill/mqdrill/sim/stomp"
	"github.com/mqdrill/mqdrill/specs"
)

// Session is a spec's session, with STOMP's verbs.
type Session struct {
	*specs.Session
	V stomp.Version

	conns  []*Conn
	serial int
}

func newSession(s *specs.Session) *Session {
	return &Session{Session: s, V: stomp.Version(s.Target.Suite.Version)}
}

// Judging is [specs.Session.Judging], of those ids that this version has.
func (s *Session) Judging(ids ...string) { s.Session.Judging(within(s.Target.Suite.Catalogue, ids)...) }

// Check is [specs.Session.Check], if this version has the requirement.
func (s *Session) Check(id string, ok bool, acceptable, seen string, args ...any) {
	if _, has := s.Target.Suite.Catalogue.Lookup(id); has {
		s.Session.Check(id, ok, acceptable, seen, args...)
	}
}

// next returns a short identifier that this session has not used.
func (s *Session) next(kind string) string {
	s.serial++
	return kind + strconv.Itoa(s.serial)
}

// Conn is our end of a connection, to a broker or from a client. Line ends between frames are not kept.
type Conn struct {
	*specs.Mailbox[stomp.Frame]
	Connected stomp.Frame

	s *Session
	v stomp.Version
}

func (s *Session) newConn(v stomp.Version) *Conn {
	c := &Conn{s: s, v: v}
	c.Mailbox = specs.NewMailbox(s.Session, func(packet []byte) (stomp.Frame, error) {
		// The monitor reports every fault. A spec can go on unless the framing is in doubt.
		f, err := c.v.Parse(packet)
		if rule := codec.RuleOf(err); rule != "" && rule != stomp.RuleFrame && rule != stomp.RuleLength {
			err = nil
		}
		return f, err
	})
	c.Intercept = is(stomp.EOL)
	s.conns = append(s.conns, c)
	return c
}

func is(commands ...stomp.Command) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool { return slices.Contains(commands, f.Command) }
}

// Write sends frames in one segment.
func (c *Conn) Write(frames ...stomp.Frame) {
	var data []byte
	for _, f := range frames {
		data = c.v.Append(data, f)
	}
	c.Send(data)
}

// Connect returns the CONNECT of a sound client of this version.
func (s *Session) Connect() stomp.Frame { return s.Offering(s.V) }

// Offering returns a CONNECT with the user's credentials that offers some versions.
func (s *Session) Offering(versions ...stomp.Version) stomp.Frame {
	return peers.ConnectFrame(s.Target.Path, sim.Login{Username: s.Target.Username, Password: s.Target.Password}, versions...)
}

// Knock opens a connection with a frame, and returns the first frame that answers, if any does.
func (s *Session) Knock(label string, connect stomp.Frame, faults ...*netem.Fault) (c *Conn, answer stomp.Frame, ok bool) {
	c = s.newConn(s.V)
	c.Dial(label, faults...)
	c.Write(connect)
	c.Connected, ok = c.Await(nil)
	return c, c.Connected, ok
}

// Login returns a connection in the suite's version. Headers are added to its CONNECT.
func (s *Session) Login(label string, headers ...string) *Conn {
	c, answer, ok := s.Knock(label, s.Connect().With(headers...))
	switch {
	case !ok && c.HungUp(), answer.Command == stomp.Error && atLimit.MatchString(complaint(answer)):
		s.Busy("a sound CONNECT was turned away: %s", c.Saw(answer, ok))
	case !ok || answer.Command != stomp.Connected || chosen(answer, s.V) != s.V:
		s.Inconclusive("cannot log in: %s", c.Saw(answer, ok))
	}
	return c
}

// An ERROR has no codes, so only its words tell one cause from another.
var (
	atLimit      = regexp.MustCompile(`(?i)limit|too many|maximum|overload`)
	aboutVersion = regexp.MustCompile(`(?i)version`)
)

// complaint is an ERROR's message and the first line of its body.
func complaint(f stomp.Frame) string {
	line, _, _ := bytes.Cut(f.Body, []byte("\n"))
	return f.Get(stomp.HeaderMessage) + ": " + string(line)
}

// Saw words what a wait brought, for a failure's "seen".
func (c *Conn) Saw(f stomp.Frame, came bool) string {
	switch {
	case !came:
		return c.Silence()
	case f.Command == stomp.Error:
		return "ERROR " + codec.Brief(complaint(f))
	}
	return f.String()
}

func (s *Session) hello() {
	c, answer, ok := s.Knock("client", s.Connect())
	switch why := complaint(answer); {
	case !ok && c.HungUp(), answer.Command == stomp.Error && atLimit.MatchString(why):
		s.Busy("%s", c.Saw(answer, ok))
	case answer.Command == stomp.Error && aboutVersion.MatchString(why):
		s.Unspoken("%s", c.Saw(answer, ok))
	case answer.Command == stomp.Error:
		s.Refused("%s", c.Saw(answer, ok))
	case answer.Command != stomp.Connected:
		s.Inconclusive("no CONNECTED: %s", c.Saw(answer, ok))
	case chosen(answer, s.V) != s.V:
		s.Unspoken("it chose version %s", codec.Brief(answer.Chosen()))
	}
	if name, ok := answer.Lookup(stomp.HeaderServer); ok {
		s.Learn(stomp.HeaderServer, name)
	}
	if s.isActiveMQ() && s.Values.Text(scratch) == scratch.Default {
		s.Learn(scratch.Key, "/temp-queue/{name}")
	}
	c.Leave()
}

// Ask sends a frame with a receipt header, and returns what answers it: its RECEIPT, or an ERROR.
func (c *Conn) Ask(f stomp.Frame) (stomp.Frame, bool) {
	id := c.s.next("r")
	c.Write(f.With(stomp.HeaderReceipt, id))
	return c.Await(answers(id))
}

func answers(receipt string) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool {
		return f.Command == stomp.Error || f.Command == stomp.Receipt && f.Get(stomp.HeaderReceiptID) == receipt
	}
}

// Prepare has the broker confirm frames, one by one, that only set the scene.
func (c *Conn) Prepare(frames ...stomp.Frame) {
	for _, f := range frames {
		if answer, ok := c.Ask(f); answer.Command != stomp.Receipt {
			c.s.Inconclusive("%s was not confirmed: %s", f.Command, c.Saw(answer, ok))
		}
	}
}

// Do is [Conn.Prepare] for frames that are on trial.
func (c *Conn) Do(frames ...stomp.Frame) {
	for _, f := range frames {
		answer, ok := c.Ask(f)
		c.s.Require(answer.Command == stomp.Receipt, "a RECEIPT for "+f.Command.String(), "%s", c.Saw(answer, ok))
	}
}

// Ping asks for the receipt of a frame that changes nothing. It shows that the connection is still served.
func (c *Conn) Ping() (stomp.Frame, bool) {
	id := c.s.next("t")
	c.Write(in(stomp.Begin, id))
	return c.Ask(in(stomp.Abort, id))
}

// Serves fails the spec unless the connection is still served.
func (c *Conn) Serves(acceptable string) {
	answer, ok := c.Ping()
	c.s.Require(answer.Command == stomp.Receipt, acceptable, "%s", c.Saw(answer, ok))
}

// in returns BEGIN, COMMIT or ABORT.
func in(command stomp.Command, transaction string) stomp.Frame {
	return stomp.New(command, stomp.HeaderTransaction, transaction)
}

// Leave disconnects in good order, and judges nothing.
func (c *Conn) Leave() {
	if !c.Ended() {
		id := c.s.next("r")
		c.Write(stomp.New(stomp.Disconnect, stomp.HeaderReceipt, id))
		c.Within(c.s.Quiet(), answers(id))
	}
	c.Close()
}

// Closes fails the spec unless the broker now ends the connection. One that still answers has decided at once.
func (c *Conn) Closes(acceptable string) {
	if c.s.Wait(c.s.Quiet(), c.Ended); !c.Ended() {
		if answer, ok := c.Ping(); ok {
			c.s.Fail(acceptable, "the session went on, and the next frame drew %s", c.Saw(answer, ok))
		}
	}
	c.s.Require(c.HungUp(), acceptable, "the connection stayed open")
}

// Refusal judges the answer to a frame that must draw an ERROR. A reset may have swallowed that.
func (c *Conn) Refusal(answer stomp.Frame, ok bool, acceptable string) {
	if !ok && errors.Is(c.Why, netem.ErrReset) {
		c.s.Note("the connection was reset, which may have swallowed an ERROR")
		return
	}
	c.s.Require(answer.Command == stomp.Error, acceptable, "%s", c.Saw(answer, ok))
}

// longestGap is the longest that the target has had to wait for our data on a connection, since a time.
func (c *Conn) longestGap(since time.Duration) (longest time.Duration) {
	until := c.s.Now()
	if c.Ended() {
		until = c.EndedAt
	}
	for _, e := range c.s.Events() {
		if e.Flow != nil && e.Flow.Info == c.Info() && e.Kind == netem.Packet && e.From != c.s.Target.Side && e.At > since {
			longest, since = max(longest, e.At-since), e.At
		}
	}
	return max(longest, until-since)
}
