package amqp091

// ConnectionStart opens negotiation with the server's version, properties, mechanisms and locales.
type ConnectionStart struct {
	VersionMajor     uint8
	VersionMinor     uint8
	ServerProperties Table
	Mechanisms       LongString
	Locales          LongString
}

// ConnectionStartOk picks a mechanism and a locale, and carries the first SASL response.
type ConnectionStartOk struct {
	ClientProperties Table
	Mechanism        string
	Response         LongString
	Locale           string
}

// ConnectionSecure is a SASL challenge.
type ConnectionSecure struct {
	Challenge LongString
}

// ConnectionSecureOk answers a SASL challenge.
type ConnectionSecureOk struct {
	Response LongString
}

// ConnectionTune proposes the connection's limits; zero means none.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ConnectionTuneOk settles the connection's limits.
type ConnectionTuneOk struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ConnectionOpen picks the virtual host.
type ConnectionOpen struct {
	VirtualHost string
	Reserved1   string
	Reserved2   bool
}

// ConnectionOpenOk ends the handshake.
type ConnectionOpenOk struct {
	Reserved1 string
}

// ConnectionClose ends the connection, in good order or with an exception.
type ConnectionClose struct {
	ReplyCode Code
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ConnectionCloseOk answers ConnectionClose.
type ConnectionCloseOk struct{}

// ConnectionBlocked says that its sender has stopped reading publishes.
type ConnectionBlocked struct {
	Reason string
}

// ConnectionUnblocked withdraws a ConnectionBlocked.
type ConnectionUnblocked struct{}

// ConnectionUpdateSecret renews a credential that expires.
type ConnectionUpdateSecret struct {
	NewSecret LongString
	Reason    string
}

// ConnectionUpdateSecretOk answers ConnectionUpdateSecret.
type ConnectionUpdateSecretOk struct{}

// ChannelOpen opens the channel that its frame names.
type ChannelOpen struct {
	Reserved1 string
}

// ChannelOpenOk answers ChannelOpen.
type ChannelOpenOk struct {
	Reserved1 LongString
}

// ChannelFlow pauses or resumes the other side's content.
type ChannelFlow struct {
	Active bool
}

// ChannelFlowOk answers ChannelFlow.
type ChannelFlowOk struct {
	Active bool
}

// ChannelClose ends a channel, in good order or with an exception.
type ChannelClose struct {
	ReplyCode Code
	ReplyText string
	ClassID   uint16
	MethodID  uint16
}

// ChannelCloseOk answers ChannelClose.
type ChannelCloseOk struct{}

func (*ConnectionStart) payload()          {}
func (*ConnectionStartOk) payload()        {}
func (*ConnectionSecure) payload()         {}
func (*ConnectionSecureOk) payload()       {}
func (*ConnectionTune) payload()           {}
func (*ConnectionTuneOk) payload()         {}
func (*ConnectionOpen) payload()           {}
func (*ConnectionOpenOk) payload()         {}
func (*ConnectionClose) payload()          {}
func (*ConnectionCloseOk) payload()        {}
func (*ConnectionBlocked) payload()        {}
func (*ConnectionUnblocked) payload()      {}
func (*ConnectionUpdateSecret) payload()   {}
func (*ConnectionUpdateSecretOk) payload() {}
func (*ChannelOpen) payload()              {}
func (*ChannelOpenOk) payload()            {}
func (*ChannelFlow) payload()              {}
func (*ChannelFlowOk) payload()            {}
func (*ChannelClose) payload()             {}
func (*ChannelCloseOk) payload()           {}
