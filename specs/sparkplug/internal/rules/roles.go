package rules

import (
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
)

const birthFirst = "principles-birth-certificates-order"

// The rules of an edge node's session.
var (
	EdgeClean311   = rule("an edge node on MQTT 3.1.1 sets Clean Session", "principles-persistence-clean-session-311")
	EdgeClean5     = rule("an edge node on MQTT 5.0 sets Clean Start, and a Session Expiry Interval of 0", "principles-persistence-clean-session-50")
	EdgeWill       = rule("an edge node's CONNECT has a will", ids(edgeFlow+"will-message", "payloads-ndeath-will-message"))
	EdgeWillTopic  = rule("an edge node's will is on its own NDEATH topic", ids(edgeFlow+"will-message-topic", "payloads-ndeath-will-message"))
	EdgeWillQoS    = rule("an edge node's will has QoS 1", ids("payloads-ndeath-will-message-qos", edgeFlow+"will-message-qos"))
	EdgeWillRetain = rule("an edge node's will is not retained", ids("payloads-ndeath-will-message-retain", edgeFlow+"will-message-will-retained"))
	EdgeWillBody   = rule("an edge node's will is a Sparkplug B payload", edgeFlow+"will-message-payload")
	WillBdSeq      = rule("the will has a bdSeq metric: an Int64 from 0 to 255", edgeFlow+"will-message-payload-bdSeq")
	NextBdSeq      = rule("each CONNECT has the next bdSeq, and 0 after 255", ids("topics-nbirth-bdseq-increment", edgeFlow+"will-message-payload-bdSeq"))
	DeathBdSeq     = rule("an NDEATH has the bdSeq of its session's NBIRTH", "payloads-ndeath-bdseq")

	NodeSubscribes   = rule("an edge node subscribes to its NCMD topic at QoS 1 before its NBIRTH", "message-flow-edge-node-ncmd-subscribe")
	DeviceSubscribes = rule("an edge node subscribes at QoS 1 to the DCMD topic of a device that can be written to", "message-flow-device-dcmd-subscribe")
	SessionFirst     = rule("an edge node has its MQTT session before it publishes a birth", edgeFlow+"connect")
	EdgeBirthFirst   = rule("an edge node's first message is its NBIRTH", birthFirst)
	NodeBeforeDevice = rule("a DBIRTH follows an NBIRTH on the same connection", devFlow+"nbirth-wait")
	DeviceOfNode     = rule("a DBIRTH has the group and node ids of the NBIRTH", devFlow+"dbirth-match-edge-node-topic")

	BirthSeqZero    = rule("an NBIRTH's seq is 0", "topics-nbirth-seq-num")
	BirthHasBdSeq   = rule("an NBIRTH has a bdSeq metric", ids("payloads-nbirth-bdseq topics-nbirth-bdseq-included", edgeFlow+"nbirth-payload-bdSeq"))
	BirthBdSeqType  = rule("the bdSeq of an NBIRTH is an Int64", edgeFlow+"nbirth-payload-bdSeq")
	BirthMatches    = rule("an NBIRTH has the bdSeq of the will", ids(sameBdSeq, edgeFlow+"nbirth-payload-bdSeq", "payloads-ndeath-bdseq"))
	RebirthMatches  = rule("a further NBIRTH on a connection still has the bdSeq of the will", ids(commands+"rebirth-action-3", sameBdSeq))
	RebirthOffered  = rule("an NBIRTH has the metric Node Control/Rebirth", ids(commands+"rebirth-name", rebirthMetric))
	RebirthBoolean  = rule("in an NBIRTH, Node Control/Rebirth is a Boolean", ids(commands+"rebirth-datatype", rebirthMetric))
	RebirthFalse    = rule("in an NBIRTH, Node Control/Rebirth is false", ids(commands+"rebirth-value", rebirthMetric))
	RebirthNoAlias  = rule("the metric Node Control/Rebirth has no alias", commands+"rebirth-name-aliases")
	RebirthPauses   = duty("an edge node that is asked for a rebirth stops its data at once", commands+"rebirth-action-1")
	RebirthComplete = duty("an edge node that is asked for a rebirth sends its NBIRTH and every DBIRTH again", commands+"rebirth-action-2")
	CommandTime     = duty("a command's metrics may come with or without timestamps", "payloads-name-cmd-requirement")

	DeviceDeath      = duty("an edge node publishes a DDEATH for a device that it has lost", behavior+"device-ddeath")
	DeathOnLeaving   = rule("an edge node that leaves on purpose publishes its NDEATH first", behavior+"edge-node-intentional-disconnect-ndeath")
	DeathNotLeftOver = advice("an edge node that leaves on purpose does not leave its NDEATH to the broker", leaving)
	DeathBefore311   = rule("on MQTT 3.1.1, an edge node's DISCONNECT follows its NDEATH", leaving+"-disconnect-mqtt311")
	DisconnectsWill5 = rule("on MQTT 5.0, an edge node's DISCONNECT has the reason Disconnect with Will Message", leaving+"-disconnect-mqtt50")
)

