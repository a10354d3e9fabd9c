package audit_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/evidence"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/runner/internal/audit"
	"github.com/mqdrill/mqdrill/specs"
	_ "github.com/mqdrill/mqdrill/specs/all" // the suites
)

var sample = flag.Int("sample", 12, "how many specs of each suite to take captures from; 0 for all")

// eachSpec runs a test on specs from all over each suite.
func eachSpec(t *testing.T, test func(*testing.T, *specs.Spec)) {
	for _, suite := range protocols.Table() {
		t.Run(suite.Name, func(t *testing.T) {
			t.Parallel()
			all, stride := protocols.Specs(suite), 1
			if *sample > 0 {
				stride = max(len(all) / *sample, 1)
			}
			for i := range all {
				// The few specs about WebSocket are all taken. A capture does not say under which parameters it was taken.
				if (i%stride == 0 || strings.Contains(all[i].ID, "websocket")) && all[i].Params == nil {
					test(t, all[i])
				}
			}
		})
	}
}

// record runs a spec against the reference, and returns its capture.
func record(t *testing.T, spec *specs.Spec, quirks ...string) (*specs.Outcome, []byte) {
	t.Helper()
	outcome := specs.Job{Spec: spec, Target: protocols.ReferenceTarget(spec), Seed: 1, Quirks: quirks}.Run(context.Background())
	var file bytes.Buffer
	if err := evidence.WriteCapture(outcome, &file); err != nil {
		t.Fatal(err)
	}
	return outcome, file.Bytes()
}

func check(t *testing.T, profile *profiles.Profile, file []byte, as ...string) *results.Report {
	t.Helper()
	var r results.Report
	if err := audit.Check(context.Background(), audit.Source{Name: "file", In: bytes.NewReader(file), As: as}, profile, &r); err != nil {
		t.Fatal(err)
	}
	return &r
}

// checkComplete is check under --complete.
func checkComplete(t *testing.T, profile *profiles.Profile, file []byte) *results.Report {
	t.Helper()
	var r results.Report
	if err := audit.Check(context.Background(), audit.Source{Name: "file", In: bytes.NewReader(file), Complete: true}, profile, &r); err != nil {
		t.Fatal(err)
	}
	return &r
}

func found(r *results.Report, side codec.Side, id string) bool {
	return slices.ContainsFunc(r.Findings, func(f results.Finding) bool { return f.Side == side.String() && f.Requirement == id })
}

func TestCheckAgreesWithTheRun(t *testing.T) {
	eachSpec(t, func(t *testing.T, spec *specs.Spec) {
		outcome, file := record(t, spec)
		judge := checkComplete
		if strings.Contains(spec.ID, "/volume/") { // its trace may be abridged
			judge = func(t *testing.T, profile *profiles.Profile, file []byte) *results.Report {
				return check(t, profile, file)
			}
		}
		for _, f := range judge(t, outcome.Target.Profile, file).Findings {
			if f.Side == spec.Side.String() && outcome.Verdict == reports.Pass {
				t.Errorf("%s passed, and its capture shows %s: %s", spec.ID, f.Requirement, f.Seen)
			}
		}
		for _, quirk := range protocols.Quirks(spec.Suite, spec.Side) {
			if !slices.ContainsFunc(quirk.Breaks(spec.Suite.Name), func(id string) bool { return slices.Contains(spec.Cited, id) }) {
				continue
			}
			outcome, file := record(t, spec, quirk.Name)
			checked := check(t, outcome.Target.Profile, file)
			for _, f := range outcome.Failures {
				// A trace has a group and its members in one flow, where a capture has several.
				if f.Monitor && !strings.Contains(spec.ID, "/multicast/") && !found(checked, spec.Side, f.Requirement) {
					t.Errorf("%s under %s: the capture does not show %s: %s", spec.ID, quirk.Name, f.Requirement, f.Seen)
				}
			}
		}
	})
}

// retake writes a capture again as a bystander might have taken it. keep returns how much of a frame is kept, or 0.
func retake(t *testing.T, file []byte, keep func(frame, size int) int) []byte {
	t.Helper()
	in, err := pcapgo.NewNgReader(bytes.NewReader(file), pcapgo.DefaultNgReaderOptions)
	var out bytes.Buffer
	w := pcapgo.NewWriterNanos(&out)
	if err != nil || w.WriteFileHeader(1<<18, layers.LinkTypeRaw) != nil {
		t.Fatal(err)
	}
	for frame := 0; ; frame++ {
		data, info, err := in.ReadPacketData()
		if err != nil {
			return out.Bytes()
		}
		if n := min(keep(frame, len(data)), len(data)); n > 0 {
			if err := w.WritePacket(gopacket.CaptureInfo{Timestamp: info.Timestamp, CaptureLength: n, Length: len(data)}, data[:n]); err != nil {
				t.Fatal(err)
			}
		}
	}
}

func TestAPoorCaptureBlamesNobodyElse(t *testing.T) {
	eachSpec(t, func(t *testing.T, spec *specs.Spec) {
		outcome, file := record(t, spec)
		whole := check(t, outcome.Target.Profile, file)
		if len(whole.Findings) > 0 || len(whole.Targets) == 0 { // without a breach, what led to it could look like another
			return
		}
		var frames int
		retake(t, file, func(frame, _ int) int { frames = frame + 1; return 0 })
		r := rand.New(rand.NewPCG(uint64(frames), 1))
		for range 3 {
			at, snap := r.IntN(frames), 44+r.IntN(40)
			for name, keep := range map[string]func(frame, size int) int{
				fmt.Sprint("that starts at frame ", at+1): func(frame, size int) int { return size * min(max(frame-at+1, 0), 1) },
				fmt.Sprint("that ends at frame ", at+1):   func(frame, size int) int { return size * min(max(at-frame+1, 0), 1) },
				fmt.Sprint("without frame ", at+1):        func(frame, size int) int { return size * min(max(frame-at, at-frame), 1) },
				fmt.Sprint("cut to ", snap, " bytes"):     func(int, int) int { return snap },
			} {
				for _, f := range check(t, outcome.Target.Profile, retake(t, file, keep)).Findings {
					t.Errorf("%s, in a capture %s: the %s is blamed in frame %d for %s %s: %s", spec.ID, name, f.Side, f.Frame, f.Suite, f.Requirement, f.Seen)
				}
			}
		}
	})
}
