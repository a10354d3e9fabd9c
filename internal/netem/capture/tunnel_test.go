package capture_test

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/mqdrill/mqdrill/internal/netem/capture"
	"github.com/mqdrill/mqdrill/internal/netem/capture/capturetest"
	"github.com/mqdrill/mqdrill/internal/netem/memory"
	"github.com/mqdrill/mqdrill/netem"
)

type header = gopacket.SerializableLayer

func ether(kind layers.EthernetType) header {
	return &layers.Ethernet{SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 1}, DstMAC: net.HardwareAddr{2, 0, 0, 0, 0, 2}, EthernetType: kind}
}

func overIP(protocol layers.IPProtocol, rest ...header) []header {
	ip := &layers.IPv4{Version: 4, TTL: 9, Protocol: protocol, SrcIP: net.IP{192, 0, 2, 1}, DstIP: net.IP{192, 0, 2, 2}}
	return append([]header{ether(layers.EthernetTypeIPv4), ip}, rest...)
}

func overUDP(port layers.UDPPort, rest ...header) []header {
	return append(overIP(layers.IPProtocolUDP, &layers.UDP{SrcPort: 50000, DstPort: port}), rest...)
}

// within returns Ethernet frames that hold the packets behind these headers.
func within(t *testing.T, headers []header, packets ...[]byte) (frames [][]byte) {
	for _, p := range packets {
		b := gopacket.NewSerializeBuffer()
		if err := gopacket.SerializeLayers(b, gopacket.SerializeOptions{FixLengths: true}, append(slices.Clone(headers), gopacket.Payload(p))...); err != nil {
			t.Fatal(err)
		}
		frames = append(frames, b.Bytes())
	}
	return frames
}

func ethernetFile(frames [][]byte) []byte { return pcap(binary.LittleEndian, false, 1, "", frames) }

func TestTunnels(t *testing.T) {
	const gre, ip = layers.IPProtocolGRE, layers.EthernetTypeIPv4
	bridged := layers.EthernetTypeTransparentEthernetBridging
	for name, headers := range map[string][]header{
		"IP in IP":     overIP(layers.IPProtocolIPv4),
		"GRE":          overIP(gre, &layers.GRE{Protocol: ip}),
		"GRE with all": overIP(gre, &layers.GRE{Protocol: bridged, ChecksumPresent: true, KeyPresent: true, SeqPresent: true}, ether(ip)),
		"ERSPAN I":     overIP(gre, &layers.GRE{Protocol: layers.EthernetTypeERSPAN}, ether(ip)),
		"ERSPAN II":    overIP(gre, &layers.GRE{Protocol: layers.EthernetTypeERSPAN, SeqPresent: true}, &layers.ERSPANII{Version: 1}, ether(ip)),
		"ERSPAN III":   overIP(gre, &layers.GRE{Protocol: 0x22eb}, gopacket.Payload{0: 0x20, 11: 1, 19: 0}, ether(ip)),
		"PPPoE":        {ether(layers.EthernetTypePPPoESession), &layers.PPPoE{Version: 1, Type: 1}, &layers.PPP{PPPType: layers.PPPTypeIPv4}},
		"MPLS":         {ether(layers.EthernetTypeMPLSUnicast), &layers.MPLS{Label: 20}, &layers.MPLS{Label: 21, StackBottom: true}},
		"pseudowire":   {ether(layers.EthernetTypeMPLSUnicast), &layers.MPLS{Label: 21, StackBottom: true}, gopacket.Payload{3: 0}, ether(ip)},
		"VXLAN":        overUDP(4789, &layers.VXLAN{ValidIDFlag: true, VNI: 7}, ether(ip)),
		"Geneve":       overUDP(6081, gopacket.Payload{0: 1, 2: 0x65, 3: 0x58, 11: 0}, ether(ip)),
		"GTP-U":        overUDP(2152, &layers.GTPv1U{Version: 1, MessageType: 0xff}),
		"GTP-U in 5G":  overUDP(2152, gopacket.Payload{0: 0x34, 1: 0xff, 11: 0x85, 12: 1, 15: 0}),
	} {
		frames := within(t, headers, login(newFlow())...)
		r := mustRead(t, ethernetFile(frames))
		r.want(t, name, ">CONNECT <CONNACK")
		if len(r.Unread) > 0 || r.flows[0].Client.String() != "10.0.0.7:50122" {
			t.Errorf("%s: unread %v, from %v", name, r.Unread, r.flows[0].Client)
		}
		var starts [][]byte
		for n := 1; n < len(frames[0]); n++ {
			starts = append(starts, frames[0][:n])
		}
		if r := mustRead(t, ethernetFile(starts)); len(r.flows) > 0 || len(r.Unread) == 0 {
			t.Errorf("%s, cut short: %d flows, unread %v", name, len(r.flows), r.Unread)
		}
	}
}

