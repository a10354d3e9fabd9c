package replays

import (
	"bytes"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// guard keeps a replay from giving away the recording's secrets, and from steering a broker by headers.
type guard struct {
	recorded map[string]bool // the secrets that the recorded clients sent
	own      map[string]bool // those that the replay may send
	withheld map[string]bool
	// anonymous is set if a login was withheld and none took its place.
	anonymous bool
	moved     map[string]bool // the names of headers
}

func newGuard(password string) guard {
	return guard{
		recorded: map[string]bool{}, own: map[string]bool{strings.Trim(password, "*"): true}, withheld: map[string]bool{}, moved: map[string]bool{},
	}
}

// ReplacesLogin reports whether a recorded login gives way to the target's credentials,
// which may be empty. A player asks when it meets one.
func (p *Playback) ReplacesLogin() bool {
	if p.Target.Username != "" {
		return true
	}
	p.guard.anonymous = !p.Credentials
	return !p.Credentials
}

// Own allows a secret that the player has from elsewhere, though the recording may hold it too.
func (p *Playback) Own(secret string) { p.guard.own[secret] = true }

// noteSecrets learns the secrets in a packet of the recorded client.
func (t *Track) noteSecrets(packet []byte) {
	if t.Credentials || len(packet) == 0 {
		return
	}
	for secret := range codec.Secrets(t.Format, codec.Client, packet) {
		t.guard.recorded[string(secret)] = true
	}
}

// Withhold masks the recorded secrets that are left in a packet. [Track.Send] does so by itself;
// a clean-up that sends a recorded packet on a connection of its own must call it.
func (p *Playback) Withhold(format codec.Format, packet []byte) []byte {
	g := &p.guard
	return g.mask(format, codec.Client, packet, func(secret string) bool {
		if !g.recorded[secret] || g.own[secret] {
			return false
		}
		g.withheld[secret] = true
		return true
	})
}

// asWithheld returns the answer that the recorded server would have given, had it been sent what the live one was.
func (t *Track) asWithheld(packet []byte) []byte {
	return t.guard.mask(t.Format, codec.Server, packet, func(secret string) bool { return t.guard.withheld[secret] })
}

func (g *guard) mask(format codec.Format, from codec.Side, packet []byte, chosen func(secret string) bool) []byte {
	if len(g.recorded) == 0 {
		return packet
	}
	masked := bytes.Clone(packet)
	some, all := false, true
	for secret := range codec.Secrets(format, from, masked) {
		if chosen(string(secret)) {
			codec.Mask(secret)
			some = true
		} else {
			all = false
		}
	}
	if some && all { // the format also mends a checksum
		copy(masked, packet)
		format.Redact(from, masked)
	}
	return masked
}

// MoveHeader renames a header, property or argument unless it is among the harmless ones. Brokers route,
// copy and schedule messages by names of their own, and a name under the replay's prefix means nothing to any.
func (p *Playback) MoveHeader(name string, harmless []string) string {
	if p.Verbatim || slices.Contains(harmless, name) {
		return name
	}
	p.guard.moved[name] = true
	return p.Move("%s_", name)
}

var (
	selectorWord  = regexp.MustCompile(`'[^']*'|"[^"]*"|[\pL\d_$.]+`)
	selectorFixed = regexp.MustCompile(`^(['\d.]|JMS|AMQ)|^(?i:and|or|not|between|like|in|is|null|escape|true|false)$`)
)

// MoveSelector gives the headers in an SQL message selector the names that [Playback.MoveHeader] does.
func (p *Playback) MoveSelector(selector string, harmless []string) string {
	return selectorWord.ReplaceAllStringFunc(selector, func(word string) string {
		if selectorFixed.MatchString(word) {
			return word
		}
		if name, quoted := strings.CutPrefix(word, `"`); quoted {
			return `"` + p.MoveHeader(strings.TrimSuffix(name, `"`), harmless) + `"`
		}
		return p.MoveHeader(word, harmless)
	})
}

// noteGuard says what was not sent as it was recorded.
func (p *Playback) noteGuard() {
	const mostNames = 12
	if p.guard.anonymous || len(p.guard.withheld) > 0 {
		p.Note("the recorded credentials were not sent; give your own in the URL or the profile, or send them with --recorded-credentials")
	}
	if names := slices.Sorted(maps.Keys(p.guard.moved)); len(names) > 0 {
		shown := names[:min(len(names), mostNames)]
		for i, name := range shown {
			shown[i] = codec.Brief(name)
		}
		if len(names) > mostNames {
			shown = append(shown, "and more")
		}
		p.Note("renamed or left out, as a broker might act on them: %s; --verbatim sends them", strings.Join(shown, ", "))
	}
}
