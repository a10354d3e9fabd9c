package mqtt

import (
	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs/internal/covering"
	"github.com/mqdrill/mqdrill/specs/mqtt/internal/histories"
)

// Most bugs need two features at once, or a third step. These specs cross each path of a message with everything else.
var _ = describe("9 Histories", func() {
	version := mqtt.V311
	if dsl.Suite().Version == "5" {
		version = mqtt.V5
	}
	covering.Add(dsl, histories.Fixed(version))
})
