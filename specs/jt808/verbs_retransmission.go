package jt808

import (
	"bytes"
	"fmt"
	"math"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// retries are a sender's parameters for 6.1.
type retries struct {
	timeout time.Duration
	count   int
}

// lastTimeout is the latest that the sender gives up after so many retransmissions, counted from its first transmission.
func (r retries) lastTimeout(count int) (total time.Duration) {
	timeout := r.timeout
	for n := range min(count, 8) + 1 {
		timeout *= time.Duration(n + 1)
		total += timeout
	}
	return total
}

// timeoutID is the parameter that holds the timeout of the transport. The next one holds its retransmissions.
func (s *session) timeoutID() jt808.ParameterID {
	if s.Target.Datagram() {
		return jt808.UDPTimeout
	}
	return jt808.TCPTimeout
}

// tuneRetries returns the terminal's timeout and retransmissions for the transport, after asking for these and some other parameters.
func (p *peer) tuneRetries(seconds, count uint32, others parameters) retries {
	timeoutID := p.s.timeoutID()
	countID := timeoutID + 1
	others[timeoutID], others[countID] = seconds, count
	_, now := p.tune(others, timeoutID, countID)
	if now[timeoutID] == 0 || now[countID] == 0 {
		p.s.Skip("give the terminal a timeout and a number of retransmissions other than 0")
	}
	r := retries{now.seconds(timeoutID), int(now[countID])}
	p.s.skipIfTooLong(r.lastTimeout(min(r.count, 3)))
	return r
}

// withhold leaves the target's next message of a kind unanswered, however often it comes, and returns a match for it and its copies.
// The text does not say that those keep the serial number, so the same body counts too where unique says that it is one of a kind.
func (p *peer) withhold(kind, unique match) match {
	var first *message
	copies := func(m message) bool {
		return first != nil && is(first.ID)(m) && (m.Serial == first.Serial || unique(*first) && bytes.Equal(m.data, first.data))
	}
	p.holds = func(m message) bool {
		if first == nil && kind(m) {
			first = &m
		}
		return copies(m)
	}
	return copies
}

// unansweredCommand logs in, and leaves the platform's first command unanswered.
func (s *session) unansweredCommand() (p *peer, copies match) {
	s.Need(commands)
	p = s.registered()
	copies = p.withhold(func(m message) bool { return isRequest(m) && !isPackage(m) }, anything)
	p.authenticate().requestOrSkip(copies)
	return p, copies
}

// unansweredReport leaves the terminal's next location report unanswered.
func (p *peer) unansweredReport() (copies match) {
	p.drain()
	hasItsOwnTime := holdsReport(func(r jt808.Location) bool { return r.Status&jt808.StatusFixed != 0 && p.s.isNow(r.Time, jt808.China) })
	copies = p.withhold(is(jt808.IDLocation), hasItsOwnTime)
	p.requestOrSkip(copies)
	return copies
}

// expectFormula judges the times of a message and its retransmissions by T(N+1) = T(N) x (N+1).
// The text does not say whether N starts at 0 or 1, so the gaps are T, T, 2T, 6T or T, 2T, 6T, 24T.
func (s *session) expectFormula(times []time.Duration) {
	var gaps []time.Duration
	for i := 1; i < len(times); i++ {
		gaps = append(gaps, (times[i] - times[i-1]).Round(time.Millisecond))
	}
	s.Note("the gaps were %v", gaps)
	margin := s.Slack() + min(time.Second, gaps[0]/5) // timers may tick in seconds
	s.Expect(gaps).To(SatisfyAny(followFormula("gaps of T, 2T, 6T", 1, margin), followFormula("T, T, 2T", 0, margin)))
	s.Assume(margin <= gaps[0]/3, "times exact enough to tell the formula from others", "an error of %v in gaps of %v", margin, gaps)
}

func followFormula(acceptable string, firstN int, margin time.Duration) specs.Matcher[[]time.Duration] {
	return specs.Matcher[[]time.Duration]{Acceptable: acceptable, Test: func(gaps []time.Duration) (bool, string) {
		// Each gap narrows the range in which T can lie.
		low, high, factor := time.Duration(0), time.Duration(math.MaxInt64), time.Duration(1)
		for i, gap := range gaps {
			low, high = max(low, (gap-margin-gap/50)/factor), min(high, (gap+margin+gap/50)/factor)
			factor *= time.Duration(firstN + i + 1)
		}
		return low <= high, fmt.Sprint(gaps)
	}}
}

// expectAnswerAgain acts as if an answer had been lost.
func (p *peer) expectAnswerAgain() {
	m := p.compose(p.plainRequest())
	p.expectAnswer(m)
	p.s.Step("the answer is taken as lost")
	p.expectAnswer(m)
}

// expectAnswersOnBadLink sends messages, each until it is answered, while packets are lost, repeated and reordered.
func (p *peer) expectAnswersOnBadLink() {
	p.expectAnswer(p.compose(p.plainRequest()))
	link, err := netem.ParseLink("loss=15%,dup=15%,reorder=15%,delay=10ms,jitter=5ms")
	if err != nil {
		panic(err)
	}
	p.Impair(link, p.s.Rand.Uint64())
	for range 8 {
		m := p.compose(p.plainRequest())
		p.transmit(m) // twice, so that even a stream meets a retransmission
		if _, ok := p.request(m); !ok {
			p.s.Assume(!p.HungUp(), "a connection over the bad link", "the target took it for a broken one")
			p.expectAnswer(m)
		}
	}
	p.Impair(netem.Link{}, 0)
	p.expectAnswerAgain()
}
