package audit_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
)

// frameSpans returns where each frame's record starts and ends in a pcap or pcapng file.
func frameSpans(file []byte) (spans [][2]int) {
	var order binary.ByteOrder = binary.LittleEndian
	isNG := bytes.HasPrefix(file, []byte("\n\r\r\n"))
	if file[0] == 0xa1 || isNG && file[8] == 0x1a {
		order = binary.BigEndian
	}
	const enhancedPacket = 6
	for at := 0; isNG && at+8 < len(file); at += int(order.Uint32(file[at+4:])) {
		if order.Uint32(file[at:]) == enhancedPacket {
			spans = append(spans, [2]int{at, at + int(order.Uint32(file[at+4:]))})
		}
	}
	for at := 24; !isNG && at+16 < len(file); at = spans[len(spans)-1][1] {
		spans = append(spans, [2]int{at, min(at+16+int(order.Uint32(file[at+8:])), len(file))})
	}
	return spans
}

// withoutEachFrame wants no breach in a file that lacks one frame, unless the whole file shows it too.
func withoutEachFrame(t *testing.T, name string, profile *profiles.Profile, file []byte) {
	t.Helper()
	whole := check(t, profile, file).Findings
	for i, span := range frameSpans(file) {
		for _, f := range check(t, profile, slices.Concat(file[:span[0]], file[span[1]:])).Findings {
			if !slices.ContainsFunc(whole, func(w results.Finding) bool { return w.Requirement == f.Requirement && w.Side == f.Side }) {
				t.Errorf("%s without frame %d: the %s is blamed in frame %d for %s %s: %s", name, i+1, f.Side, f.Frame, f.Suite, f.Requirement, f.Seen)
			}
		}
	}
}

func eachFile(t *testing.T, dir string) {
	names, err := filepath.Glob(filepath.Join(dir, "*.pcap*"))
	if err != nil || len(names) == 0 {
		t.Fatal("no captures: ", err)
	}
	for _, name := range names {
		file, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		withoutEachFrame(t, filepath.Base(name), new(profiles.Profile), file)
	}
}

func TestAMissingFrameBlamesNobody(t *testing.T) {
	t.Parallel()
	eachFile(t, samples)
}

func TestAMissingFrameBlamesNobodyInOthersCaptures(t *testing.T) {
	t.Parallel()
	eachFile(t, capturetest.OthersDir(t))
}

// Some senders try again after 4.01 Unauthorized. Without that answer, the requests between look as if they had overtaken.
func TestOneResendProvesNothingInACapture(t *testing.T) {
	get := func(id byte) []byte { return []byte{0x41, 0x01, 0, id, id, 0xb1, 't'} }
	for resends, want := range []bool{false, false, true} {
		f, now := capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:5683"), capturetest.Epoch
		var file bytes.Buffer
		w := capturetest.Writer{W: &file, Clock: func() time.Time { return now }}
		err := w.Add(f.Datagram(codec.Client, get(1)), f.Datagram(codec.Client, get(2)), f.Datagram(codec.Server, []byte{0x61, 0x45, 0, 2, 2}))
		for i := range resends {
			now = now.Add(2500 * time.Millisecond << i)
			err = errors.Join(err, w.Add(f.Datagram(codec.Client, get(1))))
		}
		if got := found(check(t, new(profiles.Profile), file.Bytes()), codec.Client, "RFC7252-4.7-1"); got != want || err != nil {
			t.Errorf("after %d resends, blamed: %v (%v)", resends, got, err)
		}
	}
}
