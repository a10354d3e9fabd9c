package runner_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/runner"
)

// The newcomer's page is run as it is written, but that its files go into a folder of the test's own.
func TestTheFirstPage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/start.md")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	var output bytes.Buffer
	commands := regexp.MustCompile(`(?m)^mqdrill (.*)# exits with (\d)`).FindAllStringSubmatch(string(page), -1)
	for _, command := range commands {
		args := strings.Fields(strings.ReplaceAll(command[1], "'", "") + " --out mqdrill-report")
		for i, arg := range args {
			if arg == "mqdrill-report" || arg == "known.txt" {
				args[i] = filepath.Join(dir, arg)
			}
		}
		if code := runner.Execute(t.Context(), args, nil, &output, &output); strconv.Itoa(code) != command[2] {
			t.Fatalf("%s: exit code %d, after:\n%s", command[0], code, &output)
		}
	}
	if len(commands) != strings.Count(string(page), "\nmqdrill run")+strings.Count(string(page), "\nmqdrill report") {
		t.Error("a command does not say how it exits")
	}
	first, _, _ := strings.Cut(output.String(), "Report: ")
	shown := regexp.MustCompile("(?s)```text\n(.*?)\n```").FindStringSubmatch(string(page))[1]
	for line := range strings.SplitSeq(shown+"\n1 cause:", "\n") {
		if !strings.Contains(first, strings.TrimSuffix(line, " …")) {
			t.Errorf("no %q in:\n%s", line, first)
		}
	}
}
