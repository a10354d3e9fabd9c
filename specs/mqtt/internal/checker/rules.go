package checker

import "github.com/mqdrill/mqdrill/codec/mqtt"

// rule is a requirement's id in 3.1.1 and in 5.0.
type rule struct{ v311, v5 string }

var (
	routed         = rule{"MQTT-4.5.0-1", "MQTT-4.5.0-1"}
	storedOffline  = rule{"MQTT-3.1.2-5", "MQTT-4.5.0-1"}
	matchesFilter  = rule{"MQTT-3.3.2-3", "MQTT-3.3.2-3"}
	lowerQoS       = rule{"MQTT-3.8.4-6", "MQTT-3.8.4-8"}
	highestQoS     = rule{"MQTT-3.3.5-1", "MQTT-3.3.4-2"}
	atMostOnce     = rule{"MQTT-4.3.1-1", "MQTT-4.3.1-1"}
	exactlyOnce    = rule{"MQTT-4.3.3-2", "MQTT-4.3.3-10"}
	resent         = rule{"MQTT-4.4.0-1", "MQTT-4.4.0-1"}
	ordered        = rule{"MQTT-4.6.0-6", "MQTT-4.6.0-5"}
	unsubscribed   = rule{"MQTT-3.10.4-2", "MQTT-3.10.4-2"}
	startsClean    = rule{"MQTT-3.1.2-6", "MQTT-3.1.2-4"}
	sessionKept    = rule{"MQTT-3.1.2-4", "MQTT-3.1.2-23"}
	sessionExpires = rule{"MQTT-3.1.2-6", "MQTT-4.1.0-2"}

	willPublished = rule{"MQTT-3.1.2-8", "MQTT-3.1.2-8"}
	willOnce      = rule{"MQTT-3.1.2-10", "MQTT-3.1.2-10"}
	willWithdrawn = rule{"MQTT-3.14.4-3", "MQTT-3.14.4-3"}
	willCancelled = rule{v5: "MQTT-3.1.3-9"}
	willRetained  = rule{"MQTT-3.1.2-17", "MQTT-3.1.2-15"}
	willPlain     = rule{"MQTT-3.1.2-16", "MQTT-3.1.2-14"}

	retainedSent     = rule{"MQTT-3.3.1-6", "MQTT-3.3.1-9"}
	retainedIfNew    = rule{v5: "MQTT-3.3.1-10"}
	retainedNever    = rule{v5: "MQTT-3.3.1-11"}
	retainedReplaced = rule{"MQTT-3.3.1-6", "MQTT-3.3.1-5"}
	retainedCleared  = rule{"MQTT-3.3.1-10", "MQTT-3.3.1-6"}
	emptyNotRetained = rule{"MQTT-3.3.1-11", "MQTT-3.3.1-7"}
	notRetained      = rule{"MQTT-3.3.1-12", "MQTT-3.3.1-8"}
	flagOnSubscribe  = rule{"MQTT-3.3.1-8", "MQTT-3.3.1-9"}
	flagCleared      = rule{"MQTT-3.3.1-9", "MQTT-3.3.1-12"}
	flagAsPublished  = rule{v5: "MQTT-3.3.1-13"}

	unsubackCodes   = rule{v5: "MQTT-3.11.3-1"}
	noLocal         = rule{v5: "MQTT-3.8.3-3"}
	subscriptionIDs = rule{v5: "MQTT-3.3.4-3"}
	expired         = rule{v5: "MQTT-3.3.2-5"}
	expiryLowered   = rule{v5: "MQTT-3.3.2-6"}
	pubackCode      = rule{v5: "MQTT-3.4.2-1"}
	pubrecCode      = rule{v5: "MQTT-3.5.2-1"}
	userProperties  = rule{v5: "MQTT-3.3.2-17"}
)

// forwarded are the properties that reach a subscriber unchanged.
var forwarded = []struct {
	id   mqtt.PropertyID
	rule rule
}{
	{mqtt.PayloadFormat, rule{v5: "MQTT-3.3.2-4"}},
	{mqtt.ResponseTopic, rule{v5: "MQTT-3.3.2-15"}},
	{mqtt.CorrelationData, rule{v5: "MQTT-3.3.2-16"}},
	{mqtt.ContentType, rule{v5: "MQTT-3.3.2-20"}},
}
