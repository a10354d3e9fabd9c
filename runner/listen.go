package runner

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/shell"
	"github.com/mqdrill/mqdrill/specs"
)

// adaptedClient holds the flags by which explore and replay reach a client.
type adaptedClient struct{ listen, adapter string }

func adapterFlags(cmd *cobra.Command) *adaptedClient {
	c := new(adaptedClient)
	cmd.Flags().StringVar(&c.listen, "listen", "", "play the server at this `URL`, for the client of --adapter")
	cmd.Flags().StringVar(&c.adapter, "adapter", "", "with --listen, drive the client through `CMD`, which reports what its application saw")
	return c
}

// urls returns the command's own URLs or, in their place, the one to listen on.
func (c *adaptedClient) urls(cmd *cobra.Command, own []string) ([]string, error) {
	switch {
	case (c.listen == "") != (c.adapter == ""):
		return nil, errors.New("--listen and --adapter go together, as a history of a client is told by what its application saw")
	case c.listen == "":
		return own, nil
	case len(own) > 0:
		return nil, errors.New("give a URL or --listen, not both")
	case cmd.Flags().Changed("start"):
		return nil, errors.New("--start is for a server, and does not go with --listen")
	}
	return []string{c.listen}, nil
}

// side returns the side that the target plays.
func (c *adaptedClient) side() codec.Side {
	if c.listen != "" {
		return codec.Client
	}
	return codec.Server
}

// adapt makes the targets of --listen clients. Without it, they stay as they are.
func (c *adaptedClient) adapt(cmd *cobra.Command, targets []*specs.Target) ([]*specs.Target, error) {
	if c.listen == "" {
		return targets, nil
	}
	// A history is not played again on a clean link, and datagrams that are repeated or overtaken may rightly come to an application twice.
	if cmd.Flags().Changed("net") && targets[0].Datagram() {
		return nil, errors.New("--net does not go with the histories of a client over UDP")
	}
	return behindAdapter(targets, c.adapter)
}

// behindAdapter returns those of one URL's targets whose suites take an adapter, as clients behind it.
func behindAdapter(targets []*specs.Target, adapter string) ([]*specs.Target, error) {
	standard := targets[0].Suite.Standard
	targets = slices.DeleteFunc(targets, func(t *specs.Target) bool { return t.Suite.ClientHistories == nil })
	if len(targets) == 0 {
		return nil, fmt.Errorf("the specs of %s have no commands for an adapter; use --exec", standard)
	}
	for _, t := range targets {
		t.Side, t.Adapter = codec.Client, adapter
		t.Secrets = slices.Concat(t.Secrets, shell.Secrets(adapter))
	}
	return targets, nil
}

// addTarget names a server, or a client behind an adapter.
func (c *commandLine) addTarget(t *specs.Target) {
	if t.Adapter != "" {
		c.add("--listen")
	}
	c.addURL(t)
	c.addCommand("--adapter", t.Adapter)
}
