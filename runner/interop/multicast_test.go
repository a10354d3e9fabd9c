package interop

import (
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// inOwnNetwork reports whether the test runs in a network of its own that has only a loopback interface, with multicast
// switched on. If not, it runs the test again in one. Nothing may be sent to a group anywhere else.
func inOwnNetwork(t *testing.T) bool {
	t.Helper()
	if os.Getenv("MQDRILL_OWN_NETWORK") != "" {
		links, err := net.Interfaces()
		must(t, err)
		for _, link := range links {
			if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
				t.Fatalf("the interface %s leads out of the test's network", link.Name)
			}
		}
		return true
	}
	need(t, "ip")
	unshare := need(t, "unshare")
	if output, err := exec.Command(unshare, "-rn", "true").CombinedOutput(); err != nil {
		t.Skipf("this machine gives us no network namespace: %s", output)
	}
	const setUp = `ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo src 127.0.0.1 && exec "$@"`
	cmd := exec.Command(unshare, "-rn", "sh", "-c", setUp, "sh", os.Args[0], "-test.v", "-test.run", "^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "MQDRILL_OWN_NETWORK=1")
	output, err := cmd.CombinedOutput()
	t.Logf("%s", output)
	must(t, err)
	return false
}

// Each case has a port of its own, which is its group's too.
func TestMulticast(t *testing.T) {
	t.Parallel()
	if !inOwnNetwork(t) {
		return
	}
	var wg sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"libcoap": func(t *testing.T) {
			certify(t, "coap-libcoap-multicast", 2, "--only", "coap/multicast/*", "coap://127.0.0.1:{port}?interface=lo",
				"--start", need(t, "coap-server-notls")+" -p {port} -g 224.0.1.187 -G lo")
		},
		"libcoap-client": func(t *testing.T) {
			certify(t, "coap-libcoap-client-multicast", 3, "--only", "coap/client/multicast/*", "--listen", "coap://127.0.0.1:0?interface=lo",
				"--exec", need(t, "coap-client-notls")+" -N -B 6 -G 2 coap://{group}/test")
		},
		"libcoap-client-against-serve": func(t *testing.T) {
			serve(t, "coap://0.0.0.0:5683?interface=lo")
			output, err := exec.Command(need(t, "coap-client-notls"), "-N", "-B", "10", "coap://224.0.1.187/.well-known/core?rt=type3").CombinedOutput()
			if err != nil || !strings.Contains(string(output), "</link2>") {
				t.Errorf("%v: %q, want the link </link2>", err, output)
			}
		},
		"coap-serve": func(t *testing.T) {
			profile := writeFile(t, "p.yaml", "features: {multicast: true}\ntiming: {leisure: 3s}\n")
			url := serve(t, "-p", profile, "coap://127.0.0.1:0?interface=lo&group=239.1.2.3")[0]
			certify(t, "multicast-serve", 4, "-p", profile, "--only", "coap/multicast/*", url)
		},
		"mqttsn-serve": func(t *testing.T) {
			profile := writeFile(t, "p.yaml", "features: {multicast: true}\ntiming: {mqttsn_advertise: 3s}\n")
			url := serve(t, "-p", profile, "mqttsn://0.0.0.0:1883?interface=lo")[0]
			url = strings.Replace(url, "0.0.0.0", "127.0.0.1", 1)
			certify(t, "multicast-serve", 3, "-p", profile, "--only", "mqttsn/multicast/*", url)
		},
		"mqttsn-client": func(t *testing.T) {
			certify(t, "multicast-serve", 3, "--only", "mqttsn/client/multicast/*", "--listen", "mqttsn://127.0.0.1:0?interface=lo",
				"--exec", "exec "+need(t, "/usr/bin/python3")+" testdata/mqttsn_searcher.py {group}")
		},
	} {
		wg.Go(func() { t.Run(name, run) })
	}
	wg.Wait()
}
