package runner_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner"
)

func TestDecode(t *testing.T) {
	t.Parallel()
	wantCommand(t, nil, 0, `topic="a"`, "decode", "mqtt311", "32 08 0001 61", "0x00,0x07 6F:6e:21")
	wantCommand(t, []byte("c000\r\nd000\r\n"), 0, "PINGRESP (2 bytes from the server)", "decode", "mqtt311", "-")
	wantCommand(t, nil, 1, "MQTT-2.2.2-1", "decode", "mqtt311", "c100")
	wantCommand(t, nil, 1, "in the middle of a packet", "decode", "mqtt311", "3208")
	wantCommand(t, nil, 2, "pairs of hex digits", "decode", "mqtt311", "c0 0")
	wantCommand(t, nil, 2, "the suites are", "decode", "mqtt4", "c000")
	const shortString = "02000100000018003c00000000000000000000200000000006016173026869ce"
	wantCommand(t, nil, 1, "AMQP091-4.2.6.1-4", "decode", "amqp091", shortString)
	wantCommand(t, nil, 0, `a: "hi"`, "decode", "amqp091", "--dialect", "strict", shortString)
	wantCommand(t, nil, 2, "it has errata, strict", "decode", "amqp091", "--dialect", "letter", shortString)
}

func TestList(t *testing.T) {
	t.Parallel()
	wantCommand(t, nil, 0, "echo/say/short", "list", "echo")
	wantCommand(t, nil, 0, "nothing on the wire shows", "list", "echo", "--requirements")
	wantCommand(t, nil, 0, `"judged": 4`, "list", "echo", "--suites", "--json")
	wantCommand(t, nil, 0, "closes-with-reset", "list", "--defects")
	wantCommand(t, nil, 0, "mqtt311", "__complete", "list", "")
}

func TestEverySuiteExportsItsVectors(t *testing.T) {
	t.Parallel()
	for _, suite := range protocols.Table() {
		dir := t.TempDir()
		wantCommand(t, nil, 0, "Wrote", "vectors", suite.Name, "-o", dir)
		var export struct {
			Vectors []struct {
				Name, Summary, Requirement string
				Valid                      bool
			}
		}
		text, _ := os.ReadFile(filepath.Join(dir, "vectors.json"))
		corpus, _ := os.ReadDir(filepath.Join(dir, "corpus"))
		if err := json.Unmarshal(text, &export); err != nil || len(export.Vectors) != len(suite.Vectors.All()) || len(corpus) != len(suite.Vectors.All()) {
			t.Errorf("%s: %d of %d vectors and %d files: %v", suite.Name, len(export.Vectors), len(suite.Vectors.All()), len(corpus), err)
		}
		for _, v := range export.Vectors {
			if v.Valid != (v.Requirement == "") || v.Valid && v.Summary == "" {
				t.Errorf("%s: %+v", suite.Name, v)
			}
		}
	}
}

func TestEveryProbeWritesAProfileThatLoads(t *testing.T) {
	t.Parallel()
	for _, suite := range protocols.Table() {
		t.Run(suite.Name, func(t *testing.T) {
			t.Parallel()
			url := serve(t, suite.Schemes[0].Name+"://127.0.0.1:0")
			var out bytes.Buffer
			if code := runner.Execute(t.Context(), []string{"probe", url}, nil, &out, &out); code != 0 {
				t.Fatalf("exit code %d: %s", code, &out)
			}
			profile, err := protocols.ParseProfile(out.String())
			if err != nil || !strings.HasPrefix(profile.URLs()[0], url) {
				t.Errorf("%v in:\n%s", err, &out)
			}
		})
	}
}
