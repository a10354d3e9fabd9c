// Package mqtt offers the reference MQTT broker to a program's own tests.
package mqtt

import (
	reference "github.com/mqdrill/mqdrill/internal/sim/mqtt"
	"github.com/mqdrill/mqdrill/sim"
)

// NewBroker returns a broker of MQTT 3.1.1 and 5.0, with the defects and variants that env names.
func NewBroker(env *sim.Env) sim.Server { return reference.NewBroker(env) }
