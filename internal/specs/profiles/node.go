package profiles

import (
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
)

// Node is one server of a cluster.
type Node struct {
	URL userfile.Value `yaml:"url"`
	// Start runs the node in the foreground. We can then stop, kill and pause it without hooks.
	Start Command `yaml:"start"`
	Hooks struct {
		Start   Command `yaml:"start"`
		Stop    Command `yaml:"stop"`
		Kill    Command `yaml:"kill"`
		Pause   Command `yaml:"pause"`
		Resume  Command `yaml:"resume"`
		Isolate Command `yaml:"isolate"`
		Heal    Command `yaml:"heal"`
	} `yaml:"hooks"`

	// Server controls the node, and Port is what {port} stands for in its URL and its commands.
	Server *shell.Server `yaml:"-"`
	Port   int           `yaml:"-"`
}

const mostNodes = 16

func (n Node) commands() []Command {
	h := n.Hooks
	return []Command{n.Start, h.Start, h.Stop, h.Kill, h.Pause, h.Resume, h.Isolate, h.Heal}
}

func (p *Profile) checkNodes() error {
	switch {
	case len(p.Nodes) > 0 && (p.Target.Text != "" || len(p.Targets) > 0):
		return errors.New("nodes take the place of target and targets; give one or the other")
	case len(p.Nodes) > mostNodes:
		return fmt.Errorf("a cluster may have up to %d nodes", mostNodes)
	}
	for i, n := range p.Nodes {
		if err := n.check(); err != nil {
			return fmt.Errorf("node %d: %w", i+1, err)
		}
	}
	return nil
}

// check refuses a hook that would never run, and one whose work we could not undo.
func (n Node) check() error {
	h := n.Hooks
	switch {
	case n.URL.Text == "":
		return errors.New("it needs a url")
	case n.Start.Text != "" && h.Start.Text+h.Stop.Text+h.Kill.Text+h.Pause.Text+h.Resume.Text != "":
		return errors.New("we stop, kill and pause a node that has a start of its own, so its only hooks are isolate and heal")
	case h.Stop.Text+h.Kill.Text != "" && h.Start.Text == "":
		return errors.New("the hooks stop and kill need the hook start")
	case h.Pause.Text != "" && h.Resume.Text == "":
		return errors.New("the hook pause needs the hook resume")
	case h.Isolate.Text != "" && h.Heal.Text == "":
		return errors.New("the hook isolate needs the hook heal")
	}
	return nil
}
