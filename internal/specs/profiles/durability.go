package profiles

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
)

// Durability is a profile's durability section: what a deployment promises while it is disrupted, and how to try that.
type Durability struct {
	// Survives claims that no acknowledged message is lost or changed over these disruptions.
	// Ordered and ExactlyOnce add to that claim.
	Survives    []shell.Disruption `yaml:"survives"`
	Ordered     bool               `yaml:"ordered"`
	ExactlyOnce bool               `yaml:"exactly_once"`

	Transient      bool                      `yaml:"transient"`
	QueueArguments map[string]userfile.Value `yaml:"queue_arguments"`
	// Backlog is the most messages that we leave waiting in one queue.
	Backlog int `yaml:"backlog"`
	// Outage is the longest that a disruption goes on once the clients have noticed it.
	Outage time.Duration `yaml:"outage"`
}

func (d *Durability) check() error {
	const mostBacklog, longestName = 1_000_000, 255
	for _, kind := range d.Survives {
		if !slices.Contains(shell.Disruptions, kind) {
			return fmt.Errorf("survives cannot list %q; the disruptions are %v", kind, shell.Disruptions)
		}
	}
	for name := range d.QueueArguments {
		if name == "" || len(name) > longestName {
			return fmt.Errorf("the name of a queue argument has from 1 to %d bytes", longestName)
		}
	}
	switch {
	case len(d.Survives) == 0 && (d.Ordered || d.ExactlyOnce):
		return errors.New("ordered and exactly_once are claimed over the disruptions that survives lists, and it lists none")
	case d.Backlog < 0 || d.Backlog > mostBacklog:
		return fmt.Errorf("backlog is a number of messages, up to %d", mostBacklog)
	case d.Outage < 0 || d.Outage > time.Hour:
		return errors.New("outage is a duration, up to 1h")
	}
	return nil
}
