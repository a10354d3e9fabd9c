package mqtt5

import shared "github.com/mqdrill/mqdrill/specs/mqtt"

// The specs that 5.0 shares with 3.1.1, and its client specs, under the standard's headings.
func init() {
	book.Chapter("1.5.4 UTF-8 Encoded String", shared.Strings)
	book.Chapter("2.1 Structure of an MQTT Control Packet", shared.FixedHeader)
	book.Chapter("2.2.1 Packet Identifier", shared.PacketIdentifiers)
	book.Chapter("3.1 CONNECT", shared.Connect, shared.ClientConnect)
	book.Chapter("3.1.2.3 Connect Flags", shared.ConnectFlags)
	book.Chapter("3.1.2.4 Clean Start", shared.Sessions, shared.ClientSessions)
	book.Chapter("3.1.2.5 Will Flag", shared.Wills)
	book.Chapter("3.1.2.10 Keep Alive", shared.KeepAlives, shared.ClientKeepAlive)
	book.Chapter("3.1.3 CONNECT Payload", shared.ConnectPayload)
	book.Chapter("3.1.4 CONNECT Actions", shared.ConnectResponse)
	book.Chapter("3.2.2.1.1 Session Present", shared.SessionPresent, clientSessionPresent)
	book.Chapter("3.2.2.3 CONNACK properties", clientLimits)
	book.Chapter("3.3 PUBLISH", shared.Publish)
	book.Chapter("3.3.1.3 RETAIN", shared.Retained)
	book.Chapter("3.3.2.3.4 Topic Alias", clientAliases)
	book.Chapter("3.8 SUBSCRIBE", shared.Subscribe)
	book.Chapter("3.10 UNSUBSCRIBE", shared.Unsubscribe)
	book.Chapter("3.12 PINGREQ", shared.Ping)
	book.Chapter("3.14 DISCONNECT", shared.Disconnect, shared.ClientDisconnect, clientDisconnect)
	book.Chapter("4.1 Session State", shared.StoredState)
	book.Chapter("4.2 Network Connections", shared.Segments, shared.ClientSegments)
	book.Chapter("4.3.1 QoS 0: at most once delivery", shared.QoS0, shared.ClientQoS0)
	book.Chapter("4.3.2 QoS 1: at least once delivery", shared.QoS1, shared.ClientQoS1)
	book.Chapter("4.3.3 QoS 2: exactly once delivery", shared.QoS2, shared.ClientQoS2)
	book.Chapter("4.4 Message delivery retry", shared.Retry, shared.ClientRetry, clientReasonCodes)
	book.Chapter("4.5 Message receipt", shared.ClientReceipt)
	book.Chapter("4.6 Message ordering", shared.Ordering, shared.ClientOrdering)
	book.Chapter("4.7 Topic Names and Topic Filters", shared.Topics)
	book.Chapter("4.9 Flow control", clientFlowControl)
	book.Chapter("4.12 Enhanced authentication", clientAuthentication)
	book.Chapter("6 Using WebSocket as a network transport", shared.WebSocket, shared.ClientWebSocket)
}
