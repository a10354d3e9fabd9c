// Package jt808 holds JT/T 808 frames that were worked out from the standard's
// tables, and a generator of a terminal's conversations.
package jt808

import (
	"fmt"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/vectors"
)

type golden = vectors.Golden[jt808.Message]

const terminal, platform = codec.Client, codec.Server

var phone = jt808.Phone{4: 0x01, 0x38, 0x00, 0x13, 0x80, 0x00}

// sealed frames a header and body that are given in hex. It shares nothing with the encoder.
func sealed(literal string) []byte {
	content, sum := vectors.Hex(literal), byte(0)
	for _, b := range content {
		sum ^= b
	}
	escapes := strings.NewReplacer("\x7d", "\x7d\x01", "\x7e", "\x7d\x02")
	return []byte("\x7e" + escapes.Replace(string(append(content, sum))) + "\x7e")
}

// in2013 and in2019 frame "ID body" with the phone above and serial number 1.
func in2013(literal string) []byte {
	return sealed(fmt.Sprintf("%s %04x 013800138000 0001 %s", literal[:4], len(vectors.Hex(literal[4:])), literal[4:]))
}

func in2019(literal string) []byte {
	return sealed(fmt.Sprintf("%s %04x 01 00000000013800138000 0001 %s", literal[:4], 0x4000|len(vectors.Hex(literal[4:])), literal[4:]))
}

func legal(name string, data []byte, h jt808.Header, body jt808.Body) golden {
	return vectors.Legal(name, h.ID.Sender(), data, jt808.Message{Header: h, Body: body})
}

func legal2013(name, literal string, body jt808.Body) golden {
	return legal(name+"-2013", in2013(literal), jt808.Header{ID: body.ID(), Edition: 2013, Phone: phone, Serial: 1}, body)
}

func legal2019(name, literal string, body jt808.Body) golden {
	return legal(name+"-2019", in2019(literal), jt808.Header{ID: body.ID(), Edition: 2019, Version: 1, Phone: phone, Serial: 1}, body)
}

func alternative(g golden) golden {
	g.Alternative = true
	return g
}

func nuls(n int) string { return strings.Repeat("00", n) }

// Beijing at 60 km/h to the east, at 08:30 on 1 July 2019.
const (
	place    = "00000000 00000003 0260f63a 06f03d4c 0032 0258 "
	position = place + "005a 190701083000 "
	plate    = "bea9 'A12345'" // 京A12345
)

var beijing = jt808.Position{
	Status: 3, Latitude: 39_908_922, Longitude: 116_407_628, Altitude: 50, Speed: 600, Direction: 90,
	Time: jt808.Time{0x19, 0x07, 0x01, 0x08, 0x30, 0x00},
}

// Golden returns every vector, with the message that each legal one decodes to.
func Golden() []golden {
	return append(append(frames(), bodies()...), illegal()...)
}

