package lwm2m

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// haveCode matches a reply with one of some codes.
func haveCode(codes ...coap.Code) specs.Matcher[reply] {
	var names []string
	for _, code := range codes {
		names = append(names, code.String())
	}
	return replyMatcher(strings.Join(names, " or "), func(r reply) bool { return r.is(codes...) })
}

// haveSuccess matches the success that 1.0 has for an operation. Core asks only for
// a success, so after 1.0 which one it is is left to the monitor's warning.
func (s *session) haveSuccess(code coap.Code) specs.Matcher[reply] {
	return replyMatcher(code.String(), func(r reply) bool { return r.is(code) || s.spoken > lwm2m.V10 && r.succeeded() })
}

func beSuccess() specs.Matcher[reply] { return replyMatcher("a success", reply.succeeded) }

func beRefusal() specs.Matcher[reply] { return replyMatcher("an error", reply.refused) }

func replyMatcher(acceptable string, test func(reply) bool) specs.Matcher[reply] {
	return specs.Matcher[reply]{
		Acceptable: acceptable,
		Test:       func(r reply) (bool, string) { return test(r), r.String() },
		Impact: func(r reply) reports.Impact {
			if r.err != nil && !errors.Is(r.err, errNoNotification) {
				return reports.Interop // whatever the rule is about, a sound peer got no answer
			}
			return ""
		},
	}
}

// haveValues matches records that hold something at each of some paths.
func haveValues(paths ...lwm2m.Path) specs.Matcher[lwm2m.Records] {
	return specs.Matcher[lwm2m.Records]{Acceptable: "values at " + listOf(paths), Test: func(rs lwm2m.Records) (bool, string) {
		return len(slices.DeleteFunc(slices.Clone(paths), rs.Has)) == 0, rs.String()
	}}
}

// haveValue matches records that hold one value at a path.
func haveValue(p lwm2m.Path, want lwm2m.Value) specs.Matcher[lwm2m.Records] {
	return specs.Matcher[lwm2m.Records]{Acceptable: fmt.Sprintf("the value %v at %v", want, p), Test: func(rs lwm2m.Records) (bool, string) {
		got, _ := rs.Get(p)
		return got == want, rs.String()
	}}
}

// haveMandatoryDeviceValues matches records with each Resource of the Device Object that is mandatory and can be read.
func haveMandatoryDeviceValues() specs.Matcher[lwm2m.Records] {
	return haveValues(lwm2m.ErrorCode, lwm2m.Bindings)
}

// haveLinks matches a list of links that leads to each of some paths.
func haveLinks(paths ...lwm2m.Path) specs.Matcher[lwm2m.Directory] {
	return linksMatcher("links to "+listOf(paths), func(d lwm2m.Directory) bool {
		return len(slices.DeleteFunc(slices.Clone(paths), d.Has)) == 0
	})
}

// haveAttributes matches a list of links in which a path has numeric attributes, such as "pmin=5".
func haveAttributes(p lwm2m.Path, attributes ...string) specs.Matcher[lwm2m.Directory] {
	return linksMatcher(strings.Join(attributes, " and ")+" on "+p.String(), func(d lwm2m.Directory) bool {
		return !slices.ContainsFunc(attributes, func(want string) bool {
			name, value, _ := strings.Cut(want, "=")
			got, err := strconv.ParseFloat(attributeOf(d, p, name), 64)
			return err != nil || lwm2m.Real(got).Plain() != value
		})
	})
}

func attributeOf(d lwm2m.Directory, p lwm2m.Path, name string) string {
	l, _ := d.Find(p)
	value, _ := l.Get(name)
	return value
}

func linksMatcher(acceptable string, test func(lwm2m.Directory) bool) specs.Matcher[lwm2m.Directory] {
	return specs.Matcher[lwm2m.Directory]{Acceptable: acceptable, Test: func(d lwm2m.Directory) (bool, string) {
		return test(d), codec.Brief(d.Encode())
	}}
}

func listOf(paths []lwm2m.Path) string {
	var names []string
	for _, p := range paths {
		names = append(names, p.String())
	}
	return strings.Join(names, " and ")
}