const (
	sameBdSeq     = "payloads-nbirth-bdseq-repeat topics-nbirth-bdseq-matching"
	rebirthMetric = "topics-nbirth-rebirth-metric payloads-nbirth-rebirth-req"
	leaving       = "payloads-ndeath-will-message-publisher"
	hostOffline   = behavior + "edge-node-termination-host-offline"
	birthsWait    = behavior + "edge-node-birth-sequence-wait"
)

// The duties of an edge node that has a primary host application.
var (
	FollowsState  = duty("an edge node subscribes to the STATE of its primary host", servers+"state-subs")
	WaitsForHost  = duty("an edge node holds back its births until STATE shows its primary host online", ids(edgeFlow+"phid-wait", birthsWait))
	ChecksHostID  = duty("an edge node heeds only the STATE of its own primary host", edgeFlow+"phid-wait-id")
	ChecksOnline  = duty("an edge node does not take a STATE with online false for its host's birth", edgeFlow+"phid-wait-online")
	ChecksTime    = duty("an edge node believes the first online STATE, and after that none older than the last STATE", edgeFlow+"phid-wait-timestamp")
	DiesWithHost  = duty("an edge node publishes its NDEATH when its primary host goes offline", edgeFlow+"phid-offline")
	LeavesServer  = duty("an edge node disconnects when its primary host goes offline", ids(hostOffline, edgeFlow+"phid-offline", servers+"walk"))
	TriesNext     = duty("an edge node that left for an offline host connects to its next server", ids(hostOffline+"-reconnect", edgeFlow+"phid-offline", servers+"walk"))
	IgnoresStale  = duty("an edge node stays connected after an offline STATE that is older than the online one", hostOffline+"-timestamp")
	OneConnection = duty("an edge node is connected to one server at a time", servers+"single-server")
)

const (
	usesState    = "intro-sparkplug-host-state components-ph-state conformance-primary-host"
	willPayload  = "payloads-state-will-message-payload " + hostTopic + "death-payload " + hostApp + "death-payload"
	birthPayload = "payloads-state-birth-payload " + hostFlow + "state-publish-payload " + hostApp + "connect-birth-payload"
	subscribed   = hostTopic + "birth-sub-required " + hostFlow + "subscription"
	deathTime    = hostTopic + "death-payload-timestamp-"
)

