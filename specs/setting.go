package specs

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// Setting is a key of a profile that a suite reads.
type Setting = profiles.Setting

// Feature declares an optional feature, which a profile may claim or disclaim.
func Feature(key, help string) *Setting {
	return &Setting{Section: profiles.Features, Key: key, Help: help, Parse: parseBool}
}

// Permission declares something harmful that specs do only if the profile sets it to true.
func Permission(key, help string) *Setting {
	return &Setting{Section: profiles.Fixtures, Key: key, Default: "false", Help: help, Parse: parseBool}
}

// Fixture declares something on the target that specs may use.
func Fixture(key, byDefault, help string) *Setting {
	return &Setting{Section: profiles.Fixtures, Key: key, Default: byDefault, Help: help}
}

// SecretFixture declares a fixture that no output may hold.
func SecretFixture(key, help string) *Setting {
	return &Setting{Section: profiles.Fixtures, Key: key, Help: help, Secret: true}
}

// Interval declares a duration of the target's.
func Interval(key string, byDefault time.Duration, help string) *Setting {
	return &Setting{Section: profiles.Timing, Key: key, Default: byDefault.String(), Help: help, Parse: func(v string) (string, error) {
		if d, err := time.ParseDuration(strings.ReplaceAll(v, " ", "")); err == nil && d > 0 && d <= 24*time.Hour {
			return d.String(), nil
		}
		return "", errors.New("a duration with its unit, such as 2s, up to 24h")
	}}
}

// Number declares a count or a factor of the target's timing.
func Number(key string, byDefault float64, help string) *Setting {
	s := &Setting{Section: profiles.Timing, Key: key, Default: strconv.FormatFloat(byDefault, 'g', -1, 64), Help: help}
	return s.Between(0, 1e9)
}

func parseBool(v string) (string, error) {
	switch strings.ToLower(v) {
	case "true", "yes", "on":
		return "true", nil
	case "false", "no", "off":
		return "false", nil
	}
	return "", errors.New("true or false")
}

// The settings of every suite.
var (
	Patience   = Interval("patience", 35*time.Second, "how long a duty with no deadline may take")
	Quiet      = Interval("quiet", time.Second, "how long a spec listens to show that nothing comes")
	Tolerance  = Interval("tolerance", 100*time.Millisecond, "the error allowed in a measured time, besides the round trip")
	Settle     = Interval("settle", 0, "how long a change on one node of a cluster may take to reach the others")
	DeviceWait = Interval("device_wait", 2*time.Minute, "how long a device may take to act by itself; 10s by default for a command")
	// DeviceStart is for estimates alone.
	DeviceStart = Interval("device_start", 5*time.Second, "how long a device takes from the start of its reset until it connects, for --plan")
)

// KeepAliveGrace is for the suites whose servers supervise a client's keep-alive.
var KeepAliveGrace = Interval("keep_alive_grace", 10*time.Second, "how late a server may drop a client that has outstayed its keep-alive")

// Fixtures that several protocols share. A suite lists those that it uses among its settings.
var (
	TopicPrefix    = Fixture("topic_prefix", "mqdrill", "a topic under which we may publish and subscribe")
	DeniedTopic    = Fixture("denied_topic", "", "a topic that our user may neither publish nor subscribe to")
	SecondUsername = Fixture("second_username", "", "another user who may log in")
	SecondPassword = SecretFixture("second_password", "that user's password")
)

// AllSettings returns the suite's settings, with those of every suite.
func (s *Suite) AllSettings() []*Setting {
	return slices.Concat([]*Setting{Patience, Quiet, Tolerance, Settle, DeviceWait, DeviceStart, Heavy}, s.Settings)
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
