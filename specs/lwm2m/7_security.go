package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/sim/coap"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
)

var _ = Describe("7.1 DTLS", func() {
	for _, c := range []struct {
		slug, name, id string
		suite          uint16
	}{
		{"psk-ccm8", "TLS_PSK_WITH_AES_128_CCM_8", "LWM2M10-7.1.7-1", carrier.PSKWithAES128CCM8},
		{"psk-cbc", "TLS_PSK_WITH_AES_128_CBC_SHA256", "LWM2M10-7.1.7-2", peers.PSKWithAES128CBCSHA256},
	} {
		ServerSpec("dtls/"+c.slug, "registers a client over "+c.name, cites(c.id).Over("lwm2ms").Covers(oma(401)...), func(s *Session) {
			e := s.Target.Endpoint
			if e.PSK == nil {
				s.Skip("set tls.psk and tls.psk_identity in a profile: a key that the server knows")
			}
			s.Joined()
			e.CipherSuite = c.suite
			client := &Client{s: s}
			conn, err := s.DialEndpoint(e, "one suite", client)
			s.Require(err == nil, "a handshake with "+c.name, "%v", err)
			client.over(conn).Join()
		})
	}

	ServerSpec("dtls/other-name", "refuses a name that does not go with the key", cites("LWM2M10-7.1.5-1").Over("lwm2ms"), func(s *Session) {
		s.Need(endpoint)
		// 8.5 also has 4.03 for a name that may not register.
		s.want(s.Joined().Register(func(r *lwm2m.Registration) { r.Endpoint = s.Name("other") }), coap.BadRequest, coap.Forbidden)
	})
})

var _ = Describe("7.3.2 Authorization", func() {
	// What is written is the value that the Resource has, so a client that wrongly accepts it loses nothing.
	same := func(d *Device) lwm2m.Record { return record(lwm2m.Bindings, d.Value(lwm2m.Bindings)) }
	for _, c := range []struct {
		slug, title, id string
		try             func(*Device) reply
	}{
		{"read-executable", "refuses to read an executable Resource", "LWM2M10-7.3.2.2-1", func(d *Device) reply {
			d.Optional(lwm2m.Reboot) // its absence is another requirement's
			return d.Do(lwm2m.Read, lwm2m.Reboot)
		}},
		{"write-read-only", "refuses to write a read-only Resource", "LWM2M10-7.3.2.2-2", func(d *Device) reply {
			d.s.Need(mayWrite)
			_, t := d.Get(lwm2m.Bindings)
			return d.Put(lwm2m.Write, lwm2m.Bindings, t, same(d))
		}},
		{"execute-value", "refuses to execute a Resource that holds a value", "LWM2M10-7.3.2.2-3", func(d *Device) reply {
			d.s.Need(mayWrite)
			return d.Do(lwm2m.Execute, lwm2m.Bindings)
		}},
		{"update-read-only", "refuses a Partial Update with a read-only Resource", "LWM2M10-7.3.2.3-1", func(d *Device) reply {
			d.s.Need(mayWrite)
			return d.Put(lwm2m.PartialUpdate, lwm2m.Device, d.Structured(), same(d))
		}},
		{"write-object", "refuses a Write to an Object", "LWM2M10-7.3.2.4-1", func(d *Device) reply {
			d.s.Need(mayChange)
			return d.Put(lwm2m.Write, deviceObject, d.Structured(), same(d))
		}},
		{"delete-object", "refuses to delete an Object", "LWM2M10-7.3.2.4-2", func(d *Device) reply {
			d.s.Need(mayChange)
			return d.Do(lwm2m.Delete, deviceObject)
		}},
	} {
		DeviceSpec("authorization/"+c.slug, c.title, cites(c.id).Covers(oma(651)...), func(s *Session, d *Device) {
			// The access right is checked first, so with several servers 4.01 may come before 4.05.
			s.want(c.try(d), coap.MethodNotAllowed, coap.Unauthorized)
		})
	}

	DeviceSpec("authorization/security-object", "shows its server nothing of the Security Object", cites("LWM2M10-E.1-1"), func(s *Session, d *Device) {
		for instance := range uint16(2) { // the URI, as no key must reach a report
			r := d.Do(lwm2m.Read, securityObject.Child(instance).Child(lwm2m.ServerURI))
			s.Require(r.refused(), "an error", "%v", r)
		}
	})
})
