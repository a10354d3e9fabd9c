package jt808

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/encoding/simplifiedchinese"
)

// Phone is a terminal's phone number, which is its identity: 20 BCD digits, of
// which the 2013 header holds the last 12.
type Phone [10]byte

// shortPhone is where the digits of a 2013 header start.
const shortPhone = 4

// ParsePhone reads up to 20 decimal digits.
func ParsePhone(digits string) (Phone, error) {
	var p Phone
	if digits == "" || len(digits) > 2*len(p) || strings.Trim(digits, "0123456789") != "" {
		return p, fmt.Errorf("the phone number %q is not 1 to 20 digits", digits)
	}
	_, err := hex.Decode(p[:], []byte(strings.Repeat("0", 2*len(p)-len(digits))+digits))
	return p, err
}

// MadeUpPhone derives a number from a name. It starts with 100, as no mobile number does.
func MadeUpPhone(name string) Phone {
	p, _ := ParsePhone(fmt.Sprintf("100%09d", crc32.ChecksumIEEE([]byte(name))%1e9)) // always 12 digits
	return p
}

// Fits reports whether an edition's header has room for the number.
func (p Phone) Fits(e Edition) bool {
	return e == Edition2019 || [shortPhone]byte(p[:]) == [shortPhone]byte{}
}

// String returns 12 digits if they hold the number, and otherwise 20.
func (p Phone) String() string {
	if p.Fits(Edition2013) {
		return hex.EncodeToString(p[shortPhone:])
	}
	return hex.EncodeToString(p[:])
}

func isBCD(b []byte) bool {
	for _, c := range b {
		if c>>4 > 9 || c&15 > 9 {
			return false
		}
	}
	return true
}

// Time is YYMMDDhhmmss in BCD. Its zone is [China], except in a [TimeResponse].
type Time [6]byte

// China is GMT+8, the zone of a location's time (table 23).
var China = time.FixedZone("GMT+8", 8*60*60)

// NewTime returns the reading of a clock in a zone.
func NewTime(t time.Time, zone *time.Location) Time {
	year, month, day := t.In(zone).Date()
	hour, minute, second := t.In(zone).Clock()
	var out Time
	for i, n := range [...]int{year % 100, int(month), day, hour, minute, second} {
		out[i] = byte(n/10<<4 | n%10)
	}
	return out
}

// In returns the instant, in this century, and whether the calendar has it.
func (t Time) In(zone *time.Location) (time.Time, bool) {
	n := func(i int) int { return int(t[i]>>4)*10 + int(t[i]&15) }
	at := time.Date(2000+n(0), time.Month(n(1)), n(2), n(3), n(4), min(n(5), 59), 0, zone)
	if t[5] == 0x60 { // a leap second
		t[5] = 0x59
	}
	return at, NewTime(at, zone) == t
}

func (t Time) String() string { return hex.EncodeToString(t[:]) }

// MarshalText writes the twelve digits.
func (t Time) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads the twelve digits.
func (t *Time) UnmarshalText(text []byte) error {
	b, err := hex.DecodeString(string(text))
	if err != nil || len(b) != len(t) || !isBCD(b) {
		return fmt.Errorf("the time %q is not YYMMDDhhmmss", text)
	}
	*t = Time(b)
	return nil
}

// String is the standard's STRING: it holds GBK bytes, so an ASCII literal is one as it is.
type String string

// GBK converts UTF-8 text.
func GBK(text string) (String, error) {
	s, err := simplifiedchinese.GBK.NewEncoder().String(text)
	if err != nil {
		return "", fmt.Errorf("GBK lacks a character of the text: %w", err)
	}
	return String(s), nil
}

// String returns the text in UTF-8, without NUL padding.
func (s String) String() string {
	text, _ := simplifiedchinese.GBK.NewDecoder().String(strings.Trim(string(s), "\x00")) // it replaces, and never fails
	return text
}

// MarshalText writes UTF-8.
func (s String) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads UTF-8.
func (s *String) UnmarshalText(text []byte) (err error) {
	*s, err = GBK(string(text))
	return err
}

// fault says why the bytes are not GBK, or is "". User-defined characters are
// legal, and so is 0x80, the euro sign of code page 936.
func (s String) fault() string {
	wide := false
	for i := 0; i < len(s); i++ {
		if s[i] <= 0x80 {
			continue
		}
		if s[i] == 0xff || i+1 == len(s) || s[i+1] < 0x40 || s[i+1] == 0x7f || s[i+1] == 0xff {
			return fmt.Sprintf("byte %d starts no GBK character", i)
		}
		wide = true
		i++
	}
	// UTF-8 often has the shape of GBK, but then falls on unassigned codes.
	if wide && utf8.ValidString(string(s)) && strings.ContainsRune(s.String(), utf8.RuneError) {
		return "it is UTF-8, not GBK"
	}
	return ""
}

// Bytes is data without a known structure. In JSON it is hex.
type Bytes []byte

// MarshalText writes hex.
func (b Bytes) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, b), nil }

// UnmarshalText reads hex.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}
