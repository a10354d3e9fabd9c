package traces

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/netem"
)

// Secrets are passwords and keys that no output may hold, wherever a target repeats them.
type Secrets []string

const (
	// Shorter secrets would match innocent bytes. They are still masked where the codec knows their place.
	minSecret = 4
	// A secret that is no text needs more bytes to tell it from a packet's own numbers.
	minBinarySecret = 8
	// maxSecrets and maxSecret bound what is learned: the number, and the bytes kept of each.
	maxSecrets, maxSecret = 32, 2048
	// A message may quote only the start of a long value. From this length on, that is masked too.
	minStart = 16
)

// Mask overwrites each of the secrets in data.
func (s Secrets) Mask(data []byte) {
	for _, secret := range s {
		if len(secret) >= minSecret {
			maskFrom(data, secret, len(secret))
		}
	}
}

// maskFrom masks each place where at least the first n bytes of a secret stand.
func maskFrom(data []byte, secret string, n int) {
	start := []byte(secret[:n])
	for {
		at := bytes.Index(data, start)
		if at < 0 {
			return
		}
		end := at + n
		for end < len(data) && end-at < len(secret) && data[end] == secret[end-at] {
			end++
		}
		codec.Mask(data[at:end])
		data = data[end:]
	}
}

// Scrub returns text with the secrets masked, also where it quotes them with escapes or cut short.
func (s Secrets) Scrub(text string) string {
	b := []byte(text)
	for _, secret := range s {
		if len(secret) < minSecret {
			continue
		}
		quoted := strconv.Quote(secret)
		for _, form := range []string{secret, quoted[1 : len(quoted)-1]} {
			maskFrom(b, form, min(len(form), minStart))
		}
	}
	return string(b)
}

// Redacted returns a copy of an event without these secrets, or any that its format knows the place of.
func (s Secrets) Redacted(format codec.Format, e *netem.Event) netem.Event {
	kept, format := *e, e.Format(format)
	if kept.Data = bytes.Clone(e.Data); len(e.Data) > 0 {
		if s.Mask(kept.Data); format != nil {
			format.Redact(e.From, kept.Data)
		}
	}
	return kept
}

// Learn returns the list with the secrets of a legal packet added. In an illegal one, a format cannot tell them from the rest.
func (s Secrets) Learn(format codec.Format, e *netem.Event) Secrets {
	if format = e.Format(format); format == nil || e.Kind != netem.Packet {
		return s
	}
	for secret := range codec.Secrets(format, e.From, e.Data) {
		if _, err := format.Recode(e.From, e.Data); err != nil || len(s) >= maxSecrets {
			break
		}
		s = s.with(string(secret))
		if scheme, token, found := strings.Cut(string(secret), " "); found && (scheme == "Bearer" || scheme == "Basic") {
			s = s.with(token)
		}
	}
	return s
}

// LearnOffers returns the list with the tokens added that a client has offered as WebSocket subprotocols, as browsers
// do for want of other headers, and masks them in the flow. Any offer that is no form of a known subprotocol counts.
func (s Secrets) LearnOffers(f *netem.Flow, known []string) Secrets {
	const longestSuffix = 8 // as in "mqttv3.1"
	if len(known) == 0 {
		return s
	}
	conceal := func(offer string) string {
		if slices.ContainsFunc(known, func(name string) bool {
			return strings.Contains(strings.ToLower(offer), strings.ToLower(name)) && len(offer) <= len(name)+longestSuffix
		}) {
			return offer
		}
		s = s.with(strings.Trim(offer, "*"))
		return strings.Repeat("*", len(offer))
	}
	f.Offered, f.Subprotocol = slices.Clone(f.Offered), conceal(f.Subprotocol)
	for i, offer := range f.Offered {
		f.Offered[i] = conceal(offer)
	}
	return s
}

func (s Secrets) with(secret string) Secrets {
	secret = secret[:min(len(secret), maxSecret)]
	isBinary := strings.ContainsFunc(secret, unicode.IsControl)
	if len(secret) < minSecret || isBinary && len(secret) < minBinarySecret || len(s) >= maxSecrets || slices.Contains(s, secret) {
		return s
	}
	return append(slices.Clip(s), strings.Clone(secret))
}
