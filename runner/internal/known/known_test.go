package known_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/examples/echo"
	"github.com/mqdrill/mqdrill/runner/internal/known"
)

// The echo suite has these specs of a server. The first cites ECHO-1-2, the others ECHO-2-1, and none ECHO-3-1.
const (
	verb  = "echo/lines/unknown-verb"
	short = "echo/say/short"
	long  = "echo/say/long"
	split = "echo/say/split"
)

type change func(*results.Report)

// run returns the report of a sound server, after some changes.
func run(changes ...change) *results.Report {
	r := &results.Report{Command: "run", Targets: []results.Target{{URL: "echo://a", Suite: "echo", Side: "server"}}}
	r.Requirements = evidence.Requirements(echo.Suite, map[string]reports.Verdict{"ECHO-1-2": reports.Pass, "ECHO-2-1": reports.Pass, "ECHO-3-1": reports.Pass})
	for _, s := range protocols.Specs(echo.Suite)[:4] {
		r.Specs = append(r.Specs, results.Spec{
			ID: s.ID, Suite: "echo", Side: "server", Title: s.Title, Level: reports.Must, Verdict: reports.Pass, Requirements: s.Requirements(),
		})
	}
	for _, c := range changes {
		c(r)
	}
	r.Conclude()
	return r
}

func each(ids []string, f func(*results.Spec)) change {
	return func(r *results.Report) {
		for i := range r.Specs {
			if slices.Contains(ids, r.Specs[i].ID) {
				f(&r.Specs[i])
			}
		}
	}
}

// breaks has specs see a breach, which is in passing for those that do not cite the requirement.
func breaks(requirement string, impact reports.Impact, ids ...string) change {
	return each(ids, func(s *results.Spec) {
		f := reports.Failure{Requirement: requirement, Level: reports.Must, Impact: impact, Acceptable: "good", Seen: string(impact)}
		if requirement == "" || slices.Contains(s.Requirements, requirement) {
			s.Verdict, s.Failures = reports.Fail, append(s.Failures, f)
		} else {
			f.Monitor, f.InPassing = true, true
			s.InPassing = append(s.InPassing, f)
		}
	})
}

func ends(v reports.Verdict, ids ...string) change {
	return each(ids, func(s *results.Spec) { s.Verdict, s.Message = v, "it lacks that" })
}

func without(ids ...string) change {
	return func(r *results.Report) {
		r.Specs = slices.DeleteFunc(r.Specs, func(s results.Spec) bool { return slices.Contains(ids, s.ID) })
	}
}

func skipping(ids ...string) change {
	return func(r *results.Report) {
		without(ids...)(r)
		r.Filtered = true
	}
}

func crashes(r *results.Report) {
	r.Findings = append(r.Findings, results.Finding{Suite: "echo", Level: reports.Must, Kind: "crash", Seen: "crash"})
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "known.txt")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func apply(t *testing.T, list string, r *results.Report) *results.Report {
	t.Helper()
	l, err := known.Load(file(t, list))
	if err != nil {
		t.Fatal(err)
	}
	l.Apply(r)
	return r
}

// update returns a list after --write-known, which has to accept the same run and to stay as it is the next time.
func update(t *testing.T, list string, r *results.Report) string {
	t.Helper()
	path := file(t, list)
	var texts [2]string
	for i := range texts {
		if err := known.Update(path, r); err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(path)
		texts[i] = string(text)
	}
	again := *r
	if code := apply(t, texts[0], &again).ExitCode(); code != 0 || texts[0] != texts[1] {
		t.Errorf("exit code %d under:\n%s\nand then:\n%s", code, texts[0], texts[1])
	}
	return texts[0]
}

var (
	repeats    = breaks("ECHO-2-1", reports.Corruption, short, long)
	everywhere = breaks("ECHO-1-2", reports.Interop, verb, short, long, split)
	uncited    = breaks("ECHO-3-1", reports.Interop, short, long)
)

