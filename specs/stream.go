package specs

import (
	"math"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/streams"
	"github.com/mqdrill/mqdrill/internal/specs/trouble"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
)

// conversation runs a [streams.Stream], and has a hand in all that we send.
type conversation struct {
	streams.Stream
	s       *Session
	conn    *netem.Conn
	prompts []streams.Prompt
	// answers says of each prompt that has been tried whether the device answers it.
	answers map[string]bool
}

// converse gives each packet that we send on the device's connections to divert.
func (s *Session) converse(stream streams.Stream, divert func(c *netem.Conn, packet []byte, send func([]byte))) *conversation {
	s.device.divert = func(c *netem.Conn) {
		c.Divert = func(data []byte, send func([]byte)) {
			for _, packet := range codec.SplitAll(s.Target.Scheme.Format, data) {
				divert(c, packet, send)
			}
		}
	}
	return &conversation{Stream: stream, s: s, answers: map[string]bool{}}
}

// exchange takes the device's next connection through the login and each prompt.
func (c *conversation) exchange() {
	c.conn, c.prompts = c.Login()
	c.promptEach()
}

// exchangeAgain cuts the connection, if that has not happened yet, and goes through the exchange on the next.
func (c *conversation) exchangeAgain() {
	s := c.s
	c.cut()
	came := func() bool { return len(s.device.waiting) > 0 }
	s.Wait(s.Initiative(), func() bool { return came() || s.Exited() })
	if !came() {
		s.Idle("connected again")
	}
	c.exchange()
}

// exchangeAfresh is [conversation.exchangeAgain] with a client that has been started again, if it can be.
func (c *conversation) exchangeAfresh() {
	c.cut()
	if c.s.Relaunch() {
		c.exchange()
	} else {
		c.exchangeAgain()
	}
}

func (c *conversation) cut() {
	for _, conn := range c.s.conns {
		taken := !slices.ContainsFunc(c.s.device.waiting, func(a *arrival) bool { return a.conn == conn })
		if taken && !conn.Ending() {
			conn.Cut()
		}
	}
}

// promptEach sends each prompt alone. The device must answer the first, and shows the first time whether it answers the others.
func (c *conversation) promptEach() {
	s := c.s
	for i, p := range c.prompts {
		answered := p.Send()
		_, tried := c.answers[p.Name]
		switch {
		case i == 0:
			c.answers[p.Name] = true
		case !tried:
			c.answers[p.Name] = answered != nil && s.Wait(2*s.Quiet(), answered)
		}
		c.await(p, answered)
	}
	c.barrier()
}

// barrier shows that the device has read all that came before.
func (c *conversation) barrier() { c.await(c.prompts[0], c.prompts[0].Send()) }

func (c *conversation) await(p streams.Prompt, answered func() bool) {
	if !c.answers[p.Name] {
		return
	}
	c.s.Await(func() bool { return answered() || c.conn.Ending() })
	if !answered() {
		c.s.Idle("answered %s", p.Name)
	}
}

// miss is how some steps that only prepare have ended the spec.
type miss struct {
	ending
	idle string
}

// attempt runs such steps, and returns nil if they come to their end.
func (s *Session) attempt(steps func()) *miss {
	end := s.try(steps)
	if end.verdict == reports.Pass {
		return nil
	}
	if end.trouble != trouble.None || end.verdict != reports.Skip && end.verdict != reports.Inconclusive || s.skippedByHand() {
		panic(end)
	}
	m := &miss{end, s.out.Course.Idle}
	s.out.Course.Idle = ""
	return m
}

func (m *miss) String() string {
	if m.idle != "" {
		return "it never " + m.idle
	}
	return m.message
}

// endAs ends the spec as the steps would have.
func (s *Session) endAs(m *miss) {
	s.out.Course.Idle = m.idle
	panic(m.ending)
}

// ExpectPairsRead sends each packet of a stream beside others, and then each ordered pair of its prompts in one segment.
// The device must answer them all, with nothing more coming, if it does so when the same packets come apart.
func (s *Session) ExpectPairsRead(stream streams.Stream) {
	var segment []byte
	var corked, apart, joined bool
	var nextFree time.Duration
	sendSegment := func(c *netem.Conn, data []byte, send func([]byte)) {
		packets := codec.SplitAll(s.Target.Scheme.Format, data)
		if !apart {
			joined = joined || len(packets) > 1
			send(data)
			return
		}
		for _, packet := range packets {
			nextFree = max(nextFree, s.Now()) + c.ReadPause()
			s.After(nextFree-s.Now(), func() { send(packet) })
		}
	}
	var flush func()
	c := s.converse(stream, func(conn *netem.Conn, packet []byte, send func([]byte)) {
		switch {
		case corked:
			segment = append(segment, packet...)
			flush = func() { sendSegment(conn, segment, send) }
		case stream.Beside != nil:
			sendSegment(conn, slices.Clone(stream.Beside(packet)), send)
		default:
			sendSegment(conn, slices.Clone(packet), send)
		}
	})
	var sent string
	var begun int // how many pairs
	most := math.MaxInt
	sendPairs := func() {
		for _, first := range c.prompts {
			for _, second := range c.prompts {
				if begun == most {
					return
				}
				begun++
				sent = first.Name + " and " + second.Name + " in one segment"
				corked, segment, flush = true, nil, func() {}
				firstAnswered, secondAnswered := first.Send(), second.Send()
				corked = false
				flush()
				c.await(first, firstAnswered)
				c.await(second, secondAnswered)
				c.barrier()
			}
		}
	}
	talk := func(exchange func()) *miss {
		sent, begun = "packets that came beside others", 0
		return s.attempt(func() {
			exchange()
			sendPairs()
		})
	}

	missed := talk(c.exchange)
	if missed != nil && !joined {
		s.endAs(missed)
	}
	if missed != nil && c.conn == nil { // a wait of the login may be too short for a busy machine
		s.Step("the same again")
		missed = talk(c.exchangeAfresh)
	}
	after := sent
	if missed != nil {
		s.Step("the same, with each packet in a segment of its own")
		apart, most = true, begun
		control := talk(c.exchangeAfresh)
		if control != nil {
			s.endAs(control)
		}
	}
	s.Require(missed == nil, "the answers that the same packets get when they come apart", "after %s, %v", after, missed)
}

// Chatter calls send several times in each period, until stop is called. It is for traffic in one direction only.
func (s *Session) Chatter(period time.Duration, send func()) (stop func()) {
	const timesEach = 8
	var timer *netem.Timer
	timer = s.After(period/timesEach, func() {
		send()
		timer.Reset(period / timesEach)
	})
	return func() { timer.Stop() }
}
