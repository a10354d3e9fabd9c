package gateways

import (
	"strings"
	"testing"

	wire "github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// paths returns every path of up to depth of the levels.
func paths(depth int, levels ...string) []string {
	all := levels
	if depth > 1 {
		for _, rest := range paths(depth-1, levels...) {
			for _, level := range levels {
				all = append(all[:len(all):len(all)], level+"/"+rest)
			}
		}
	}
	return all
}

func TestCoversOnlyWhatItMatches(t *testing.T) {
	topics := paths(4, "a", "b", "c")
	var filters []string
	for _, f := range paths(3, "a", "b", "+", "#") {
		if wire.V5.CheckFilter(f) == nil {
			filters = append(filters, f)
		}
	}
	for _, outer := range filters {
		for _, inner := range filters {
			want := true
			for _, topic := range topics {
				want = want && (!wire.Match(inner, topic) || wire.Match(outer, topic))
			}
			// "+/#" matches what "#" does, which a comparison by levels does not see.
			if got := wire.Covers(outer, inner); got != want && (outer != "+/#" || inner != "#") {
				t.Errorf("covers(%q, %q) = %v", outer, inner, got)
			}
		}
	}
}

func TestFill(t *testing.T) {
	const template = "site/u-${username}/${endpoint_name}/"
	if got, plain := fill(template, sim.Login{ClientID: "a${username}", Username: "ann"}); got != "site/u-ann/a${username}/" || !plain {
		t.Errorf("got %q, %v", got, plain)
	}
	for _, id := range []string{"", "+", "#", "a+", "a/b", "/", "$events", "a\x00", "\xff"} {
		if got, plain := fill(template, sim.Login{ClientID: id, Username: "ann"}); got != "site/u-ann/" || plain {
			t.Errorf("%q: got %q, %v", id, got, plain)
		}
	}
}

func TestCheckMountpoint(t *testing.T) {
	for mountpoint, want := range map[string]string{
		"": "", "stomp/": "", "${username}/": "", "lwm2m/ep-${endpoint_name}/": "",
		"stomp": "must end with /", "a/${clientid}": "must end with /", "a/+/": "no + or #", "$events/": "cannot start with $",
		"${client}/": "unknown placeholder", "a/${clientid/": "unknown placeholder", "${username}${clientid}/": "two placeholders",
	} {
		if err := CheckMountpoint(mountpoint); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", mountpoint, err, want)
		}
	}
}
