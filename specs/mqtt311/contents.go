package mqtt311

import shared "github.com/mqdrill/mqdrill/specs/mqtt"

// The standard's table of contents, with the specs of each section. Those that only 3.1.1 has are in this package.
func init() {
	book.Chapter("1.5.3 UTF-8 encoded strings", shared.Strings, clientStrings)
	book.Chapter("2.2 Fixed header", shared.FixedHeader, clientFixedHeader)
	book.Chapter("2.3.1 Packet Identifier", shared.PacketIdentifiers)
	book.Chapter("3.1 CONNECT", shared.Connect, shared.ClientConnect)
	book.Chapter("3.1.2.3 Connect Flags", shared.ConnectFlags, connectFlags)
	book.Chapter("3.1.2.4 Clean Session", shared.Sessions, shared.ClientSessions)
	book.Chapter("3.1.2.5 Will", shared.Wills)
	book.Chapter("3.1.2.10 Keep Alive", shared.KeepAlives, shared.ClientKeepAlive)
	book.Chapter("3.1.3 CONNECT payload", shared.ConnectPayload, emptyClientID)
	book.Chapter("3.1.4 CONNECT response", shared.ConnectResponse)
	book.Chapter("3.2 CONNACK", shared.SessionPresent)
	book.Chapter("3.3 PUBLISH", shared.Publish, clientPublish)
	book.Chapter("3.3.1.3 RETAIN", shared.Retained)
	book.Chapter("3.8 SUBSCRIBE", shared.Subscribe, wildcardSupport)
	book.Chapter("3.10 UNSUBSCRIBE", shared.Unsubscribe)
	book.Chapter("3.12 PINGREQ", shared.Ping)
	book.Chapter("3.14 DISCONNECT", shared.Disconnect, shared.ClientDisconnect)
	book.Chapter("4.1 Storing state", shared.StoredState)
	book.Chapter("4.2 Network Connections", shared.Segments, shared.ClientSegments)
	book.Chapter("4.3.1 QoS 0: at most once delivery", shared.QoS0, shared.ClientQoS0)
	book.Chapter("4.3.2 QoS 1: at least once delivery", shared.QoS1, shared.ClientQoS1)
	book.Chapter("4.3.3 QoS 2: exactly once delivery", shared.QoS2, shared.ClientQoS2, repeatedPublish)
	book.Chapter("4.4 Message delivery retry", shared.Retry, shared.ClientRetry)
	book.Chapter("4.5 Message receipt", shared.ClientReceipt)
	book.Chapter("4.6 Message ordering", shared.Ordering, shared.ClientOrdering)
	book.Chapter("4.7 Topic Names and Topic Filters", shared.Topics)
	book.Chapter("6 Using WebSocket as a network transport", shared.WebSocket, shared.ClientWebSocket)
}
