package replays

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
)

// Difference is a live answer that means something other than the recorded one, is missing, or is new.
type Difference struct {
	// Frame is the recorded answer's or, for a new one, that of the packet last played.
	Frame int
	// At is when the live answer came, or when the recorded one was due.
	At             time.Duration
	Recorded, Live string
}

type answer struct {
	key      string
	fields   Fields
	optional bool
	frame    int
	at       time.Duration
	// address and class are set for a message whose order may be promised.
	address, class string
}

func (a *Answers) add(key string, fields Fields, optional bool) {
	key = a.Plain(key)
	for name, value := range fields {
		fields[name] = a.Plain(value)
	}
	a.list = append(a.list, answer{key: key, fields: fields, optional: optional, frame: a.track.frame, at: a.track.Now()})
	if !optional || a.Live {
		a.count[key]++
	}
}

func (a answer) String() string {
	words := []string{a.key}
	for _, name := range slices.Sorted(maps.Keys(a.fields)) {
		words = append(words, name+"="+a.fields[name])
	}
	return strings.Join(words, " ")
}

// differences pairs the answers. Those that mean the same go first, in whatever
// order they came, because messages from several senders may overtake one another.
func (t *Track) differences(recordingEnd time.Duration) []Difference {
	recorded, live := t.answers[0].list, t.answers[1].list
	partner, taken := slices.Repeat([]int{-1}, len(recorded)), make([]bool, len(live))
	pair := func(identity func(answer) string) {
		free := map[string][]int{}
		for j, a := range live {
			if !taken[j] {
				id := identity(a)
				free[id] = append(free[id], j)
			}
		}
		for i, a := range recorded {
			if id := identity(a); partner[i] < 0 && len(free[id]) > 0 {
				partner[i], free[id] = free[id][0], free[id][1:]
				taken[partner[i]] = true
			}
		}
	}
	pair(answer.String)
	found := t.disorder(partner)
	pair(func(a answer) string { return a.key })

	// Where the capture, or its replay, stops short, what would have come next is unknown.
	knownUpTo, events := len(live), t.recording.Events
	if t.state.stopped || !t.state.closed && recordingEnd-events[len(events)-1].At < time.Second {
		knownUpTo = max(t.state.tail, slices.Max(append(partner, -1))+1)
	}
	closedEarly := false
	for j, a := range live[:knownUpTo] {
		if !taken[j] && !a.optional {
			found = append(found, Difference{a.frame, a.at, "nothing of the kind", "a new answer: " + a.String()})
			closedEarly = closedEarly || a.key == closeKey
		}
	}
	for i, a := range recorded {
		switch j := partner[i]; {
		case j < 0 && !a.optional:
			found = append(found, Difference{a.frame, a.at, a.String(), "no " + a.key})
			if a.key == closeKey {
				found[len(found)-1].Live = "the connection stayed open"
			}
			if closedEarly { // all the rest is missing for the same reason
				return inFrameOrder(found)
			}
		case j >= 0 && a.fields != nil && !maps.Equal(a.fields, live[j].fields):
			// go-cmp varies its spaces on purpose; a report must not.
			diff := strings.ReplaceAll(gocmp.Diff(a.fields, live[j].fields), "\u00a0", " ")
			found = append(found, Difference{a.frame, live[j].at, a.String(), fmt.Sprintf("%s (-recorded +live):\n%s", live[j], diff)})
		}
	}
	return inFrameOrder(found)
}

func inFrameOrder(found []Difference) []Difference {
	slices.SortStableFunc(found, func(a, b Difference) int { return cmp.Compare(a.Frame, b.Frame) })
	return found
}
