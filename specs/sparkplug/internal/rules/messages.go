package rules

import (
	"strings"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
)

// TypeRules are the rules of one message type. Those that it does not have are nil.
type TypeRules struct {
	Topic, QoS, Retain, Encoding, Timestamp *Rule
	// Seq asks for a sequence number, NextSeq for the right one, and NoSeq for none.
	Seq, NextSeq, NoSeq *Rule
	// Metrics asks for the metrics that the type is to carry, and Values for values that suit them.
	Metrics, Values *Rule
	// Declared asks that its metrics be those of the birth, Order that it follow the births, and Changed that it bring news.
	Declared, Order, Changed *Rule
	Chronology               *Rule
}

// Of holds the rules of each type but STATE.
var Of = [sp.STATE]TypeRules{
	sp.NBIRTH: published(sp.NBIRTH, edgeFlow, TypeRules{
		Encoding: rule("an NBIRTH's payload is Sparkplug B", edgeFlow+"nbirth-payload"),
		Seq:      rule("an NBIRTH has a seq", ids("topics-nbirth-seq-num", birthSeq, "payloads-sequence-num-always-included")),
		NextSeq:  rule("an NBIRTH's seq is at most 255", birthSeq),
		Metrics:  rule("each metric of an NBIRTH has a name, a datatype and a value", "topics-nbirth-metrics"),
		Values:   rule("each metric of an NBIRTH has a value of its datatype, or else is_null and no value", publish+"nbirth-values"),

		Chronology: nodeChronology,
	}),
	sp.DBIRTH: published(sp.DBIRTH, devFlow, TypeRules{
		Encoding: rule("a DBIRTH's payload is Sparkplug B", devFlow+"dbirth-payload"),
		Seq:      seq(sp.DBIRTH, ids("topics-dbirth-seq", devFlow+"dbirth-payload-seq")),
		NextSeq:  nextSeq(sp.DBIRTH, ids("topics-dbirth-seq", devFlow+"dbirth-payload-seq")),
		Metrics:  rule("each metric of a DBIRTH has a name, a datatype and a value", "topics-dbirth-metrics"),
		Values:   rule("each metric of a DBIRTH has a value of its datatype, or else is_null and no value", publish+"dbirth-values"),
		Order:    rule("a device's first DBIRTH comes before any NDATA or DDATA", "payloads-dbirth-order"),

		Chronology: deviceChronology,
	}),
	sp.NDATA: data(sp.NDATA, nodeChronology),
	sp.DDATA: data(sp.DDATA, deviceChronology),
	sp.NCMD:  command(sp.NCMD),
	sp.DCMD:  command(sp.DCMD),
	sp.NDEATH: {
		Topic:    topic(sp.NDEATH, ""),
		Encoding: onlyBdSeq, Metrics: onlyBdSeq,
		NoSeq: rule("an NDEATH has no seq", "topics-ndeath-seq payloads-ndeath-seq"),
	},
	sp.DDEATH: {
		Topic:     topic(sp.DDEATH, ""),
		QoS:       rule("a DDEATH is published at QoS 0", "topics-ddeath-mqtt"),
		Retain:    rule("a DDEATH is not retained", "topics-ddeath-mqtt"),
		Timestamp: rule("a DDEATH has a timestamp", "payloads-ddeath-timestamp"),
		Encoding:  deathSeq, Seq: deathSeq,
		NextSeq: nextSeq(sp.DDEATH, "topics-ddeath-seq-num"),
	},
}

const birthSeq = edgeFlow + "nbirth-payload-seq payloads-sequence-num-req-nbirth payloads-nbirth-seq"

var (
	onlyBdSeq        = rule("an NDEATH is a Sparkplug B payload whose one metric is bdSeq", "topics-ndeath-payload")
	deathSeq         = seq(sp.DDEATH, "topics-ddeath-seq-num payloads-ddeath-seq-number")
	nodeChronology   = rule("in an NBIRTH or NDATA, the live values of a metric are oldest first", publish+"nbirth-order")
	deviceChronology = rule("in a DBIRTH or DDATA, the live values of a metric are oldest first", publish+"dbirth-order")
)

// named is the type with its article.
func named(t sp.Type) string {
	if t.OfDevice() {
		return "a " + t.String()
	}
	return "an " + t.String()
}

func topic(t sp.Type, more string) *Rule {
	form := sp.Topic{Type: t, Group: "group", Node: "node"}
	if t.OfDevice() {
		form.Device = "device"
	}
	return rule(named(t)+"'s topic is "+form.String()+", with the edge node's own ids", ids("topics-"+t.Slug()+"-topic", more))
}

