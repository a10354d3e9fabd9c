package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/specs"
)

// Source is a capture, and what is needed to read it.
type Source struct {
	Name string
	In   io.Reader
	Keys *capture.KeyLog
	// As holds entries of the form PORT=SUITE, where SUITE may carry parameters as a URL does.
	As []string
	// Memory, if set, bounds what reading it takes.
	Memory *memory.Budget
	// Complete is the user's word that it holds all the traffic of its servers, and that they have no rules of their own.
	Complete bool
}

// options returns the protocol table as the capture reader takes it, and the parameters that As gives each suite.
func (s Source) options() (capture.Options, map[string]url.Values, error) {
	opts := capture.Options{Keys: s.Keys, Memory: s.Memory, As: map[uint16]string{}}
	params := map[string]url.Values{}
	for _, entry := range s.As {
		number, rest, _ := strings.Cut(entry, "=")
		name, query, _ := strings.Cut(strings.ToLower(strings.TrimSpace(rest)), "?")
		port, err := strconv.ParseUint(strings.TrimSpace(number), 10, 16)
		if err != nil || name == "" {
			return opts, nil, fmt.Errorf("--as %q: want PORT=SUITE, as in 1884=mqtt5", entry)
		}
		suite, err := protocols.Lookup(name)
		if err == nil {
			params[name], err = url.ParseQuery(query)
		}
		for param := range params[name] {
			if value := params[name].Get(param); !slices.Contains(suite.Params[param], value) {
				err = fmt.Errorf("%s has no parameter %s=%s", name, param, value)
			}
		}
		if err != nil {
			return opts, nil, fmt.Errorf("--as %q: %w", entry, err)
		}
		opts.As[uint16(port)] = name
	}

	suites := slices.Clone(protocols.Table())
	slices.SortStableFunc(suites, func(a, b *specs.Suite) int { return cmp.Compare(len(a.Carriers), len(b.Carriers)) })
	for _, suite := range suites {
		for _, datagram := range []bool{false, true} {
			p := capture.Protocol{Name: suite.Name, Family: suite.Schemes[0].Name, Datagram: datagram}
			for _, scheme := range suite.Schemes {
				if (scheme.Transport == netem.UDP) != datagram || scheme.WholeMessages {
					continue
				}
				// The web's ports say nothing of what a flow holds.
				if p.Format = cmp.Or(p.Format, scheme.Format); scheme.Port != 80 && scheme.Port != 443 {
					p.Ports = append(p.Ports, scheme.Port)
				}
			}
			if p.Format != nil {
				opts.Protocols = append(opts.Protocols, p)
			}
		}
		if i := slices.IndexFunc(suite.Schemes, func(s specs.Scheme) bool { return s.WholeMessages }); i >= 0 {
			p := capture.Protocol{Name: suite.Name, Family: suite.Schemes[0].Name, Format: suite.Schemes[i].Format, Subprotocol: suite.Subprotocols[0]}
			opts.Protocols = append(opts.Protocols, p)
		}
	}
	return opts, params, nil
}

func readingsOf(f *capture.Flow) []Reading {
	var readings []Reading
	for _, p := range f.Protocols {
		suite, _ := protocols.Lookup(p.Name) // the name came from the table
		readings = append(readings, Reading{suite, p.Format})
	}
	return readings
}

// read is [capture.Read] for which an interruption is no error: what was read by then stands.
func (s Source) read(ctx context.Context, opts capture.Options, r *results.Report) (capture.Summary, error) {
	summary, err := capture.Read(ctx, s.In, opts)
	if errors.Is(err, capture.ErrMemory) {
		return summary, fmt.Errorf("%s: %w; split the file, or allow more with --memory", s.Name, err)
	}
	if err != nil && ctx.Err() == nil {
		return summary, fmt.Errorf("%s: %w", s.Name, err)
	}
	r.Notes = append(r.Notes, remarks(summary)...)
	return summary, nil
}

