package specs

import (
	"strconv"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// Setting is a key of a profile that a suite reads.
type Setting = profiles.Setting

// Feature declares an optional feature, which a profile may claim or disclaim.
func Feature(key, help string) *Setting {
	return &Setting{Section: profiles.Features, Key: key, Help: help, Parse: profiles.ParseBool}
}

// Permission declares something harmful that specs do only if the profile sets it to true.
func Permission(key, help string) *Setting {
	return &Setting{Section: profiles.Fixtures, Key: key, Default: "false", Help: help, Parse: profiles.ParseBool}
}

// Fixture declares something on the target that specs may use.
func Fixture(key, byDefault, help string) *Setting {
	return &Setting{Section: profiles.Fixtures, Key: key, Default: byDefault, Help: help}
}

// Interval declares a duration of the target's.
func Interval(key string, byDefault time.Duration, help string) *Setting {
	return &Setting{Section: profiles.Timing, Key: key, Default: byDefault.String(), Help: help, Parse: profiles.ParseInterval}
}

// Number declares a count or a factor of the target's timing.
func Number(key string, byDefault float64, help string) *Setting {
	s := &Setting{Section: profiles.Timing, Key: key, Default: strconv.FormatFloat(byDefault, 'g', -1, 64), Help: help}
	return s.Between(0, 1e9)
}

// Values are settings by key, with their defaults.
type Values map[string]string

// Text returns a setting. It panics if the suite does not list it.
func (v Values) Text(s *Setting) string {
	text, listed := v[s.Key]
	if !listed {
		panic("specs: the suite does not list the setting " + s.Key)
	}
	return text
}

// Duration returns an [Interval].
func (v Values) Duration(s *Setting) time.Duration {
	d, _ := time.ParseDuration(v.Text(s)) // checked when the profile was read
	return d
}

// Number returns a [Number].
func (v Values) Number(s *Setting) float64 {
	n, _ := strconv.ParseFloat(v.Text(s), 64)
	return n
}

// On reports whether the profile claims a [Feature] or gives a [Permission].
func (v Values) On(s *Setting) bool { return v.Text(s) == "true" }
