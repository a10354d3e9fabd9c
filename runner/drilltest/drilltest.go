// Package drilltest runs suites as Ginkgo specs, under `go test` or the ginkgo CLI.
//
//	func TestBroker(t *testing.T) {
//		drilltest.Run(t, drilltest.Config{URL: "mqtt://127.0.0.1:1883"}, mqtt311.Suite)
//	}
//
// Each spec is an It at the line where it is written, labelled with its suite, side, level, requirements and
// public test cases. The specs that Ginkgo's filters choose run side by side, as they do in the binary, and
// each It then reports its own steps and result. The test passes exactly when `mqdrill run` would exit with 0.
package drilltest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/known"
	"github.com/mqdrill/mqdrill/runner/internal/launch"
	"github.com/mqdrill/mqdrill/specs"
)

// Config names the target and sets the gate.
type Config struct {
	// URL is the server, or else $MQDRILL_TARGET. With neither, and none in the profile, it is the built-in reference.
	URL string
	// Start is the binary's --start: a line for the shell that runs the server. {port}, in it and in the URL, is a free port.
	Start string
	// Profile is a profile's path, or else $MQDRILL_PROFILE.
	Profile string
	// Known is the path of a list of accepted failures, or else $MQDRILL_KNOWN.
	Known string
	// Strict and FailOn are the binary's --strict and --fail-on.
	Strict bool
	FailOn []reports.Impact
}

const description = "mqdrill"

// Run runs the suites that the target's URL fits. Ginkgo allows one call in a package.
func Run(t *testing.T, config Config, suites ...*specs.Suite) {
	t.Helper()
	r, err := config.prepare(suites)
	switch {
	case err != nil:
		t.Fatal(err)
	case len(r.options.Targets)+len(r.options.Reference) > 0:
	case config.URL != "" || config.Profile != "":
		t.Fatal("the target is of another protocol than these suites")
	default: // the environment names one target for the tests of every protocol
		t.Skip("the target is of another protocol")
	}
	suiteConfig, reporterConfig := ginkgo.GinkgoConfiguration()
	suiteConfig.FailOnEmpty = true
	r.options.Seed, r.options.Shuffle = uint64(suiteConfig.RandomSeed), suiteConfig.RandomizeAllSpecs
	parallel := suiteConfig.ParallelTotal > 1
	r.apart = parallel && r.options.Reference != nil && config.knownPath() == ""
	for _, suite := range suites {
		r.describe(suite, parallel && !r.apart)
	}
	for _, s := range ginkgo.PreviewSpecs(description).SpecReports {
		if spec := r.declared[s.LeafNodeText]; spec != nil && s.State == types.SpecStatePassed {
			r.chosen = append(r.chosen, spec.ID)
		}
	}
	if !r.apart {
		ginkgo.ReportBeforeEach(r.runChosen)
		ginkgo.ReportAfterSuite("the gate", r.gate)
		reporterConfig = r.takeOverFiles(reporterConfig)
		defer r.takeOverConsole()()
	}
	ginkgo.RunSpecs(t, description, suiteConfig, reporterConfig)
}

func (c Config) knownPath() string { return cmp.Or(c.Known, os.Getenv("MQDRILL_KNOWN")) }

func (c Config) prepare(suites []*specs.Suite) (*run, error) {
	r := &run{config: c, declared: map[string]*specs.Spec{}}
	for _, impact := range c.FailOn {
		if !slices.Contains(reports.Impacts, impact) {
			return nil, fmt.Errorf("FailOn has %q, and the impacts are %v", impact, reports.Impacts)
		}
	}
	profile, err := protocols.LoadProfile(cmp.Or(c.Profile, os.Getenv("MQDRILL_PROFILE")))
	if err != nil {
		return nil, err
	}
	if r.known, err = known.Load(c.knownPath()); err != nil {
		return nil, err
	}
	var targets []*specs.Target
	var urls []string
	if url := cmp.Or(c.URL, os.Getenv("MQDRILL_TARGET")); url != "" {
		urls = []string{url}
	}
	if err := launch.Prepare(profile, c.Start, urls); err != nil {
		return nil, err
	}
	if urls == nil {
		urls, r.options.Claimed = profile.URLs(), true
		if targets, err = protocols.Spanning(profile); err != nil {
			return nil, err
		}
	}
	if len(urls)+len(targets) == 0 {
		r.options.Reference = suites
	}
	for _, url := range urls {
		found, err := protocols.ParseURL(url, profile)
		if err != nil {
			return nil, err
		}
		targets = append(targets, found...)
	}
	r.options.Targets = slices.DeleteFunc(targets, func(t *specs.Target) bool { return !slices.Contains(suites, t.Suite) })
	for _, suite := range specs.Suites() {
		if !slices.Contains(suites, suite) {
			r.known.LeaveOut(suite)
		}
	}
	return r, nil
}

// specs returns those of a suite that apply to the targets.
func (r *run) specs(suite *specs.Suite) (all []*specs.Spec) {
	if r.options.Reference != nil {
		return protocols.Specs(suite)
	}
	for _, t := range r.options.Targets {
		if t.Suite == suite {
			all = append(all, t.Specs()...)
		}
	}
	return all
}

// describe declares a suite's specs. If they are together, Ginkgo keeps them all on its first process, and runs nothing beside them.
// A real target needs that: only one scheduler can keep to its limits, and tell which spec crashed it.
func (r *run) describe(suite *specs.Suite, together bool) {
	all := slices.DeleteFunc(r.specs(suite), func(spec *specs.Spec) bool {
		twice := r.declared[text(spec)] != nil // it applies to several targets
		r.declared[text(spec)] = spec
		return twice
	})
	if len(all) == 0 {
		return
	}
	ginkgo.Describe(suite.Standard, ginkgo.Label(suite.Name), types.NewCustomCodeLocation(suite.Name), func() {
		for _, spec := range all {
			where := spec.Location()
			location := types.CodeLocation{FileName: where.File, LineNumber: where.Line}
			decorators := []any{location, labels(spec)}
			if together || spec.Exclusive || spec.Resource != "" {
				decorators = append(decorators, ginkgo.Serial)
			}
			ginkgo.Describe(cmp.Or(spec.Section, suite.Name), location, func() {
				ginkgo.It(text(spec), decorators, func(ctx ginkgo.SpecContext) { r.tell(ctx, spec) })
			})
		}
	})
}

func text(spec *specs.Spec) string { return spec.ID + " " + spec.Title }

// labels leaves out what has a character that Ginkgo keeps for its filters.
func labels(spec *specs.Spec) ginkgo.Labels {
	all := slices.Concat([]string{spec.Side.String(), string(spec.Level())}, spec.Requirements(), spec.Cases)
	return slices.DeleteFunc(all, func(label string) bool { return strings.ContainsAny(label, "&|!,()/") })
}
