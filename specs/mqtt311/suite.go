// Package mqtt311 is the suite of MQTT 3.1.1. catalogue.tsv lists the standard's statements.
// The specs are written once for both versions, in specs/mqtt, with a file for each section.
package mqtt311

import (
	_ "embed"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

//go:embed catalogue.tsv
var catalogue string

// Suite is the row of MQTT 3.1.1 in the protocol table.
var Suite = shared.Register(mqtt.V311, catalogue, headings)

// headings holds the sections of 5.0, after which the files are named, that 3.1.1 numbers or names differently.
var headings = map[string]string{
	"1.5.4 UTF-8 Encoded String":              "1.5.3 UTF-8 encoded strings",
	"2.1 Structure of an MQTT Control Packet": "2.2 Fixed header",
	"2.2.1 Packet Identifier":                 "2.3.1 Packet Identifier",
	"3.1.2.4 Clean Start":                     "3.1.2.4 Clean Session",
	"3.1.2.5 Will Flag":                       "3.1.2.5 Will",
	"3.1.3 CONNECT Payload":                   "3.1.3 CONNECT payload",
	"3.1.4 CONNECT Actions":                   "3.1.4 CONNECT response",
	"3.2.2.1.1 Session Present":               "3.2 CONNACK",
	"4.1 Session State":                       "4.1 Storing state",
}
