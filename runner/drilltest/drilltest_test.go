package drilltest_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onsi/ginkgo/v2/types"

	"github.com/mqdrill/mqdrill/runner"
	"github.com/mqdrill/mqdrill/runner/drilltest"
	"github.com/mqdrill/mqdrill/runner/examples/echo"
	"github.com/mqdrill/mqdrill/specs"
)

const pause = 150 * time.Millisecond

var dsl = specs.NewDSL(echo.Suite, func(s *specs.Session) *specs.Session { return s })

var _ = dsl.Describe("4 Ours", func() {
	for _, name := range []string{"first", "second"} {
		dsl.Spec("ours/"+name, "waits", specs.Cites("ECHO-1-2").Alone(), func(s *specs.Session) {
			s.Step("taking the only seat")
			seat := os.Getenv("SEAT")
			s.Require(os.Mkdir(seat, 0o700) == nil, "a free seat", "another spec in it")
			s.Sleep(pause)
			s.Step("leaving it")
			s.Require(os.Remove(seat) == nil, "the seat", "none")
		})
	}
})

var humming = specs.Feature("humming", "it can hum")

var _ = dsl.Describe("5 Optional", func() {
	dsl.Spec("ours/optional", "hums", specs.Cites("ECHO-1-2"), func(s *specs.Session) { s.Lacks(humming, "it is silent") })
})

func TestMain(m *testing.M) {
	echo.Suite.Settings = append(echo.Suite.Settings, humming)
	os.Exit(m.Run())
}

// TestSuite is the test that a user would write. The others run it in processes of their own, as Ginkgo allows one run in each.
func TestSuite(t *testing.T) {
	if os.Getenv("SEAT") == "" {
		t.Skip("the other tests run it")
	}
	drilltest.Run(t, drilltest.Config{Start: os.Getenv("START")}, echo.Suite)
}

// goTest runs TestSuite, and checks whether it passed and that its output holds a text.
func goTest(t *testing.T, env []string, passes bool, text string, flags ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), os.Args[0], append(flags, "-test.run=^TestSuite$", "-ginkgo.no-color")...)
	cmd.Env = slices.Concat(os.Environ(), env, []string{"SEAT=" + filepath.Join(t.TempDir(), "seat")})
	output, err := cmd.CombinedOutput()
	if (err == nil) != passes || !strings.Contains(string(output), text) {
		t.Errorf("%v %v: got %v, want a pass: %t, and %q in:\n%s", env, flags, err, passes, text, output)
	}
	return string(output)
}

func serve(t *testing.T, flags ...string) string {
	r, w := io.Pipe()
	go runner.Execute(t.Context(), append([]string{"serve", "echo://127.0.0.1:0"}, flags...), nil, w, w)
	lines := bufio.NewReader(r)
	line, _ := lines.ReadString('\n')
	go io.Copy(io.Discard, lines) //nolint:errcheck // it only keeps the pipe from filling
	return "MQDRILL_TARGET=" + strings.TrimSpace(strings.TrimPrefix(line, "listening on "))
}

func file(t *testing.T, variable, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return variable + "=" + path
}

func TestTheGateIsTheBinarys(t *testing.T) {
	sound, shouting := serve(t), serve(t, "--defect", "shouts")
	listed := file(t, "MQDRILL_KNOWN", "echo/say/* ECHO-2-1 any")
	for name, c := range map[string]struct {
		env    []string
		passes bool
		text   string
	}{
		"sound":          {[]string{sound}, true, "4 Passed"},
		"a failure":      {[]string{shouting}, false, `SAID "HELLO"`},
		"known":          {[]string{shouting, listed}, true, "[known]"},
		"another impact": {[]string{shouting, file(t, "MQDRILL_KNOWN", "flaky echo/say/* leak")}, false, "3 Failed"},
		"a stale line":   {[]string{sound, listed}, false, "no longer failing"},
		"less is judged": {[]string{sound, file(t, "MQDRILL_KNOWN", "#: judged of the server\n#: echo/say/ short*2")}, false, "No longer judged"},
		"no target":      {[]string{"MQDRILL_TARGET=echo://127.0.0.1:" + closedPort(t)}, false, "no verdict"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			goTest(t, c.env, c.passes, c.text, "-ginkgo.skip=ours")
		})
	}
}

func TestNoVerdictAndAnUnmetClaimFail(t *testing.T) {
	t.Parallel()
	sound := serve(t)
	goTest(t, []string{sound}, false, "no verdict", "-ginkgo.focus=optional")
	goTest(t, []string{sound, file(t, "MQDRILL_PROFILE", "features: {humming: true}")}, false, "the profile claims humming", "-ginkgo.focus=optional|short")
}

// TestFrailServer is no test: it is the server that another starts. It dies of an unknown verb.
func TestFrailServer(t *testing.T) {
	address := os.Getenv("FRAIL")
	if address == "" {
		t.Skip("it serves another test")
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	for c, err := l.Accept(); err == nil; c, err = l.Accept() {
		go func() {
			defer c.Close()
			for lines := bufio.NewScanner(c); lines.Scan(); {
				switch verb, text, _ := strings.Cut(lines.Text(), " "); verb {
				case "LOGIN":
					fmt.Fprint(c, string(echo.Line{Verb: "OK"}.Encode()))
				case "SAY":
					fmt.Fprint(c, string(echo.Line{Verb: "SAID", Text: text}.Encode()))
				default:
					os.Exit(9)
				}
			}
		}()
	}
}

func TestAStartedServerIsJudgedAndItsCrashFails(t *testing.T) {
	t.Parallel()
	env := []string{"MQDRILL_TARGET=echo://127.0.0.1:{port}", "START=FRAIL=127.0.0.1:{port} exec '" + os.Args[0] + "' -test.run=^TestFrailServer$"}
	goTest(t, env, true, "3 Passed", "-ginkgo.focus=say")
	goTest(t, env, false, "the server ended with exit status 9", "-ginkgo.skip=ours")
}

func closedPort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	_, port, _ := net.SplitHostPort(l.Addr().String())
	return port
}

