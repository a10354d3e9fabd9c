package mqtt

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"

	"github.com/mqdrill/mqdrill/codec/mqtt"
)

// scramHashes holds the methods of enhanced authentication that the peers know:
// SCRAM (RFC 5802), without channel binding, and with names and passwords as they are.
var scramHashes = map[string]func() hash.Hash{"SCRAM-SHA-1": sha1.New, "SCRAM-SHA-256": sha256.New, "SCRAM-SHA-512": sha512.New}

const (
	scramIterations    = 4096
	maxScramIterations = 1 << 20
)

var base64Of = base64.StdEncoding.EncodeToString

// attribute returns the value of "k=value" in a SCRAM message.
func attribute(message, key string) string {
	for part := range strings.SplitSeq(message, ",") {
		if value, ok := strings.CutPrefix(part, key+"="); ok {
			return value
		}
	}
	return ""
}

func nonce(r *rand.Rand) string { return fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()) }

// salting is what a salted password is made of. The size names the hash.
type salting struct {
	size, iterations int
	password, salt   string
}

// salted keeps the latest salted passwords, as making one takes longer than a whole history.
var salted = struct {
	sync.Mutex
	keys map[salting][]byte
}{keys: map[salting][]byte{}}

func saltedPassword(h func() hash.Hash, password string, salt []byte, iterations int) ([]byte, error) {
	const most = 64
	of := salting{h().Size(), iterations, password, string(salt)}
	salted.Lock()
	key := salted.keys[of]
	salted.Unlock()
	if key != nil {
		return key, nil
	}
	key, err := pbkdf2.Key(h, password, salt, iterations, of.size)
	salted.Lock()
	defer salted.Unlock()
	if len(salted.keys) >= most {
		clear(salted.keys)
	}
	salted.keys[of] = key
	return key, err
}

// scramProofs returns the client's last message and the server's, given the first two.
func scramProofs(h func() hash.Hash, password, clientFirst, serverFirst string) (clientFinal, serverFinal string, err error) {
	salt, saltErr := base64.StdEncoding.DecodeString(attribute(serverFirst, "s"))
	iterations, _ := strconv.Atoi(attribute(serverFirst, "i"))
	parts := strings.SplitN(clientFirst, ",", 3)
	if saltErr != nil || iterations < 1 || iterations > maxScramIterations || len(parts) < 3 ||
		!strings.HasPrefix(attribute(serverFirst, "r"), attribute(clientFirst, "r")) {
		return "", "", errors.New("the challenge is not a SCRAM server's first message")
	}
	key, err := saltedPassword(h, password, salt, iterations)
	if err != nil {
		return "", "", err
	}
	mac := func(key []byte, text string) []byte {
		m := hmac.New(h, key)
		m.Write([]byte(text))
		return m.Sum(nil)
	}
	final := "c=" + base64Of([]byte(parts[0]+","+parts[1]+",")) + ",r=" + attribute(serverFirst, "r")
	signed := parts[2] + "," + serverFirst + "," + final
	proof, stored := mac(key, "Client Key"), h()
	stored.Write(proof)
	subtle.XORBytes(proof, proof, mac(stored.Sum(nil), signed))
	return final + ",p=" + base64Of(proof), "v=" + base64Of(mac(mac(key, "Server Key"), signed)), nil
}

// Prover is the client's side of one enhanced authentication. It takes the
// server's data, which is empty at first, and returns its own.
type Prover func(data string) (reply string, err error)

// NewProver starts a SCRAM exchange, or returns nil for another method.
func NewProver(method, username, password string, r *rand.Rand) Prover {
	h := scramHashes[method]
	if h == nil {
		return nil
	}
	var first, verifier string
	return func(data string) (reply string, err error) {
		switch {
		case first == "":
			first = "n,,n=" + strings.NewReplacer("=", "=3D", ",", "=2C").Replace(username) + ",r=" + nonce(r)
			reply = first
		case verifier == "":
			reply, verifier, err = scramProofs(h, password, first, data)
		case data != verifier:
			err = errors.New("the server does not know the password")
		}
		return reply, err
	}
}

// challenger needs the user's password, so it admits only those in Users.
func (b *Broker) challenger(c *Conn, method string) Challenger {
	h := scramHashes[method]
	if h == nil {
		return nil
	}
	var first, challenge string
	return func(data string) (string, mqtt.Code) {
		if challenge == "" {
			first = data
			salt := sha256.Sum256([]byte(attribute(data, "n"))) // a user keeps one
			challenge = fmt.Sprintf("r=%s%s,s=%s,i=%d", attribute(data, "r"), nonce(b.Rand), base64Of(salt[:]), scramIterations)
			return challenge, mqtt.ContinueAuthentication
		}
		user := strings.NewReplacer("=3D", "=", "=2C", ",").Replace(attribute(first, "n"))
		password, known := b.Users[user]
		proof, verifier, err := scramProofs(h, password, first, challenge)
		if err != nil || !known || !hmac.Equal([]byte(proof), []byte(data)) || c.Session != nil && user != c.Login.Username {
			return "", mqtt.NotAuthorized
		}
		c.Login.Username = user
		return verifier, mqtt.Success
	}
}
