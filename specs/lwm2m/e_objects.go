package lwm2m

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
	carrier "github.com/mqdrill/mqdrill/sim/coap"
	peers "github.com/mqdrill/mqdrill/sim/lwm2m"
	"github.com/mqdrill/mqdrill/specs/userfile"
)

// The values of the Firmware Update Delivery Method.
const (
	pullOnly = iota
	pushOnly
	either
)

// Idling puts the firmware update into its first state, now and after the spec. It is na for a client without the method.
func (d *Device) Idling(method int64) {
	s := d.s
	d.Instance(lwm2m.FirmwareObject)
	s.Need(mayUpdate)
	if has := d.Value(lwm2m.DeliveryMethod).Int; has != method && has != either && method != either {
		s.NA("the client's Delivery Method is %d", has)
	}
	s.Defer(func() { d.resetFirmware() })
	s.given(d.resetFirmware(), "reset the firmware update")
}

// Updatable is Idling, and returns a package that the client accepts.
func (d *Device) Updatable(method int64) []byte {
	if d.Idling(method); d.s.Target.Reference {
		return peers.FirmwarePackage()
	}
	image, err := userfile.ReadBytes(d.s.Need(firmware), netem.MaxTraceBytes/2)
	if err != nil {
		d.s.Inconclusive("fixtures.%s: %v", firmware.Key, err)
	}
	if len(image) <= 2<<10 {
		d.s.Skip("name a package of more than 2 KiB in fixtures.%s, so that it takes several blocks", firmware.Key)
	}
	return image
}

func (d *Device) pushes() bool { return d.Value(lwm2m.DeliveryMethod).Int != pullOnly }

func (d *Device) resetFirmware() reply {
	if d.pushes() {
		return d.Push([]byte{0})
	}
	return d.Point("")
}

// Push writes a package.
func (d *Device) Push(image []byte) reply {
	r := d.Raw(lwm2m.Write, lwm2m.Package, lwm2m.Octets, image)
	if r.is(coap.UnsupportedContentFormat, coap.NotAcceptable) {
		r = d.Put(lwm2m.Write, lwm2m.Package, d.Structured(), record(lwm2m.Package, lwm2m.Bytes(image)))
	}
	return r
}

// Point writes the Package URI.
func (d *Device) Point(uri string) reply {
	return d.Put(lwm2m.Write, lwm2m.PackageURI, d.Structured(), record(lwm2m.PackageURI, lwm2m.Str(uri)))
}

// Host serves a package, and returns its URI.
func (d *Device) Host(image []byte) string {
	s := d.s
	protocol, scheme := lwm2m.Int(0), "coap"
	if s.Target.Endpoint.Secure {
		protocol, scheme = lwm2m.Int(1), "coaps"
	}
	if r := d.Do(lwm2m.Read, lwm2m.Protocols); r.is(coap.Content) {
		if rs, _ := s.model.Content(&r.Message, lwm2m.Protocols); !slices.ContainsFunc(rs, func(r lwm2m.Record) bool { return r.Value == protocol }) {
			s.NA("the client fetches no firmware over %s", scheme)
		}
	}
	url := s.Serve("firmware", func(c *netem.Conn) netem.Handler {
		return carrier.NewEndpoint(s, c, s.config(func(x *carrier.Exchange) { x.Respond(carrier.Content(coap.OctetStream, image)) }))
	})
	_, address, _ := strings.Cut(url, "://")
	return scheme + "://" + address + "/firmware"
}

// Load gives the client a package in a way that it has, as a step that only prepares.
func (d *Device) Load(image []byte) {
	if d.pushes() {
		d.s.given(d.Push(image), "write the package")
	} else {
		d.s.given(d.Point(d.Host(image)), "write the Package URI")
	}
	if state, result := d.settles(func(state, _ int64) bool { return state == lwm2m.Downloaded }); state != lwm2m.Downloaded {
		d.s.Inconclusive("the package did not load: state %d, result %d", state, result)
	}
}

