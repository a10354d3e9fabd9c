// Package mqtt5 is the suite of MQTT 5.0. catalogue.tsv lists the standard's
// statements. The specs and monitor rules that it shares with 3.1.1 are in
// specs/mqtt, and contents.go files them under its headings. The other files
// hold what is new in 5.0.
package mqtt5

import (
	_ "embed"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/specs"
	shared "github.com/mqdrill/mqdrill/specs/mqtt"
)

//go:embed catalogue.tsv
var catalogue string

var (
	featureShared          = specs.Feature("shared_subscriptions", "it has 5.0's shared subscriptions")
	featureSubscriptionIDs = specs.Feature("subscription_identifiers", "it has 5.0's subscription identifiers")
	featureAliases         = specs.Feature("topic_aliases", "it takes 5.0's topic aliases")
	featureEnhancedAuth    = specs.Feature("enhanced_authentication", "it has an Authentication Method of 5.0")

	authMethod = specs.Fixture("auth_method", "", "SCRAM-SHA-1, SCRAM-SHA-256 or SCRAM-SHA-512, if our user may log in by that Authentication Method")
)

var book = shared.NewBook(mqtt.V5, catalogue, shared.Extension{
	Rules: rules, Watched: watched,
	Settings: []*specs.Setting{featureShared, featureSubscriptionIDs, featureAliases, featureEnhancedAuth, authMethod},
	Profile:  "  auth_method: SCRAM-SHA-256\n",
	Learn: func(s *shared.Session, ack *mqtt.Connack) {
		s.Has(featureShared, ack.Props.Num(mqtt.SharedAvailable, 1) == 1)
		s.Has(featureSubscriptionIDs, ack.Props.Num(mqtt.SubscriptionIDsAvailable, 1) == 1)
		s.Has(featureAliases, ack.Props.Num(mqtt.TopicAliasMaximum, 0) > 0)
	},
})

// Suite is the row of MQTT 5.0 in the protocol table.
var Suite = book.Suite
