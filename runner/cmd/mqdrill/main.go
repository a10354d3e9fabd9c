// Mqdrill certifies brokers and devices against the standards of their protocols.
package main

import (
	"github.com/mqdrill/mqdrill/runner"
	_ "github.com/mqdrill/mqdrill/specs/all" // the built-in suites
)

func main() { runner.Main() }
