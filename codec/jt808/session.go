package jt808

import "strings"

// Result is the outcome in a general response.
type Result uint8

// The results. Only a platform sends AlarmHandled.
const (
	Success Result = iota
	Failure
	Malformed
	Unsupported
	AlarmHandled
)

// Response is the body of a general response: the message that it answers, and how.
type Response struct {
	Serial uint16 `json:"reply_serial"`
	To     ID     `json:"reply_id"`
	Result Result `json:"result"`
}

func (b *Response) fields(w *walker, rule string, most Result) {
	number(w, "reply serial", 2, &b.Serial)
	number(w, "reply ID", 2, &b.To)
	number(w, "result", 1, &b.Result)
	if b.Result > most {
		w.refuse(rule, "result", "%d is none of 0 to %d", b.Result, most)
	}
}

// TerminalResponse is the terminal's general response (8.1).
type TerminalResponse Response

func (*TerminalResponse) ID() ID           { return IDTerminalResponse }
func (b *TerminalResponse) walk(w *walker) { (*Response)(b).fields(w, "JT808-8.1-2", Unsupported) }

// PlatformResponse is the platform's general response (8.2).
type PlatformResponse Response

func (*PlatformResponse) ID() ID           { return IDPlatformResponse }
func (b *PlatformResponse) walk(w *walker) { (*Response)(b).fields(w, "JT808-8.2-2", AlarmHandled) }

// Heartbeat keeps a connection up (8.3).
type Heartbeat struct{}

func (*Heartbeat) ID() ID       { return IDHeartbeat }
func (*Heartbeat) walk(*walker) {}

// TimeQuery asks for the platform's time (8.4).
type TimeQuery struct{}

func (*TimeQuery) ID() ID       { return IDTimeQuery }
func (*TimeQuery) walk(*walker) {}

// TimeResponse gives the platform's time, in UTC (8.5).
type TimeResponse struct {
	Time Time `json:"time"`
}

func (*TimeResponse) ID() ID           { return IDTimeResponse }
func (b *TimeResponse) walk(w *walker) { w.time("time", &b.Time) }

// ResendRequest asks for sub-packages again (8.6).
type ResendRequest struct {
	First    uint16   `json:"first_serial"` // of the message's first sub-package
	Packages []uint16 `json:"packages"`
}

func (*ResendRequest) ID() ID { return IDResendRequest }

func (b *ResendRequest) walk(w *walker) {
	number(w, "first serial", 2, &b.First)
	walkPackages(w, byEdition(w, 1, 2), &b.Packages)
}

func walkPackages(w *walker, countSize int, packages *[]uint16) {
	list(w, "package", w.length("count", countSize, len(*packages)), packages, func(n *uint16, w *walker) {
		number(w, "package number", 2, n)
	})
}

// byEdition picks a field's size.
func byEdition(w *walker, in2013, in2019 int) int {
	if w.edition == Edition2019 {
		return in2019
	}
	return in2013
}

// TerminalResendRequest is a 2019 terminal's [ResendRequest] (8.7).
type TerminalResendRequest ResendRequest

func (*TerminalResendRequest) ID() ID           { return IDTerminalResendRequest }
func (b *TerminalResendRequest) walk(w *walker) { (*ResendRequest)(b).walk(w) }

// Register tells the platform which vehicle a terminal is in (8.8).
type Register struct {
	Province   uint16 `json:"province"`
	City       uint16 `json:"city"`
	Maker      String `json:"maker"`
	Model      String `json:"model"`
	TerminalID String `json:"terminal_id"`
	Colour     uint8  `json:"plate_colour"`
	Plate      String `json:"plate"` // the VIN if Colour is 0
	// Layout2011 marks the 8-byte model of 2011, which only the body's length gives away.
	Layout2011 bool `json:"layout_2011,omitempty"`
}

func (*Register) ID() ID { return IDRegister }

func (b *Register) walk(w *walker) {
	const shortest2011, shortest2013 = 25, 37
	if n := len(w.in.Data); w.edition == Edition2013 && shortest2011 <= n && n < shortest2013 {
		b.Layout2011 = true
	}
	model := byEdition(w, 20, 30)
	if b.Layout2011 {
		model = 8
	}
	number(w, "province", 2, &b.Province)
	number(w, "city", 2, &b.City)
	w.padded("maker", byEdition(w, 5, 11), &b.Maker)
	w.padded("model", model, &b.Model)
	walkTerminalID(w, &b.TerminalID)
	number(w, "plate colour", 1, &b.Colour)
	w.text("plate", rest, &b.Plate)
}

func walkTerminalID(w *walker, id *String) {
	w.padded("terminal ID", byEdition(w, 7, 30), id)
	if strings.Trim(strings.TrimLeft(string(*id), "\x00"), "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789") != "" {
		w.refuse("JT808-8.8-2", "terminal ID", "%q is not capital letters and digits", string(*id))
	}
}

// RegisterResult is the outcome of a registration.
type RegisterResult uint8

// The outcomes.
const (
	Registered RegisterResult = iota
	VehicleTaken
	NoSuchVehicle
	TerminalTaken
	NoSuchTerminal
)

// RegisterResponse answers a [Register] (8.9).
type RegisterResponse struct {
	Serial uint16         `json:"reply_serial"`
	Result RegisterResult `json:"result"`
	Code   String         `json:"code"` // the authentication code
}

func (*RegisterResponse) ID() ID { return IDRegisterResponse }

func (b *RegisterResponse) walk(w *walker) {
	number(w, "reply serial", 2, &b.Serial)
	number(w, "result", 1, &b.Result)
	if b.Result > NoSuchTerminal {
		w.refuse("JT808-8.9-2", "result", "%d is none of 0 to 4", b.Result)
	}
	if !w.more(b.Code != "") {
		return
	}
	if b.Result != Registered {
		w.refuse("JT808-8.9-3", "authentication code", "it follows result %d, which is a refusal", b.Result)
	}
	w.text("authentication code", rest, &b.Code)
}

// Logout ends a terminal's registration (8.10).
type Logout struct{}

func (*Logout) ID() ID       { return IDLogout }
func (*Logout) walk(*walker) {}

// Authenticate opens each connection of a registered terminal (8.11).
type Authenticate struct {
	Code     String `json:"-"`
	IMEI     String `json:"imei,omitempty"`     // 2019 only
	Software String `json:"software,omitempty"` // 2019 only
}

func (*Authenticate) ID() ID { return IDAuthenticate }

func (b *Authenticate) walk(w *walker) {
	if w.edition != Edition2019 {
		w.text("authentication code", rest, &b.Code)
		return
	}
	w.text("authentication code", w.length("code length", 1, len(b.Code)), &b.Code)
	w.padded("IMEI", 15, &b.IMEI)
	w.padded("software version", 20, &b.Software)
}

// LinkCheck asks whether the terminal is still there (8.26).
type LinkCheck struct{}

func (*LinkCheck) ID() ID       { return IDLinkCheck }
func (*LinkCheck) walk(*walker) {}