// Check judges both sides of every flow in a capture, and adds what it finds to r.
func Check(ctx context.Context, source Source, profile *profiles.Profile, r *results.Report) error {
	opts, params, err := source.options()
	if err != nil {
		return err
	}
	traced := false
	ledger := &Ledger{Profile: profile, Secrets: profile.Secrets(), Prepare: func(w *specs.Watch) {
		w.Captured = !traced
		for param := range params[w.Suite.Name] {
			w.Params[param] = params[w.Suite.Name].Get(param)
		}
	}}
	ledger.Witness.Claimed = source.Complete
	opts.Open = func(f *capture.Flow) func(*netem.Event) {
		traced = f.Traced
		account := ledger.Open(&f.Flow, readingsOf(f)...)
		return func(e *netem.Event) {
			if account.Observe(e); e.Kind == netem.Ended {
				account.repeats, account.packets, ledger.packets = f.Repeats, account.packets+f.Repeats, ledger.packets+f.Repeats
			}
		}
	}
	summary, err := source.read(ctx, opts, r)
	if err != nil {
		return err
	}
	for _, suite := range ledger.Fill(r) {
		r.Targets = append(r.Targets, results.Target{URL: source.Name, Suite: suite.Name, Standard: suite.Standard, Facts: map[string]string{
			"frames in the file": strconv.Itoa(summary.Frames), "recorded": summary.Start.UTC().Format("2006-01-02 15:04:05 UTC"),
		}})
	}
	if r.Stats.Cases == 0 && ctx.Err() == nil {
		r.Problems = append(r.Problems, errNothing(source, summary).Error())
	}
	return nil
}

func errNothing(source Source, summary capture.Summary) error {
	if summary.Frames == 0 {
		return errors.New(source.Name + " holds no frames")
	}
	return fmt.Errorf("%s holds no packet of a protocol that mqdrill knows in its %s", source.Name, words.Count(summary.Frames, "frame"))
}

// remarks words what a capture held that could not be judged.
func remarks(s capture.Summary) (notes []string) {
	if s.Damage != "" {
		notes = append(notes, s.Damage+"; it was read as far as that")
	}
	if len(s.Unread) > 0 {
		notes = append(notes, "not read: "+unreadFrames(s.Unread))
	}
	advice := map[string]string{capture.ReasonUnknown: "; --as PORT=SUITE names one", capture.ReasonNoKeys: "; see --keylog", "D" + capture.ReasonNoKeys: "; see --keylog"}
	for _, skipped := range s.Skipped {
		examples := strings.Join(skipped.Examples, ", ")
		if skipped.Flows > len(skipped.Examples) {
			examples += " and more"
		}
		notes = append(notes, fmt.Sprintf("not judged: %s of %s (%s)%s", words.Count(skipped.Flows, "flow"), skipped.Reason, examples, advice[skipped.Reason]))
	}
	if s.Evicted > 0 {
		notes = append(notes, fmt.Sprintf("more flows were open at once than %d, or than fit in --memory, so the quietest was judged in parts %s",
			capture.MaxFlows, words.Count(s.Evicted, "time")))
	}
	if s.Dropped > 0 {
		notes = append(notes, fmt.Sprintf("not judged: large packets that were under way at once and did not fit in --memory, %s", words.Count(s.Dropped, "time")))
	}
	return notes
}

// unreadFrames lists the commonest kinds, and sums up the rest.
func unreadFrames(counts map[string]int) string {
	const most = 12
	kinds := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	var parts []string
	others := 0
	for i, kind := range kinds {
		if i < most {
			parts = append(parts, words.Count(counts[kind], "frame")+" of "+kind)
		} else {
			others += counts[kind]
		}
	}
	if others > 0 {
		parts = append(parts, words.Count(others, "frame")+" of other kinds")
	}
	return strings.Join(parts, ", ")
}
