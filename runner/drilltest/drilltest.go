// Package drilltest runs suites as Ginkgo specs, under `go test` or the ginkgo CLI.
//
//	func TestBroker(t *testing.T) {
//		drilltest.Run(t, drilltest.Config{URL: "mqtt://127.0.0.1:1883"}, mqtt311.Suite)
//	}
//
// Each spec is an It, labelled with its suite and requirements, so Ginkgo's
// focus and label filters choose among them. The chosen ones run side by side
// first, and each It then reports its own result.
package drilltest

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/reports/forms"
	"github.com/mqdrill/mqdrill/runner/internal/certify"
	"github.com/mqdrill/mqdrill/runner/internal/known"
	"github.com/mqdrill/mqdrill/specs"
)

// Config names the target. Each field that is empty is read from the environment.
type Config struct {
	// URL is the server, or else $MQDRILL_TARGET. With neither, and none in the profile, it is the built-in reference.
	URL string
	// Profile is a profile's path, or else $MQDRILL_PROFILE.
	Profile string
	// Known is the path of a list of accepted failures, or else $MQDRILL_KNOWN.
	Known string
}

// Run runs the suites that the target's URL fits. Ginkgo allows one call in a package.
func Run(t *testing.T, config Config, suites ...*specs.Suite) {
	t.Helper()
	options, err := config.options(suites)
	if err != nil {
		t.Fatal(err)
	}
	list, err := known.Load(cmp.Or(config.Known, os.Getenv("MQDRILL_KNOWN")))
	if err != nil {
		t.Fatal(err)
	}
	if len(options.Targets)+len(options.Reference) == 0 {
		t.Skip("the target is of another protocol")
	}
	certifyOnly := func(ids ...string) (*reports.Report, error) {
		o, report := options, new(reports.Report)
		o.Only, o.Seed = ids, uint64(ginkgo.GinkgoRandomSeed())
		err := certify.Run(t.Context(), o, report)
		list.Apply(report)
		return report, err
	}
	var chosen []string
	together := sync.OnceValues(func() (*reports.Report, error) { return certifyOnly(chosen...) })
	for _, suite := range suites {
		describe(suite, options, func(id string) (*reports.Report, error) {
			if suiteConfig, _ := ginkgo.GinkgoConfiguration(); suiteConfig.ParallelTotal > 1 {
				return certifyOnly(id) // Ginkgo deals the specs to its processes as they go
			}
			return together()
		})
	}
	if suiteConfig, _ := ginkgo.GinkgoConfiguration(); suiteConfig.ParallelTotal == 1 {
		for _, s := range ginkgo.PreviewSpecs("mqdrill").SpecReports {
			if id, _, _ := strings.Cut(s.LeafNodeText, " "); s.State == types.SpecStatePassed && s.LeafNodeType == types.NodeTypeIt {
				chosen = append(chosen, id)
			}
		}
	}
	ginkgo.RunSpecs(t, "mqdrill")
}

func (c Config) options(suites []*specs.Suite) (o certify.Options, err error) {
	profile, err := specs.LoadProfile(cmp.Or(c.Profile, os.Getenv("MQDRILL_PROFILE")))
	if err != nil {
		return o, err
	}
	urls := profile.URLs()
	if url := cmp.Or(c.URL, os.Getenv("MQDRILL_TARGET")); url != "" {
		urls = []string{url}
	} else if o.Targets, err = profile.Spanning(); err != nil {
		return o, err
	}
	if len(urls)+len(o.Targets) == 0 {
		o.Reference = suites
	}
	for _, url := range urls {
		targets, err := specs.ParseURL(url, profile)
		if err != nil {
			return o, err
		}
		o.Targets = append(o.Targets, targets...)
	}
	o.Targets = slices.DeleteFunc(o.Targets, func(t *specs.Target) bool { return !slices.Contains(suites, t.Suite) })
	return o, nil
}

func describe(suite *specs.Suite, o certify.Options, run func(id string) (*reports.Report, error)) {
	ginkgo.Describe(suite.Standard, ginkgo.Label(suite.Name), func() {
		all := suite.Specs()
		if i := slices.IndexFunc(o.Targets, func(t *specs.Target) bool { return t.Suite == suite }); i >= 0 && suite.Span != nil {
			all = o.Targets[i].Specs()
		}
		for _, spec := range all {
			if o.Reference == nil && !slices.ContainsFunc(o.Targets, func(t *specs.Target) bool { return t.Suite == suite && t.Selects(spec) }) {
				continue
			}
			ginkgo.Describe(spec.Section, func() {
				ginkgo.It(spec.ID+" "+spec.Title, ginkgo.Label(spec.Requirements()...), func() {
					report, err := run(spec.ID)
					if err != nil {
						ginkgo.Fail(err.Error())
					}
					conclude(report, spec.ID)
				})
			})
		}
	})
}

func conclude(report *reports.Report, id string) {
	results := slices.DeleteFunc(slices.Clone(report.Specs), func(s reports.Spec) bool { return s.ID != id })
	if problems := slices.Concat(report.Problems, report.Unmet); len(problems) > 0 && (len(results) == 0 || !results[0].Verdict.Judged()) {
		ginkgo.Fail(reports.Printable(strings.Join(problems, "; ")))
	}
	for _, s := range results {
		if report.Blocks(s) || s.Verdict == reports.Error || s.Verdict == reports.Inconclusive && s.Known == "" {
			var text strings.Builder
			fmt.Fprintln(&text, forms.Terminal{}.Line(s))
			for _, l := range s.Transcript {
				fmt.Fprintln(&text, l)
			}
			ginkgo.Fail(text.String())
		}
		if s.Verdict != reports.Pass {
			ginkgo.AddReportEntry(string(s.Verdict), reports.Printable(s.Message))
		}
	}
	if !slices.ContainsFunc(results, func(s reports.Spec) bool { return s.Verdict.Judged() }) {
		ginkgo.Skip("not judged")
	}
}
