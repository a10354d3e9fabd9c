package runner

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
	"github.com/mqdrill/mqdrill/runner/internal/proxy"
	"github.com/mqdrill/mqdrill/specs"
)

func proxyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "proxy LISTEN_URL TARGET_URL",
		Short: "Put a lossy, watching link between any client and any server",
		Long: `Put a lossy, watching link between any client and any server.

A fault is ACTION:[SIDE/]TYPE[:WHICH]. The actions are drop, duplicate, swap, hold=DURATION,
stall, split[=OFFSET], cut-before and cut-after. TYPE is as the log names it, or *. WHICH is
a number, counted over all connections, or all; by default it is 1.

It ends with a report: after --time or on SIGTERM with the gate's exit code, and on Ctrl-C with 130.`,
		Example: `  mqdrill proxy mqtt://127.0.0.1:1884 mqtt://127.0.0.1:1883 --fault cut-after:PUBREC
  mqdrill proxy coap://127.0.0.1:5684 coap://127.0.0.1:5683 --fault drop:ACK:2 --net nbiot
  mqdrill proxy tcp://127.0.0.1:6380 tcp://127.0.0.1:6379 --net cellular`,
		Args: arguments(2, 2),
	}
	var p proxy.Proxy
	flags := cmd.Flags()
	faults := flags.StringArray("fault", nil, "do `ACTION:[SIDE/]TYPE[:WHICH]` to a packet")
	flags.BoolVar(&p.Raw, "raw", false, "relay bytes without decoding, judging or capturing them, as tcp:// and udp:// do")
	quiet := flags.BoolP("quiet", "q", false, "print findings only, not every packet")
	limit := flags.Duration("time", 0, "stop after this long")
	gate, loadProfile, link, seed := gateFlags(cmd), profileFlag(cmd), netFlag(cmd), seedFlag(cmd)
	complete := completeFlag(cmd)
	memory := memoryFlag(cmd, serverMemory, "the most to hold, over all connections")

	gate.writes = slices.Concat(folder.Report, folder.Proxy)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		profile, err := loadProfile()
		if err != nil {
			return err
		}
		if err := resolveProxy(&p, args[0], args[1], profile); err != nil {
			return err
		}
		for _, spec := range *faults {
			f, err := netem.ParseFault(spec)
			if err != nil {
				return err
			}
			if p.Raw && f.Type() != "" && !f.AtHandshake() {
				return fmt.Errorf("fault %q: a raw proxy knows no packet types; use *", spec)
			}
			p.Faults = append(p.Faults, f)
		}
		p.Link, p.Seed, p.Dir, p.Out, p.Log = link.Link, *seed, gate.out, cmd.OutOrStdout(), !*quiet
		p.Memory, p.Complete = *memory, *complete
		ctx := cmd.Context()
		if *limit > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *limit)
			defer cancel()
		}
		if p.Raw {
			return p.Run(ctx, nil)
		}
		report, err := gate.begin(profile)
		if err != nil {
			return err
		}
		report.Seed, report.Net = *seed, link.Spec
		if err := p.Run(ctx, report); err != nil {
			return err
		}
		if ctx = cmd.Context(); errors.Is(context.Cause(ctx), errTerminated) {
			ctx = context.WithoutCancel(ctx)
		}
		return gate.end(ctx, report)
	}
	return cmd
}

func resolveProxy(p *proxy.Proxy, near, far string, profile *profiles.Profile) (err error) {
	if p.Near, err = proxyEnd(p, near, profile); err != nil {
		return err
	}
	if p.Far, err = proxyEnd(p, far, profile); err != nil {
		return err
	}
	// The CA is for the server's certificate. It does not make clients show one.
	for _, t := range p.Near {
		if t.Endpoint.TLS != nil {
			t.Endpoint.TLS.ClientAuth = tls.NoClientCert
		}
	}
	if p.Near[0].Endpoint.Address == p.Far[0].Endpoint.Address {
		return errors.New("the proxy would connect to itself; give it a port of its own")
	}
	if p.Raw {
		return nil
	}
	p.Near = slices.DeleteFunc(p.Near, func(t *specs.Target) bool {
		return !slices.ContainsFunc(p.Far, func(u *specs.Target) bool { return u.Suite == t.Suite })
	})
	if len(p.Near) == 0 {
		return errors.New("the two URLs are of different protocols")
	}
	return nil
}

// proxyEnd also takes tcp:// and udp://, which make the proxy raw.
func proxyEnd(p *proxy.Proxy, raw string, profile *profiles.Profile) ([]*specs.Target, error) {
	scheme, address, _ := strings.Cut(raw, "://")
	transport, plain := map[string]netem.Transport{"tcp": netem.TCP, "udp": netem.UDP}[scheme]
	if !plain {
		return protocols.ParseURL(raw, profile)
	}
	if _, port, err := net.SplitHostPort(address); err != nil || port == "" || strings.HasPrefix(address, ":") {
		return nil, fmt.Errorf("want %s://HOST:PORT", scheme)
	}
	p.Raw = true
	return []*specs.Target{{URL: raw, Scheme: specs.Scheme{Transport: transport}, Endpoint: netem.Endpoint{Transport: transport, Address: address}}}, nil
}
