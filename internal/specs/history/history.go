// Package history holds histories as data: short lists of legal steps by a few clients, which can be
// drawn at random, varied, shrunk, saved and played again. It knows no protocol.
//
// Any list of a protocol's steps is a history. A step that its client cannot take at that
// point, such as a publication with no connection, is passed over when it is played.
package history

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// History is steps in their order.
type History []Step

// Step is one thing that a client does. It is written "ann publishes topic=a/b qos=1 retain".
type Step struct {
	Client, Verb string
	Options      []Option
}

// Option is a detail of a step. One that is only there or not has no value.
type Option struct{ Key, Value string }

// The words that every protocol's histories have.
const (
	// Waits lets Seconds pass, for a timer to run out.
	Waits   = "waits"
	Seconds = "seconds"
	// Meanwhile lets the next step start before this one has been answered and has had its effects.
	Meanwhile = "meanwhile"
)

// Add appends a step. Each option is "key" or "key=value". One string may hold several, or none.
func (h *History) Add(client, verb string, options ...string) {
	step := Step{Client: client, Verb: verb}
	for _, text := range options {
		for word := range strings.FieldsSeq(text) {
			key, value, _ := strings.Cut(word, "=")
			step.Options = append(step.Options, Option{key, value})
		}
	}
	*h = append(*h, step)
}

// Lines returns each step as it is written.
func (h History) Lines() []string {
	lines := make([]string, len(h))
	for i, step := range h {
		lines[i] = step.String()
	}
	return lines
}

// Clients returns the clients' names, in the order of their first steps.
func (h History) Clients() (names []string) {
	for _, step := range h {
		if !slices.Contains(names, step.Client) {
			names = append(names, step.Client)
		}
	}
	return names
}

// Waiting returns how long the history's steps wait for timers.
func (h History) Waiting() (total time.Duration) {
	for _, step := range h {
		if step.Verb == Waits {
			total += time.Duration(step.Int(Seconds, 0)) * time.Second
		}
	}
	return total
}

func (s Step) String() string {
	text := s.Client + " " + s.Verb
	for _, o := range s.Options {
		text += " " + o.Key
		if o.Value != "" {
			text += "=" + o.Value
		}
	}
	return text
}

// Has reports whether the step has an option.
func (s Step) Has(key string) bool {
	return slices.ContainsFunc(s.Options, func(o Option) bool { return o.Key == key })
}

// Text returns an option's value, or "".
func (s Step) Text(key string) string {
	for _, o := range s.Options {
		if o.Key == key {
			return o.Value
		}
	}
	return ""
}

// Int returns a numeric option's value, or absent if the step lacks it.
func (s Step) Int(key string, absent int) int {
	text := s.Text(key)
	if text == "" {
		return absent
	}
	n, _ := strconv.Atoi(text) // the vocabulary has checked it
	return n
}

// Vocabulary holds a protocol's verbs, and the options of each.
type Vocabulary map[string]map[string]Value

// Value checks an option's value. Its error says what is wanted, and completes "KEY needs ...".
type Value func(text string) error

// Flag is an option with no value.
func Flag(text string) error {
	if text != "" {
		return errors.New("no value")
	}
	return nil
}

// Between is a whole number in a range.
func Between(least, most int) Value {
	return func(text string) error {
		if n, err := strconv.Atoi(text); err != nil || n < least || n > most {
			return fmt.Errorf("a number from %d to %d", least, most)
		}
		return nil
	}
}

// OneOf is any of a few words.
func OneOf(words ...string) Value {
	return func(text string) error {
		if !slices.Contains(words, text) {
			return errors.New("one of " + strings.Join(words, ", "))
		}
		return nil
	}
}

// The limits of a history that is read.
const (
	mostSteps   = 10_000
	mostClients = 64
	longestWait = 60
)

// A client's name is also its label, from which a session makes its identifiers.
var clientName = regexp.MustCompile(`^[a-z][a-z0-9]{0,7}$`)

// Parse reads a history, one step a line.
func (v Vocabulary) Parse(lines []string) (h History, err error) {
	if len(lines) == 0 || len(lines) > mostSteps {
		return nil, fmt.Errorf("a history has from 1 to %d steps", mostSteps)
	}
	for i, line := range lines {
		words := strings.Fields(line)
		if len(words) < 2 {
			return nil, fmt.Errorf("step %d: want a client, a verb and any options", i+1)
		}
		h.Add(words[0], words[1], words[2:]...)
		if err := v.check(h[i]); err != nil {
			return nil, fmt.Errorf("step %d: %w", i+1, err)
		}
	}
	if len(h.Clients()) > mostClients {
		return nil, fmt.Errorf("a history has at most %d clients", mostClients)
	}
	return h, nil
}

func (v Vocabulary) check(step Step) error {
	options, known := v[step.Verb]
	if step.Verb == Waits {
		options, known = map[string]Value{Seconds: Between(0, longestWait)}, true
	}
	switch {
	case !clientName.MatchString(step.Client):
		return fmt.Errorf("%q is no client's name, which has up to 8 small letters and digits", step.Client)
	case !known:
		return fmt.Errorf("there is no verb %q; the verbs are %s and %s", step.Verb, keys(v), Waits)
	}
	for _, o := range step.Options {
		value := options[o.Key]
		if o.Key == Meanwhile {
			value = Flag
		}
		if value == nil {
			return fmt.Errorf("%s has no option %q; it has %s", step.Verb, o.Key, keys(options))
		}
		if want := value(o.Value); want != nil {
			return fmt.Errorf("%s needs %w", o.Key, want)
		}
	}
	return nil
}

func keys[V any](m map[string]V) string {
	if len(m) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(maps.Keys(m)), ", ")
}

// Explorer is what a search through many histories learns from each, and decides for it.
type Explorer struct {
	// Fleeting is for a play against the reference of which only the verdict counts. It has no trace and no clean-up.
	Fleeting bool
	// Reached is told of each state that the checker comes to.
	Reached func(state uint64)
	// Patient reports whether to wait on for what is due under a requirement. It is asked after a moment, and again once that
	// is overdue. If not, the history fails at once, which the explorer must not take for proof.
	Patient func(requirement string, overdue bool) bool
}
