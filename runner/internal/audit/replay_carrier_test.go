package audit_test

import (
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/runner/internal/audit"
)

// An LwM2M server has none of a plain CoAP server's resources, so asking it for them would only show false differences.
func TestReplayLeavesPlainCoAPOutOfLwM2M(t *testing.T) {
	r, live := replay(t, "libcoap.pcap", audit.Replay{}, "lwm2m")
	if notes := strings.Join(r.Notes, "\n"); len(r.Findings) > 0 || !strings.Contains(notes, "not LwM2M's") {
		t.Errorf("%d findings, and the notes:\n%s\n%s", len(r.Findings), notes, differences(r))
	}
	if strings.Contains(string(live), "absent") {
		t.Error("a plain CoAP request was sent")
	}
}
