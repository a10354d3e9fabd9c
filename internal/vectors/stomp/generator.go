package stomp

import (
	"bytes"
	"cmp"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/stomp"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/vectors"
)

// FixtureScratch is the key of a destination that one connection can send to and
// subscribe to, and that goes when the connection does. {name} is filled in.
const FixtureScratch = "stomp_scratch"

// Generator is the [vectors.Generator] of one version.
type Generator struct{ Version stomp.Version }

// Conversation implements [vectors.Generator].
func (g Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	t := talk{
		v: g.Version, r: r,
		destination: strings.ReplaceAll(cmp.Or(env.Fixtures[FixtureScratch], "/topic/{name}"), "{name}", env.Prefix),
	}
	steps := []vectors.Step{{Data: t.v.Encode(t.connect(env)), Await: true, Login: env.Password != ""}}
	for range 1 + r.IntN(6) {
		f := t.next()
		if f.Command != stomp.EOL && r.IntN(2) == 0 {
			f = f.With(stomp.HeaderReceipt, t.name()+t.text())
		}
		f.CRLF = t.v == stomp.V12 && r.IntN(8) == 0
		steps = append(steps, vectors.Step{Data: t.v.Encode(f)})
	}
	return steps
}

// Probe implements [vectors.Generator]: an empty transaction, with a receipt.
func (g Generator) Probe(r *rand.Rand, _ vectors.Env) vectors.Step {
	id := "probe" + strconv.Itoa(r.IntN(1e9))
	data := g.Version.Encode(stomp.New(stomp.Begin, stomp.HeaderTransaction, id))
	return vectors.Step{Data: g.Version.Append(data, stomp.New(stomp.Abort, stomp.HeaderTransaction, id, stomp.HeaderReceipt, id)), Await: true}
}

// talk is the state of one conversation.
type talk struct {
	v                           stomp.Version
	r                           *rand.Rand
	destination                 string
	names                       int
	subscriptions, transactions []string
}

func (t *talk) connect(env vectors.Env) stomp.Frame {
	f := stomp.New(stomp.Connect, stomp.HeaderHost, cmp.Or(strings.TrimPrefix(env.Path, "/"), "/"))
	if t.v > stomp.V10 {
		f = f.With(stomp.HeaderAcceptVersion, chance.Pick(t.r, "", "1.0,")+string(t.v))
		if beat := chance.Pick(t.r, "", "0,0", "0,60000", "60000,0", "2147483647,2147483647"); beat != "" {
			f = f.With(stomp.HeaderHeartBeat, beat)
		}
	}
	if env.Username != "" {
		f = f.With(stomp.HeaderLogin, env.Username, stomp.HeaderPasscode, env.Password)
	}
	return f
}

func (t *talk) next() stomp.Frame {
	switch n := t.r.IntN(10); {
	case n == 0:
		return stomp.Frame{}
	case n <= 2:
		return stomp.New(stomp.Subscribe, stomp.HeaderID, t.open(&t.subscriptions), stomp.HeaderDestination, t.destination,
			stomp.HeaderAck, chance.Pick(t.r, t.v.AckModes()...), exclusive, "true")
	case n == 3 && len(t.subscriptions) > 0:
		return stomp.New(stomp.Unsubscribe, stomp.HeaderID, t.end(&t.subscriptions))
	case n == 4:
		return stomp.New(stomp.Begin, stomp.HeaderTransaction, t.open(&t.transactions))
	case n <= 6 && len(t.transactions) > 0:
		return stomp.New(chance.Pick(t.r, stomp.Commit, stomp.Abort), stomp.HeaderTransaction, t.end(&t.transactions))
	}
	return t.send()
}

func (t *talk) send() stomp.Frame {
	f := stomp.New(stomp.Send, stomp.HeaderDestination, t.destination, stomp.HeaderContentType, "application/octet-stream")
	for range t.r.IntN(4) {
		f = f.With("k"+strconv.Itoa(t.r.IntN(3)), t.text())
	}
	if len(t.transactions) > 0 && t.r.IntN(2) == 0 {
		f = f.With(stomp.HeaderTransaction, chance.Pick(t.r, t.transactions...))
	}
	return f.WithBody(chance.Pick(t.r, nil, []byte{0}, []byte("\n\n\x00\n"), chance.Bytes(t.r, chance.Pick(t.r, 1, 64, 4096))))
}

func (t *talk) name() string {
	t.names++
	return "n" + strconv.Itoa(t.names)
}

func (t *talk) open(ids *[]string) string {
	*ids = append(*ids, t.name())
	return (*ids)[len(*ids)-1]
}

func (t *talk) end(ids *[]string) string {
	i := t.r.IntN(len(*ids))
	id := (*ids)[i]
	*ids = slices.Delete(*ids, i, i+1)
	return id
}

// text returns a header value at the edge of what the version can carry.
func (t *talk) text() string {
	values := []string{"v", "a:b", `a\n`, `\`, strings.Repeat("x", 200)}
	if t.v > stomp.V10 {
		values = append(values, "", " a ", "a\nb", "a\rb", "é€😀")
	}
	return chance.Pick(t.r, values...)
}

// Break implements [vectors.Generator]. It never alters a destination, so that
// a broken frame stays within the conversation's own names.
func (g Generator) Break(r *rand.Rand, packet []byte) []byte {
	v := g.Version
	f, err := v.Parse(packet)
	if err != nil || f.Command == stomp.EOL {
		return []byte(chance.Pick(r, "\x00", " \n\n\x00", "\r\r\n\n\x00"))
	}
	withLine := func(lines ...string) []byte {
		return bytes.Replace(packet, []byte("\n"), []byte("\n"+chance.Pick(r, lines...)+"\n"), 1)
	}
	switch r.IntN(9) {
	case 0, 1:
		if required := slices.Collect(v.Required(f.Command)); len(required) > 0 {
			return v.Encode(f.Without(chance.Pick(r, required...).Header))
		}
	case 2:
		return v.Encode(f.Set(stomp.HeaderContentLength, chance.Pick(r, "-1", "", "x", "1e3", strconv.Itoa(len(f.Body)+1), "4294967296")))
	case 3, 4:
		if v > stomp.V10 {
			return withLine(`k:a\tb`, `k:a\`, `\x:v`, "k:\xff", "k:a:b")
		}
	case 5:
		f.Command = chance.Pick(r, stomp.Command(strings.ToLower(string(f.Command))), f.Command+" ", stomp.Message)
		return v.Encode(f)
	case 6:
		if f.Command == stomp.Subscribe {
			return v.Encode(f.Set(stomp.HeaderAck, chance.Pick(r, "", "CLIENT", "never")))
		}
		if f.Command.Opens() {
			return v.Encode(f.Set(stomp.HeaderHeartBeat, chance.Pick(r, "", "1", "-1,-1", "a,b", "1,2,3")))
		}
	case 7:
		f.Body = []byte(chance.Pick(r, "x", "x\x00y\x00"))
		return v.Encode(f)
	}
	return withLine("no colon", ":no name")
}
