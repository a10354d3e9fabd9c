// Package simulate is `mqdrill sim` and `mqdrill bench` as a library. It reads
// scenarios, runs their fleets, and puts what they measured in a report.
package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/internal/sim/fleet"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/runner/serve"
)

// FormatVersion is the latest format of a scenario.
const FormatVersion = 1

// Scenario is the file that `mqdrill sim` takes. docs/simulation.md describes it.
type Scenario struct {
	Format     int      `yaml:"format"`
	Name       Text     `yaml:"name"`
	Duration   Duration `yaml:"duration"`
	Drain      Duration `yaml:"drain"`
	Groups     []Group  `yaml:"groups"`
	Outages    []Outage `yaml:"outages"`
	Thresholds []Text   `yaml:"thresholds"`
	// Limits are those of the built-in gateways.
	Limits serve.Limits `yaml:"gateway_limits"`
}

// Group is a [fleet.Group] as users write it.
type Group struct {
	Name       Text           `yaml:"name"`
	Count      *Number        `yaml:"count"`
	Protocol   Text           `yaml:"protocol"`
	Link       Text           `yaml:"link"`
	ID         Text           `yaml:"id"`
	Username   Text           `yaml:"username"`
	Start      Duration       `yaml:"start"`
	Ramp       Duration       `yaml:"ramp"`
	KeepAlive  Duration       `yaml:"keep_alive"`
	Sleep      Duration       `yaml:"sleep"`
	Persistent bool           `yaml:"persistent"`
	Will       *Message       `yaml:"will"`
	Publish    []Publication  `yaml:"publish"`
	Subscribe  []Subscription `yaml:"subscribe"`
}

// Message is a [fleet.Message] as users write it.
type Message struct {
	Name    Text   `yaml:"name"`
	Topic   Text   `yaml:"topic"`
	Payload Text   `yaml:"payload"`
	Size    Number `yaml:"size"`
	QoS     Number `yaml:"qos"`
	Retain  bool   `yaml:"retain"`
	Stamp   *bool  `yaml:"stamp"`
}

// Publication is a [fleet.Publication] as users write it.
type Publication struct {
	Message   `yaml:",inline"`
	Every     Duration `yaml:"every"`
	OnConnect bool     `yaml:"on_connect"`
	Count     *Number  `yaml:"count"`
	Tags      *Number  `yaml:"tags"`
	To        Text     `yaml:"to"`
}

// Subscription is a [fleet.Subscription] as users write it.
type Subscription struct {
	Topic Text      `yaml:"topic"`
	QoS   Number    `yaml:"qos"`
	Reply []Message `yaml:"reply"`
}

// Outage is a [fleet.Outage] as users write it.
type Outage struct {
	At     Duration `yaml:"at"`
	For    Duration `yaml:"for"`
	Groups []Text   `yaml:"groups"`
	Silent bool     `yaml:"silent"`
}

// Text is a value in which ${NAME} is replaced from the environment.
type Text string

// UnmarshalYAML implements [yaml.Unmarshaler].
func (t *Text) UnmarshalYAML(node *yaml.Node) error {
	var v userfile.Value
	err := v.UnmarshalYAML(node)
	*t = Text(v.Text)
	return err
}

// Number is a whole number that is not negative. Like [Text], it may come from the environment.
type Number int

// UnmarshalYAML implements [yaml.Unmarshaler].
func (n *Number) UnmarshalYAML(node *yaml.Node) error {
	var text Text
	if err := text.UnmarshalYAML(node); err != nil {
		return err
	}
	value, err := strconv.ParseUint(strings.ReplaceAll(strings.TrimSpace(string(text)), "_", ""), 10, 31)
	if *n = Number(value); err != nil {
		return fmt.Errorf("line %d: want a whole number in plain digits, up to 2147483647", node.Line)
	}
	return nil
}

// Duration is a time with its unit. Like [Text], it may come from the environment.
type Duration time.Duration

var (
	days  = regexp.MustCompile(`^([\d.]+)d`)
	units = strings.NewReplacer(" ", "", "min", "m", "sec", "s")
)

// UnmarshalYAML implements [yaml.Unmarshaler].
func (d *Duration) UnmarshalYAML(node *yaml.Node) error {
	var text Text
	if err := text.UnmarshalYAML(node); err != nil {
		return err
	}
	rest, whole := units.Replace(string(text)), time.Duration(0)
	if m := days.FindStringSubmatch(rest); m != nil {
		if hours, err := time.ParseDuration(m[1] + "h"); err == nil && hours <= fleet.MaxDuration {
			whole, rest = 24*hours, cmp.Or(rest[len(m[0]):], "0")
		}
	}
	value, err := time.ParseDuration(rest)
	if err != nil || value < 0 || value > fleet.MaxDuration-whole {
		return fmt.Errorf("line %d: want a duration with its unit, such as 100ms, 30s, 15m, 2h or 7d, up to 366d", node.Line)
	}
	*d = Duration(whole + value)
	return nil
}

// Load reads a scenario's file.
func Load(path string) (*Scenario, error) {
	text, err := userfile.Read(path)
	if err != nil {
		return nil, err
	}
	s, err := Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	s.Name = cmp.Or(s.Name, Text(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))))
	return s, nil
}

// Parse reads a scenario's text.
func Parse(text string) (*Scenario, error) {
	s := new(Scenario)
	err := userfile.DecodeYAML(text, s)
	if err != nil { // a later format may have keys that this one does not
		var head struct{ Format int }
		_ = yaml.Unmarshal([]byte(text), &head)
		s.Format = head.Format
	}
	switch {
	case s.Format > FormatVersion:
		return nil, fmt.Errorf("this scenario has format %d and needs a newer mqdrill; this one reads up to format %d", s.Format, FormatVersion)
	case err != nil:
		return nil, err
	case s.Format < 1:
		return nil, errors.New("a scenario starts with the line `format: 1`")
	case s.Duration == 0:
		return nil, errors.New("it needs a duration, such as `duration: 10m`")
	case len(s.Groups) == 0:
		return nil, errors.New("it needs groups of devices")
	}
	return s, nil
}
