package profiles

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
)

// TLS holds the keys of secure transports. CA, Cert and Key are PEM, or the paths of files that hold it.
// Relative paths start at the folder of the file that names them.
type TLS struct {
	CA          userfile.Value `yaml:"ca"`
	Cert        userfile.Value `yaml:"cert"`
	Key         userfile.Value `yaml:"key"`
	ServerName  userfile.Value `yaml:"server_name"`
	ALPN        []string       `yaml:"alpn"`
	Insecure    bool           `yaml:"insecure"`
	PSKIdentity userfile.Value `yaml:"psk_identity"`
	PSK         userfile.Value `yaml:"psk"`
	PSKHex      userfile.Value `yaml:"psk_hex"`
}

// Apply gives an endpoint its keys. On a listener, a CA makes client certificates compulsory.
func (t *TLS) Apply(e *netem.Endpoint, dir string) (err error) {
	config := &tls.Config{ServerName: t.ServerName.Text, NextProtos: t.ALPN, InsecureSkipVerify: t.Insecure}
	if t.CA.Text != "" {
		pem, err := readPEM("tls.ca", t.CA.Text, dir)
		if err != nil {
			return err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return errors.New("tls.ca holds no PEM certificate")
		}
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	if (t.Cert.Text == "") != (t.Key.Text == "") {
		return errors.New("tls.cert and tls.key go together")
	} else if t.Cert.Text != "" {
		cert, certErr := readPEM("tls.cert", t.Cert.Text, dir)
		key, keyErr := readPEM("tls.key", t.Key.Text, dir)
		if err := cmp.Or(certErr, keyErr); err != nil {
			return err
		}
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return fmt.Errorf("tls.cert and tls.key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	e.TLS, e.PSKIdentity = config, t.PSKIdentity.Text
	if t.PSK.Text != "" {
		e.PSK = []byte(t.PSK.Text)
	} else if t.PSKHex.Text != "" {
		if e.PSK, err = hex.DecodeString(t.PSKHex.Text); err != nil {
			return errors.New("tls.psk_hex needs pairs of hex digits")
		}
	}
	return nil
}

// pemBoundary is a line that starts or ends a block. A CI system may have put spaces in place of the line breaks.
var pemBoundary = regexp.MustCompile(`[ \t]*(-----(?:BEGIN|END) [A-Z0-9 ]+-----)[ \t]*`)

// readPEM returns the PEM that a value holds or names. An error shows the value
// only if it ends as a file's name does, since any other may be a key in another form.
func readPEM(name, value, dir string) ([]byte, error) {
	if pemBoundary.MatchString(value) {
		value = strings.NewReplacer(`\r`, "", `\n`, "\n").Replace(value)
		return []byte(pemBoundary.ReplaceAllString(value, "\n$1\n")), nil
	}
	path := value
	if !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	text, err := userfile.Read(path)
	if failed, ok := errors.AsType[*fs.PathError](err); ok && (filepath.Ext(value) == "" || len(filepath.Ext(value)) > len(".pkcs12")) {
		return nil, fmt.Errorf("%s is neither PEM nor a file that can be read: %w", name, failed.Err)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return []byte(text), nil
}

// Resolve returns a path as a profile means it: one that is relative starts at the profile's folder.
func (p *Profile) Resolve(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(p.Path), path)
}