func frames() []golden {
	heartbeat := func(serial uint16) jt808.Header {
		return jt808.Header{ID: 2, Edition: 2013, Phone: phone, Serial: serial}
	}
	return []golden{
		legal("heartbeat", vectors.Hex("7e 0002 0000 013800138000 0001 a9 7e"), heartbeat(1), &jt808.Heartbeat{}),
		legal("escaped-header", vectors.Hex("7e 0002 0000 013800138000 7d02 7d01 ab 7e"), heartbeat(0x7e7d), &jt808.Heartbeat{}),
		legal("checksum-7d", vectors.Hex("7e 0002 0000 013800138000 00d5 7d01 7e"), heartbeat(0xd5), &jt808.Heartbeat{}),
		legal("checksum-7e", vectors.Hex("7e 0002 0000 013800138000 00d6 7d02 7e"), heartbeat(0xd6), &jt808.Heartbeat{}),
		legal2013("escaped-body", "0f01 307e087d55", &jt808.Raw{Of: 0x0f01, Data: []byte{0x30, 0x7e, 0x08, 0x7d, 0x55}}),
		legal2013("escape-lookalike", "0f01 7d02 7d01", &jt808.Raw{Of: 0x0f01, Data: []byte{0x7d, 2, 0x7d, 1}}),
		legal2019("longest-body", "0f01"+nuls(1023), &jt808.Raw{Of: 0x0f01, Data: make([]byte, 1023)}),
		legal("twenty-digits", sealed("0002 4000 02 12345678901234567890 ffff"), jt808.Header{ID: 2, Edition: 2019, Version: 2, Serial: 0xffff,
			Phone: jt808.Phone{0x12, 0x34, 0x56, 0x78, 0x90, 0x12, 0x34, 0x56, 0x78, 0x90}}, &jt808.Heartbeat{}),
		legal("sub-package", sealed("0704 2002 013800138000 0009 0003 0002 abcd"),
			jt808.Header{ID: 0x0704, Edition: 2013, Phone: phone, Serial: 9, Split: true, Total: 3, Index: 2}, &jt808.Raw{Of: 0x0704, Data: []byte{0xab, 0xcd}}),
		legal("only-sub-package", sealed("0900 6002 01 00000000013800138000 0009 0001 0001 f0 01"),
			jt808.Header{ID: 0x0900, Edition: 2019, Version: 1, Phone: phone, Serial: 9, Split: true, Total: 1, Index: 1}, &jt808.UplinkData{Type: 0xf0, Data: []byte{1}}),
		legal("encrypted", sealed("0200 0402 013800138000 0001 abcd"),
			jt808.Header{ID: 0x0200, Edition: 2013, Phone: phone, Serial: 1, Encryption: 1}, &jt808.Raw{Of: 0x0200, Data: []byte{0xab, 0xcd}}),
		vectors.Legal("terminal-resend-request-2013", terminal, in2013("8003 0007 01 0002"), jt808.Message{
			Header: jt808.Header{ID: 0x8003, Edition: 2013, Phone: phone, Serial: 1}, Body: &jt808.ResendRequest{First: 7, Packages: []uint16{2}}}),
	}
}

