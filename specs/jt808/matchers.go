package jt808

import (
	"fmt"
	"slices"
	"time"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/specs"
)

// These pick messages from a mailbox.

type match = func(message) bool

func is(ids ...jt808.ID) match {
	return func(m message) bool { return slices.Contains(ids, m.ID) && !isPackage(m) }
}

func anything(message) bool { return true }

// isPackage picks a sub-package of a long message.
func isPackage(m message) bool { return m.Total > 1 }

func isPackageOf(first message, index uint16) match {
	return func(m message) bool { return m.ID == first.ID && m.Total == first.Total && m.Index == index }
}

func isLogin(m message) bool { return m.ID == jt808.IDRegister || m.ID == jt808.IDAuthenticate }

// isRequest picks a message that the target starts.
func isRequest(m message) bool { return !m.ID.IsAnswer() }

// isTraffic picks a message that a terminal starts, other than a login.
func isTraffic(m message) bool { return isRequest(m) && !isLogin(m) }

func isEmergency(m message) bool {
	report, ok := m.Body.(*jt808.Location)
	return ok && report.Alarm&jt808.AlarmEmergency != 0
}

// holdsReport picks a message that holds a location report which matches, alone or in a batch.
func holdsReport(wanted func(jt808.Location) bool) match {
	return func(m message) bool { return slices.ContainsFunc(jt808.Locations(m.Body), wanted) }
}

func hasResult(m message, results ...jt808.Result) bool {
	return m.General() != nil && slices.Contains(results, m.General().Result)
}

// succeeded reports whether an answer accepts its message.
func succeeded(m message) bool {
	return m.General() == nil || hasResult(m, jt808.Success, jt808.AlarmHandled)
}

// packagesWanted returns the sub-packages that a message asks for again.
func packagesWanted(m message) []uint16 {
	if r := m.Resend(); r != nil {
		return r.Packages
	}
	if r, ok := m.Body.(*jt808.MediaResponse); ok {
		return r.Packages
	}
	return nil
}

func asksForPackages(m message) bool { return len(packagesWanted(m)) > 0 }

// These judge a message.

type matcher = specs.Matcher[message]

func satisfy(acceptable string, ok match) matcher {
	return matcher{Acceptable: acceptable, Test: func(m message) (bool, string) { return ok(m), m.String() }}
}

func beA(id jt808.ID) matcher { return satisfy(id.String(), is(id)) }

func beSuccess() matcher { return satisfy("success", succeeded) }

// takeAsWellFormed matches an answer that does not call its message malformed.
// If a plainer message of that kind has succeeded, a failure says the same.
func takeAsWellFormed(plainerSucceeded bool) matcher {
	return satisfy("an answer that takes the message as well formed", func(m message) bool {
		return !hasResult(m, jt808.Malformed) && (!plainerSucceeded || !hasResult(m, jt808.Failure))
	})
}

// askForSecondOf matches a request for sub-packages that covers the second, and no more than were sent.
func askForSecondOf(sent frames) matcher {
	return matcher{Acceptable: "a request for sub-package 2", Test: func(m message) (bool, string) {
		wanted := packagesWanted(m)
		ok := slices.Contains(wanted, 2) && slices.Min(wanted) >= 1 && int(slices.Max(wanted)) <= len(sent)
		return ok, fmt.Sprintf("a %s that asks for %v", m.ID, wanted)
	}}
}

// beAbout matches a measured time.
func beAbout(want, margin time.Duration) specs.Matcher[time.Duration] {
	return specs.Matcher[time.Duration]{Acceptable: want.String(), Test: func(got time.Duration) (bool, string) {
		return (got - want).Abs() <= margin, got.Round(time.Millisecond).String()
	}}
}
