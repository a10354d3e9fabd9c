package jt808

import (
	"bytes"
	"math/rand/v2"
	"slices"

	"github.com/mqdrill/mqdrill/codec/jt808"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// Generator makes a terminal's conversations. It cannot read the code that a
// registration gives, so it authenticates only if it has a password: the code
// of the terminal whose phone number is the user name.
type Generator struct{}

// speaker numbers the messages of one terminal.
type speaker struct {
	r      *rand.Rand
	header jt808.Header
	steps  []vectors.Step
}

func newSpeaker(r *rand.Rand, env vectors.Env) *speaker {
	phone, err := jt808.ParsePhone(env.Username)
	if err != nil {
		phone = jt808.MadeUpPhone(env.Prefix)
	}
	edition := jt808.Edition2013
	if env.Fixtures["edition_2019"] == "true" || !phone.Fits(edition) {
		edition = jt808.Edition2019
	}
	return &speaker{r: r, header: jt808.NewHeader(edition, phone, 0, chance.Pick[uint16](r, 0, 0, 0x7c, 0x7d7d, 0xfffe))}
}

func (s *speaker) say(body jt808.Body, size int) *vectors.Step {
	s.header.ID = body.ID()
	for _, f := range jt808.Fragment(s.header, jt808.EncodeBody(s.header.Edition, body), size) {
		s.steps = append(s.steps, vectors.Step{Data: f.Encode()})
		s.header.Serial++
	}
	return &s.steps[len(s.steps)-1]
}

// Conversation authenticates and reports, or else registers and logs out.
func (Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	s := newSpeaker(r, env)
	if env.Password == "" {
		digits := jt808.String(s.header.Phone.String())
		s.say(&jt808.Register{
			Province: chance.Pick[uint16](r, 0, 11, 65), City: chance.Pick[uint16](r, 0, 100, 9999),
			Maker: "MQDRL", Model: chance.Pick[jt808.String](r, "", "M", "MODEL-OF-20-LETTERS."), TerminalID: digits[len(digits)-7:],
			Colour: chance.Pick[uint8](r, 0, 1, 9), Plate: chance.Pick[jt808.String](r, "", "\xb2\xe2", "\x81\x7e") + digits,
		}, jt808.MaxBody).Await = true
	}
	code, _ := jt808.GBK(env.Password) // what GBK lacks cannot be a code, and is left out
	login := s.say(&jt808.Authenticate{Code: code, IMEI: "490154203237518", Software: "mqdrill"}, jt808.MaxBody)
	login.Await, login.Login = true, env.Password != ""
	for range 1 + r.IntN(4) {
		s.say(s.report(), chance.Pick(r, jt808.MaxBody, jt808.MaxBody, 512, 100))
	}
	if env.Password == "" {
		s.say(&jt808.Logout{}, jt808.MaxBody)
	}
	return s.steps
}

func (s *speaker) report() jt808.Body {
	r := s.r
	switch r.IntN(8) {
	case 0:
		return &jt808.Heartbeat{}
	case 1:
		batch := &jt808.LocationBatch{Kind: uint8(r.IntN(2))}
		for range chance.Pick(r, 1, 2, 12) {
			batch.Items = append(batch.Items, s.location())
		}
		return batch
	case 2:
		size := chance.Pick(r, 0, 5, jt808.MaxBody-1, jt808.MaxBody)
		return &jt808.UplinkData{Type: 0xf0, Data: chance.Pick(r, chance.Bytes(r, size), bytes.Repeat([]byte{jt808.Flag}, size))}
	case 3:
		return &jt808.MediaUpload{Media: 1 + r.Uint32N(1<<31), Channel: 1, Position: s.location().Position, Data: chance.Bytes(r, r.IntN(300))}
	case 4:
		if s.header.Edition == jt808.Edition2019 {
			return &jt808.TimeQuery{}
		}
		return &jt808.Raw{Of: 0x0f00 + jt808.ID(r.IntN(256)), Data: chance.Bytes(r, r.IntN(8))}
	}
	return new(s.location())
}

// location sets no alarm, which could call somebody out.
func (s *speaker) location() jt808.Location {
	r := s.r
	l := jt808.Location{Position: jt808.Position{
		Status:   r.Uint32N(16),
		Latitude: chance.Pick[uint32](r, 0, 0x007e7d7e, 39_908_922, 90e6), Longitude: chance.Pick[uint32](r, 0, 116_407_628, 180e6),
		Altitude: chance.Pick[uint16](r, 0, 0x7d, 0xffff), Speed: chance.Pick[uint16](r, 0, 0x7e, 600), Direction: chance.Pick[uint16](r, 0, 126, 359),
		Time: chance.Pick(r, beijing.Time, jt808.Time{0x24, 0x02, 0x29, 0x23, 0x59, 0x59}, jt808.Time{0, 1, 1}),
	}}
	for range r.IntN(4) {
		x := jt808.Extra{ID: chance.Pick[uint8](r, 0x01, 0x02, 0x03, 0x05, 0x06, 0x25, 0x2a, 0x2b, 0x30, 0x31, 0xe1, 0xff)}
		size := x.Size(s.header.Edition)
		if size == 0 {
			size = chance.Pick(r, 0, 1, 255)
		}
		x.Value = chance.Bytes(r, size)
		l.Extras = append(l.Extras, x)
	}
	return l
}

// Probe is a heartbeat.
func (Generator) Probe(r *rand.Rand, env vectors.Env) vectors.Step {
	s := newSpeaker(r, env)
	s.header.Serial = 0x1000
	step := s.say(&jt808.Heartbeat{}, jt808.MaxBody)
	step.Await = true
	return *step
}

// Break puts one fault in a frame. Most keep the checksum right, to reach the
// parser behind it. None changes the phone number into another terminal's.
func (Generator) Break(r *rand.Rand, packet []byte) []byte {
	f, err := jt808.DecodeFrame(packet)
	if err != nil {
		return packet
	}
	f.Data = bytes.Clone(f.Data)
	switch r.IntN(12) {
	case 0:
		return jt808.SealWith(f.Content(), jt808.Checksum(f.Content())^1<<r.IntN(8))
	case 1:
		return chance.Pick(r, packet[1:], packet[:len(packet)-1])
	case 2:
		return slices.Insert(packet, len(packet)-1, chance.Pick(r, []byte{jt808.Escape}, []byte{jt808.Escape, 0}, []byte{jt808.Escape, 3})...)
	case 3:
		return jt808.Seal(append(f.Append(nil, chance.Pick(r, len(f.Data)+1, len(f.Data)-1, len(f.Data)^512)), f.Data...))
	case 4:
		return jt808.Seal(f.Content()[:r.IntN(12)])
	case 5:
		f.Phone[9] |= 0x0f
	case 6:
		f.Split, f.Total = true, chance.Pick[uint16](r, 0, 1, 0xfffe)
		f.Index = chance.Pick(r, 0, f.Total+1)
	case 7:
		f.Data = f.Data[:r.IntN(len(f.Data)+1)]
	case 8:
		f.Data = append(f.Data[:min(len(f.Data), jt808.MaxBody-1)], chance.Pick[byte](r, 0, 0x81, 0xff))
	case 9:
		if len(f.Data) > 0 {
			f.Data[r.IntN(len(f.Data))] = chance.Pick[byte](r, 0, 0x80, 0xff)
		}
	case 10:
		f.ID = chance.Pick(r, jt808.IDPlatformResponse, jt808.IDRegisterResponse, jt808.IDLocation, jt808.IDLocationBatch, jt808.IDParametersResponse)
	case 11:
		f.Edition, f.Version = jt808.Edition2019, 0
	}
	return f.Encode()
}