// settles reads the State and the Update Result until they are as wanted, or until patience ends. A download gets more.
func (d *Device) settles(wanted func(state, result int64) bool) (state, result int64) {
	s := d.s
	for start, pause := s.Now(), s.Quiet()/4; ; pause = min(2*pause, 4*s.Quiet()) {
		state, result = d.Value(lwm2m.FirmwareState).Int, d.Value(lwm2m.UpdateResult).Int
		if waited := s.Now() - start; wanted(state, result) || waited > 8*s.Patience() || waited > s.Patience() && state != lwm2m.Downloading {
			return state, result
		}
		d.wait(pause, func() bool { return false })
	}
}

// Reaches fails the spec unless the update comes to a state, with one of some results.
func (d *Device) Reaches(want int64, results ...int64) {
	wanted := func(state, result int64) bool { return state == want && slices.Contains(results, result) }
	state, result := d.settles(wanted)
	d.s.Require(wanted(state, result), fmt.Sprintf("state %d with a result in %v", want, results), "state %d, result %d", state, result)
}

// returns executes something that restarts the client, and returns the request with which it comes back, or nil.
func (d *Device) returns(p lwm2m.Path, ops ...lwm2m.Operation) *request {
	s := d.s
	d.fromNow()
	s.want(d.Do(lwm2m.Execute, p), coap.Changed)
	for _, l := range d.lines {
		d.renew(l)
	}
	q := d.Next(max(s.Initiative(), s.Patience()), ops...)
	if q == nil && s.Exited() {
		s.Skip("the command ended where a device would restart: give one that starts the client again")
	}
	return q
}