func bodies() []golden {
	register := jt808.Register{Province: 11, City: 101, Maker: "ACME", Model: "M1", TerminalID: "T01", Colour: 1, Plate: "\xbe\xa9A12345"}
	frontPadded, short := register, register
	frontPadded.Model, short.Layout2011 = jt808.String(strings.Repeat("\x00", 28)+"M1"), true
	attributes := &jt808.AttributesResponse{Type: 4, Maker: "ACME", Model: "M1", TerminalID: "T01",
		ICCID: vectors.Hex("898600a1234567890123"), Hardware: "A", Firmware: "1.0", GNSS: 3, Radio: 0x20}
	const versions = "898600a1234567890123 01 'A' 03 '1.0' 03 20"
	here := jt808.Location{Position: beijing}
	return []golden{
		legal2013("terminal-response", "0001 1234 8300 03", &jt808.TerminalResponse{Serial: 0x1234, To: 0x8300, Result: 3}),
		legal2019("platform-response", "8001 1234 0200 04", &jt808.PlatformResponse{Serial: 0x1234, To: 0x0200, Result: 4}),
		legal2013("logout", "0003", &jt808.Logout{}),
		legal2019("time-query", "0004", &jt808.TimeQuery{}),
		legal2013("undefined-0004", "0004 01", &jt808.Raw{Of: 4, Data: []byte{1}}),
		legal2019("time-response", "8004 170315170923", &jt808.TimeResponse{Time: jt808.Time{0x17, 0x03, 0x15, 0x17, 0x09, 0x23}}),
		legal2013("resend-request", "8003 0007 02 0002 0004", &jt808.ResendRequest{First: 7, Packages: []uint16{2, 4}}),
		legal2019("resend-request", "8003 0007 0002 0002 0004", &jt808.ResendRequest{First: 7, Packages: []uint16{2, 4}}),
		legal2019("terminal-resend-request", "0005 0007 0001 0002", &jt808.TerminalResendRequest{First: 7, Packages: []uint16{2}}),
		legal2013("register", "0100 000b 0065 'ACME'00 'M1'"+nuls(18)+"'T01'"+nuls(4)+"01"+plate, &register),
		legal2013("register-2011-layout", "0100 000b 0065 'ACME'00 'M1'"+nuls(6)+"'T01'"+nuls(4)+"01"+plate, &short),
		legal2019("register", "0100 000b 0065 'ACME'"+nuls(7+28)+"'M1' 'T01'"+nuls(27)+"01"+plate, &frontPadded),
		legal2019("register-padded-behind", "0100 000b 0065 'ACME'"+nuls(7)+"'M1'"+nuls(28)+"'T01'"+nuls(27)+"01"+plate, &register),
		legal2013("registered", "8100 0005 00 'code'", &jt808.RegisterResponse{Serial: 5, Code: "code"}),
		legal2019("register-refused", "8100 0005 04", &jt808.RegisterResponse{Serial: 5, Result: 4}),
		legal2013("authenticate", "0102 'code'", &jt808.Authenticate{Code: "code"}),
		legal2019("authenticate", "0102 04 'code' '490154203237518' '1.0'"+nuls(17), &jt808.Authenticate{Code: "code", IMEI: "490154203237518", Software: "1.0"}),
		legal2013("set-parameters", "8103 03 00000001 04 0000001e 00000084 01 02 0000f000 00", &jt808.SetParameters{
			Parameters: []jt808.Parameter{{ID: 1, Value: []byte{0, 0, 0, 30}}, {ID: 0x84, Value: []byte{2}}, {ID: 0xf000}}}),
		legal2013("query-all-parameters", "8104", &jt808.QueryAllParameters{}),
		legal2019("query-parameters", "8106 02 00000001 00000083", &jt808.QueryParameters{IDs: []jt808.ParameterID{1, 0x83}}),
		legal2019("repeated-parameter", "0104 0009 02 00000040 01 '1' 00000040 01 '2'", &jt808.ParametersResponse{
			Serial: 9, Parameters: []jt808.Parameter{{ID: 0x40, Value: []byte("1")}, {ID: 0x40, Value: []byte("2")}}}),
		legal2019("control", "8105 02 '1'", &jt808.Control{Command: 2, Arguments: "1"}),
		legal2013("query-attributes", "8107", &jt808.QueryAttributes{}),
		legal2013("attributes", "0107 0004 'ACME'00 'M1'"+nuls(18)+"'T01'"+nuls(4)+versions, attributes),
		legal2019("attributes", "0107 0004 'ACME'00 'M1'"+nuls(28)+"'T01'"+nuls(27)+versions, attributes),
		legal2013("location", "0200"+position, &here),
		legal2013("location-without-fix", "0200"+nuls(28), &jt808.Location{}),
		legal2019("location-extras", "0200"+position+"01 04 00000064 11 01 00 11 05 01 00000007 e1 00", &jt808.Location{Position: beijing,
			Extras: []jt808.Extra{{ID: 1, Value: []byte{0, 0, 0, 100}}, {ID: 0x11, Value: []byte{0}}, {ID: 0x11, Value: []byte{1, 0, 0, 0, 7}}, {ID: 0xe1}}}),
		legal2013("reserved-extra", "0200"+position+"05 01 00", &jt808.Location{Position: beijing, Extras: []jt808.Extra{{ID: 5, Value: []byte{0}}}}),
		legal2013("query-location", "8201", &jt808.QueryLocation{}),
		legal2013("location-response", "0201 0009"+position, &jt808.LocationResponse{Serial: 9, Location: here}),
		legal2013("track", "8202 0005 00000258", &jt808.Track{Interval: 5, Validity: 600}),
		legal2013("track-stop", "8202 0000", &jt808.Track{}),
		alternative(legal2013("track-stop-long", "8202 0000 00000000", &jt808.Track{})),
		legal2013("confirm-alarm", "8203 0000 00000001", &jt808.ConfirmAlarm{Types: 1}),
		legal2019("link-check", "8204", &jt808.LinkCheck{}),
		legal2013("text", "8300 04 c4e3bac3", &jt808.Text{Flags: 4, Text: "\xc4\xe3\xba\xc3"}),
		legal2019("text", "8300 04 01 c4e3bac3", &jt808.Text{Flags: 4, Type: 1, Text: "\xc4\xe3\xba\xc3"}),
		legal2013("text-with-escaped-trail-byte", "8300 04 817e", &jt808.Text{Flags: 4, Text: "\x81\x7e"}),
		legal2013("batch", "0704 0002 01 001c"+position+"001f"+position+"30 01 1f", &jt808.LocationBatch{Kind: 1,
			Items: []jt808.Location{here, {Position: beijing, Extras: []jt808.Extra{{ID: 0x30, Value: []byte{31}}}}}}),
		legal2013("media-upload", "0801 00000007 00 00 01 02"+position+"ffd8", &jt808.MediaUpload{Media: 7, Event: 1, Channel: 2, Position: beijing, Data: []byte{0xff, 0xd8}}),
		legal2013("media-received", "8800 00000007", &jt808.MediaResponse{Media: 7}),
		alternative(legal2013("media-received-long", "8800 00000007 00", &jt808.MediaResponse{Media: 7})),
		legal2019("media-missing", "8800 00000007 01 0002", &jt808.MediaResponse{Media: 7, Packages: []uint16{2}}),
	}
}

