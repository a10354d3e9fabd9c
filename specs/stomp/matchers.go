package stomp

import (
	"bytes"
	"slices"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

// These pick frames from a mailbox.

func is(commands ...stomp.Command) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool { return slices.Contains(commands, f.Command) }
}

func isReceipt(id string) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool { return f.Command == stomp.Receipt && f.Get(stomp.HeaderReceiptID) == id }
}

// answers picks a RECEIPT, or the ERROR in its place.
func answers(receipt string) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool { return f.Command == stomp.Error || isReceipt(receipt)(f) }
}

// saying picks a MESSAGE with any of these bodies.
func saying(texts ...string) func(stomp.Frame) bool {
	return func(f stomp.Frame) bool { return f.Command == stomp.Message && slices.Contains(texts, string(f.Body)) }
}

// These judge a frame.

type frameMatcher = specs.Matcher[stomp.Frame]

func beFrame(command stomp.Command) frameMatcher {
	return frameMatcher{
		Acceptable: command.String(),
		Test:       func(f stomp.Frame) (bool, string) { return f.Command == command, showFrame(f) },
	}
}

func haveBody(want []byte) frameMatcher {
	return frameMatcher{
		Acceptable: "the body " + codec.Brief(want),
		Test:       func(f stomp.Frame) (bool, string) { return bytes.Equal(f.Body, want), codec.Brief(f.Body) },
		Impact:     func(stomp.Frame) reports.Impact { return reports.Corruption },
	}
}

func haveAnyHeader(name string) frameMatcher {
	return frameMatcher{
		Acceptable: "the header " + codec.Brief(name),
		Test:       func(f stomp.Frame) (bool, string) { return f.Has(name), showFrame(f) },
	}
}

func haveHeader(name, want string) frameMatcher {
	return frameMatcher{
		Acceptable: "the header " + codec.Brief(name) + " with the value " + codec.Brief(want),
		Test: func(f stomp.Frame) (bool, string) {
			got, ok := f.Lookup(name)
			if !ok {
				return false, f.String()
			}
			return got == want, "the value " + codec.Brief(got)
		},
	}
}

func showFrame(f stomp.Frame) string {
	switch f.Command {
	case stomp.Error:
		return "ERROR " + codec.Brief(complaint(f))
	case stomp.Message:
		return "MESSAGE " + codec.Brief(f.Body)
	default:
		return f.String()
	}
}
