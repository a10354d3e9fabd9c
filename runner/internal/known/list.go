// Package known reads, applies and updates lists of known failures.
package known

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/glob"
	"github.com/mqdrill/mqdrill/specs"
)

// maxPatterns is the most ids and globs that a list may have.
const maxPatterns = 10_000

const syntax = "[flaky] GLOB [[REQUIREMENT] IMPACT] # reason"

// What a line may name in place of an impact.
const (
	anyImpact    = "any"
	inconclusive = string(reports.Inconclusive)
)

// List is the failures that a user accepts, and the record of what was judged when they were written down.
type List struct {
	lines   []*line
	records []record
	crlf    bool
	// absent are suites that the command could not have run.
	absent []*specs.Suite
}

// line is a line of the file. One without places is blank or a comment.
type line struct {
	number int
	text   string
	flaky  bool
	// places are the specs or requirements in which it accepts something.
	places       []*pattern
	requirements []*pattern
	// impact is "" in a line that accepts whatever its places break.
	impact  string
	comment string
}

type pattern struct {
	text  string
	match glob.Pattern
}

func patterns(texts []string) []*pattern {
	all := make([]*pattern, len(texts))
	for i, text := range texts {
		all[i] = &pattern{text, glob.ID(text)}
	}
	return all
}

// Load reads a list. With no path it returns an empty one.
func Load(path string) (*List, error) {
	l := new(List)
	if path == "" {
		return l, nil
	}
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	l.crlf = strings.Contains(text, "\r\n")
	var number, count int
	for text := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		text = strings.TrimSuffix(text, "\n")
		if taken, err := l.readRecord(text); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, number, err)
		} else if taken {
			continue
		}
		k, ok := parseLine(text)
		if !ok {
			return nil, fmt.Errorf("%s: line %d: want `%s`, unquoted, where IMPACT is one of %v, %s or %s",
				path, number, syntax, reports.Impacts, anyImpact, inconclusive)
		}
		count += max(len(k.places), len(k.requirements))
		if count > maxPatterns {
			return nil, fmt.Errorf("%s lists more than %d failures", path, maxPatterns)
		}
		k.number, l.lines = number, append(l.lines, k)
	}
	return l, nil
}

// LeaveOut has a suite count as one that --only left out.
func (l *List) LeaveOut(suite *specs.Suite) { l.absent = append(l.absent, suite) }

var (
	ids   = regexp.MustCompile(`^[\w./*?+:-]+(,[\w./*?+:-]+)*$`)
	comma = regexp.MustCompile(`\s*,\s*`)
)

func parseLine(text string) (k *line, ok bool) {
	entry, comment, _ := strings.Cut(text, "#")
	k = &line{text: text, comment: strings.TrimSpace(comment)}
	words := strings.Fields(comma.ReplaceAllString(entry, ","))
	if len(words) > 1 && strings.EqualFold(strings.Trim(words[0], "[]"), "flaky") {
		k.flaky, words = true, words[1:]
	}
	if len(words) == 0 {
		return k, true
	}
	if len(words) > 3 || slices.ContainsFunc(words, func(w string) bool { return !ids.MatchString(w) }) {
		return nil, false
	}
	k.places = patterns(strings.Split(words[0], ","))
	if len(words) == 3 {
		k.requirements = patterns(strings.Split(words[1], ","))
	}
	if len(words) == 1 {
		return k, true
	}
	k.impact = strings.ToLower(words[len(words)-1])
	return k, k.impact == anyImpact || k.impact == inconclusive || slices.Contains(reports.Impacts, reports.Impact(k.impact))
}

func (k *line) reason() string { return cmp.Or(k.comment, "listed as known") }

// entry words what the line accepts in some of its places, without the reason.
func (k *line) entry(places ...*pattern) string {
	join := func(all []*pattern) string {
		texts := make([]string, len(all))
		for i, p := range all {
			texts[i] = p.text
		}
		return strings.Join(texts, ",")
	}
	return strings.Join(strings.Fields(join(places)+" "+join(k.requirements)+" "+k.impact), " ")
}

// String is the line as it was read, or else as it is to be written.
func (k *line) String() string {
	if k.text != "" || len(k.places) == 0 {
		return k.text
	}
	text := k.entry(k.places...)
	if k.flaky {
		text = "flaky " + text
	}
	if k.comment != "" {
		text += " # " + k.comment
	}
	return text
}
