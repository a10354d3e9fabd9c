package profiles

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Setting is a key of a profile's features, fixtures or timing. A suite
// declares those that it reads, so that a profile can be checked and `probe` can write one.
type Setting struct {
	Section string
	Key     string
	Default string
	Help    string
	Secret  bool
	// Parse, if set, returns a value in its plain form, or what is wanted in its place.
	Parse func(string) (string, error)
}

// The sections of a profile that hold settings.
const (
	Features = "features"
	Fixtures = "fixtures"
	Timing   = "timing"
)

// Between narrows the range of a number.
func (s *Setting) Between(least, most float64) *Setting {
	s.Parse = func(v string) (string, error) {
		if n, err := strconv.ParseFloat(v, 64); err != nil || !(n >= least && n <= most) {
			return "", fmt.Errorf("a number from %g to %g", least, most)
		}
		return v, nil
	}
	return s
}

// Checked gives a fixture a syntax. check's error says what is wanted, and completes "KEY needs ...".
func (s *Setting) Checked(check func(string) error) *Setting {
	s.Parse = func(v string) (string, error) { return v, check(v) }
	return s
}

// Remedy tells a user whose profile lacks the setting what to do.
func (s *Setting) Remedy() string {
	return fmt.Sprintf("set %s.%s in a profile: %s", s.Section, s.Key, s.Help)
}

// ParseBool is the Parse of a setting that is true or false.
func ParseBool(v string) (string, error) {
	switch strings.ToLower(v) {
	case "true", "yes", "on":
		return "true", nil
	case "false", "no", "off":
		return "false", nil
	}
	return "", errors.New("true or false")
}

// ParseInterval is the Parse of a duration.
func ParseInterval(v string) (string, error) {
	if d, err := time.ParseDuration(strings.ReplaceAll(v, " ", "")); err == nil && d > 0 && d <= 24*time.Hour {
		return d.String(), nil
	}
	return "", errors.New("a duration with its unit, such as 2s, up to 24h")
}
