package mqtt

import (
	"errors"
	"fmt"

	"github.com/mqdrill/mqdrill/codec"
)

// rule is one requirement under its numbers in the two standards, with the
// reason code that 5.0 gives for its breach. Where a standard has no number for
// it, the general rule against illegal packets is cited.
type rule struct {
	v311, v5 string
	code     Code
}

var (
	malformed     = &rule{"", "", MalformedPacket}
	protocolError = &rule{"", "", ProtocolError}

	ruleUTF8           = &rule{"1.5.3-1", "1.5.4-1", MalformedPacket}
	ruleNull           = &rule{"1.5.3-2", "1.5.4-2", MalformedPacket}
	ruleMinimalVarint  = &rule{"", "1.5.5-1", MalformedPacket}
	ruleStringPair     = &rule{"", "1.5.7-1", MalformedPacket}
	ruleFlags          = &rule{"2.2.2-1", "2.1.3-1", MalformedPacket}
	ruleClientPacketID = &rule{"2.3.1-1", "2.2.1-3", ProtocolError}
	ruleServerPacketID = &rule{"2.3.1-1", "2.2.1-4", ProtocolError}
	rulePropertyLength = &rule{"", "2.2.2-1", MalformedPacket}

	ruleProtocolName    = &rule{"3.1.2-1", "3.1.2-1", UnsupportedProtocolVersion}
	ruleProtocolLevel   = &rule{"3.1.2-2", "3.1.2-2", UnsupportedProtocolVersion}
	ruleConnectReserved = &rule{"3.1.2-3", "3.1.2-3", MalformedPacket}
	ruleWillFields      = &rule{"3.1.2-9", "3.1.2-9", MalformedPacket}
	ruleNoWillQoS       = &rule{"3.1.2-13", "3.1.2-11", MalformedPacket}
	ruleWillQoS         = &rule{"3.1.2-14", "3.1.2-12", MalformedPacket}
	ruleNoWillRetain    = &rule{"3.1.2-15", "3.1.2-13", MalformedPacket}
	ruleNoUsername      = &rule{"3.1.2-18", "3.1.2-16", MalformedPacket}
	ruleUsername        = &rule{"3.1.2-19", "3.1.2-17", MalformedPacket}
	ruleNoPassword      = &rule{"3.1.2-20", "3.1.2-18", MalformedPacket}
	rulePassword        = &rule{"3.1.2-21", "3.1.2-19", MalformedPacket}
	rulePasswordAlone   = &rule{"3.1.2-22", "", MalformedPacket}
	ruleClientID        = &rule{"3.1.3-3", "3.1.3-3", MalformedPacket}
	ruleEmptyClientID   = &rule{"3.1.3-7", "", ClientIDNotValid}

	ruleConnackFlags   = &rule{"acknowledge-flags-1", "3.2.2-1", MalformedPacket}
	ruleRefusedSession = &rule{"3.2.2-4", "3.2.2-6", ProtocolError}

	ruleDupAtQoS0        = &rule{"3.3.1-2", "3.3.1-2", ProtocolError}
	ruleQoS3             = &rule{"3.3.1-4", "3.3.1-4", MalformedPacket}
	ruleTopicName        = &rule{"3.3.2-1", "3.3.2-1", MalformedPacket}
	rulePublishWildcard  = &rule{"3.3.2-2", "3.3.2-2", ProtocolError}
	ruleAliasZero        = &rule{"", "3.3.2-8", TopicAliasInvalid}
	ruleResponseWildcard = &rule{"", "3.3.2-14", ProtocolError}
	ruleClientSubID      = &rule{"", "3.3.4-6", ProtocolError}

	ruleSubscribeFilter   = &rule{"3.8.3-1", "3.8.3-1", MalformedPacket}
	ruleSubscribeEmpty    = &rule{"3.8.3-3", "3.8.3-2", ProtocolError}
	ruleSharedNoLocal     = &rule{"", "3.8.3-4", ProtocolError}
	ruleOptionsReserved   = &rule{"3.8.3-4", "3.8.3-5", MalformedPacket}
	ruleOptionsQoS        = &rule{"3.8.3-4", "", ProtocolError}
	ruleSubackEmpty       = &rule{"3.8.4-5", "3.8.4-6", ProtocolError}
	ruleUnsubscribeFilter = &rule{"3.10.3-1", "3.10.3-1", MalformedPacket}
	ruleUnsubscribeEmpty  = &rule{"3.10.3-2", "3.10.3-2", ProtocolError}
	ruleServerExpiry      = &rule{"", "3.14.2-2", ProtocolError}

	ruleNameWildcard = &rule{"4.7.1-1", "4.7.0-1", ProtocolError}
	ruleMultiLevel   = &rule{"4.7.1-2", "4.7.1-1", MalformedPacket}
	ruleSingleLevel  = &rule{"4.7.1-3", "4.7.1-2", MalformedPacket}
	ruleEmptyTopic   = &rule{"4.7.3-1", "4.7.3-1", ProtocolError}
	ruleTopicNull    = &rule{"4.7.3-2", "4.7.3-2", MalformedPacket}
	ruleTopicLength  = &rule{"4.7.3-3", "4.7.3-3", MalformedPacket}
	ruleShareName    = &rule{"", "4.8.2-1", MalformedPacket}
	ruleShareSyntax  = &rule{"", "4.8.2-2", MalformedPacket}
	ruleAuthMethod   = &rule{"", "4.12.0-5", ProtocolError}
)

