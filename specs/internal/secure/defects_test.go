package secure_test

import (
	"bytes"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pion/dtls/v3/pkg/protocol/recordlayer"

	"github.com/mqdrill/mqdrill/codec"
)

// faultyRelay makes a sound peer look like one with a defect.
type faultyRelay struct {
	target         codec.Side
	toUs           func([]byte)
	seen           map[string]bool
	ports          []string // of the client, in the order in which they were first seen
	port           int      // the one that it last sent from
	next           uint32   // the sequence number that our next record in the clear should have
	cookie, answer []byte
	original       []byte
	deaf           bool
}

// again reports whether it has been asked about these bytes before, since the client last changed its port.
func (r *faultyRelay) again(b []byte) bool {
	id := r.ports[r.port] + string(b)
	seen := r.seen[id]
	r.seen[id] = true
	return seen
}

// A defect is shown each datagram, and reports true to swallow it.
type defect func(r *faultyRelay, from codec.Side, d []byte) bool

// fault is a defect, and the requirement that it breaks in each spec that it is aimed at.
type fault struct {
	name   string
	defect defect
	breaks map[string]string
}

const clientHello, serverHello, helloVerifyRequest, clientKeyExchange = 1, 2, 3, 16

const fatalAlert = "\x15\xfe\xfd\x00\x00\x00\x00\x00\x00\x00\x20\x00\x02\x02\x14"

func inClear(d []byte) bool             { return d[0] == 22 && d[4] == 0 }
func is(d []byte, message byte) bool    { return inClear(d) && d[13] == message }
func isFragment(d []byte) bool          { return inClear(d) && !bytes.Equal(d[14:17], d[22:25]) }
func changesCipher(d []byte) bool       { return d[0] == 20 }
func isData(d []byte) bool              { return d[0] == 23 }
func hasID(d []byte) bool               { return d[0] == 25 }
func sequence(d []byte) []byte          { return d[3:11] }
func hasCookie(clientHello []byte) bool { return clientHello[60] > 0 }
func offersSession(d []byte) bool       { return is(d, clientHello) && d[59] > 0 }

func neverResends(r *faultyRelay, from codec.Side, d []byte) bool {
	return from == r.target && (inClear(d) && r.again(d[13:19]) || changesCipher(d) && r.again(d[:1]))
}

func givesUpOutOfTurn(r *faultyRelay, from codec.Side, d []byte) bool {
	records, _ := recordlayer.UnpackDatagram(d)
	for _, record := range records {
		if from != r.target && record[4] == 0 {
			r.deaf = r.deaf || binary.BigEndian.Uint32(record[7:]) != r.next
			r.next++
		}
	}
	return r.deaf
}

// givesUpAtACopy is deaf from a message on, until a resend, which has a new sequence number, shows that there was no copy.
func givesUpAtACopy(message byte) defect {
	return func(r *faultyRelay, _ codec.Side, d []byte) bool {
		if is(d, message) && !r.again(d[13:14]) {
			r.deaf, r.original = true, d
		} else if is(d, message) && r.original != nil {
			r.deaf, r.original = bytes.Equal(d, r.original), nil
		}
		return r.deaf
	}
}

func resendsAtOnce(message byte) defect {
	return func(r *faultyRelay, _ codec.Side, d []byte) bool {
		if is(d, message) {
			r.toUs(d)
			r.toUs(d)
		}
		return false
	}
}

func doesNotBackOff(message byte) defect {
	return func(r *faultyRelay, _ codec.Side, d []byte) bool {
		if is(d, message) && r.again(d[13:14]) {
			time.AfterFunc(700*time.Millisecond, func() { r.toUs(d) })
		}
		return false
	}
}

// afterAnAnswer returns a defect that acts on our application data, once the target has answered some.
func afterAnAnswer(act func(r *faultyRelay, d []byte) bool) defect {
	return func(r *faultyRelay, from codec.Side, d []byte) bool {
		return from != r.target && isData(d) && r.answer != nil && act(r, d)
	}
}

// inSecondHandshake returns a defect that shows once the client has changed its port.
func inSecondHandshake(d defect) defect {
	return func(r *faultyRelay, from codec.Side, datagram []byte) bool { return r.port > 0 && d(r, from, datagram) }
}

var eitherSidesFaults = []fault{
	{"answers any record", afterAnAnswer(func(r *faultyRelay, _ []byte) bool {
		r.toUs(r.answer)
		return false
	}), map[string]string{"replayed-record": "4.1.2.6-1", "damaged-record": "4.1.2.6-2"}},
	{"counts a record before it checks it", afterAnAnswer(func(r *faultyRelay, d []byte) bool {
		return r.again(sequence(d))
	}), map[string]string{"damaged-record": "4.1.2.6-2"}},
	{"sends an alert", afterAnAnswer(func(r *faultyRelay, _ []byte) bool {
		r.toUs([]byte(fatalAlert))
		return true
	}), map[string]string{"damaged-record": "4.1.2.7-1"}},
	{"forgets the association", afterAnAnswer(func(*faultyRelay, []byte) bool { return true }), map[string]string{"damaged-record": "4.1.2.7-1"}},
	{"hangs when a session is offered", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		return offersSession(d) && d[18] > 0
	}, map[string]string{"resumption": "RFC7925-7-1", "forgotten-session": "RFC7925-7-1"}},
	{"puts another connection id in its records", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if at := bytes.Index(d, []byte("\x19\xfe\xfd\x00\x01")); from == r.target && at >= 0 {
			d[at+11]++
		}
		return false
	}, map[string]string{"connection-id": "RFC9146-3-1"}},
	{"cannot read records with a connection id", func(r *faultyRelay, from codec.Side, d []byte) bool {
		return from != r.target && bytes.Contains(d, []byte("\x19\xfe\xfd\x00\x01"))
	}, map[string]string{"connection-id": "RFC9146-3-1"}},
}

