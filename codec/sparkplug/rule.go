package sparkplug

import "strings"

// Rule is one thing that the standard asks. Its chapters restate one another,
// so a rule has several ids, and an id that asks two things is in two rules.
type Rule struct {
	Says string
	IDs  []string
	// Passive is set if traffic alone shows the rule. Any other needs a situation, or a clock.
	Passive bool

	advice bool // a SHOULD, for which no packet is refused
	index  int
}

// maxRules bounds the number of rules.
const maxRules = 256

var rules []*Rule

// Rules returns every rule.
func Rules() []*Rule { return rules }

// IDs returns the ids of some rules, each once.
func IDs(of ...*Rule) (ids []string) {
	seen := map[string]bool{}
	for _, r := range of {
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
	r := &Rule{Says: says, index: len(rules)}
	for id := range strings.FieldsSeq(ids) {
		r.IDs = append(r.IDs, "tck-id-"+id)
	}
	rules = append(rules, r)
	return r
}

func rule(says, ids string) *Rule {
	r := duty(says, ids)
	r.Passive = true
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
