package runner

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner/internal/simulate"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "bench URL [SUBSCRIBERS_URL]",
		Short: "Measure throughput, latency, loss and duplicates at each QoS",
		Long: `Measure what each QoS, or each mode of acknowledging, costs on your broker and this link.

It sends flat out unless --every or --rate sets a load, so use a test instance.`,
		Example: `  mqdrill bench mqtt://127.0.0.1:1883
  mqdrill bench mqtt://127.0.0.1:1883 --tags 1000 --every 100ms --net cellular
  mqdrill bench amqp://guest:guest@127.0.0.1 --rate 5000 --threshold 'p99 < 50ms'`,
		Args: arguments(0, 2),
	}
	load := simulate.Workload{Publishers: 1, Subscribers: 1, Tags: 1}
	flags := cmd.Flags()
	flags.IntSliceVar(&load.QoS, "qos", nil, "measure only this `LIST`, such as 0,1")
	flags.DurationVar(&load.Time, "time", 5*time.Second, "how long to send at each QoS")
	flags.IntVar(&load.Size, "size", 64, "the `BYTES` of a payload")
	flags.Var(countValue{&load.Publishers, 10_000}, "publishers", "how many clients publish")
	flags.Var(countValue{&load.Subscribers, 10_000}, "subscribers", "how many clients take every message")
	flags.Var(countValue{&load.Tags, 1_000_000}, "tags", "how many topics each publisher has")
	flags.DurationVar(&load.Every, "every", 0, "send on each topic this often")
	flags.Float64Var(&load.Rate, "rate", 0, "send `N` messages a second in all")
	flags.Var(countValue{&load.Window, 20_000}, "window", "flat out, each publisher's messages on their way; by default 1000 in all, or 32 over UDP")
	flags.StringArrayVar(&load.Thresholds, "threshold", nil, "fail the gate unless `RULE` holds, such as 'lost = 0' or 'qos1.p99 < 50ms'")
	measure := measuring(cmd)
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if flags.Changed("rate") && load.Rate == 0 || flags.Changed("every") && load.Every == 0 {
			return errors.New("--every and --rate must be positive; leave them out to send flat out")
		}
		return measure(args, func(ctx context.Context, o simulate.Options, report *results.Report) error {
			switch {
			case len(o.URLs) == 0:
				return errors.New("there is no target: give a URL, or a profile with a target")
			case len(args) == 0:
				o.URLs = o.URLs[:1]
			}
			return simulate.Bench(ctx, load, o, report)
		})
	}
	return cmd
}
