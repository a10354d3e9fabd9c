package amqp10

import (
	"bytes"

	"github.com/mqdrill/mqdrill/codec"
)

// Common SASL mechanisms.
const (
	Anonymous Symbol = "ANONYMOUS"
	Plain     Symbol = "PLAIN"
	External  Symbol = "EXTERNAL"
)

// SASLMechanisms lists the server's mechanisms, best first (5.3.3.1).
type SASLMechanisms struct{ Mechanisms []Symbol }

func (p *SASLMechanisms) fields(w *walker) {
	const name = "sasl-server-mechanisms"
	w.symbols(name, &p.Mechanisms)
	w.refuse(len(p.Mechanisms) == 0, "AMQP10-1.4-4", name, "is null or empty")
}

// SASLInit chooses a mechanism (5.3.3.2).
type SASLInit struct {
	Mechanism       Symbol
	InitialResponse []byte
	Hostname        string
}

// Login returns the sasl-init for a user under PLAIN (RFC 4616), or under ANONYMOUS for no user.
func Login(username, password string) *SASLInit {
	if username == "" {
		return &SASLInit{Mechanism: Anonymous, InitialResponse: []byte{}}
	}
	return &SASLInit{Mechanism: Plain, InitialResponse: []byte("\x00" + username + "\x00" + password)}
}

// PlainCredentials takes a response of the PLAIN mechanism apart.
func PlainCredentials(response []byte) (username, password []byte, ok bool) {
	parts := bytes.SplitN(response, []byte{0}, 4)
	if len(parts) != 3 {
		return nil, nil, false
	}
	return parts[1], parts[2], true
}

func (p *SASLInit) fields(w *walker) {
	text(w, "mechanism", CodeSym8, true, &p.Mechanism)
	w.binary("initial-response", &p.InitialResponse)
	w.string("hostname", &p.Hostname)
}

// SASLChallenge asks the client for more (5.3.3.3).
type SASLChallenge struct{ Challenge []byte }

func (p *SASLChallenge) fields(w *walker) {
	w.binary("challenge", &p.Challenge)
	w.mandatory()
}

// SASLResponse answers a challenge (5.3.3.4).
type SASLResponse struct{ Response []byte }

func (p *SASLResponse) fields(w *walker) {
	w.binary("response", &p.Response)
	w.mandatory()
}

// SASLCode is how authentication ended (5.3.3.6).
type SASLCode uint8

// The codes.
const (
	SASLOK SASLCode = iota
	SASLAuth
	SASLSys
	SASLSysPerm
	SASLSysTemp
)

func (c SASLCode) String() string { return choice(c, "ok", "auth", "sys", "sys-perm", "sys-temp") }

// SASLOutcome ends the dialogue (5.3.3.5).
type SASLOutcome struct {
	Code           SASLCode
	AdditionalData []byte
}

func (p *SASLOutcome) fields(w *walker) {
	number(w, "code", TypeUbyte, &p.Code)
	w.refuse(p.Code > SASLSysTemp, "AMQP10-5.3.3.6-1", "code", "is not 0 to 4")
	w.binary("additional-data", &p.AdditionalData)
	w.refuse(p.Code != SASLOK && len(p.AdditionalData) > 0, "AMQP10-5.3.3.5-2", "additional-data", "is set after a failure")
}

func (*SASLMechanisms) Descriptor() Descriptor { return DescSASLMechanisms }
func (*SASLInit) Descriptor() Descriptor       { return DescSASLInit }
func (*SASLChallenge) Descriptor() Descriptor  { return DescSASLChallenge }
func (*SASLResponse) Descriptor() Descriptor   { return DescSASLResponse }
func (*SASLOutcome) Descriptor() Descriptor    { return DescSASLOutcome }

// Redact masks what a SASL mechanism exchanges. Of PLAIN it leaves the user's name.
func (Format) Redact(from codec.Side, packet []byte) {
	if d := peekDescriptor(packet); d >= DescOpen && d <= DescClose && packet[5] == FrameAMQP {
		maskNamedSecrets(packet)
		return
	}
	p, err := Decode(packet)
	if err != nil && from == codec.Client {
		maskUnreadable(packet)
		return
	}
	switch body := p.Body.(type) {
	case *SASLInit:
		if _, password, ok := PlainCredentials(body.InitialResponse); ok && body.Mechanism == Plain {
			codec.Mask(password)
		} else {
			codec.Mask(body.InitialResponse)
		}
	case *SASLChallenge:
		codec.Mask(body.Challenge)
	case *SASLResponse:
		codec.Mask(body.Response)
	case *SASLOutcome:
		codec.Mask(body.AdditionalData)
	}
}

// maskNamedSecrets masks the text or binary that follows a map's key which is named like a secret. It goes by
// an entry's shape alone, so that it finds them at any depth, and in a frame that is cut short.
func maskNamedSecrets(frame []byte) {
	const longestName = 64
	for at := range len(frame) - 1 {
		if c := Code(frame[at]); c != CodeStr8 && c != CodeSym8 {
			continue
		}
		end := at + 2 + int(frame[at+1])
		if frame[at+1] > longestName || end+2 > len(frame) {
			continue
		}
		name, value, size := frame[at+2:end], frame[end+1:], 0
		switch c := Code(frame[end]); {
		case c == CodeStr8 || c == CodeVbin8:
			size, value = int(value[0]), value[1:]
		case (c == CodeStr32 || c == CodeVbin32) && len(value) > 4:
			size, value = int(value[2])<<8|int(value[3]), value[4:]
		}
		// A description or a link's name may mention a secret, and is no key.
		if size > 0 && !bytes.ContainsAny(name, " /") && codec.NamesSecret(name) {
			codec.Mask(value[:min(size, len(value))])
		}
	}
}

// maskUnreadable masks all that may be a secret in a client's illegal packet: a SASL frame's
// body, or whatever follows a login's descriptor in bytes that could not be framed.
func maskUnreadable(packet []byte) {
	const kept = FrameHeaderSize + 3 // with the usual descriptor, which names the frame
	if len(packet) > kept && packet[5] == FrameSASL {
		codec.Mask(packet[kept:])
		return
	}
	for _, d := range []Descriptor{DescSASLInit, DescSASLResponse} {
		for _, form := range [][]byte{appendDescriptor(nil, d), Wide(Ulong(d)), []byte(d.Symbol())} {
			if _, rest, found := bytes.Cut(packet, form); found {
				codec.Mask(rest)
			}
		}
	}
}
