package audit

import (
	"bytes"
	"context"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// How many packets of one type are taken from a capture, and how large they may be.
const (
	maxOfAType = 200
	maxSample  = 64 << 10
)

// ClientPackets samples what the clients in a capture sent, by suite and without secrets.
func ClientPackets(ctx context.Context, source Source) (map[*specs.Suite][][]byte, error) {
	opts, _, err := source.options()
	if err != nil {
		return nil, err
	}
	packets, taken := map[*specs.Suite][][]byte{}, map[string]int{}
	opts.Open = func(f *capture.Flow) func(*netem.Event) {
		readings := readingsOf(f)
		return func(e *netem.Event) {
			if e.Kind != netem.Packet || e.From != codec.Client || len(e.Data) > maxSample {
				return
			}
			for _, r := range readings {
				kind := r.Suite.Name + " " + r.Format.Type(e.From, e.Data)
				if taken[kind]++; taken[kind] <= maxOfAType {
					packet := bytes.Clone(e.Data)
					r.Format.Redact(e.From, packet)
					packets[r.Suite] = append(packets[r.Suite], packet)
				}
			}
		}
	}
	_, err = source.read(ctx, opts, new(results.Report))
	return packets, err
}
