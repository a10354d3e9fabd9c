package secure

import (
	"bytes"
	"slices"

	"github.com/pion/dtls/v3/pkg/protocol"
	"github.com/pion/dtls/v3/pkg/protocol/extension"
	"github.com/pion/dtls/v3/pkg/protocol/handshake"
	"golang.org/x/crypto/cryptobyte"

	"github.com/mqdrill/mqdrill/codec"
)

// flight is a flight of the full handshake, numbered as in figure 1 of RFC 6347, or what comes beside them.
type flight int

const (
	other flight = iota
	firstHello
	cookieRequest
	secondHello
	serverHello
	keyExchange
	lastFlight
	resumedFinish // the client's, with which an abbreviated handshake ends
	applicationData
	alert
)

func (f flight) String() string {
	return [...]string{
		"another record", "flight 1 (ClientHello)", "flight 2 (HelloVerifyRequest)", "flight 3 (ClientHello with the cookie)", "flight 4 (ServerHello)",
		"flight 5 (ClientKeyExchange)", "flight 6 (Finished)", "the Finished of a resumed session", "application data", "an alert",
	}[f]
}

// slug names a flight of the full handshake in a spec's id.
func (f flight) slug() string {
	return [...]string{"", "client-hello", "hello-verify-request", "cookie", "server-hello", "key-exchange", "last-flight"}[f]
}

// flightsOf are those that each side sends in the full handshake.
var flightsOf = [2][]flight{
	codec.Client: {firstHello, secondHello, keyExchange},
	codec.Server: {cookieRequest, serverHello, lastFlight},
}

// progress is how far one handshake has come, as its datagrams show.
type progress struct {
	messages  map[messageID]bool
	partial   map[messageID]*partialMessage
	hellos    [2][]hello // by sender, each once
	exchanged bool       // the client has begun flight 5
	resumed   bool
	finished  bool
}

func newProgress() *progress {
	return &progress{messages: map[messageID]bool{}, partial: map[messageID]*partialMessage{}}
}

// messageID is what stays the same when a record of the handshake is resent.
type messageID struct {
	from    codec.Side
	kind    protocol.ContentType
	message handshake.Header
}

// read notes a datagram's records. It returns the flight of the first, and whether that has come before.
func (p *progress) read(from codec.Side, records []record) (f flight, resent bool) {
	for i, r := range records {
		id, its := messageID{from, r.ContentType, r.message}, p.flightOf(from, r)
		if i == 0 {
			f, resent = its, p.messages[id]
		}
		p.messages[id] = true
		p.exchanged = p.exchanged || its == keyExchange
		p.resumed = p.resumed || its == serverHello && r.isFinished()
		p.finished = p.finished || its == lastFlight || its == resumedFinish
		if r.message.Type == handshake.TypeClientHello || r.message.Type == handshake.TypeServerHello {
			p.gather(from, r)
		}
	}
	return f, resent
}

func (p *progress) flightOf(from codec.Side, r record) flight {
	const newSessionTicket = 4
	finishing := r.ContentType == protocol.ContentTypeChangeCipherSpec || r.isFinished() || r.message.Type == newSessionTicket
	switch {
	case finishing && from == codec.Client && p.resumed:
		return resumedFinish
	case finishing && from == codec.Server && p.exchanged:
		return lastFlight
	case finishing || r.inClear():
	case r.ContentType == protocol.ContentTypeApplicationData, r.ContentType == protocol.ContentTypeConnectionID:
		return applicationData
	case r.ContentType == protocol.ContentTypeAlert:
		return alert
	default:
		return other
	}
	switch {
	case r.message.Type == handshake.TypeClientHello && r.message.MessageSequence == 0:
		return firstHello
	case r.message.Type == handshake.TypeClientHello:
		return secondHello
	case from == codec.Client:
		return keyExchange
	case r.message.Type == handshake.TypeHelloVerifyRequest:
		return cookieRequest
	}
	return serverHello
}

