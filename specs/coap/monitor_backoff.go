package coap

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs/coap/internal/checker"
)

// finding is how a series of transmissions stands with one requirement.
type finding struct {
	id         string
	ok         bool
	acceptable string
}

// judgeBackoff holds the times at which one message was sent to the hard limits
// of RFC 7252, 4.2. Each verdict also holds if some transmissions went unseen.
func judgeBackoff(p coap.Parameters, times []time.Duration, slack time.Duration) []finding {
	n := len(times) - 1
	gaps := make([]time.Duration, n)
	for i := range gaps {
		gaps[i] = times[i+1] - times[i]
	}
	least, span, elapsed := p.ACKTimeout-checker.Margin(p.ACKTimeout, slack), p.MaxTransmitSpan(), times[n]-times[0]
	findings := []finding{
		{"RFC7252-4.2-9", slices.Min(gaps) >= least, fmt.Sprintf("at least ACK_TIMEOUT (%v) between transmissions", p.ACKTimeout)},
		{"RFC7252-4.8.1-3", gaps[0] >= least, fmt.Sprintf("a first timeout of at least ACK_TIMEOUT (%v)", p.ACKTimeout)},
		{"RFC7252-4.2-10", n <= p.MaxRetransmit, fmt.Sprintf("at most MAX_RETRANSMIT (%d) resends", p.MaxRetransmit)},
		{"RFC7252-4.2-11", elapsed <= span+checker.Margin(span, slack), fmt.Sprintf("every resend within MAX_TRANSMIT_SPAN (%v)", span)},
	}
	// Even gaps could be late resends catching up, until one comes sooner than doubling allows.
	if n >= 3 {
		earliest, _ := p.Window(min(n, p.MaxRetransmit+1))
		flat := slices.Max(gaps) <= gaps[0]*5/4+slack && elapsed < earliest-checker.Margin(earliest, slack)
		findings = append(findings, finding{"RFC7252-4.2-7", !flat, "gaps between resends that grow"})
	}
	return findings
}

// plot lays the resends over their windows. One too many is shown against the last window.
func plot(p coap.Parameters, what string, times []time.Duration) reports.Plot {
	chart := reports.Plot{Title: "Resends of " + what + ", in seconds after the first transmission"}
	for n := 1; n < min(len(times), 32); n++ {
		earliest, latest := p.Window(min(n, p.MaxRetransmit))
		chart.Marks = append(chart.Marks, reports.Mark{
			Label: fmt.Sprintf("resend %d", n), Measured: (times[n] - times[0]).Seconds(), Earliest: earliest.Seconds(), Latest: latest.Seconds(),
		})
	}
	return chart
}
