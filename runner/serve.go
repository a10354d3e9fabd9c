package runner

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"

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
			l, err := listen(netem.Sockets{Loop: loop}, targets, func(c *netem.Conn) { c.Impair(link.Link, r.Uint64()) },
				func(t *specs.Target, c *netem.Conn) netem.Handler { return servers[t.Suite.Reference].Accept(c) })
			if err != nil {
				return err
			}
			defer l.Close()
			fmt.Fprintln(cmd.OutOrStdout(), "listening on", boundURL(targets[0], l))
		}
		loop.Run(netem.Forever, nil)
		return nil
	}
	return cmd
}

// boundURL is a listener's URL with the port that it got.
func boundURL(t *specs.Target, l netem.Listener) string {
	u, _ := url.Parse(t.URL) // it was parsed before
	u.Host = l.Addr().String()
	return u.String()
}

// listen serves the suites of one URL. Where they have different servers, as the
// two AMQPs do, a connection goes to the one that its first bytes belong to.
func listen(network netem.Network, targets []*specs.Target, prepare func(*netem.Conn), accept func(*specs.Target, *netem.Conn) netem.Handler) (netem.Listener, error) {
	first := targets[0]
	e := first.Endpoint
	e.Subprotocols = nil
	for _, t := range slices.Backward(targets) { // the newest version is preferred
		e.Subprotocols = append(e.Subprotocols, t.Endpoint.Subprotocols...)
	}
	if !slices.ContainsFunc(targets, func(t *specs.Target) bool { return t.Suite.Reference != first.Suite.Reference }) {
		return network.Listen(e, first.Scheme.Format, func(c *netem.Conn) {
			prepare(c)
			c.Handle(accept(first, c))
		})
	}
	return network.Listen(e, nil, func(c *netem.Conn) {
		c.Handle(&sniffer{decide: func(opening []byte) {
			t := slices.MaxFunc(targets, func(a, b *specs.Target) int {
				return int(a.Scheme.Format.Recognise(codec.Client, opening)) - int(b.Scheme.Format.Recognise(codec.Client, opening))
			})
			prepare(c)
			c.Adopt(t.Scheme.Format, accept(t, c), opening)
		}})
	})
}

// sniffer gathers enough of a connection's first bytes to tell protocols apart.
type sniffer struct {
	opening []byte
	decide  func([]byte)
}

func (s *sniffer) Receive(data []byte) {
	const enough = 8
	if s.opening = append(s.opening, data...); len(s.opening) >= enough {
		s.decide(s.opening)
	}
}

func (*sniffer) Closed(error) {}