// published adds the rules that chapters 4 and 6 give most types, and that chapter 5 repeats under flow for births.
func published(t sp.Type, flow string, r TypeRules) TypeRules {
	both, again := "topics-"+t.Slug()+"-", func(string) string { return "" }
	if flow != "" {
		again = func(what string) string { return flow + t.Slug() + "-" + what }
	}
	own := "payloads-" + t.Slug() + "-"
	r.Topic = topic(t, again("topic"))
	r.QoS = rule(named(t)+" is published at QoS 0", ids(own+"qos", both+"mqtt", again("qos")))
	r.Retain = rule(named(t)+" is not retained", ids(own+"retain", both+"mqtt", again("retained")))
	r.Timestamp = rule(named(t)+" has a timestamp", ids(own+"timestamp", both+"timestamp"))
	return r
}

func seq(t sp.Type, more string) *Rule {
	own := "payloads-" + t.Slug() + "-seq"
	return rule(named(t)+" has a seq", ids(own, own+"-inc", more, "payloads-sequence-num-always-included"))
}

func nextSeq(t sp.Type, more string) *Rule {
	return rule(named(t)+"'s seq is one above the node's last, and 0 after 255", ids("payloads-"+t.Slug()+"-seq-inc", more, "payloads-sequence-num-incrementing"))
}

func data(t sp.Type, chronology *Rule) TypeRules {
	birth, counted := t.Birth(), "topics-"+t.Slug()+"-seq-num"
	carries := rule(named(t)+" carries the metrics that changed, with values of their datatypes", "topics-"+t.Slug()+"-payload")
	return published(t, "", TypeRules{
		Encoding: carries, Metrics: carries, Values: carries, Chronology: chronology,
		Seq: seq(t, counted), NextSeq: nextSeq(t, counted),
		Declared: rule(named(birth)+" declares every metric that is reported later", ids("topics-"+birth.Slug()+"-metric-reqs", publish+birth.Slug())),
		Order:    rule("no "+t.String()+" comes until the NBIRTH and the DBIRTHs are out", "payloads-"+t.Slug()+"-order"),
		Changed:  advice(named(t)+" is sent for a change, not on a timer", ids(publish+birth.Slug()+"-change", "principles-rbe-recommended")),
	})
}

func command(t sp.Type) TypeRules {
	carries := rule(named(t)+" is a Sparkplug B payload with the metrics to write", "topics-"+t.Slug()+"-payload")
	return published(t, "", TypeRules{
		Encoding: carries, Metrics: carries,
		NoSeq:    rule(named(t)+" has no seq", "payloads-"+t.Slug()+"-seq"),
		Values:   rule(named(t)+" gives each metric a value of its datatype", commands+t.Slug()+"-metric-value"),
		Declared: advice(named(t)+" names metrics that the "+t.Birth().String()+" declared", commands+t.Slug()+"-metric-name"),
	})
}

// IDRules are the rules of the group, edge node or device id.
type IDRules struct{ Text, Characters *Rule }

func idRules(name string) IDRules {
	slug := strings.ReplaceAll(name, " ", "-") + "-id"
	return IDRules{
		Text:       rule("the "+name+" id is UTF-8 text that stands in the topic", "intro-"+slug+"-string"),
		Characters: rule("the "+name+" id has no + or #, nor anything else that MQTT keeps out of topics", ids(structure+"valid-"+slug, "intro-"+slug+"-chars")),
	}
}

// The rules of topics.
var (
	Layout        = rule("a topic is namespace/group/type/node, with /device where there is one", "topic-structure")
	NamespaceName = rule("the namespace is spBv1.0", structure+"a")
	GroupID       = idRules("group")
	NodeID        = idRules("edge node")
	DeviceID      = idRules("device")
	GroupLevel    = rule("the group id has no slash", structure+"valid-group-id")
	DeviceLevel   = rule("the device id has no slash", structure+"valid-device-id")
	HasDevice     = rule("the topics of DBIRTH, DDATA, DDEATH and DCMD name a device", structure+"device-id-associated-message-types")
	HasNoDevice   = rule("the topics of NBIRTH, NDATA, NDEATH, NCMD and STATE name no device", structure+"device-id-non-associated-message-types")
	DistinctIDs   = advice("no two ids differ only in case", "case-sensitivity-sparkplug-ids")
)