// superseded reports whether a client's record begins another handshake. A device without entropy starts each with the same random.
func (p *progress) superseded(r record) bool {
	if r.message.Type != handshake.TypeClientHello || r.message.MessageSequence > 0 || r.message.FragmentOffset > 0 {
		return false
	}
	earlier := p.hellos[codec.Client]
	return p.finished || len(earlier) > 0 && len(r.content) >= sessionIDAt && !bytes.Equal(earlier[0].random, r.content[randomAt:sessionIDAt])
}

// latestHello returns a side's, or an empty one.
func (p *progress) latestHello(from codec.Side) hello {
	if n := len(p.hellos[from]); n > 0 {
		return p.hellos[from][n-1]
	}
	return hello{}
}

// partialMessage is a hello that may come in fragments.
type partialMessage struct {
	body []byte
	has  []bool
}

func (p *progress) gather(from codec.Side, r record) {
	const longestHello, mostHellos = 1 << 14, 32
	m, part := r.message, r.body()
	id := messageID{from: from, message: handshake.Header{MessageSequence: m.MessageSequence, Length: m.Length}}
	if m.Length > longestHello || int(m.FragmentOffset)+len(part) > int(m.Length) || len(p.partial)+len(p.hellos[from]) > mostHellos {
		return
	}
	if p.partial[id] == nil {
		p.partial[id] = &partialMessage{make([]byte, m.Length), make([]bool, m.Length)}
	}
	whole := p.partial[id]
	for i, b := range part {
		whole.body[int(m.FragmentOffset)+i], whole.has[int(m.FragmentOffset)+i] = b, true
	}
	if slices.Contains(whole.has, false) {
		return
	}
	delete(p.partial, id)
	if !slices.ContainsFunc(p.hellos[from], func(h hello) bool { return bytes.Equal(h.body, whole.body) }) {
		p.hellos[from] = append(p.hellos[from], parseHello(from, whole.body))
	}
}

// hello is a ClientHello or a ServerHello. What could not be read of it is empty.
type hello struct {
	body, version, random                      []byte
	sessionID, cookie, suites, compression, id cryptobyte.String
	// hasID says that it has the extension of RFC 9146. Its id is the one that its sender wants to receive.
	hasID bool
}

func parseHello(from codec.Side, body []byte) hello {
	const chosenSuiteAndCompression = 3
	h, s := hello{body: body}, cryptobyte.String(body)
	ok := s.ReadBytes(&h.version, 2) && s.ReadBytes(&h.random, handshake.RandomLength) && s.ReadUint8LengthPrefixed(&h.sessionID)
	if from == codec.Client {
		ok = ok && s.ReadUint8LengthPrefixed(&h.cookie) && s.ReadUint16LengthPrefixed(&h.suites) && s.ReadUint8LengthPrefixed(&h.compression)
	} else {
		ok = ok && s.Skip(chosenSuiteAndCompression)
	}
	var extensions, data cryptobyte.String
	var kind uint16
	ok = ok && s.ReadUint16LengthPrefixed(&extensions)
	for ok && extensions.ReadUint16(&kind) && extensions.ReadUint16LengthPrefixed(&data) {
		if extension.TypeValue(kind) == extension.ConnectionIDTypeValue {
			h.hasID = data.ReadUint8LengthPrefixed(&h.id)
		}
	}
	return h
}

// changesIn names the parameters that a later ClientHello has changed.
func (h hello) changesIn(later hello) (changed []string) {
	for _, field := range []struct {
		name          string
		before, after []byte
	}{
		{"version", h.version, later.version}, {"random", h.random, later.random}, {"session id", h.sessionID, later.sessionID},
		{"cipher suites", h.suites, later.suites}, {"compression methods", h.compression, later.compression},
	} {
		if !bytes.Equal(field.before, field.after) {
			changed = append(changed, field.name)
		}
	}
	return changed
}
