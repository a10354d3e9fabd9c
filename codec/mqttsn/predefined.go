package mqttsn

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// PredefinedKey is the setting that holds the predefined topics.
const PredefinedKey = "predefined_topics"

// Topic is a predefined topic (6.7).
type Topic struct {
	ID   uint16
	Name string
}

// ParsePredefined reads a list such as "1=plant/alarm, 2=plant/time". Its error says what is wanted.
func ParsePredefined(list string) ([]Topic, error) {
	var topics []Topic
	for entry := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		number, name, _ := strings.Cut(entry, "=")
		id, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
		t := Topic{uint16(id), strings.TrimSpace(name)}
		if err != nil || ReservedID(t.ID) || t.Name == "" || HasWildcard(t.Name) || !utf8.ValidString(t.Name) ||
			slices.ContainsFunc(topics, func(other Topic) bool { return other.ID == t.ID }) {
			return nil, errors.New("a list such as 1=plant/alarm, 2=plant/time, with distinct ids from 1 to 65534 and no wildcards")
		}
		topics = append(topics, t)
	}
	return topics, nil
}

// ReservedID reports whether a topic id is one of the two that are not to be used (5.3.11).
func ReservedID(id uint16) bool { return id == 0 || id == 0xffff }

// HasWildcard reports whether a topic name is a filter.
func HasWildcard(name string) bool { return strings.ContainsAny(name, "+#") }
