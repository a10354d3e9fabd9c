package runner

import (
	"fmt"
	"math/rand/v2"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
	"github.com/mqdrill/mqdrill/specs"
)

func init() { register(serveCommand) }

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve URL...",
		Short: "Run the reference servers",
		Long: `Run the reference servers until interrupted. Their state is in memory.

Port 0 picks a free port. With credentials in the URL or the profile, only they are let in.`,
		Example: `  mqdrill serve mqtt://127.0.0.1:1883 coap://127.0.0.1:5683
  mqdrill serve mqtt://127.0.0.1:1883 --defect NAME`,
		Args: arguments(1, -1),
	}
	defects := cmd.Flags().StringArray("defect", nil, "break one rule, or take a legal variant, by `NAME`")
	loadProfile, link, seed := profileFlag(cmd), netFlag(cmd), seedFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		profile, err := loadProfile()
		if err != nil {
			return err
		}
		var listeners [][]*specs.Target
		var suites []*specs.Suite
		for _, raw := range args {
			targets, err := specs.ParseURL(raw, profile)
			if err != nil {
				return err
			}
			listeners = append(listeners, targets)
			for _, t := range targets {
				suites = append(suites, t.Suite)
			}
		}
		if err := checkQuirks(*defects, suites, codec.Server); err != nil {
			return err
		}
		loop := netem.NewReal(cmd.Context())
		defer loop.Close()
		r := rand.New(rand.NewPCG(*seed, 0))
		servers := map[*sim.Reference]sim.Server{}
		for _, targets := range listeners {
			for _, t := range targets {
				if reference := t.Suite.Reference; servers[reference] == nil {
					env := t.Env(loop, r)
					env.Quirks = *defects
					servers[reference] = reference.NewServer(env)
				}
			}
			l, err := specs.Listen(netem.Sockets{Loop: loop}, targets, func(c *netem.Conn, fits []*specs.Target) netem.Handler {
				c.Impair(link.Link, r.Uint64())
				return servers[fits[0].Suite.Reference].Accept(c)
			})
			if err != nil {
				return err
			}
			defer l.Close()
			fmt.Fprintln(cmd.OutOrStdout(), "listening on", targets[0].BoundURL(l))
		}
		loop.Run(netem.Forever, nil)
		return nil
	}
	return cmd
}
