package fleet

import "time"

// Steps is how many equal parts of the plan's duration a timeline has. It goes on for up to as many again after the end.
const Steps = 100

// Result is what a run counted.
type Result struct {
	Groups  []*GroupResult
	Traffic []*Traffic
	// Trace is a digest of every packet at every device, with its time. It is 0 in real time.
	Trace uint64
	// Lateness is the furthest that sending fell behind its schedule.
	Lateness time.Duration
	// Busy is the share of the duration that the fleet spent on what it received, and on what that made it send.
	Busy float64
	// Problems say why the counts are not those of the whole plan. Notes change no count.
	Problems, Notes []string
}

// GroupResult is what a group's links carried.
type GroupResult struct {
	Name string
	Wire
	// Online is the number of devices that were connected at the end of each step, and Dials their attempts during it.
	Online, Dials []int64
}

// Wire counts a group's connections and the protocol's packets, as its devices send and receive them.
type Wire struct {
	Devices                int64
	Connects, Drops        int64
	PacketsUp, PacketsDown int64
	BytesUp, BytesDown     int64
	// Others are the messages that its devices were given and that the fleet had not sent to them.
	Others int64
}

// Traffic is what became of one kind of message.
type Traffic struct {
	Name, Group string
	QoS         uint8
	Mode        string
	Stamped     bool
	Counts
	Latency Histogram
	// Span is the time to the last delivery, and at least the plan's duration.
	Span time.Duration
	Timeline

	reply      bool
	failure    error // the first
	downgraded int64
	forgotten  int64
}

// Counts are numbers of messages. From Expected on, a message counts once for each subscriber.
type Counts struct {
	Sent int64
	// Failed are those that the device gave up on or the server refused.
	Failed int64
	// Expected are due to subscribers that had subscribed when they were sent. Each is delivered or lost.
	Expected, Delivered, Lost int64
	// Duplicated are further copies. Reordered ones came after a later message of their stream.
	Duplicated, Reordered int64
	// Received are all arrivals, due or not.
	Received int64
}

// Timeline has a value for each step.
type Timeline struct {
	SentBy, ReceivedBy []int64
	// WorstBy is the longest latency among the step's deliveries, in microseconds.
	WorstBy []int64
	// LostBy counts what was due and has not been delivered, by the step in which it was sent.
	LostBy []int64
}

// cell returns a timeline's value for a step. What comes after the last one is left out.
func cell(series *[]int64, step int) *int64 {
	if step >= 2*Steps {
		return new(int64)
	}
	for len(*series) <= step {
		*series = append(*series, 0)
	}
	return &(*series)[step]
}

// Histogram counts times in microseconds, rounded up to three digits. So a limit with three digits is judged exactly.
type Histogram struct {
	Max    int64
	counts []int64
}

const perDecade = 900

func (h *Histogram) add(micros int64) {
	h.Max = max(h.Max, micros)
	i := 0
	for ; micros > 1000; i += perDecade {
		micros = (micros + 9) / 10
	}
	if i += int(micros); i >= len(h.counts) {
		h.counts = append(h.counts, make([]int64, i+1-len(h.counts))...)
	}
	h.counts[i]++
}

// Buckets returns the rounded times that occurred, in order, and how often each did.
func (h *Histogram) Buckets() (micros, counts []int64) {
	for i, n := range h.counts {
		if n == 0 {
			continue
		}
		scale := int64(1)
		for ; i > 1000; i -= perDecade {
			scale *= 10
		}
		micros, counts = append(micros, int64(i)*scale), append(counts, n)
	}
	return micros, counts
}
