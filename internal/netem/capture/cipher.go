package capture

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/pion/dtls/v3/pkg/crypto/ccm"
	"github.com/pion/dtls/v3/pkg/crypto/prf"
	"golang.org/x/crypto/chacha20poly1305"
)

const nonceSize = 12

// suite is how an AEAD cipher suite protects records.
type suite struct {
	keySize int
	hash    func() hash.Hash
	aead    func(key []byte) (cipher.AEAD, error)
	// explicit is how many bytes of its nonce a TLS 1.2 record carries.
	explicit int
}

func overAES(mode func(cipher.Block) (cipher.AEAD, error)) func([]byte) (cipher.AEAD, error) {
	return func(key []byte) (cipher.AEAD, error) {
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		return mode(block)
	}
}

func aesCCM(keySize, tagSize int) suite {
	return suite{keySize, sha256.New, overAES(func(b cipher.Block) (cipher.AEAD, error) { return ccm.NewCCM(b, tagSize, nonceSize) }), 8}
}

// suiteOf looks a suite up by its number in IANA's registry.
func suiteOf(id uint16) (suite, bool) {
	switch id {
	case 0x1301, 0x009c, 0x009e, 0x00a2, 0x00a8, 0x00aa, 0x00ac, 0xc02b, 0xc02d, 0xc02f, 0xc031, 0xd001:
		return suite{16, sha256.New, overAES(cipher.NewGCM), 8}, true
	case 0x1302, 0x009d, 0x009f, 0x00a3, 0x00a9, 0x00ab, 0x00ad, 0xc02c, 0xc02e, 0xc030, 0xc032, 0xd002:
		return suite{32, sha512.New384, overAES(cipher.NewGCM), 8}, true
	case 0x1303, 0xcca8, 0xcca9, 0xccaa, 0xccab, 0xccac, 0xccad, 0xccae:
		return suite{32, sha256.New, chacha20poly1305.New, 0}, true
	case 0x1304, 0xc09c, 0xc09e, 0xc0a4, 0xc0a6, 0xc0ac:
		return aesCCM(16, 16), true
	case 0x1305, 0xc0a0, 0xc0a2, 0xc0a8, 0xc0aa, 0xc0ae:
		return aesCCM(16, 8), true
	case 0xc09d, 0xc09f, 0xc0a5, 0xc0a7, 0xc0ad:
		return aesCCM(32, 16), true
	case 0xc0a1, 0xc0a3, 0xc0a9, 0xc0ab, 0xc0af:
		return aesCCM(32, 8), true
	}
	return suite{}, false
}

// recordKey opens the records that one side sends.
type recordKey struct {
	suite  suite
	aead   cipher.AEAD
	iv     []byte
	secret []byte // TLS 1.3's traffic secret; nil in 1.2
}

// keys12 derives the client's key and the server's (RFC 5246 section 6.3).
func (s suite) keys12(master, clientRandom, serverRandom []byte) (keys [2]*recordKey) {
	ivSize := nonceSize - s.explicit
	block, err := prf.PHash(master, slices.Concat([]byte("key expansion"), serverRandom, clientRandom), 2*(s.keySize+ivSize), s.hash)
	for side := 0; side < 2 && err == nil; side++ {
		keys[side] = s.newKey(block[side*s.keySize:][:s.keySize], block[2*s.keySize+side*ivSize:][:ivSize], nil)
	}
	return keys
}

// key13 derives a key from a traffic secret (RFC 8446 section 7.3).
func (s suite) key13(secret []byte) *recordKey {
	if secret == nil {
		return nil
	}
	return s.newKey(s.expand(secret, "key", s.keySize), s.expand(secret, "iv", nonceSize), secret)
}

func (s suite) newKey(key, iv, secret []byte) *recordKey {
	aead, err := s.aead(key)
	if err != nil {
		return nil
	}
	return &recordKey{s, aead, iv, secret}
}

// expand is HKDF-Expand-Label with no context.
func (s suite) expand(secret []byte, label string, size int) []byte {
	label = "tls13 " + label
	out, _ := hkdf.Expand(s.hash, secret, string([]byte{0, byte(size), byte(len(label))})+label+"\x00", size) // fails only for huge sizes
	return out
}

// updated returns the key that follows a KeyUpdate (RFC 8446 section 7.2).
func (k *recordKey) updated() *recordKey {
	return k.suite.key13(k.suite.expand(k.secret, "traffic upd", k.suite.hash().Size()))
}

// open decrypts a whole record into buf, and returns its true content type, or 0 if the key or seq is wrong.
func (k *recordKey) open(buf, record []byte, seq uint64) (kind byte, content []byte) {
	var nonce [nonceSize]byte
	header, sealed := record[:recordHeaderSize], record[recordHeaderSize:]
	if len(k.iv) == nonceSize {
		binary.BigEndian.PutUint64(nonce[4:], seq)
		for i, b := range k.iv {
			nonce[i] ^= b
		}
	} else {
		sealed = sealed[copy(nonce[copy(nonce[:], k.iv):], sealed):]
	}
	if len(sealed) < k.aead.Overhead() {
		return 0, nil
	}
	additional := header
	if k.secret == nil {
		additional = append(binary.BigEndian.AppendUint64(make([]byte, 0, 13), seq), header[:3]...)
		additional = binary.BigEndian.AppendUint16(additional, uint16(len(sealed)-k.aead.Overhead()))
	}
	content, err := k.aead.Open(buf[:0], nonce[:], sealed, additional)
	if err != nil {
		return 0, nil
	}
	if k.secret == nil {
		return header[0], content
	}
	for i := len(content) - 1; i >= 0; i-- { // in 1.3 the type comes last, before any padding
		if content[i] != 0 {
			return content[i], content[:i]
		}
	}
	return 0, nil
}
