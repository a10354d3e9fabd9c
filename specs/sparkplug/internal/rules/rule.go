// Package rules is what Sparkplug B asks of its messages and its roles, and the inspector that holds one message to that.
package rules

import (
	"slices"
	"strings"
)

// Rule is one thing that the standard asks. Its chapters restate one another,
// so a rule has several ids, and an id that asks two things is in two rules.
type Rule struct {
	Says string
	IDs  []string
	// ID is all of IDs in one string, as a spec cites them.
	ID string

	passive bool // traffic alone shows it; any other needs a situation, or a clock
	advice  bool // a SHOULD, for which no packet is refused
	index   int
}

// maxRules bounds the number of rules.
const maxRules = 256

var all []*Rule

// Passive returns the rules that traffic alone shows.
func Passive() []*Rule {
	return slices.DeleteFunc(slices.Clone(all), func(r *Rule) bool { return !r.passive })
}

// Acceptable words the rule for a failure.
func (r *Rule) Acceptable() string { return "that " + r.Says }

// IDs returns the ids of some rules, each once. A nil rule has none.
func IDs(of ...*Rule) (ids []string) {
	seen := map[string]bool{}
	for _, r := range of {
		if r == nil {
			continue
		}
		for _, id := range r.IDs {
			if !seen[id] {
				seen[id], ids = true, append(ids, id)
			}
		}
	}
	return ids
}

// duty declares a rule that is not passive. The ids lack their "tck-id-".
func duty(says, ids string) *Rule {
	r := &Rule{Says: says, index: len(all)}
	for id := range strings.FieldsSeq(ids) {
		r.IDs = append(r.IDs, "tck-id-"+id)
	}
	r.ID = strings.Join(r.IDs, " ")
	all = append(all, r)
	return r
}

func rule(says, ids string) *Rule {
	r := duty(says, ids)
	r.passive = true
	return r
}

func advice(says, ids string) *Rule {
	r := rule(says, ids)
	r.advice = true
	return r
}

// The starts of the longest ids.
const (
	structure = "topic-structure-namespace-"
	edgeFlow  = "message-flow-edge-node-birth-publish-"
	devFlow   = "message-flow-device-birth-publish-"
	hostFlow  = "message-flow-phid-sparkplug-"
	hostTopic = "host-topic-phid-"
	behavior  = "operational-behavior-"
	hostApp   = behavior + "host-application-"
	servers   = behavior + "primary-application-state-with-multiple-servers-"
	publish   = behavior + "data-publish-"
	commands  = behavior + "data-commands-"
	template  = "payloads-template-"
)

// ids joins ids with spaces.
func ids(parts ...string) string { return strings.Join(parts, " ") }
