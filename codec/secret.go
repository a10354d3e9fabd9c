package codec

import (
	"bytes"
	"iter"
	"slices"
	"strings"
)

// Mask overwrites a secret with asterisks.
func Mask(secret []byte) {
	for i := range secret {
		secret[i] = '*'
	}
}

// What the name of a secret holds anywhere, and the words that count only as its last.
var (
	secretParts   = bytes.Fields([]byte("passw passcode passphrase secret token credential authoriz apikey accesskey privatekey cookie"))
	secretEndings = strings.Fields("pass pwd pw auth jwt bearer psk sig signature")
)

// NamesSecret reports whether a header, property, argument or flag of this name is likely to hold a password, key or token.
func NamesSecret(name []byte) bool {
	var room [64]byte
	letters, lastWord, inWord := room[:0], 0, false
	for _, c := range name[:min(len(name), len(room))] {
		isLetter := 'a' <= c|0x20 && c|0x20 <= 'z'
		if isLetter && !inWord {
			lastWord = len(letters)
		}
		if isLetter {
			letters = append(letters, c|0x20)
		}
		inWord = isLetter
	}
	return slices.Contains(secretEndings, string(letters[lastWord:])) ||
		slices.ContainsFunc(secretParts, func(part []byte) bool { return bytes.Contains(letters, part) })
}

// Secrets yields the parts of a packet that its format would redact.
func Secrets(format Format, from Side, packet []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		masked := bytes.Clone(packet)
		format.Redact(from, masked)
		if bytes.Equal(masked, packet) {
			return
		}
		for at := 0; at < len(masked); at++ {
			n := len(masked[at:]) - len(bytes.TrimLeft(masked[at:], "*"))
			secret := bytes.Trim(packet[at:at+n], "*")
			if len(secret) > 0 && !yield(secret) {
				return
			}
			at += n
		}
	}
}