var serverFaults = slices.Concat(eitherSidesFaults, []fault{
	{"never resends", neverResends, map[string]string{
		"lost-hello-verify-request": "4.2.4-1", "lost-server-hello": "4.2.4-1", "lost-last-flight": "4.2.4-2", "backoff": "4.2.4-3",
		"resumed-lost-server-hello": "4.2.4-1", "resumed-lost-last-flight": "4.2.4-1",
	}},
	{"gives up at a record out of turn", givesUpOutOfTurn, map[string]string{
		"lost-client-hello": "4.2.4-1", "lost-cookie": "4.2.4-1", "lost-key-exchange": "4.2.4-1", "reordered-key-exchange": "4.2.4-1",
		"duplicated-client-hello": "4.2.4-1", "duplicated-cookie": "4.2.4-1",
	}},
	{"starts over at a late ClientHello", func(r *faultyRelay, from codec.Side, d []byte) bool {
		r.deaf = r.deaf || is(d, clientHello) && r.seen["went on"]
		r.seen["went on"] = r.seen["went on"] || is(d, serverHello)
		return r.deaf
	}, map[string]string{"reordered-client-hello": "4.2.4-1", "reordered-cookie": "4.2.4-1"}},
	{"gives up at a second ClientKeyExchange", givesUpAtACopy(clientKeyExchange), map[string]string{"duplicated-key-exchange": "4.2.4-1"}},
	{"takes no fragments", func(_ *faultyRelay, from codec.Side, d []byte) bool {
		return from == codec.Client && isFragment(d)
	}, map[string]string{
		"fragments": "4.2.3-1", "overlapping-fragments": "4.2.3-1", "reordered-fragments": "4.2.3-1",
		"fragmented-client-hello": "4.2.3-2", "fragmented-cookie": "4.2.3-2",
	}},
	{"gives up in place of resending", func(r *faultyRelay, from codec.Side, d []byte) bool {
		resend := from == codec.Server && is(d, serverHello) && r.again(d[13:14])
		if resend {
			r.toUs([]byte(fatalAlert))
		}
		return resend
	}, map[string]string{"backoff": "4.2.4-3"}},
	{"resends at once", resendsAtOnce(serverHello), map[string]string{"backoff": "4.2.4.1-1"}},
	{"does not back off", doesNotBackOff(serverHello), map[string]string{"backoff": "4.2.4.1-1"}},
	{"takes any cookie", func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Server && is(d, helloVerifyRequest) {
			r.cookie = d[28:]
		} else if is(d, clientHello) && hasCookie(d) {
			copy(d[61:], r.cookie)
		}
		return false
	}, map[string]string{"wrong-cookie": "4.2.1-2"}},
	{"locks out an old address", func(r *faultyRelay, _ codec.Side, d []byte) bool {
		r.deaf = r.deaf || is(d, clientKeyExchange)
		return r.deaf && is(d, clientHello)
	}, map[string]string{"old-address": "4.2.8-1"}},
	{"believes any ClientHello", func(r *faultyRelay, _ codec.Side, d []byte) bool {
		r.deaf = r.deaf || r.answer != nil && is(d, clientHello)
		return r.deaf
	}, map[string]string{"stray-client-hello": "4.2.8-2"}},
	{"asks an old address for a cookie, and goes no further", func(r *faultyRelay, _ codec.Side, d []byte) bool {
		r.deaf = r.deaf || is(d, clientKeyExchange)
		return r.deaf && is(d, serverHello)
	}, map[string]string{"old-address": "4.2.8-1"}},
	{"refuses the Finished of a resumed session", inSecondHandshake(func(r *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Client && changesCipher(d) {
			r.toUs([]byte(fatalAlert))
		}
		return false
	}), map[string]string{"resumption": "RFC7925-7-1"}},
	{"does not serve a resumed session", inSecondHandshake(func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		return isData(d)
	}), map[string]string{"resumption": "RFC7925-7-1"}},
	{"knows a client by its address alone", func(r *faultyRelay, _ codec.Side, d []byte) bool {
		return r.port > 0 && hasID(d)
	}, map[string]string{"rebinding": "RFC9146-3-2"}},
	// So does the relay itself.
	{"answers to wherever a record came from", func(*faultyRelay, codec.Side, []byte) bool { return false }, map[string]string{"stale-address": "RFC9146-6-1"}},
})

