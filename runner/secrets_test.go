package runner_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/mqdrill/mqdrill/codec/mqtt"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/internal/specs/userfile"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/runner"
)

func TestAKeyIsTakenAsPEMAndNeverShown(t *testing.T) {
	private := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	certificate, err := x509.CreateCertificate(rand.NewChaCha8([32]byte{}), &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	cert := userfile.Value{Text: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))}
	body := base64.StdEncoding.EncodeToString(der)
	for text, usable := range map[string]bool{
		key: true, file(t, "client.key", key): true, file(t, "bom.key", "\ufeff"+key): true,
		strings.ReplaceAll(key, "\n", "\r\n"): true, strings.ReplaceAll(key, "\n", `\n`): true, strings.ReplaceAll(key, "\n", " "): true,
		body: false, base64.StdEncoding.EncodeToString([]byte(key)): false, key[:70]: false,
	} {
		var e netem.Endpoint
		err := (&profiles.TLS{CA: cert, Cert: cert, Key: userfile.Value{Text: text}}).Apply(&e, "")
		if usable != (err == nil) || err != nil && (strings.Contains(err.Error(), text[30:50]) || !strings.Contains(err.Error(), "tls.key")) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestNoReportHoldsACommandsPassword(t *testing.T) {
	t.Parallel()
	const talk = "bash -c 'exec 3<>/dev/tcp/{host}/{port}; echo SAY x >&3; read <&3' "
	e := judge(t, "run", "--listen", anyEcho, "--exec", talk+"hunter2").want(1, `--exec "${EXEC:?}"`)
	e.wantNoTrace("hunter2")
	script := file(t, "client.sh", "exec 3<>/dev/tcp/$1/$2; echo SAY x >&3; read <&3")
	judge(t, "run", "--listen", anyEcho, "--exec", "bash "+script+" {host} {port}").want(1, "--exec 'bash "+script)

	for _, words := range []string{"-P hunter2", "-u me --password=hunter2", "x://me:hunter2@{host}", "API_TOKEN='hunter2'"} {
		profile := file(t, "device.yaml", "actions:\n  "+echoAction(t)+": echo usage "+words+"; exit 1")
		judge(t, "run", "--listen", anyEcho, "-p", profile).want(3, "usage").wantNoTrace("hunter2")
	}
}

func echoAction(t *testing.T) string {
	suite, err := protocols.Lookup("echo")
	if err != nil {
		t.Fatal(err)
	}
	return suite.Actions[0].Name
}

func TestDecodeShowsNoSecret(t *testing.T) {
	packet := mqtt.V5.Encode(&mqtt.Connect{
		Version: mqtt.V5, Username: new("ann"), Password: new("hunter2"), Props: mqtt.Properties{{ID: mqtt.UserProperty, Name: "token", Text: "hunter2"}},
	})
	var out bytes.Buffer
	code := runner.Execute(t.Context(), []string{"decode", "mqtt5", hex.EncodeToString(packet), "--json"}, nil, &out, &out)
	ending{t: t, code: code, output: out.String(), dir: t.TempDir()}.want(0, "ann", "2a2a2a2a").wantNoTrace("hunter2")
}
