// Package mqtt5 is the suite of MQTT 5.0. catalogue.tsv lists the standard's statements.
// The specs are written once for both versions, in specs/mqtt, with a file for each section.
package mqtt5

import (
	_ "embed"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

//go:embed catalogue.tsv
var catalogue string

// Suite is the row of MQTT 5.0 in the protocol table.
var Suite = shared.Register(mqtt.V5, catalogue, nil)
