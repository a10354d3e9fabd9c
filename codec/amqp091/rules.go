package amqp091

import "strconv"

// The requirements that the decoder cites.
const (
	RuleSender            = "AMQP091-3.2.1-1"
	RuleProtocolHeader    = "AMQP091-4.2.2-1"
	RuleFrameEnd          = "AMQP091-4.2.3-1"
	RuleFrameType         = "AMQP091-4.2.3-9"
	RuleFrameSize         = "AMQP091-4.2.3-10"
	RuleConnectionChannel = "AMQP091-4.2.3-7"
	RuleMethodChannel     = "AMQP091-4.2.3-11"
	RuleMethodID          = "AMQP091-4.2.4-1"
	RuleArguments         = "AMQP091-4.2.4-2"
	RuleShortString       = "AMQP091-4.2.5.3-1"
	RuleTable             = "AMQP091-4.2.5.5-3"
	RuleDuplicateField    = "AMQP091-4.2.5.5-4"
	RuleContentClass      = "AMQP091-4.2.6.1-1"
	RuleWeight            = "AMQP091-4.2.6.1-3"
	RuleProperties        = "AMQP091-4.2.6.1-4"
	RuleContentChannel    = "AMQP091-4.2.6.1-5"
	RuleHeartbeatChannel  = "AMQP091-4.2.7-1"
	RuleHeartbeatPayload  = "AMQP091-4.2.7-6"
)

// Code is a reply code.
type Code uint16

// The reply codes. NoRoute comes from the errata.
const (
	ReplySuccess       Code = 200
	ContentTooLarge    Code = 311
	NoRoute            Code = 312
	NoConsumers        Code = 313
	ConnectionForced   Code = 320
	InvalidPath        Code = 402
	AccessRefused      Code = 403
	NotFound           Code = 404
	ResourceLocked     Code = 405
	PreconditionFailed Code = 406
	FrameError         Code = 501
	SyntaxError        Code = 502
	CommandInvalid     Code = 503
	ChannelError       Code = 504
	UnexpectedFrame    Code = 505
	ResourceError      Code = 506
	NotAllowed         Code = 530
	NotImplemented     Code = 540
	InternalError      Code = 541
)

var codeNames = map[Code]string{
	ReplySuccess: "REPLY_SUCCESS", ContentTooLarge: "CONTENT_TOO_LARGE", NoRoute: "NO_ROUTE",
	NoConsumers: "NO_CONSUMERS", ConnectionForced: "CONNECTION_FORCED", InvalidPath: "INVALID_PATH",
	AccessRefused: "ACCESS_REFUSED", NotFound: "NOT_FOUND", ResourceLocked: "RESOURCE_LOCKED",
	PreconditionFailed: "PRECONDITION_FAILED", FrameError: "FRAME_ERROR", SyntaxError: "SYNTAX_ERROR",
	CommandInvalid: "COMMAND_INVALID", ChannelError: "CHANNEL_ERROR", UnexpectedFrame: "UNEXPECTED_FRAME",
	ResourceError: "RESOURCE_ERROR", NotAllowed: "NOT_ALLOWED", NotImplemented: "NOT_IMPLEMENTED",
	InternalError: "INTERNAL_ERROR",
}

// Name returns the code's constant, such as NOT_FOUND, or "".
func (c Code) Name() string { return codeNames[c] }

func (c Code) String() string {
	if name := c.Name(); name != "" {
		return strconv.Itoa(int(c)) + " " + name
	}
	return strconv.Itoa(int(c))
}

// Hard reports whether the standard classes the code as closing the whole connection.
func (c Code) Hard() bool { return c >= 500 || c == ConnectionForced || c == InvalidPath }