func illegal() (all []golden) {
	const register = "0100 000b 0065 'ACME'00 'MODEL-OF-20-LETTERS.' "
	for _, v := range []struct {
		name string
		from codec.Side
		data []byte
		rule string
	}{
		{"no-opening-flag", terminal, vectors.Hex("0002 0000 013800138000 0001 a9 7e"), "4.4.2-1"},
		{"no-closing-flag", terminal, vectors.Hex("7e 0002 0000 013800138000 0001 a9"), "4.4.2-1"},
		{"bare-flag", terminal, vectors.Hex("7e 0002 0000 013800138000 007e d6 7e"), "4.4.2-2"},
		{"unknown-escape", terminal, vectors.Hex("7e 0002 0000 013800138000 007d03 d5 7e"), "4.4.2-2"},
		{"bare-checksum-7d", terminal, vectors.Hex("7e 0002 0000 013800138000 00d5 7d 7e"), "4.4.2-2"},
		{"wrong-checksum", terminal, vectors.Hex("7e 0002 0000 013800138000 0001 a8 7e"), "4.4.5-1"},
		{"checksum-of-escaped-bytes", terminal, vectors.Hex("7e 0002 0000 013800138000 007d02 d7 7e"), "4.4.5-1"},
		{"no-checksum", terminal, vectors.Hex("7e 0002 0000 013800138000 0001 7e"), "4.4.1-1"},
		{"2019-flag-on-2013-header", terminal, sealed("0002 4000 013800138000 0001"), "4.4.1-1"},
		{"split-without-numbers", terminal, sealed("0002 2000 013800138000 0001"), "4.4.1-1"},
		{"length-too-great", terminal, sealed("0f01 0002 013800138000 0001 00"), "4.4.3-1"},
		{"length-counts-escapes", terminal, sealed("0f01 0002 013800138000 0001 7e"), "4.4.3-1"},
		{"version-0", terminal, sealed("0002 4000 00 00000000013800138000 0001"), "4.4.3-2"},
		{"phone-not-bcd", terminal, sealed("0002 0000 f13800138000 0001"), "4.2-1"},
		{"package-0", terminal, sealed("0f01 2000 013800138000 0001 0002 0000"), "4.4.3-9"},
		{"package-past-total", terminal, sealed("0f01 2000 013800138000 0001 0002 0003"), "4.4.3-9"},
		{"platform-response-from-terminal", terminal, in2013("8001 0001 8300 00"), "B-1"},
		{"8003-from-2019-terminal", terminal, in2019("8003 0007 0001 0002"), "B-1"},
		{"short-terminal-response", terminal, in2013("0001 0001 8300"), "8.1-1"},
		{"terminal-result-4", terminal, in2013("0001 0001 8300 04"), "8.1-2"},
		{"long-platform-response", platform, in2013("8001 0001 0002 00 00"), "8.2-1"},
		{"platform-result-5", platform, in2013("8001 0001 0002 05"), "8.2-2"},
		{"heartbeat-with-body", terminal, in2013("0002 00"), "8.3-1"},
		{"time-query-with-body", terminal, in2019("0004 00"), "8.4-1"},
		{"four-digit-year", platform, in2019("8004 20170315170923"), "8.5-1"},
		{"2013-count-in-2019", platform, in2019("8003 0007 01 0002"), "8.6-1"},
		{"2013-register-in-2019", terminal, in2019(register + "'T010203' 01" + plate), "8.8-1"},
		{"lower-case-terminal-id", terminal, in2013(register + "'t010203' 01" + plate), "8.8-2"},
		{"plate-in-utf8", terminal, in2013(register + "'T010203' 01 '粤A12345'"), "4.2-2"},
		{"half-a-character", platform, in2013("8300 04 c4e3ba"), "4.2-2"},
		{"register-response-without-result", platform, in2013("8100 0005"), "8.9-1"},
		{"register-result-5", platform, in2013("8100 0005 05"), "8.9-2"},
		{"code-after-refusal", platform, in2013("8100 0005 01 'code'"), "8.9-3"},
		{"logout-with-body", terminal, in2013("0003 00"), "8.10-1"},
		{"2013-authenticate-in-2019", terminal, in2019("0102 'code'"), "8.11-1"},
		{"parameter-count-too-great", platform, in2013("8103 02 00000001 04 0000001e"), "8.12-1"},
		{"dword-of-two-bytes", platform, in2013("8103 01 00000001 02 001e"), "8.12-2"},
		{"query-all-with-body", platform, in2013("8104 00"), "8.13-1"},
		{"two-byte-parameter-id", platform, in2013("8106 01 0001"), "8.14-1"},
		{"parameters-without-serial", terminal, in2013("0104 00"), "8.15-1"},
		{"empty-control", platform, in2013("8105"), "8.16-1"},
		{"query-attributes-with-body", platform, in2013("8107 00"), "8.17-1"},
		{"short-attributes", terminal, in2013("0107 0004"), "8.18-1"},
		{"location-without-time", terminal, in2013("0200" + place + "005a"), "8.21-1"},
		{"extra-past-the-body", terminal, in2013("0200" + position + "e1 04 00"), "8.21-1"},
		{"direction-360", terminal, in2013("0200" + place + "0168 190701083000"), "8.21-2"},
		{"binary-time", terminal, in2013("0200" + place + "005a 130701081e00"), "4.2-1"},
		{"extra-0", terminal, in2013("0200" + position + "00 00"), "8.21-5"},
		{"short-mileage", terminal, in2013("0200" + position + "01 02 0064"), "8.21-6"},
		{"area-id-without-area", terminal, in2013("0200" + position + "11 05 00 00000007"), "8.21-6"},
		{"query-location-with-body", platform, in2013("8201 00"), "8.22-1"},
		{"location-response-without-serial", terminal, in2013("0201" + nuls(28)), "8.23-1"},
		{"track-without-validity", platform, in2013("8202 0005"), "8.24-1"},
		{"short-confirm-alarm", platform, in2013("8203 0000 0001"), "8.25-1"},
		{"link-check-with-body", platform, in2019("8204 00"), "8.26-1"},
		{"2013-text-in-2019", platform, in2019("8300 04 'hello'"), "8.27-1"},
		{"batch-item-too-short", terminal, in2013("0704 0001 00 001b" + position), "8.48-1"},
		{"empty-batch", terminal, in2013("0704 0000 00"), "8.48-2"},
		{"media-0", terminal, in2013("0801 00000000 00 00 01 02" + position), "8.51-1"},
		{"media-count-too-great", platform, in2013("8800 00000007 02 0001"), "8.52-1"},
		{"empty-uplink-data", terminal, in2013("0900"), "8.61-1"},
	} {
		all = append(all, vectors.Illegal[jt808.Message](v.name, v.from, v.data, "JT808-"+v.rule))
	}
	return all
}
