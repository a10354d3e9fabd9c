package gateways

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/sim/gateway"
)

// Placeholders may stand in mountpoints and rules, each as ${name}. All but
// username are the client identifier, under the name that some protocol has for it.
var Placeholders = []string{"clientid", "username", "endpoint_name", "phone"}

var placeholder = regexp.MustCompile(`\$\{[^}]*\}?`)

// checkTemplate returns the template with a plain word for each placeholder.
func checkTemplate(template string) (string, error) {
	for level := range strings.SplitSeq(template, "/") {
		found := placeholder.FindAllString(level, 2)
		if len(found) > 1 { // "a"+"bc" would be the same as "ab"+"c"
			return "", errors.New("has two placeholders in one level")
		}
		if len(found) == 1 && !slices.ContainsFunc(Placeholders, func(name string) bool { return found[0] == "${"+name+"}" }) {
			return "", fmt.Errorf("has an unknown placeholder; the known ones are ${%s}", strings.Join(Placeholders, "}, ${"))
		}
	}
	return placeholder.ReplaceAllString(template, "x"), nil
}

// fill puts a client's names into a template. If one of them could mean more than
// one plain level, it returns the levels before that one, and false.
func fill(template string, login sim.Login) (string, bool) {
	if !strings.Contains(template, "${") {
		return template, true
	}
	var filled strings.Builder
	for level := range strings.SplitAfterSeq(template, "/") {
		if name := placeholder.FindString(level); name != "" {
			value := login.ClientID
			if name == "${username}" {
				value = login.Username
			}
			if wire.V5.CheckTopic(value) != nil || strings.Contains(value, "/") || value[0] == '$' {
				return filled.String(), false
			}
			level = strings.Replace(level, name, value, 1)
		}
		filled.WriteString(level)
	}
	return filled.String(), true
}

// Mount returns a client's mountpoint, and whether its names can stand in one.
func Mount(mountpoint string, login sim.Login) (string, bool) { return fill(mountpoint, login) }

// CheckMountpoint says what is wrong with a mountpoint.
func CheckMountpoint(mountpoint string) error {
	sample, err := checkTemplate(mountpoint)
	switch {
	case mountpoint == "" || err != nil:
	case !strings.HasSuffix(sample, "/"):
		err = errors.New("must end with /")
	case sample[0] == '$':
		err = errors.New("cannot start with $; a placeholder is written ${clientid}")
	case wire.V5.CheckTopic(sample) != nil:
		err = errors.New("must be the start of a topic, with no + or #")
	}
	if err != nil {
		return fmt.Errorf("the mountpoint %q %w", mountpoint, err)
	}
	return nil
}

// Action is a set of the things that clients do with topics.
type Action uint8

// The actions. To be sent a message counts as subscribing to its topic.
const (
	Publish Action = 1 << iota
	Subscribe
)

// Rule allows or denies actions on topics, as the hub names them: with their mountpoints.
type Rule struct {
	Allow   bool
	Actions Action
	// Topics are filters, and may hold [Placeholders]. A subscription's filter must lie wholly within one.
	Topics []string
	// Clients, if set, picks the clients that the rule is for. It is asked at each login.
	Clients func(gateway.Attempt) bool
}

// check says what is wrong with a rule.
func (r Rule) check() error {
	if r.Actions == 0 || len(r.Topics) == 0 {
		return errors.New("it needs an action and a topic")
	}
	for _, topic := range r.Topics {
		sample, err := checkTemplate(topic)
		if err == nil && (wire.V5.CheckFilter(sample) != nil || strings.HasPrefix(sample, "$share/")) {
			err = errors.New("is no topic filter: + and # are whole levels, # comes last, and $share is left out")
		}
		if err != nil {
			return fmt.Errorf("%q %w", topic, err)
		}
	}
	return nil
}

// grant is one topic of a rule, for one client.
type grant struct {
	allow   bool
	actions Action
	filter  string
}

func (s *Server) grantsOf(a gateway.Attempt) (grants []grant) {
	for _, r := range s.options.Rules {
		if r.Clients != nil && !r.Clients(a) {
			continue
		}
		for _, topic := range r.Topics {
			// A name that is not one plain level is allowed nothing, and denied all that it could stand for.
			if filter, plain := fill(topic, a.Login); plain {
				grants = append(grants, grant{r.Allow, r.Actions, filter})
			} else if !r.Allow {
				grants = append(grants, grant{false, r.Actions, filter + "#"})
			}
		}
	}
	return grants
}

// allows judges a topic or, for a subscription, a filter.
func (c *Client) allows(access mqtt.Access, topic string) bool {
	action, event := Subscribe, strings.HasPrefix(topic, EventRoot) && (len(topic) == len(EventRoot) || topic[len(EventRoot)] == '/')
	if access == mqtt.Publishing {
		if action = Publish; event {
			return false
		}
	}
	for i := range c.grants {
		// A denial of "#" is meant for topics that start with $ too.
		if g := &c.grants[i]; g.actions&action != 0 && wire.Covers(g.filter, topic) && (!g.allow || topic[0] != '$' || g.filter[0] == '$') {
			return g.allow
		}
	}
	// Events tell of every client and topic, so where there are rules, one of them has to allow it.
	return !event || len(c.Gateway.server.options.Rules) == 0
}
