package lwm2m

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
)

// Attribute is the name of a notification attribute (5.1.2, and 7.3.2 of Core).
type Attribute string

// The notification attributes. Those from EPMin on came after 1.0.
const (
	PMin        Attribute = "pmin"
	PMax        Attribute = "pmax"
	GreaterThan Attribute = "gt"
	LessThan    Attribute = "lt"
	Step        Attribute = "st"
	EPMin       Attribute = "epmin"
	EPMax       Attribute = "epmax"
	Edge        Attribute = "edge"
	Confirmable Attribute = "con"
	HQMax       Attribute = "hqmax"
)

// Threshold reports whether the attribute is a condition on a number.
func (a Attribute) Threshold() bool { return a == GreaterThan || a == LessThan || a == Step }

// Attributes are the attributes that are set. In a change, NaN unsets one.
type Attributes map[Attribute]float64

// ParseAttributes reads the Uri-Query options of a Write-Attributes or an Observe.
func ParseAttributes(query []string) (Attributes, error) {
	as := Attributes{}
	for _, argument := range query {
		name, text, _ := strings.Cut(argument, "=")
		n, err := strconv.ParseUint(text, 10, 32)
		v, ok := float64(n), err == nil
		switch Attribute(name) {
		case PMin, PMax, EPMin, EPMax, HQMax:
		case Edge, Confirmable:
			ok = ok && n <= 1
		case GreaterThan, LessThan, Step:
			v, ok = parseDecimal(text)
		default:
			return nil, codec.Errorf(RuleAttribute, "Uri-Query", "%s is no notification attribute", codec.Brief(name))
		}
		if text == "" {
			v = math.NaN()
		} else if !ok {
			return nil, codec.Errorf(RuleAttribute, name, "is %s, which is not of its type", codec.Brief(text))
		}
		as[Attribute(name)] = v
	}
	return as, as.Check()
}

// Check holds the thresholds to lt + 2*st < gt.
func (as Attributes) Check() error {
	gt, upper := as[GreaterThan]
	lt, lower := as[LessThan]
	if upper && lower && (lt >= gt || lt+2*as[Step] >= gt) {
		return codec.Errorf(RuleThresholds, "gt", "is %v, and must exceed lt + 2*st", gt)
	}
	return nil
}

// With returns the attributes after a change.
func (as Attributes) With(change Attributes) Attributes {
	merged := make(Attributes, len(as)+len(change))
	maps.Copy(merged, as)
	maps.Copy(merged, change)
	maps.DeleteFunc(merged, func(_ Attribute, v float64) bool { return math.IsNaN(v) })
	return merged
}

// Period returns an attribute that counts seconds.
func (as Attributes) Period(a Attribute) time.Duration { return time.Duration(as[a]) * time.Second }

// Query returns the attributes as "name=value", by name.
func (as Attributes) Query() (query []string) {
	for _, a := range slices.Sorted(maps.Keys(as)) {
		query = append(query, strings.TrimSuffix(string(a)+"="+Real(as[a]).Plain(), "=NaN"))
	}
	return query
}
