// Package mqtt311 is the suite of MQTT 3.1.1. catalogue.tsv lists the standard's
// statements, and contents.go the specs under its headings. Most specs apply to
// 5.0 as well, and are written once, in specs/mqtt.
package mqtt311

import (
	_ "embed"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

//go:embed catalogue.tsv
var catalogue string

var book = shared.NewBook(mqtt.V311, catalogue, shared.Extension{})

// Suite is the row of MQTT 3.1.1 in the protocol table.
var Suite = book.Suite