var _ = Describe("Appendix E Objects", func() {
	for _, c := range []struct {
		object   uint16
		slug, id string
		cases    []string
	}{
		{lwm2m.ServerObject, "server", "LWM2M10-E.2-1", oma(551)},
		{lwm2m.AccessControlObject, "access-control", "LWM2M10-E.3-1", nil},
		{lwm2m.DeviceObject, "device", "LWM2M10-E.4-1", oma(651)},
		{lwm2m.ConnectivityObject, "connectivity", "LWM2M10-E.5-1", oma(701)},
		{lwm2m.FirmwareObject, "firmware", "LWM2M10-E.6-1", oma(751)},
		{lwm2m.LocationObject, "location", "LWM2M10-E.7-1", oma(801)},
		{lwm2m.StatisticsObject, "statistics", "LWM2M10-E.8-1", oma(901)},
	} {
		object := lwm2m.Core[c.object]
		DeviceSpec("objects/"+c.slug, "has the mandatory Resources of the "+object.Name+" Object", cites(c.id).Covers(c.cases...), func(s *Session, d *Device) {
			instance := d.Instance(c.object)
			if c.object == lwm2m.ServerObject {
				instance = d.Account()
			}
			r := d.Do(lwm2m.Read, instance)
			if r.is(coap.Unauthorized) {
				s.Skip("give our account the right to read %v", instance)
			}
			rs := d.values(r, instance)
			listing, _ := lwm2m.ParseDirectory(s.given(d.Do(lwm2m.Discover, instance), "discover the Resources").Payload)
			for _, id := range object.With(lwm2m.Mandatory) {
				// An empty Multiple Resource has no record in most formats.
				p, def := instance.Child(id), object.Resources[id]
				s.Require(rs.Has(p) || listing.Has(p) && (!def.Is(lwm2m.Readable) || def.Is(lwm2m.Multiple)), fmt.Sprintf("%s at %v", def.Name, p), "no such Resource")
			}
		})
	}

	DeviceSpec("objects/battery", "gives its Battery Level in percent", cites("LWM2M10-E.4-4").Covers(oma(651)...), func(s *Session, d *Device) {
		d.Optional(lwm2m.BatteryLevel)
		level := d.Value(lwm2m.BatteryLevel).Int
		s.Require(level >= 0 && level <= 100, "0 to 100", "%d", level)
	})

	DeviceSpec("objects/statistics-stop", "keeps its counts when the collection stops", cites("LWM2M10-E.8-2").Covers(oma(901)...), func(s *Session, d *Device) {
		d.Instance(lwm2m.StatisticsObject)
		s.Need(mayChange)
		d.Optional(lwm2m.RxData)
		traffic := func() {
			for range 6 { // the counter is in kilobytes
				d.Raw(lwm2m.Write, lwm2m.At(noObject, 0, 0), lwm2m.Octets, make([]byte, 400))
			}
		}
		s.given(d.Do(lwm2m.Execute, lwm2m.Start), "start the collection")
		traffic()
		running := d.Value(lwm2m.RxData).Int
		s.want(d.Do(lwm2m.Execute, lwm2m.Stop), coap.Changed)
		if running == 0 {
			s.NA("the client does not count our traffic")
		}
		stopped := d.Value(lwm2m.RxData).Int
		s.Require(stopped >= running, fmt.Sprint("at least ", running), "%d", stopped)
		traffic()
		d.Holds(lwm2m.RxData, stopped)
	})

	DeviceSpec("disable", "de-registers when it is disabled, and comes back after the timeout",
		cites("LWM2M10-E.2-3", "LWM2M10-E.2-4").Covers(oma(555)...).Takes(6*time.Second).CleanLink(), func(s *Session, d *Device) {
			const timeout = 5
			disable := d.Account().Child(lwm2m.Disable)
			d.Optional(disable)
			d.Setting(lwm2m.DisableTimeout).Set(timeout)
			d.fromNow()
			asked := s.Now()
			s.Judging("LWM2M10-E.2-3")
			s.want(d.Do(lwm2m.Execute, disable), coap.Changed)
			q := d.Next(s.Patience(), lwm2m.Deregister, lwm2m.Register)
			s.Require(q != nil && q.Op == lwm2m.Deregister, "a De-register", "none came")
			s.Judging("LWM2M10-E.2-4")
			q = d.Next(timeout*time.Second+s.Patience(), lwm2m.Register)
			s.Require(q != nil, "a Register after the timeout", "none came")
			s.Require(q.at-asked >= timeout*time.Second-tick, fmt.Sprint("silence for ", timeout, " s"), "a Register after %v", (q.at - asked).Round(10*time.Millisecond))
		})

	DeviceSpec("reboot", "comes back after a Reboot", cites("LWM2M10-E.4-2").Covers(oma(241, 655)...), func(s *Session, d *Device) {
		s.Need(mayReboot)
		s.Require(d.returns(lwm2m.Reboot, lwm2m.Register, lwm2m.Update, lwm2m.BootstrapRequest) != nil, "a Register or an Update", "none came")
	})

	DeviceSpec("factory-reset", "starts anew after a Factory Reset", cites("LWM2M10-E.4-3").Covers(oma(656)...), func(s *Session, d *Device) {
		d.Optional(lwm2m.FactoryReset)
		s.Need(mayReset)
		d.leaveProvided()
		s.Require(d.returns(lwm2m.FactoryReset, lwm2m.Register, lwm2m.BootstrapRequest) != nil, "a Bootstrap-Request or a Register", "none came")
	})
})

