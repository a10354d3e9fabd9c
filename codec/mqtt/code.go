package mqtt

import "fmt"

// Code is a 5.0 reason code, or a return code of an earlier version.
type Code uint8

// The CONNACK return codes before 5.0.
const (
	RefusedProtocolVersion Code = iota + 1
	RefusedIdentifier
	RefusedUnavailable
	RefusedCredentials
	RefusedNotAuthorized
)

// The reason codes. UnspecifiedError is also the failure of a 3.1.1 SUBACK.
const (
	Success                     Code = 0x00
	GrantedQoS1                 Code = 0x01
	GrantedQoS2                 Code = 0x02
	DisconnectWithWill          Code = 0x04
	NoMatchingSubscribers       Code = 0x10
	NoSubscriptionExisted       Code = 0x11
	ContinueAuthentication      Code = 0x18
	Reauthenticate              Code = 0x19
	UnspecifiedError            Code = 0x80
	MalformedPacket             Code = 0x81
	ProtocolError               Code = 0x82
	ImplementationSpecificError Code = 0x83
	UnsupportedProtocolVersion  Code = 0x84
	ClientIDNotValid            Code = 0x85
	BadUsernameOrPassword       Code = 0x86
	NotAuthorized               Code = 0x87
	ServerUnavailable           Code = 0x88
	ServerBusy                  Code = 0x89
	Banned                      Code = 0x8A
	ServerShuttingDown          Code = 0x8B
	BadAuthenticationMethod     Code = 0x8C
	KeepAliveTimeout            Code = 0x8D
	SessionTakenOver            Code = 0x8E
	TopicFilterInvalid          Code = 0x8F
	TopicNameInvalid            Code = 0x90
	PacketIDInUse               Code = 0x91
	PacketIDNotFound            Code = 0x92
	ReceiveMaximumExceeded      Code = 0x93
	TopicAliasInvalid           Code = 0x94
	PacketTooLarge              Code = 0x95
	MessageRateTooHigh          Code = 0x96
	QuotaExceeded               Code = 0x97
	AdministrativeAction        Code = 0x98
	PayloadFormatInvalid        Code = 0x99
	RetainNotSupported          Code = 0x9A
	QoSNotSupported             Code = 0x9B
	UseAnotherServer            Code = 0x9C
	ServerMoved                 Code = 0x9D
	SharedNotSupported          Code = 0x9E
	ConnectionRateExceeded      Code = 0x9F
	MaximumConnectTime          Code = 0xA0
	SubscriptionIDsNotSupported Code = 0xA1
	WildcardsNotSupported       Code = 0xA2
)

// typeSet has a bit for each packet type. Bit 0, the reserved type, stands for a will.
type typeSet uint16

const (
	inWill typeSet = 1 << iota
	inConnect
	inConnack
	inPublish
	inPuback
	inPubrec
	inPubrel
	inPubcomp
	inSubscribe
	inSuback
	inUnsubscribe
	inUnsuback
	inPingreq
	inPingresp
	inDisconnect
	inAuth

	inReceipts = inPuback | inPubrec
	inAcks     = inReceipts | inPubrel | inPubcomp
	inEndings  = inConnack | inDisconnect
	inRefusals = inEndings | inReceipts | inSuback | inUnsuback
)

func (s typeSet) has(t Type) bool { return s>>(t&15)&1 != 0 }

