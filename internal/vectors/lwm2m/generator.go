package lwm2m

import (
	"bytes"
	"cmp"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// VersionKey is the fixture that names the server's newest version.
const VersionKey = "lwm2m_version"

// Generator makes a client's conversations with a server. The server chooses a
// registration's location, so a conversation cannot remove its own: it asks for a lifetime of seconds.
type Generator struct{}

func step(r *rand.Rand, m coap.Message) vectors.Step {
	m.ID, m.Token = uint16(r.Uint32()), chance.Bytes(r, chance.Pick(r, 1, 4, 8))
	return vectors.Step{Data: coap.UDP.Encode(m), Await: true}
}

// Conversation implements [vectors.Generator].
func (Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	root := chance.Pick(r, "", "", "/lwm2m", "/a/b")
	d := &lwm2m.Directory{Root: root, Links: []lwm2m.Link{lwm2m.LinkTo(root, lwm2m.At(1, 0)), lwm2m.LinkTo(root, lwm2m.Device), lwm2m.LinkTo(root, lwm2m.At(6, 0))}}
	for range r.IntN(8) {
		d.Links = append(d.Links, lwm2m.LinkTo(root, lwm2m.At(chance.Pick[uint16](r, 2, 255, 256, 3303, 65534), chance.Pick[uint16](r, 0, 1, 65534)), "ver=1.1"))
	}
	newest := lwm2m.Version(cmp.Or(env.Fixtures[VersionKey], string(lwm2m.V12)))
	reg := lwm2m.Registration{
		Endpoint: env.Prefix + chance.Pick(r, "", "-é", ":"+strings.Repeat("x", 200)), Lifetime: new(uint32(1 + r.IntN(3))),
		Version: min(newest, chance.Pick(r, lwm2m.V10, lwm2m.V11, lwm2m.V12)), Binding: chance.Pick(r, "", "U", "US"),
		SMS: chance.Pick(r, "", "447700900123"), Objects: d,
	}
	reg.Queue = reg.Version > lwm2m.V10 && r.IntN(2) == 0
	steps := []vectors.Step{step(r, reg.Request("/rd"))}
	for range r.IntN(4) {
		m := (&lwm2m.Registration{Lifetime: reg.Lifetime, Objects: chance.Pick(r, nil, d)}).Request("/rd/" + env.Prefix)
		if reg.Version > lwm2m.V10 && r.IntN(4) > 0 {
			t := chance.Pick(r, lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR)
			m, _ = lwm2m.Carrying(lwm2m.Request{Op: lwm2m.Send}.Message(), t, lwm2m.Path{}, values(r)) // these formats hold any records
		}
		steps = append(steps, step(r, m))
	}
	return steps
}

func values(r *rand.Rand) lwm2m.Records {
	return lwm2m.Records{
		at(lwm2m.Str(chance.Pick(r, "", "a", "\x00\"\\", strings.Repeat("é", 100))), 3, 0, 0),
		at(lwm2m.Int(chance.Pick[int64](r, 0, -1, 127, 128, math.MaxInt64, math.MinInt64)), 3, 0, 10),
		at(lwm2m.ObjectLink(lwm2m.MaxID, lwm2m.MaxID), 3, 0, 22, chance.Pick[uint16](r, 0, 65534)),
		at(lwm2m.Real(chance.Pick(r, 0, -0.5, math.MaxFloat64, math.SmallestNonzeroFloat64)), 6, 0, 0),
		at(lwm2m.Bytes(chance.Bytes(r, r.IntN(40))), 6, 0, 4),
	}[r.IntN(5):]
}

// Break implements [vectors.Generator].
func (Generator) Break(r *rand.Rand, packet []byte) []byte {
	m, err := coap.UDP.Parse(packet)
	if err != nil {
		return packet
	}
	switch choice := r.IntN(8); {
	case choice == 0:
		m.Type = coap.NON
	case choice == 1:
		m = m.Without(coap.ContentFormat)
	case choice == 2:
		m = m.With(coap.ContentFormat.Uint(chance.Pick[uint32](r, 0, 42, 60, 110, 112, 11542, 11543, 11544)))
	case choice == 3 || len(m.Payload) == 0:
		m.Options = m.Options.Add(coap.URIQuery.Text(chance.Pick(r, "lt=-1", "lt=", "lt=1e99", "lwm2m=one", "b=X", "b=UU Q", "pct=x")))
	case choice == 4:
		m.Payload = m.Payload[:1+r.IntN(len(m.Payload))]
	case choice == 5:
		m.Payload = append(m.Payload, chance.Pick(r, ",</0/0>", ",", ",<", ";", `;a="`, "\xff")...)
	case choice == 6:
		m.Payload = bytes.Repeat([]byte(chance.Pick(r, "[", "\x81", "\xa1\x00", "\xbf", "<", "\x9b\xff")), 400)
	default:
		m.Payload[r.IntN(len(m.Payload))] = chance.Pick[byte](r, 0, 0x1b, 0x5b, 0x7f, 0xff)
	}
	return coap.UDP.Encode(m)
}

// Probe implements [vectors.Generator].
func (Generator) Probe(r *rand.Rand, env vectors.Env) vectors.Step {
	return step(r, coap.Request(coap.DELETE, "/rd/"+env.Prefix))
}
