package capture

import (
	"encoding/hex"
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxKeyLog is the largest key log, in bytes: enough for about 200,000 connections.
const MaxKeyLog = 128 << 20

// KeyLog holds the secrets of TLS connections, as programs write them to $SSLKEYLOGFILE.
type KeyLog struct {
	secrets map[secretName][]byte
}

type secretName struct {
	label        string
	clientRandom [32]byte
}

// ReadKeyLog reads a key log. Lines that hold no secret of a connection are passed over, as Wireshark does.
func ReadKeyLog(r io.Reader) (*KeyLog, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), MaxKeyLog+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > MaxKeyLog:
		return nil, errors.New("a key log may be at most 128 MiB")
	case strings.Contains(string(text), "PRIVATE KEY-----"):
		return nil, errors.New("this is a private key, which cannot decrypt modern TLS; set SSLKEYLOGFILE when the client or server runs, and give that file")
	}
	k := &KeyLog{}
	if k.add(text); len(k.secrets) == 0 {
		return nil, errors.New(`this is not a TLS key log: no line reads like "CLIENT_RANDOM HEX HEX" or "CLIENT_TRAFFIC_SECRET_0 HEX HEX"`)
	}
	return k, nil
}

func (k *KeyLog) add(text []byte) {
	for line := range strings.FieldsFuncSeq(string(text), func(c rune) bool { return c == '\n' || c == '\r' }) {
		fields := strings.Fields(line)
		if len(fields) < 3 {
			continue
		}
		random, badRandom := hex.DecodeString(fields[1])
		secret, badSecret := hex.DecodeString(fields[2])
		if badRandom != nil || badSecret != nil || len(random) != 32 {
			continue
		}
		if k.secrets == nil {
			k.secrets = map[secretName][]byte{}
		}
		k.secrets[secretName{strings.Clone(strings.ToUpper(fields[0])), [32]byte(random)}] = secret
	}
}