// The rules of metrics.
var (
	ClockUTC        = duty("a payload's timestamp is the time in UTC", "payloads-timestamp-in-UTC")
	MetricUTC       = duty("a metric's timestamp is in UTC", "payloads-metric-timestamp-in-UTC")
	MetricName      = rule("a metric without an alias has a name", "payloads-name-requirement")
	MetricTimestamp = rule("each metric of a birth, NDATA or DDATA has a timestamp", "payloads-name-birth-data-requirement")
	DistinctNames   = advice("no two metric names differ only in case", "case-sensitivity-metric-names")
	AliasUnique     = rule("no two metrics of an edge node and its devices share an alias", "payloads-alias-uniqueness")
	AliasInBirth    = rule("a birth gives each alias together with its name", "payloads-alias-birth-requirement")
	AliasAlone      = rule("in data and commands, a metric that has an alias goes by that alone", "payloads-alias-data-cmd-requirement")
	DatatypeWidth   = rule("a datatype is an unsigned 32-bit integer", "payloads-metric-datatype-value-type")
	DatatypeKnown   = rule("a datatype is one of those enumerated", "payloads-metric-datatype-value")
	DatatypeInBirth = rule("each metric of a birth has its datatype", "payloads-metric-datatype-req")
	DatatypeOnce    = advice("data and commands leave the datatype out", "payloads-metric-datatype-not-req")
)

// The rules of properties and data sets.
var (
	PropertyPairs     = rule("a property set has as many keys as values", "payloads-propertyset-keys-array-size payloads-propertyset-values-array-size")
	PropertyTypeWidth = rule("a property's type is an unsigned 32-bit integer", "payloads-metric-propertyvalue-type-type")
	PropertyTypeKnown = rule("a property's type is a basic one, PropertySet or PropertySetList", "payloads-metric-propertyvalue-type-value")
	PropertyTyped     = rule("each property in a birth has its type", "payloads-metric-propertyvalue-type-req")
	QualityType       = rule("the Quality property is an Int32", "payloads-propertyset-quality-value-type")
	QualityCode       = rule("the Quality property is 0, 192 or 500, in int_value", "payloads-propertyset-quality-value-value")

	ColumnCount     = rule("num_of_columns counts a data set's columns", "payloads-dataset-column-size")
	ColumnPairs     = rule("a data set has as many types as columns", "payloads-dataset-column-num-headers payloads-dataset-types-num")
	ColumnsTyped    = rule("a data set has its types", "payloads-dataset-parameter-type-req")
	ColumnTypeWidth = rule("a data set's types are unsigned 32-bit integers", "payloads-dataset-types-def payloads-dataset-types-type")
	ColumnTypeKnown = rule("a data set's types are basic ones", "payloads-dataset-types-value")
	CellScalar      = rule("a data set's cell is a number, a boolean or a string", template+"dataset-value")
)

// The rules of templates.
var (
	TemplateFlagged   = rule("every template has is_definition", template+"is-definition")
	DefinitionFlag    = rule("a template definition has is_definition true", ids(template+"definition-is-definition", template+"is-definition-definition"))
	DefinitionNoRef   = rule("a template definition has no template_ref", ids(template+"definition-ref", template+"ref-definition"))
	DefinitionInBirth = rule("only an NBIRTH defines templates", template+"definition-nbirth-only")
	InstanceFlag      = rule("a template instance has is_definition false", ids(template+"instance-is-definition", template+"is-definition-instance"))
	InstanceRef       = rule("a template instance names its definition in template_ref", ids(template+"instance-ref", template+"ref-instance"))
	InstanceDefined   = rule("the NBIRTH defines each template that the node or its devices use", ids(template+"definition-nbirth", "topics-nbirth-templates"))
	MembersDefined    = rule("a template instance has only members that its definition has", ids(template+"instance-members", template+"definition-members"))
	MembersComplete   = rule("a template instance in a birth has every member of its definition", template+"instance-members-birth")
	TemplateVersion   = rule("a template's version is UTF-8 text", template+"version")

	ParametersDefined  = rule("a template instance has only parameters that its definition has", template+"definition-parameters")
	ParameterNamed     = rule("a template parameter has a name", template+"parameter-name-required")
	ParameterNameText  = rule("a template parameter's name is UTF-8 text", template+"parameter-name-type")
	ParameterTypeWidth = rule("a template parameter's type is an unsigned 32-bit integer", template+"parameter-value-type")
	ParameterTypeKnown = rule("a template parameter's type is a basic one", template+"parameter-type-value")
	ParameterTyped     = rule("each template parameter in a birth has its type", template+"parameter-type-req")
	ParameterScalar    = rule("a template parameter's value is a number, a boolean or a string", template+"parameter-value")
)