func TestAWrittenListAcceptsOnlyWhatItSaw(t *testing.T) {
	type changes = []change
	for name, c := range map[string]struct {
		then, now changes
		exit      int
	}{
		"the same":                            {changes{repeats}, changes{repeats}, 0},
		"another impact":                      {changes{repeats}, changes{breaks("ECHO-2-1", reports.Loss, short, long)}, 1},
		"one more impact":                     {changes{repeats}, changes{repeats, breaks("ECHO-2-1", reports.Loss, short)}, 1},
		"one more spec":                       {changes{repeats}, changes{repeats, breaks("ECHO-2-1", reports.Corruption, split)}, 1},
		"a crash too":                         {changes{repeats}, changes{repeats, breaks("", reports.Crash, short)}, 1},
		"the same crash":                      {changes{breaks("", reports.Crash, short)}, changes{breaks("", reports.Crash, short)}, 0},
		"the same crash between specs":        {changes{crashes}, changes{crashes}, 0},
		"one spec is fixed":                   {changes{repeats}, changes{breaks("ECHO-2-1", reports.Corruption, short)}, 1},
		"a breach in passing too":             {changes{repeats}, changes{repeats, uncited}, 1},
		"loss where it was seen in passing":   {changes{everywhere}, changes{everywhere, breaks("ECHO-2-1", reports.Loss, long)}, 1},
		"the citing spec is left out":         {changes{everywhere}, changes{everywhere, skipping(verb)}, 0},
		"it is left out, and nothing listed":  {nil, changes{everywhere, skipping(verb)}, 1},
		"another spec sees what none cites":   {changes{uncited}, changes{breaks("ECHO-3-1", reports.Interop, split)}, 0},
		"what none cites is fixed":            {changes{uncited}, nil, 1},
		"its trigger is left out":             {changes{uncited}, changes{skipping(short, long)}, 0},
		"still inconclusive":                  {changes{ends(reports.Inconclusive, long)}, changes{ends(reports.Inconclusive, long)}, 0},
		"was inconclusive, and passes":        {changes{ends(reports.Inconclusive, long)}, nil, 0},
		"was inconclusive, and fails":         {changes{ends(reports.Inconclusive, long)}, changes{breaks("ECHO-2-1", reports.Loss, long)}, 1},
		"failed, and is inconclusive":         {changes{repeats}, changes{breaks("ECHO-2-1", reports.Corruption, short), ends(reports.Inconclusive, long)}, 3},
		"inconclusive beside a known breach":  {changes{uncited}, changes{uncited, ends(reports.Inconclusive, short, long)}, 3},
		"a feature is gone":                   {nil, changes{ends(reports.NA, split)}, 1},
		"a spec is skipped":                   {nil, changes{ends(reports.Skip, split)}, 1},
		"a spec is absent":                    {nil, changes{without(split)}, 1},
		"a spec is left out":                  {changes{repeats}, changes{repeats, skipping(split, long)}, 0},
		"a feature is gone, under a filter":   {nil, changes{skipping(long), ends(reports.NA, split)}, 1},
		"a new spec does not apply":           {changes{without(split)}, changes{ends(reports.NA, split)}, 0},
		"a spec is retired":                   {changes{func(r *results.Report) { r.Specs[3].ID = "echo/say/retired" }}, nil, 0},
		"a version is no longer spoken":       {nil, changes{skipping(long), func(r *results.Report) { r.Targets[0].Unspoken = "refused" }}, 1},
		"one of two targets is no longer run": {changes{func(r *results.Report) { r.Specs = append(r.Specs, r.Specs...) }}, nil, 1},
		"the list is used for a device too":   {nil, changes{without(split), func(r *results.Report) { r.Targets[0].Side = "client" }}, 0},
	} {
		list := update(t, "", run(c.then...))
		r := apply(t, list, run(c.now...))
		if r.ExitCode() != c.exit {
			t.Errorf("%s: exit code %d, want %d; stale %q, no longer judged %q, under:\n%s", name, r.ExitCode(), c.exit, r.Stale, r.Unjudged, list)
		}
		for _, cause := range r.Causes {
			if cause.Known != "" && !strings.HasSuffix(cause.Known, string(cause.Impact)) {
				t.Errorf("%s: a cause of %s is known for the reason %q", name, cause.Impact, cause.Known)
			}
		}
		update(t, list, run(c.now...))
	}
}

