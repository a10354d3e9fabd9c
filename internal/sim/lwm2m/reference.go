// Package lwm2m is the reference implementation of Lightweight M2M 1.0 to 1.2: a
// server that is also a Bootstrap-Server and a gateway, and a client with
// objects 0 to 7. Both stand on the endpoint of the CoAP reference.
package lwm2m

import (
	"cmp"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/internal/sim/adapted"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/sim"
)

// Reference is LwM2M's reference peers.
var Reference = &sim.Reference{
	NewServer: newServer, StartClient: startClient, NewDevice: newDevice, Device: deviceTraits, Mountpoint: mountpoint,
	StartAdapter: adapted.WithDefects(startAdapter), ServerQuirks: serverQuirks, ClientQuirks: clientQuirks,
}

// The actions that the reference client carries out.
const (
	Register   = "lwm2m_register"
	Deregister = "lwm2m_deregister"
	Bootstrap  = "lwm2m_bootstrap"
	Queue      = "lwm2m_queue"
	Send       = "lwm2m_send"
)

// The keys of the settings that the server reads.
const (
	EndpointKey = "lwm2m_endpoint"
	ObservedKey = "lwm2m_observed"
	URIKey      = "lwm2m_uri"
	UplinkKey   = "lwm2m_uplink"
	DownlinkKey = "lwm2m_downlink"
)

// The gateway's topics, unless the settings name others.
const (
	DefaultUplink   = "up"
	DefaultDownlink = "dn/#"
)

// PSKWithAES128CBCSHA256 is the cipher suite that a server must have besides CoAP's (7.1.7).
const PSKWithAES128CBCSHA256 = 0x00ae

// call is a request that has arrived.
type call struct {
	lwm2m.Request
	m coap.Message
	x *carrier.Exchange
}

// handler answers a call. Quirks wrap it.
type handler func(*call) coap.Message

func status(code coap.Code) coap.Message { return coap.Message{Code: code} }

func seconds[T int64 | uint32](n T) time.Duration {
	return time.Duration(min(int64(n), 1<<32)) * time.Second
}

// URI returns where a client that has been bootstrapped over a connection is to register.
func URI(settings map[string]string, info *netem.Info) string {
	scheme := "coap://"
	if info.Secure {
		scheme = "coaps://"
	}
	return cmp.Or(settings[URIKey], scheme+info.Server.String())
}

func startClient(env *sim.Env, dial sim.Dialer, action string) {
	c := newClient(env, dial, fullStore())
	c.queue = action == Queue
	clientQuirks.Apply(env, c)
	switch action {
	case Bootstrap:
		c.store.forgetServers()
	case Deregister:
		env.After(3*time.Second, func() { c.stop() })
	case Send:
		var report func()
		report = func() {
			c.send(c.read(lwm2m.BatteryLevel), func(error) {})
			env.After(2*time.Second, report)
		}
		env.After(time.Second, report)
	}
	c.start()
}