func TestFilters(t *testing.T) {
	t.Parallel()
	goTest(t, nil, true, "5 Passed", "-ginkgo.focus-file=echo/suite.go")
	goTest(t, nil, true, "3 Passed", "-ginkgo.label-filter=ECHO-2-1 && server", "-ginkgo.randomize-all")
	goTest(t, nil, false, "no specs ran", "-ginkgo.focus-file=absent.go")
	goTest(t, nil, true, "", "-ginkgo.dry-run")
}

func TestGinkgoReportsEachSpec(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	goTest(t, []string{serve(t)}, true, "2 Passed", "-ginkgo.focus-file=drilltest_test.go",
		"-ginkgo.json-report="+filepath.Join(dir, "json"), "-ginkgo.junit-report="+filepath.Join(dir, "xml"))
	var suites []types.Report
	text, err := os.ReadFile(filepath.Join(dir, "json"))
	if err := errors.Join(err, json.Unmarshal(text, &suites)); err != nil {
		t.Fatal(err)
	}
	for _, it := range suites[0].SpecReports.WithLeafNodeType(types.NodeTypeIt).WithState(types.SpecStatePassed) {
		steps := it.SpecEvents.WithType(types.SpecEventByStart)
		if it.RunTime < pause || len(steps) != 2 || steps[1].Message != "leaving it" || !it.IsSerial || !slices.Contains(it.Labels(), "ECHO-1-2") {
			t.Errorf("%s took %v, with the steps %v and the labels %v", it.LeafNodeText, it.RunTime, steps, it.Labels())
		}
		source, _ := os.ReadFile(filepath.Base(it.FileName())) // the path is not this machine's under -trimpath
		if line := strings.Split(string(source), "\n")[it.LineNumber()-1]; !strings.Contains(line, `dsl.Spec("ours/"`) {
			t.Errorf("%s is said to be at: %s", it.LeafNodeText, line)
		}
	}
	if xml, _ := os.ReadFile(filepath.Join(dir, "xml")); !strings.Contains(string(xml), "STEP: leaving it") {
		t.Errorf("the JUnit report has no steps:\n%s", xml)
	}
}

func TestTheConsoleGivesEachSpecItsOwnTime(t *testing.T) {
	t.Parallel()
	output := goTest(t, []string{serve(t)}, true, "2 Passed", "-ginkgo.focus=ours/(first|second)", "-ginkgo.v")
	headings := regexp.MustCompile(`(?m)^[•+] \[([\d.]+) seconds]`).FindAllStringSubmatch(output, -1)
	if len(headings) != 2 {
		t.Fatalf("want two times in:\n%s", output)
	}
	for _, heading := range headings {
		took, _ := time.ParseDuration(heading[1] + "s")
		if took < pause {
			t.Errorf("a spec that sleeps for %v is said to take %v", pause, took)
		}
	}
}

// inProcesses runs TestSuite under `ginkgo --procs`, and returns its report.
func inProcesses(t *testing.T, env ...string) types.Report {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "go", "run", "github.com/onsi/ginkgo/v2/ginkgo", "--procs=3", "--no-color",
		"--output-dir", dir, "--json-report=report.json", os.Args[0], "--", "-test.run=^TestSuite$")
	cmd.Env = slices.Concat(os.Environ(), env, []string{"SEAT=" + filepath.Join(dir, "seat")})
	output, failed := cmd.CombinedOutput()
	var suites []types.Report
	text, err := os.ReadFile(filepath.Join(dir, "report.json"))
	if err := errors.Join(err, json.Unmarshal(text, &suites)); err != nil || suites[0].SuiteSucceeded != (failed == nil) {
		t.Fatalf("%v, %v:\n%s", err, failed, output)
	}
	return suites[0]
}

func passedIts(report types.Report) types.SpecReports {
	return report.SpecReports.WithLeafNodeType(types.NodeTypeIt).WithState(types.SpecStatePassed)
}

func TestSpecsThatRunAloneDoSoUnderGinkgosProcesses(t *testing.T) {
	t.Parallel()
	report := inProcesses(t, serve(t), file(t, "MQDRILL_KNOWN", "echo/say/short"))
	failed := report.SpecReports.WithState(types.SpecStateFailed)
	if len(passedIts(report)) != 6 || len(failed) != 1 || !strings.Contains(failed[0].FailureMessage(), "no longer failing") {
		t.Errorf("want 6 passes and a stale line, and got %d and %+v", len(passedIts(report)), failed)
	}
}

func TestSpecsOfTheBuiltInPeersMayGoToAnyProcess(t *testing.T) {
	t.Parallel()
	report := inProcesses(t)
	if !report.SuiteSucceeded || len(passedIts(report)) != 7 {
		t.Errorf("want 7 passes: %+v", report.SpecReports)
	}
	for _, it := range passedIts(report) {
		if alone := strings.Contains(it.LeafNodeText, "ours/"); it.IsSerial != alone {
			t.Errorf("%s is serial: %t", it.LeafNodeText, it.IsSerial)
		}
	}
}