func TestOneBugIsOneCauseAndOneLine(t *testing.T) {
	for want, c := range map[string]struct {
		bug    change
		failed []string
	}{
		"echo/say/long,echo/say/short ECHO-2-1 corruption # expected good; seen: corruption": {repeats, []string{short, long}},
		"echo/lines/unknown-verb ECHO-1-2 interop # expected good; seen: interop":            {everywhere, []string{verb}},
		"echo/ECHO-3-1 interop # expected good; seen: interop":                               {uncited, []string{short}},
	} {
		r := run(c.bug)
		var failed []string
		for _, s := range r.Specs {
			if s.Verdict != reports.Pass {
				failed = append(failed, s.ID)
			}
		}
		if len(r.Causes) != 1 || !slices.Equal(failed, c.failed) || !slices.Equal(r.Causes[0].Specs, failed) {
			t.Errorf("%v failed, by %+v", failed, r.Causes)
		}
		if got, _, _ := strings.Cut(update(t, "", r), "\n\n#: judged"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestListsOfTheFirstReleaseKeepTheirMeaning(t *testing.T) {
	type changes = []change
	for name, c := range map[string]struct {
		list string
		now  changes
		exit int
	}{
		"ids":                            {short + "\n" + long, changes{repeats}, 0},
		"an id accepts any impact":       {short, changes{breaks("ECHO-2-1", reports.Loss, short)}, 0},
		"but no crash":                   {"flaky *", changes{breaks("ECHO-2-1", reports.Crash, short)}, 1},
		"nor one between specs":          {"flaky echo/*", changes{crashes}, 1},
		"too few ids":                    {short, changes{repeats}, 1},
		"a requirement":                  {"echo/ECHO-2-1", changes{repeats}, 0},
		"a requirement that is kept":     {"ECHO-2-1", nil, 1},
		"ids that see it in passing":     {"echo/say/*\n" + verb + "\n" + long, changes{everywhere}, 0},
		"only the citing spec":           {verb, changes{everywhere}, 0},
		"the citing spec, left out":      {verb, changes{everywhere, skipping(verb)}, 0},
		"each spec that sees it":         {short + "\n" + long, changes{uncited}, 0},
		"only the first that sees it":    {short, changes{uncited}, 1},
		"a breach that stops a spec":     {"ECHO-3-1", changes{uncited, ends(reports.Inconclusive, long)}, 0},
		"an inconclusive spec":           {long, changes{ends(reports.Inconclusive, long)}, 0},
		"a glob whose failure is absent": {"echo/say/*", changes{repeats, skipping(short, long)}, 0},
		"a glob that is fixed":           {"echo/say/*", changes{skipping(verb)}, 1},
	} {
		if r := apply(t, c.list, run(c.now...)); r.ExitCode() != c.exit {
			t.Errorf("%s: exit code %d, want %d; stale: %q", name, r.ExitCode(), c.exit, r.Stale)
		}
	}
}

func TestMergedShardsEqualTheUnsplitRun(t *testing.T) {
	for _, bug := range []change{everywhere, uncited} {
		for exit, list := range []string{update(t, "", run(bug)), ""} {
			var shards []*results.Report
			for i := range 4 {
				shard := apply(t, list, run(bug, func(r *results.Report) {
					r.Shard, r.Specs = results.Shard{Index: i + 1, Count: 4}, r.Specs[i:i+1]
				}))
				if len(shard.Causes) > 0 && shard.ExitCode() != exit || len(shard.Stale)+len(shard.Unjudged) > 0 {
					t.Errorf("shard %d exits %d under:\n%s", i+1, shard.ExitCode(), list)
				}
				shards = append(shards, shard)
			}
			merged, err := results.Merge(shards, make([]string, 4))
			if diff := cmp.Diff(apply(t, list, run(bug)), merged, cmpopts.EquateEmpty(), cmpopts.IgnoreFields(results.Report{}, "Format")); diff != "" {
				t.Errorf("%v\n%s", err, diff)
			}
		}
	}
}

func TestUpdateKeepsWhatItDidNotJudge(t *testing.T) {
	const before = `# Our list

echo/say/short   # ticket 1
echo/say/long    # fixed since
flaky  echo/say/* inconclusive
echo/say/split   # left out
mqtt5/will/*     # another suite

#: judged of the server
#: echo/say/ split
#: judged of the client
#: echo/client/ login
`
	const after = `# Our list

echo/say/short ECHO-2-1 corruption # ticket 1
flaky  echo/say/* inconclusive
echo/say/split   # left out
mqtt5/will/*     # another suite
echo/lines/unknown-verb ECHO-1-2 leniency # expected good; seen: leniency

#: judged of the server
#: echo/lines/ unknown-verb
#: echo/say/ long short split

#: judged of the client
#: echo/client/ login
`
	r := run(breaks("ECHO-2-1", reports.Corruption, short), breaks("ECHO-1-2", reports.Leniency, verb), skipping(split))
	for _, end := range []string{"\n", "\r\n"} {
		if diff := cmp.Diff(strings.ReplaceAll(after, "\n", end), update(t, strings.ReplaceAll(before, "\n", end), r)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestUpdateFollowsALink(t *testing.T) {
	existing := file(t, "# ours\n")
	for _, target := range []string{existing, existing + ".new"} {
		link := filepath.Join(t.TempDir(), "link")
		if err := os.Symlink(target, link); err != nil {
			t.Skip(err)
		}
		if err := known.Update(link, run(repeats)); err != nil {
			t.Fatal(err)
		}
		text, _ := os.ReadFile(target)
		if to, _ := os.Readlink(link); to != target || !strings.Contains(string(text), short) {
			t.Errorf("the link leads to %q, and its file holds %q", to, text)
		}
	}
	if info, _ := os.Stat(existing); info.Mode().Perm() != 0o600 {
		t.Errorf("the mode became %v", info.Mode())
	}
}

func TestUpdateRefusesAFileThatIsNoList(t *testing.T) {
	for _, text := range []string{"target: mqtt://a\n", `{"format": 1}`, "\x7fELF\x00", "bin/\n*.log\n", "precious\n", "#: echo/say/ short\n"} {
		path := file(t, text)
		err := known.Update(path, run(repeats))
		if got, _ := os.ReadFile(path); err == nil || string(got) != text {
			t.Errorf("%q became %q: %v", text, got, err)
		}
	}
	if _, err := known.Updatable(t.TempDir()); err == nil {
		t.Error("a folder was taken for a list")
	}
}

func TestTextFromAReportAddsNoLine(t *testing.T) {
	r := run(repeats)
	r.Specs[1].ID, r.Specs[1].Failures[0].Seen, r.Specs[2].Failures[0].Seen = "echo/x\n*", "a\r*\n*", "a\r*\n*"
	if list := update(t, "", r); apply(t, list, run(breaks("ECHO-2-1", reports.Corruption, long, split))).ExitCode() != 1 {
		t.Error(list)
	}
}
