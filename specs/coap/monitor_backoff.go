package coap

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/reports"
)

// finding is how a series of transmissions stands with one requirement.
type finding struct {
	id         string
	ok         bool
	acceptable string
}

// margin is the error allowed in a time of about d. The RFC asks for no accurate clock.
func margin(d, slack time.Duration) time.Duration { return d*3/100 + slack }

// judgeBackoff holds the times at which one message was sent to the hard limits
// of RFC 7252, 4.2. Each verdict also holds if some transmissions went unseen.
func judgeBackoff(p coap.Parameters, times []time.Duration, slack time.Duration) []finding {
	n := len(times) - 1
	gaps := make([]time.Duration, n)
	for i := range gaps {
		gaps[i] = times[i+1] - times[i]
	}
	least, span, elapsed := p.ACKTimeout-margin(p.ACKTimeout, slack), p.MaxTransmitSpan(), times[n]-times[0]
	findings := []finding{
		{"RFC7252-4.2-9", slices.Min(gaps) >= least, fmt.Sprintf("at least ACK_TIMEOUT (%v) between transmissions", p.ACKTimeout)},
		{"RFC7252-4.8.1-3", gaps[0] >= least, fmt.Sprintf("a first timeout of at least ACK_TIMEOUT (%v)", p.ACKTimeout)},
		{"RFC7252-4.2-10", n <= p.MaxRetransmit, fmt.Sprintf("at most MAX_RETRANSMIT (%d) resends", p.MaxRetransmit)},
		{"RFC7252-4.2-11", elapsed <= span+margin(span, slack), fmt.Sprintf("every resend within MAX_TRANSMIT_SPAN (%v)", span)},
	}
	// Even gaps could be late resends catching up, until one comes sooner than doubling allows.
	if n >= 3 {
		earliest, _ := p.Window(min(n, p.MaxRetransmit+1))
		flat := slices.Max(gaps) <= gaps[0]*5/4+slack && elapsed < earliest-margin(earliest, slack)
		findings = append(findings, finding{"RFC7252-4.2-7", !flat, "gaps between resends that grow"})
	}
	return findings
}

// doubles reports whether a complete series keeps to its windows. A resend may be late by
// one window, if the next catches up.
func doubles(p coap.Parameters, times []time.Duration, slack time.Duration) bool {
	var wasLate bool
	for n := 1; n < len(times) && n <= p.MaxRetransmit; n++ {
		earliest, latest := p.Window(n)
		at := times[n] - times[0]
		late := at > latest+margin(latest, slack)
		_, next := p.Window(n + 1)
		if at < earliest-margin(earliest, slack) || late && wasLate || at > next+margin(next, slack) {
			return false
		}
		wasLate = late
	}
	return true
}

// resends words a series of transmissions.
func resends(times []time.Duration) string {
	const most = 12
	var at []string
	for _, t := range times[1:min(len(times), most)] {
		at = append(at, fmt.Sprintf("%.2f", (t-times[0]).Seconds()))
	}
	if len(times) > most {
		at = append(at, fmt.Sprintf("… %.2f", (times[len(times)-1]-times[0]).Seconds()))
	}
	return fmt.Sprintf("%s, at %s s after the first transmission", words.Count(len(times)-1, "resend"), strings.Join(at, ", "))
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
