package runner

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/serving"
	"github.com/mqdrill/mqdrill/runner/serve"
	"github.com/mqdrill/mqdrill/sim/gateway"
	"github.com/mqdrill/mqdrill/specs"
)

// The environment variables of the API. A token is never a flag, which other users could see.
const (
	apiVariable   = "MQDRILL_API"
	tokenVariable = "MQDRILL_API_TOKEN"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve {URL... | -c FILE}",
		Short: "Run the reference servers, alone or as one gateway",
		Long: `Run the reference servers until interrupted. Their state is in memory.

Each protocol has a whole server of its own. With --gateway or a configuration file,
messages cross between the protocols through MQTT's topics.

Port 0 picks a free port. With credentials in the URL or the profile, only they are let in.
The API's token is $` + tokenVariable + `; without it, one is made up and printed.`,
		Example: `  mqdrill serve mqtt://127.0.0.1:1883 --defect NAME
  mqdrill serve --gateway mqtt://127.0.0.1:1883 coap://127.0.0.1:5683 --api 18083
  mqdrill serve -c gateway.yaml`,
	}
	flags := cmd.Flags()
	defects := flags.StringArray("defect", nil, "break one rule, or take a legal variant, by `NAME`")
	crossing := flags.Bool("gateway", false, "let messages cross between the protocols")
	path := flags.StringP("config", "c", "", "YAML `FILE`: gateways, their listeners and authenticators, rules, the API")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml")
	api := flags.String("api", "", "serve the HTTP API on this loopback `[HOST:]PORT`")
	loadProfile, link, seed := profileFlag(cmd), netFlag(cmd), seedFlag(cmd)
	budget := memoryFlag(cmd, serverMemory, "the most to hold, over all clients, sessions and queues")

	cmd.RunE = func(cmd *cobra.Command, urls []string) error {
		profile, err := loadProfile()
		if err != nil {
			return err
		}
		config, err := serveConfig(urls, *path, profile, *crossing)
		if err != nil {
			return err
		}
		if err := checkQuirks(*defects, servedSuites(config), codec.Server); err != nil {
			return err
		}
		for i := range config.Gateways {
			config.Gateways[i].Faults.Net = cmp.Or(serve.Text(link.Spec), config.Gateways[i].Faults.Net)
		}
		config.API.Listen = cmp.Or(serve.Text(*api), config.API.Listen)

		loop := netem.NewReal(cmd.Context())
		defer loop.Close()
		var service *serve.Service
		var warned time.Duration // when it may next say so if it has ended nobody
		loop.Guard(*budget, func(shortage memory.Shortage) {
			if ended := service.Relieve(shortage); ended > 0 || loop.Now() >= warned {
				warned = loop.Now() + time.Minute
				fmt.Fprintf(cmd.ErrOrStderr(), "the memory budget of %d MiB is spent: ended %s that held the most, and nothing more is stored until there is room; --memory raises it\n",
					*budget>>20, words.Count(ended, "client"))
			}
		})
		service, err = serve.Start(loop, netem.Sockets{Loop: loop}, config, serve.Options{Seed: *seed, Defects: *defects, Profile: profile})
		if err != nil && *path != "" {
			return fmt.Errorf("%s: %w", *path, err)
		} else if err != nil {
			return err
		}
		defer service.Close()
		lines := listeningLines(service, len(urls))
		if config.API.Listen != "" {
			given := cmp.Or(string(config.API.Token), os.Getenv(tokenVariable))
			token := cmp.Or(given, rand.Text())
			url, stop, err := service.ListenAPI(string(config.API.Listen), token)
			if err != nil {
				return err
			}
			defer stop()
			if lines = append(lines, "API on "+url); given == "" {
				lines = append(lines, "API token "+token)
			}
		}
		for _, line := range lines {
			fmt.Fprintln(cmd.OutOrStdout(), line)
		}
		if *path == "" && !*crossing && len(config.Gateways) > 1 {
			fmt.Fprintln(cmd.ErrOrStderr(), "each protocol has a server of its own; with --gateway, messages cross between them")
		}
		for i, rule := range config.Rules {
			named := func(g gateway.Gateway) bool { return g.Name() == string(rule.For.Gateway) }
			if rule.For != nil && rule.For.Gateway != "" && !strings.Contains(string(rule.For.Gateway), "*") && !slices.ContainsFunc(service.Gateways(), named) {
				fmt.Fprintf(cmd.ErrOrStderr(), "rule %d is for the gateway %q, and there is none of that name\n", i+1, rule.For.Gateway)
			}
		}
		loop.Run(netem.Forever, nil)
		return nil
	}
	return cmd
}

func serveConfig(urls []string, path string, profile *profiles.Profile, crossing bool) (*serve.Config, error) {
	switch {
	case (len(urls) == 0) == (path == ""):
		return nil, errors.New("usage: mqdrill serve URL..., or mqdrill serve -c FILE")
	case path != "":
		return serve.Load(path)
	}
	return serving.FromURLs(urls, profile, crossing)
}

// servedSuites passes over a bad URL, which starting the configuration will report.
func servedSuites(config *serve.Config) (suites []*specs.Suite) {
	for _, g := range config.Gateways {
		for _, l := range g.Listeners {
			targets, _ := protocols.ParseURL(string(l.URL), new(profiles.Profile))
			for _, t := range targets {
				suites = append(suites, t.Suite)
			}
		}
	}
	return suites
}

// listeningLines are in the order of the command line's URLs, or else of the file.
func listeningLines(service *serve.Service, urls int) []string {
	lines := make([]string, urls)
	for _, g := range service.Gateways() {
		for _, l := range g.Listeners() {
			if n, _ := strconv.Atoi(l.Name); urls > 0 {
				lines[n-1] = "listening on " + l.URL
			} else if g.Running() {
				lines = append(lines, "listening on "+l.URL)
			}
		}
	}
	return lines
}