// codes is table 2-6 of the 5.0 standard.
var codes = [256]struct {
	name string
	in   typeSet
}{
	Success:                     {"success", inRefusals | inAcks | inAuth},
	GrantedQoS1:                 {"granted QoS 1", inSuback},
	GrantedQoS2:                 {"granted QoS 2", inSuback},
	DisconnectWithWill:          {"disconnect with will message", inDisconnect},
	NoMatchingSubscribers:       {"no matching subscribers", inReceipts},
	NoSubscriptionExisted:       {"no subscription existed", inUnsuback},
	ContinueAuthentication:      {"continue authentication", inAuth},
	Reauthenticate:              {"re-authenticate", inAuth},
	UnspecifiedError:            {"unspecified error", inRefusals},
	MalformedPacket:             {"malformed packet", inEndings},
	ProtocolError:               {"protocol error", inEndings},
	ImplementationSpecificError: {"implementation specific error", inRefusals},
	UnsupportedProtocolVersion:  {"unsupported protocol version", inConnack},
	ClientIDNotValid:            {"client identifier not valid", inConnack},
	BadUsernameOrPassword:       {"bad user name or password", inConnack},
	NotAuthorized:               {"not authorized", inRefusals},
	ServerUnavailable:           {"server unavailable", inConnack},
	ServerBusy:                  {"server busy", inEndings},
	Banned:                      {"banned", inConnack},
	ServerShuttingDown:          {"server shutting down", inDisconnect},
	BadAuthenticationMethod:     {"bad authentication method", inEndings},
	KeepAliveTimeout:            {"keep alive timeout", inDisconnect},
	SessionTakenOver:            {"session taken over", inDisconnect},
	TopicFilterInvalid:          {"topic filter invalid", inSuback | inUnsuback | inDisconnect},
	TopicNameInvalid:            {"topic name invalid", inEndings | inReceipts},
	PacketIDInUse:               {"packet identifier in use", inReceipts | inSuback | inUnsuback},
	PacketIDNotFound:            {"packet identifier not found", inPubrel | inPubcomp},
	ReceiveMaximumExceeded:      {"receive maximum exceeded", inDisconnect},
	TopicAliasInvalid:           {"topic alias invalid", inDisconnect},
	PacketTooLarge:              {"packet too large", inEndings},
	MessageRateTooHigh:          {"message rate too high", inDisconnect},
	QuotaExceeded:               {"quota exceeded", inEndings | inReceipts | inSuback},
	AdministrativeAction:        {"administrative action", inDisconnect},
	PayloadFormatInvalid:        {"payload format invalid", inEndings | inReceipts},
	RetainNotSupported:          {"retain not supported", inEndings},
	QoSNotSupported:             {"QoS not supported", inEndings},
	UseAnotherServer:            {"use another server", inEndings},
	ServerMoved:                 {"server moved", inEndings},
	SharedNotSupported:          {"shared subscriptions not supported", inSuback | inDisconnect},
	ConnectionRateExceeded:      {"connection rate exceeded", inEndings},
	MaximumConnectTime:          {"maximum connect time", inDisconnect},
	SubscriptionIDsNotSupported: {"subscription identifiers not supported", inSuback | inDisconnect},
	WildcardsNotSupported:       {"wildcard subscriptions not supported", inSuback | inDisconnect},
}

var returnCodes = [...]string{
	"accepted", "unacceptable protocol version", "identifier rejected",
	"server unavailable", "bad user name or password", "not authorized",
}

// Failed reports whether a reason code means failure. A CONNACK, in any version, fails unless its code is 0.
func (c Code) Failed() bool { return c >= 0x80 }

// LegalIn reports whether 5.0 allows the code in a packet of this type.
func (c Code) LegalIn(t Type) bool { return codes[c].in.has(t) }

func (c Code) String() string { return V5.Explain(0, c) }

// Explain gives a code with the meaning that it has in a packet of this type and version.
func (v Version) Explain(t Type, c Code) string {
	name := codes[c].name
	switch {
	case t == CONNACK && int(c) < len(returnCodes) && (v != V5 || c != 0):
		name = returnCodes[c]
	case t == CONNACK && v != V5, name == "":
		name = "unknown"
	case t == SUBACK && c == Success:
		name = "granted QoS 0"
	case t == DISCONNECT && c == Success:
		name = "normal disconnection"
	}
	return fmt.Sprintf("0x%02x (%s)", uint8(c), name)
}