var _ = Describe("Appendix E.6 Firmware Update", func() {
	DeviceSpec("firmware/push", "takes a package that is written in blocks", cites("LWM2M10-8.1-3", "LWM2M10-E.6-2").Covers(oma(210, 755)...), func(s *Session, d *Device) {
		image := d.Updatable(pushOnly)
		s.Judging("LWM2M10-8.1-3")
		s.want(d.Push(image), coap.Changed)
		s.Judging("LWM2M10-E.6-2")
		d.Reaches(lwm2m.Downloaded, lwm2m.Initial)
	})

	DeviceSpec("firmware/pull", "fetches a package from a URI", cites("LWM2M10-E.6-3").Covers(oma(756, 771)...), func(s *Session, d *Device) {
		s.want(d.Point(d.Host(d.Updatable(pullOnly))), coap.Changed)
		d.Reaches(lwm2m.Downloaded, lwm2m.Initial)
	})

	DeviceSpec("firmware/reset", "drops a package when it is told to", cites("LWM2M10-E.6-4").Covers(oma(755, 756)...), func(s *Session, d *Device) {
		d.Load(d.Updatable(either))
		s.want(d.resetFirmware(), coap.Changed)
		d.Reaches(lwm2m.Idle, lwm2m.Initial)
	})

	DeviceSpec("firmware/no-package", "refuses to update with no package", cites("LWM2M10-E.6-5").Covers(oma(772)...), func(s *Session, d *Device) {
		if d.Idling(either); d.Value(lwm2m.FirmwareState).Int != lwm2m.Idle {
			s.Inconclusive("the update is not in the state Idle")
		}
		r := d.Do(lwm2m.Execute, lwm2m.FirmwareUpdate)
		s.Require(r.refused(), "an error", "%v", r)
	})

	DeviceSpec("firmware/update", "installs a package, and reports that", cites("LWM2M10-E.6-6").Covers(oma(770)...).Takes(30*time.Second), func(s *Session, d *Device) {
		d.Load(d.Updatable(either))
		d.fromNow()
		s.want(d.Do(lwm2m.Execute, lwm2m.FirmwareUpdate), coap.Changed)
		// It may restart, and is then deaf until it has registered again.
		for deadline := s.Now() + s.Initiative() + s.Patience(); s.Now() < deadline; {
			d.Next(4*s.Quiet(), lwm2m.Register)
			s.Sleep(s.Quiet() / 10)
			r := d.Do(lwm2m.Read, lwm2m.FirmwareState)
			if rs, _ := s.model.Content(&r.Message, lwm2m.FirmwareState); r.is(coap.Content) && len(rs) == 1 && rs[0].Value.Int == lwm2m.Idle {
				break
			}
		}
		d.Reaches(lwm2m.Idle, lwm2m.Updated)
	})

	DeviceSpec("firmware/invalid-uri", "reports a URI that is none", cites("LWM2M10-E.6-7").Covers(oma(778)...), func(s *Session, d *Device) {
		d.Idling(pullOnly)
		s.want(d.Point("not a uri"), coap.Changed)
		d.Reaches(lwm2m.Idle, lwm2m.InvalidURI, lwm2m.UnsupportedProtocol)
	})

	DeviceSpec("firmware/unsupported-protocol", "reports a URI of a protocol that it lacks", cites("LWM2M10-E.6-8").Covers(oma(780)...), func(s *Session, d *Device) {
		d.Idling(pullOnly)
		s.want(d.Point("mqdrill://127.0.0.1/firmware"), coap.Changed)
		d.Reaches(lwm2m.Idle, lwm2m.UnsupportedProtocol)
	})

	DeviceSpec("firmware/bad-package", "reports a damaged package in the Update Result", cites("LWM2M10-E.6.1-1").Covers(oma(776, 777)...), func(s *Session, d *Device) {
		image := d.Updatable(pushOnly)
		image[len(image)/2] ^= 0xff
		s.want(d.Push(image), coap.Changed)
		state, result := d.settles(func(state, result int64) bool { return state == lwm2m.Downloaded || result != lwm2m.Initial })
		if state == lwm2m.Downloaded {
			s.NA("the client does not check a package before it installs it")
		}
		s.Require(result > lwm2m.Updated, "a result that names the fault", "state %d, result %d", state, result)
	})

	DeviceSpec("firmware/result-reset", "forgets the last result when a download starts", cites("LWM2M10-E.6-9"), func(s *Session, d *Device) {
		image := d.Updatable(pullOnly)
		d.Point("not a uri")
		if _, result := d.settles(func(_, result int64) bool { return result != lwm2m.Initial }); result == lwm2m.Initial {
			s.Inconclusive("an invalid URI gave no result")
		}
		d.Load(image)
		d.Holds(lwm2m.UpdateResult, lwm2m.Initial)
	})
})