var clientFaults = slices.Concat(eitherSidesFaults, []fault{
	{"never resends", neverResends, map[string]string{
		"lost-client-hello": "4.2.4-1", "lost-hello-verify-request": "4.2.4-1", "lost-cookie": "4.2.4-1", "lost-key-exchange": "4.2.4-1",
		"lost-last-flight": "4.2.4-1", "backoff": "4.2.4-3", "resumed-lost-last-flight": "4.2.4-2",
	}},
	{"gives up at a record out of turn", givesUpOutOfTurn, map[string]string{
		"lost-server-hello": "4.2.4-1", "duplicated-hello-verify-request": "4.2.4-1", "duplicated-last-flight": "4.2.4-1",
		"reordered-hello-verify-request": "4.2.4-1", "reordered-server-hello": "4.2.4-1",
	}},
	{"gives up at a record out of turn when it resumes", inSecondHandshake(givesUpOutOfTurn), map[string]string{"resumed-lost-server-hello": "4.2.4-1"}},
	{"gives up at a second ServerHello", givesUpAtACopy(serverHello), map[string]string{"duplicated-server-hello": "4.2.4-1"}},
	{"gives up at a Finished before ChangeCipherSpec", func(r *faultyRelay, from codec.Side, d []byte) bool {
		r.deaf = r.deaf || from == codec.Server && d[0] == 22 && !inClear(d)
		return r.deaf
	}, map[string]string{"reordered-last-flight": "4.2.4-1"}},
	{"takes no fragments", func(_ *faultyRelay, from codec.Side, d []byte) bool {
		return from == codec.Server && isFragment(d)
	}, map[string]string{
		"fragments": "4.2.3-1", "overlapping-fragments": "4.2.3-1", "reordered-fragments": "4.2.3-1", "fragmented-hello-verify-request": "4.2.3-1",
	}},
	{"resends at once", resendsAtOnce(clientHello), map[string]string{"backoff": "4.2.4.1-1"}},
	{"does not back off", doesNotBackOff(clientHello), map[string]string{"backoff": "4.2.4.1-1"}},
	{"changes the cookie", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		if is(d, clientHello) && hasCookie(d) {
			d[61]++
		}
		return false
	}, map[string]string{"cookie": "4.2.1-3"}},
	{"draws a new random", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		if is(d, clientHello) && hasCookie(d) {
			d[40]++
		}
		return false
	}, map[string]string{"cookie": "4.2.1-4"}},
	{"has room for 32 bytes of cookie", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		return is(d, helloVerifyRequest) && d[27] > 32
	}, map[string]string{"long-cookie": "4.2.1-3"}},
	{"takes one cookie only", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		return is(d, helloVerifyRequest) && d[18] > 0
	}, map[string]string{"second-cookie": "4.2.1-6"}},
	{"takes the version of HelloVerifyRequest for the server's", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		return is(d, helloVerifyRequest) && d[26] == 0xff
	}, map[string]string{"cookie-version": "4.2.1-5"}},
	{"insists on a cookie", func(_ *faultyRelay, _ codec.Side, d []byte) bool {
		return is(d, serverHello) && d[18] == 0
	}, map[string]string{"no-cookie": "4.2.1-7"}},
	// The relay undoes what the spec does to our Finished.
	{"does not check Finished", func(_ *faultyRelay, from codec.Side, d []byte) bool {
		if from == codec.Server && d[0] == 22 && !inClear(d) {
			d[len(d)-1]--
		}
		return false
	}, map[string]string{"wrong-key": "4.1-1"}},
})

// behind returns the address of a relay to a server, which gives the target on one side a defect. It answers to the client's latest port.
func behind(t *testing.T, server string, target codec.Side, defect defect) string {
	front, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	back, err := net.Dial("udp", server)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = front.Close(), back.Close() })
	var mu sync.Mutex
	var client atomic.Pointer[net.UDPAddr]
	to := [2]func([]byte){
		codec.Client: func(d []byte) { _, _ = front.WriteTo(d, client.Load()) },
		codec.Server: func(d []byte) { _, _ = back.Write(d) },
	}
	r := &faultyRelay{target: target, seen: map[string]bool{}, toUs: to[target.Other()]}
	var asked bool
	carry := func(from codec.Side, socket net.PacketConn) {
		for {
			d := make([]byte, 2048)
			n, sender, err := socket.ReadFrom(d)
			if err != nil {
				return
			}
			mu.Lock()
			if from == codec.Client {
				client.Store(sender.(*net.UDPAddr))
				if !slices.Contains(r.ports, sender.String()) {
					r.ports = append(r.ports, sender.String())
					r.answer, asked = nil, false
				}
				r.port = slices.Index(r.ports, sender.String())
			}
			// A device sends a request first, and is then acknowledged and pinged.
			if asked = asked || from != target && isData(d); asked && from == target && isData(d) {
				r.answer = d[:n]
			}
			if !defect(r, from, d[:n]) {
				to[from.Other()](d[:n])
			}
			mu.Unlock()
		}
	}
	go carry(codec.Client, front)
	go carry(codec.Server, back.(*net.UDPConn))
	return front.LocalAddr().String()
}
