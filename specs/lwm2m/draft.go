package lwm2m

import (
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/specs"
)

// The requirements that stand in, after 1.0, for those that only the draft of the Transport text repeats.
const (
	ruleDraftCodes   = "LWM2MTR-codes-1"
	ruleDraftMapping = "LWM2MTR-mapping-1"
)

// draftOf returns the stand-in of a requirement of 1.0, or "" if Core or one of CoAP's RFCs also states it.
func draftOf(id string) string {
	clause, _, _ := strings.Cut(strings.TrimPrefix(id, "LWM2M10-"), "-")
	switch {
	case clause == "8.5", clause == "8.2.3", id == "LWM2M10-8.2.4-4", id == "LWM2M10-8.2.4-5", id == "LWM2M10-7.3.2.4-1", id == "LWM2M10-7.3.2.4-2":
		return ruleDraftCodes
	case clause == "8.2", clause == "8.2.2", clause == "8.2.4", clause == "8.3" && id != "LWM2M10-8.3-1",
		strings.HasPrefix(clause, "7.1."), id == "LWM2M10-5.4.6-2":
		return ruleDraftMapping
	}
	return ""
}

// draftsOf returns the stand-ins of the requirements that a spec can judge.
func draftsOf(traits specs.Traits) (standIns []string) {
	for _, id := range traits.Requirements() {
		if draft := draftOf(id); draft != "" && !slices.Contains(standIns, draft) {
			standIns = append(standIns, draft)
		}
	}
	return standIns
}