func TestWhatIsLeftIsCountedAndNamed(t *testing.T) {
	some := make([]byte, 30)
	frames := slices.Concat(
		within(t, []header{ether(layers.EthernetTypeARP)}, some, some), within(t, []header{ether(0x88b5)}, some),
		within(t, overIP(layers.IPProtocolESP), some), within(t, overIP(253), some),
	)
	want := map[string]int{"ARP": 2, "EtherType 0x88b5": 1, "IPSecESP": 1, "IP protocol 253": 1}
	if diff := cmp.Diff(want, mustRead(t, ethernetFile(frames)).Unread); diff != "" {
		t.Error(diff)
	}
}

func TestProxyProtocol(t *testing.T) {
	v2 := "\r\n\r\n\x00\r\nQUIT\n\x21\x11\x00\x0c\xc0\x00\x02\x01\xc0\x00\x02\x02\xc3\x50\x07\x5b"
	for _, header := range []string{"PROXY TCP4 192.0.2.1 192.0.2.2 50000 1883\r\n", "PROXY UNKNOWN\r\n", v2} {
		for _, size := range []int{1, len(header), 200} {
			for _, handshake := range []int{0, 3} {
				f := newFlow()
				packets := f.Handshake()[handshake:]
				if handshake > 0 && size == 1 { // nothing would show where the stream starts
					continue
				}
				for part := range slices.Chunk(append([]byte(header), connect...), size) {
					packets = append(packets, f.Send(client, part))
				}
				r := mustRead(t, capturetest.File(append(packets, f.Send(server, connack))...))
				r.want(t, fmt.Sprintf("%q in parts of %d", header, size), ">CONNECT <CONNACK")
			}
		}
	}
	f := capturetest.NewFlow("10.0.0.7:50122", "10.0.0.1:5683")
	mustRead(t, capturetest.File(f.Datagram(client, append([]byte(v2), coapGet...)), f.Datagram(server, coapAck))).want(t, "UDP", ">10 <11")
}

// Each flow starts a packet of 4 MiB in a few compressed bytes, and ends it only when all have started.
func TestOneBudgetOverAllFlows(t *testing.T) {
	const flows, budget = 30, 24 << 20
	packet := publish(strings.Repeat("x", 4<<20))
	compressed := func(data []byte) []byte {
		var b bytes.Buffer
		w, _ := flate.NewWriter(&b, flate.DefaultCompression)
		_, _ = w.Write(data)
		_ = w.Flush()
		return wsFrame(0xc2, true, b.Bytes()[:b.Len()-4])
	}
	start, end := compressed(packet[:len(packet)-1]), compressed(append([]byte("x"), publish("next")...))
	var starts, ends [][]byte
	for i := range flows {
		f := capturetest.NewFlow(fmt.Sprint("10.0.0.7:", 50000+i), "10.0.0.1:1883")
		starts = append(append(starts, upgraded(f)...), f.Send(client, wsFrame(0x82, true, connect)), f.Send(client, start))
		ends = append(ends, f.Send(client, end))
	}
	file := capturetest.File(append(starts, ends...)...)
	heap := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc + m.StackInuse)
	}
	before, most, next := heap(), 0, 0
	summary, err := capture.Read(t.Context(), bytes.NewReader(file), capture.Options{
		Protocols: protocols, Memory: memory.NewBudget(before + budget),
		Open: func(*capture.Flow) func(*netem.Event) {
			most = max(most, heap()-before)
			return func(e *netem.Event) {
				if bytes.HasSuffix(e.Data, []byte("next")) {
					next++
				}
			}
		},
	})
	if err != nil || most > 2*budget || summary.Dropped == 0 || summary.Evicted > 0 || next != flows {
		t.Errorf("%v; %d MiB held, %d dropped, %d evicted, and %d later packets read", err, most>>20, summary.Dropped, summary.Evicted, next)
	}
}
