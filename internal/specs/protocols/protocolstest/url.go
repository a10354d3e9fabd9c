// Package protocolstest helps the tests that go through every protocol.
package protocolstest

import "github.com/mqdrill/mqdrill/specs"

// AnyPort returns the URL at which to serve a suite's version on a free port of loopback, by its first scheme.
func AnyPort(suite *specs.Suite) string { return AnyPortOf(suite, suite.Schemes[0]) }

// AnyPortOf is [AnyPort] for another of the suite's schemes.
func AnyPortOf(suite *specs.Suite, scheme specs.Scheme) string {
	url := scheme.Name + "://127.0.0.1:0"
	if suite.Version != "" {
		url += "?version=" + suite.Version
	}
	return url
}