// The rules of a host application.
var (
	HostClean311   = rule("a host on MQTT 3.1.1 sets Clean Session", hostFlow+"clean-session-311")
	HostClean5     = rule("a host on MQTT 5.0 sets Clean Start, and a Session Expiry Interval of 0", hostFlow+"clean-session-50")
	HostWill       = rule("a host's CONNECT has a will, which is its offline STATE", ids("payloads-state-will-message", hostTopic+"death-required", hostApp+"connect-will", usesState))
	HostWillTopic  = rule("a host's will is on spBv1.0/STATE/ and its id", ids(hostApp+"connect-will-topic", hostTopic+"death-topic", "payloads-state-will-message"))
	HostWillQoS    = rule("a host's will has QoS 1", ids("payloads-state-will-message-qos", hostApp+"connect-will-qos", hostTopic+"death-qos"))
	HostWillRetain = rule("a host's will is retained", ids("payloads-state-will-message-retain", hostApp+"connect-will-retained", hostTopic+"death-retain"))
	HostWillBody   = rule("a host's will is JSON with online false and a numeric timestamp", ids(willPayload, hostApp+"connect-will-payload"))
	HostWillTime   = duty("the timestamp in a host's will is the UTC time of its CONNECT", ids(deathTime+"connect", willPayload))

	HostFollowsSelf  = rule("a host subscribes to its own STATE before its birth", ids("payloads-state-subscribe", subscribed))
	HostFollowsNodes = rule("a host subscribes to the edge nodes' topics before its birth", subscribed)
	HostBorn         = duty("a host publishes its online STATE as soon as it has connected and subscribed",
		ids(hostTopic+"birth-required", hostFlow+"state-publish", hostApp+"connect-birth", "payloads-state-birth", servers+"state-subs", usesState))
	HostBirthFirst  = rule("a host's first message on each connection is its online STATE", ids(hostTopic+"birth-message", servers+"state", birthFirst))
	HostBirthTopic  = rule("a host's birth is on spBv1.0/STATE/ and its id", ids(hostTopic+"birth-topic", hostApp+"connect-birth-topic"))
	HostBirthQoS    = rule("a host's birth has QoS 1", ids(hostTopic+"birth-qos", hostApp+"connect-birth-qos", "payloads-state-birth"))
	HostBirthRetain = rule("a host's birth is retained", ids(hostTopic+"birth-retain", hostApp+"connect-birth-retained", "payloads-state-birth"))
	HostBirthBody   = rule("a host's birth is JSON with online true and a numeric timestamp", ids(hostTopic+"birth-payload", birthPayload))
	HostBirthTime   = rule("a host's birth has the timestamp of its will", ids(hostTopic+"birth-payload-timestamp", hostFlow+"state-publish-payload-timestamp", birthPayload))
	HostContradicts = duty("a host that is told that it is offline publishes its birth again, with the timestamp of its will", "message-flow-hid-sparkplug-state-message-delivered")
	HostTimeEach    = duty("a host keeps a STATE timestamp for each server", hostApp+"multi-server-timestamp")

	HostDies         = rule("a host that leaves on purpose publishes its offline STATE first", hostApp+"termination")
	HostDeathTopic   = rule("a host's published death is on spBv1.0/STATE/ and its id", ids(hostApp+"death-topic", hostTopic+"death-topic"))
	HostDeathQoS     = rule("a host's published death has QoS 1", hostApp+"death-qos")
	HostDeathRetain  = rule("a host's published death is retained", hostApp+"death-retained")
	HostDeathBody    = rule("a host's published death is JSON with online false and a numeric timestamp", hostTopic+"death-payload")
	HostDeathCleanly = duty("before a DISCONNECT, a host publishes its death with the present time", deathTime+"disconnect-clean")
	HostDeathClosing = duty("before it closes without a DISCONNECT, a host publishes its death with the present time", deathTime+"disconnect-with-no-disconnect-packet")

	NodeCommandVerb   = rule("a host writes to an edge node with NCMD", commands+"ncmd-verb")
	DeviceCommandVerb = rule("a host writes to a device with DCMD", commands+"dcmd-verb")
	RequestVerb       = duty("a rebirth request is an NCMD", commands+"ncmd-rebirth-verb")
	RequestName       = duty("a rebirth request has the metric Node Control/Rebirth, by name", commands+"ncmd-rebirth-name")
	RequestValue      = duty("a rebirth request has the value true", commands+"ncmd-rebirth-value")
	ReorderWaits      = duty("a host with a reorder timeout lets it run when a seq is out of order", behavior+"host-reordering-start")
	ReorderGivesUp    = duty("a host asks for a rebirth when its reorder timeout passes with a message missing", behavior+"host-reordering-rebirth")
	ReorderHeals      = duty("a host goes on as usual when the missing messages come within its reorder timeout", behavior+"host-reordering-success")
)

const aware = "conformance-mqtt-aware-"

// The duties of a broker, and of one that is aware.
var (
	CarriesQoS0 = duty("a broker carries messages at QoS 0", "conformance-mqtt-qos0")
	CarriesQoS1 = duty("a broker carries messages at QoS 1", "conformance-mqtt-qos1")
	KeepsWills  = duty("a broker has all of MQTT's wills, the retained ones and those at QoS 1 too", "conformance-mqtt-will-messages")
	Retains     = duty("a broker has all of MQTT's retained messages", "conformance-mqtt-retained")

	AwareComplies = duty("an aware broker does all that a compliant one does", aware+"basic")
	AwareStores   = duty("an aware broker stores the latest NBIRTH and DBIRTHs that pass through it", aware+"store")
	AwareTime     = duty("an aware broker that replaces an NDEATH's timestamp gives it the UTC time of delivery", aware+"ndeath-timestamp")
	AwareTopic    = map[sp.Type]*Rule{
		sp.NBIRTH: duty("an aware broker offers each NBIRTH under $sparkplug/certificates/ and its topic", aware+"nbirth-mqtt-topic"),
		sp.DBIRTH: duty("an aware broker offers each DBIRTH under $sparkplug/certificates/ and its topic", aware+"dbirth-mqtt-topic"),
	}
	AwareRetains = map[sp.Type]*Rule{
		sp.NBIRTH: duty("an aware broker offers each NBIRTH as a retained message", aware+"nbirth-mqtt-retain"),
		sp.DBIRTH: duty("an aware broker offers each DBIRTH as a retained message", aware+"dbirth-mqtt-retain"),
	}
)
