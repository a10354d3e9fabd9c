package profiles

import (
	"context"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/mqdrill/mqdrill/internal/specs/shell"
)

// Command is a line for the system's shell: a hook, or a client to start.
type Command struct {
	Text string
	Line int
}

// UnmarshalYAML implements [yaml.Unmarshaler]. Variables are left to the shell.
func (c *Command) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		return fmt.Errorf("line %d: a command is one piece of text; put it in quotes", node.Line)
	}
	*c = Command{node.Value, node.Line}
	return nil
}

// Run runs a hook to its end.
func (c Command) Run(ctx context.Context) error { return shell.Run(ctx, c.Text) }
