package checker

import (
	"fmt"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/internal/reports/words"
)

// Margin is the error allowed in a time of about d. The RFC asks for no accurate clock.
func Margin(d, slack time.Duration) time.Duration { return d*3/100 + slack }

// Doubles reports whether a complete series keeps to its windows. A resend may be late by
// one window, if the next catches up.
func Doubles(p coap.Parameters, times []time.Duration, slack time.Duration) bool {
	var wasLate bool
	for n := 1; n < len(times) && n <= p.MaxRetransmit; n++ {
		earliest, latest := p.Window(n)
		at := times[n] - times[0]
		late := at > latest+Margin(latest, slack)
		_, next := p.Window(n + 1)
		if at < earliest-Margin(earliest, slack) || late && wasLate || at > next+Margin(next, slack) {
			return false
		}
		wasLate = late
	}
	return true
}

// Resends words a series of transmissions.
func Resends(times []time.Duration) string {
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
