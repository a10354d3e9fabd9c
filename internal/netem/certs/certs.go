// Package certs makes a throw-away certificate authority for tests of secure transports.
package certs

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Write puts ca.crt, server.crt, server.key, client.crt and client.key in dir.
// The certificates name localhost and the loopback addresses, and last a day.
// expired.pem and misnamed.pem each hold a key and a certificate that is like the server's but for that.
func Write(dir string) error {
	ca := &x509.Certificate{IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign}
	ca, caKey, err := issue(dir, "ca", ca, ca, nil)
	if err != nil {
		return err
	}
	for _, name := range []string{"server", "client", "expired", "misnamed"} {
		leaf := &x509.Certificate{
			DNSNames:    []string{"localhost"},
			IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
			KeyUsage:    x509.KeyUsageDigitalSignature,
			ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		}
		switch name {
		case "expired":
			leaf.NotAfter = time.Now().Add(-time.Minute)
		case "misnamed":
			leaf.DNSNames, leaf.IPAddresses = []string{"other.example"}, nil
		}
		if _, _, err := issue(dir, name, leaf, ca, caKey); err != nil {
			return err
		}
	}
	return nil
}

func issue(dir, name string, template, parent *x509.Certificate, signer *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if signer == nil {
		signer = key
	}
	template.Subject = pkix.Name{CommonName: "mqdrill test " + name}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), cmp.Or(template.NotAfter, time.Now().Add(24*time.Hour))
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
	if err != nil {
		return nil, nil, err
	}
	keyDER, keyErr := x509.MarshalPKCS8PrivateKey(key)
	cert, certErr := x509.ParseCertificate(der)
	certPEM, keyPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	save := func(extension string, content []byte) error {
		// Readable by all: brokers drop root before they open their keys.
		return os.WriteFile(filepath.Join(dir, name+extension), content, 0o644)
	}
	return cert, key, errors.Join(keyErr, certErr, save(".crt", certPEM), save(".key", keyPEM), save(".pem", slices.Concat(certPEM, keyPEM)))
}