// flagRules holds the types whose reserved flags have a rule of their own.
var flagRules = map[Type]*rule{
	PUBREL:      {"3.6.1-1", "3.6.1-1", MalformedPacket},
	SUBSCRIBE:   {"3.8.1-1", "3.8.1-1", MalformedPacket},
	UNSUBSCRIBE: {"3.10.1-1", "3.10.1-1", MalformedPacket},
	DISCONNECT:  {"3.14.1-1", "3.14.1-1", MalformedPacket},
	AUTH:        {"", "3.15.1-1", MalformedPacket},
}

// codeRules holds the rule that confines each type to its own table of codes.
var codeRules = map[Type]*rule{
	CONNACK:    {"3.2.2-6", "3.2.2-8", ProtocolError},
	PUBACK:     {"", "3.4.2-1", ProtocolError},
	PUBREC:     {"", "3.5.2-1", ProtocolError},
	PUBREL:     {"", "3.6.2-1", ProtocolError},
	PUBCOMP:    {"", "3.7.2-1", ProtocolError},
	SUBACK:     {"3.9.3-2", "3.9.3-2", ProtocolError},
	UNSUBACK:   {"", "3.11.3-2", ProtocolError},
	DISCONNECT: {"", "3.14.2-1", ProtocolError},
	AUTH:       {"", "3.15.2-1", ProtocolError},
}

// illegal is a [codec.Error] that also knows the reason code to answer with.
type illegal struct {
	cause codec.Error
	code  Code
}

func (e *illegal) Error() string { return e.cause.Error() }
func (e *illegal) Unwrap() error { return &e.cause }

// RefusalCode returns the reason code with which 5.0 answers a decoding error.
func RefusalCode(err error) Code {
	if e, ok := errors.AsType[*illegal](err); ok {
		return e.code
	}
	return QuotaExceeded // it is past a limit of ours
}

// GeneralRule returns the id of the version's rule against illegal packets of any kind.
func (v Version) GeneralRule() string {
	if v == V5 {
		return "MQTT-4.13.1-1"
	}
	return "MQTT-4.8.0-1"
}

// errorf returns the error for a rule that a packet of type t breaks.
func (v Version) errorf(t Type, r *rule, field, format string, args ...any) error {
	number := r.v311
	if v == V5 {
		number = r.v5
	}
	id := "MQTT-" + number
	switch {
	case number != "":
	case t == CONNECT:
		id = "MQTT-3.1.4-1"
	default:
		id = v.GeneralRule()
	}
	return &illegal{codec.Error{Rule: id, Field: field, Reason: fmt.Sprintf(format, args...)}, r.code}
}
