package netem

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"

	"github.com/mqdrill/mqdrill/codec"
)

// The names of what is no handshake message in the clear. All that is encrypted goes by the name of the message that ends it.
const (
	changeCipherSpec = "ChangeCipherSpec"
	finished         = "Finished"
	upgradeMessage   = "Upgrade"
)

var handshakeMessages = []string{
	"ClientHello", "HelloVerifyRequest", "ServerHello", "Certificate", "ServerKeyExchange", "CertificateRequest",
	"ServerHelloDone", "ClientKeyExchange", "CertificateVerify", changeCipherSpec, finished, upgradeMessage,
}

// AtHandshake reports whether the fault is aimed at a message of the handshake of TLS or DTLS, or at the upgrade to a WebSocket.
func (f *Fault) AtHandshake() bool {
	return slices.ContainsFunc(handshakeMessages, func(name string) bool { return strings.EqualFold(name, f.aim.kind) })
}

// typeSeparator joins the types of a datagram that holds several messages.
const typeSeparator = " + "

// handshakeRecord is a record of TLS or DTLS. Its content lies within what it was read from.
type handshakeRecord struct {
	kind      protocol.ContentType
	encrypted bool
	content   []byte
}

// dtlsRecords splits a datagram. What cannot be read counts as one encrypted record.
func dtlsRecords(datagram []byte) (records []handshakeRecord) {
	for rest := datagram; len(rest) > 0; {
		r := handshakeRecord{kind: protocol.ContentType(rest[0]), encrypted: true, content: rest}
		header := recordlayer.FixedHeaderSize
		length := func() int { return int(binary.BigEndian.Uint16(rest[header-2:])) }
		// Only the hellos say how long a connection id is, so its record is taken to be the datagram's last.
		for r.kind == protocol.ContentTypeConnectionID && header < len(rest) && header+length() != len(rest) {
			header++
		}
		if header >= len(rest) || header+length() > len(rest) {
			return append(records, r)
		}
		r.encrypted, r.content = binary.BigEndian.Uint16(rest[3:]) > 0, rest[header:][:length()]
		records, rest = append(records, r), rest[header+len(r.content):]
	}
	return records
}

// dtlsMessages names the messages of a datagram.
func dtlsMessages(datagram []byte) string {
	return nameRecords(dtlsRecords(datagram), func(content []byte) (names []string) {
		var message handshake.Header
		for message.Unmarshal(content) == nil {
			names = append(names, messageName(message.Type))
			content = content[min(len(content), handshake.HeaderLength+int(message.FragmentLength)):]
		}
		return names
	})
}

// messageName mends pion/dtls's, which for a Certificate is "TypeCertificate".
func messageName(t handshake.Type) string { return strings.TrimPrefix(t.String(), "Type") }

func nameRecords(records []handshakeRecord, inClear func(content []byte) []string) string {
	var names []string
	for _, r := range records {
		switch {
		case r.encrypted:
			names = append(names, finished)
		case r.kind == protocol.ContentTypeChangeCipherSpec:
			names = append(names, changeCipherSpec)
		case r.kind == protocol.ContentTypeHandshake:
			names = append(names, inClear(r.content)...)
		case r.kind == protocol.ContentTypeAlert:
			names = append(names, "Alert")
		}
	}
	return strings.Join(slices.Compact(slices.DeleteFunc(names, func(name string) bool { return name == "" })), typeSeparator)
}

// maskEncrypted overwrites what is encrypted, with which a pre-shared key could be guessed at leisure.
func maskEncrypted(records []handshakeRecord) {
	for _, r := range records {
		if r.encrypted {
			codec.Mask(r.content)
		}
	}
}

const tlsHeaderSize = 5

// tlsRecordSize returns the length of the TLS record whose header data starts with, or 0.
func tlsRecordSize(data []byte) int {
	const majorVersion = 3
	if len(data) < tlsHeaderSize || !startsTLSRecord(data) || data[1] != majorVersion {
		return 0
	}
	return tlsHeaderSize + int(binary.BigEndian.Uint16(data[3:]))
}

func startsTLSRecord(data []byte) bool {
	kind := protocol.ContentType(data[0])
	return kind >= protocol.ContentTypeChangeCipherSpec && kind <= protocol.ContentTypeApplicationData
}

// tlsSender reads what one side sends in a TLS handshake.
type tlsSender struct {
	changedCipher bool
	unread        int // of a message that goes on in the next record
}

// describe names the messages in whole records, and returns a copy of them that may be captured.
func (s *tlsSender) describe(data []byte) (names string, shown []byte) {
	shown = bytes.Clone(data)
	var records []handshakeRecord
	rest := shown
	for size := tlsRecordSize(rest); size > 0 && size <= len(rest); size = tlsRecordSize(rest) {
		r := handshakeRecord{kind: protocol.ContentType(rest[0]), content: rest[tlsHeaderSize:size]}
		// After the ChangeCipherSpec that TLS 1.3 sends for show, a second hello is still in the clear.
		r.encrypted = r.kind == protocol.ContentTypeApplicationData || s.changedCipher && !isHello(r.content)
		s.changedCipher = s.changedCipher || r.kind == protocol.ContentTypeChangeCipherSpec
		records, rest = append(records, r), rest[size:]
	}
	maskEncrypted(records)
	codec.Mask(rest) // it is no TLS, and may be a login in the clear
	return nameRecords(records, s.messages), shown
}

const tlsMessageHeaderSize = 4

func tlsMessageSize(message []byte) int {
	return tlsMessageHeaderSize + int(binary.BigEndian.Uint32(message)&0xffffff)
}

func isHello(content []byte) bool {
	return len(content) >= tlsMessageHeaderSize && tlsMessageSize(content) == len(content) &&
		(handshake.Type(content[0]) == handshake.TypeClientHello || handshake.Type(content[0]) == handshake.TypeServerHello)
}

func (s *tlsSender) messages(content []byte) (names []string) {
	for {
		skipped := min(s.unread, len(content))
		content, s.unread = content[skipped:], s.unread-skipped
		if len(content) < tlsMessageHeaderSize {
			return names
		}
		names, s.unread = append(names, messageName(handshake.Type(content[0]))), tlsMessageSize(content)
	}
}
