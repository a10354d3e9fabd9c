package sparkplug

import (
	"github.com/mqdrill/mqdrill/specs/sparkplug/internal/rules"
)

var _ = describe("6.4.8 PropertySet", func() {
	monitoredBirths("properties/typed", "pairs each property's key with a value of a known type", "properties",
		rules.PropertyPairs, rules.PropertyTyped, rules.PropertyTypeWidth, rules.PropertyTypeKnown)
	monitoredBirths("properties/quality", "gives Quality one of its three codes", "Quality property", rules.QualityType, rules.QualityCode)
})
