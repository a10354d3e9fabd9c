package interop

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// Debian's libcoap has no WebSocket, so it stands behind a front whose WebSocket is npm's ws.
func TestCoAPOverWebSocket(t *testing.T) {
	t.Parallel()
	p := ownPeer(t, libcoap)
	script, err := filepath.Abs("testdata/coap_websocket.js")
	must(t, err)
	p.spawn(t, []string{"NODE_PATH=" + filepath.Join(condaPrefix, "npm/node_modules")}, "node", script,
		strconv.Itoa(p.port("coap+ws")), strconv.Itoa(p.port("coap+tcp")))
	p.await(t, "", "coap+ws")
	mqdrill(t, "run", "--only", "coap/websocket/*", "--only", "coap/block2/*", "--only", "coap/methods/get", p.URL("coap+ws")).wantPasses(t, 8)
}

// The link cuts other protocols' packets into segments, and must leave these whole.
func TestCoAPOverWebSocketIsCapturedWhole(t *testing.T) {
	t.Parallel()
	profile := writeFile(t, "p.yaml", "fixtures: {creatable_path: /, large_path: /large}\n")
	url := serve(t, "--defect", "pong-without-token", "coap+ws://127.0.0.1:0")[0]
	mqdrill(t, "run", "-p", profile, "--net", "mss=5", "--only", "coap/block1/*", url).wantPasses(t, 3)

	captures, _ := filepath.Glob(filepath.Join(mqdrill(t, "run", "--only", "coap/signal/ping", url).Dir, "captures", "*.pcapng"))
	if len(captures) != 1 {
		t.Fatalf("the captures are %v, want that of the failure", captures)
	}
	if r := mqdrill(t, "check", captures[0]); r.Code != 0 || !strings.Contains(r.Output, "coap") {
		t.Errorf("check ends with %d:\n%s", r.Code, r.Output)
	}
	output, err := exec.Command(need(t, "tshark"), "-r", captures[0], "-Y", "coap", "-T", "fields", "-e", "coap.code").Output()
	if codes := strings.Fields(string(output)); err != nil || len(codes) < 4 || codes[0] != "225" {
		t.Errorf("tshark reads the codes %v (%v), want both CSMs, a Ping and a Pong", codes, err)
	}
}
