package lwm2m

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/specs"
)

var _ = describe("Appendix E Objects", func() {
	for _, c := range []struct {
		object uint16
		slug   string
		traits specs.Traits
	}{
		{lwm2m.ServerObject, "server", cites("LWM2M10-E.2-1").Covers("LightweightM2M-1.0-int-551")},
		{lwm2m.AccessControlObject, "access-control", cites("LWM2M10-E.3-1")},
		{lwm2m.DeviceObject, "device", cites("LWM2M10-E.4-1").Covers("LightweightM2M-1.0-int-651")},
		{lwm2m.ConnectivityObject, "connectivity", cites("LWM2M10-E.5-1").Covers("LightweightM2M-1.0-int-701")},
		{lwm2m.FirmwareObject, "firmware", cites("LWM2M10-E.6-1").Covers("LightweightM2M-1.0-int-751")},
		{lwm2m.LocationObject, "location", cites("LWM2M10-E.7-1").Covers("LightweightM2M-1.0-int-801")},
		{lwm2m.StatisticsObject, "statistics", cites("LWM2M10-E.8-1").Covers("LightweightM2M-1.0-int-901")},
	} {
		object := lwm2m.Core[c.object]
		clientSpec("client/objects/"+c.slug, "has the mandatory Resources of the "+object.Name+" Object", c.traits, func(s *session) {
			d := s.device()
			instance := d.instance(c.object)
			if c.object == lwm2m.ServerObject {
				instance = d.account()
			}
			r := d.do(lwm2m.Read, instance)
			if r.is(coap.Unauthorized) {
				s.Skip("give our account the right to read %v", instance)
			}
			rs, listing := s.expectValues(r, instance), d.discover(instance)
			for _, id := range object.With(lwm2m.Mandatory) {
				p, def := instance.Child(id), object.Resources[id]
				mayHaveNoValue := !def.Is(lwm2m.Readable) || def.Is(lwm2m.Multiple) // an empty one has no record in most formats
				s.Require(rs.Has(p) || mayHaveNoValue && listing.Has(p), fmt.Sprintf("%s at %v", def.Name, p), "no such Resource")
			}
		})
	}

	clientSpec("client/objects/battery", "gives its Battery Level in percent",
		cites("LWM2M10-E.4-4").Covers("LightweightM2M-1.0-int-651"), func(s *session) {
			d := s.device()
			d.uses(lwm2m.BatteryLevel)
			s.Expect(d.value(lwm2m.BatteryLevel).Int).To(And(BeNumerically(">=", 0), BeNumerically("<=", 100)), "a percentage")
		})

	clientSpec("client/objects/statistics-stop", "keeps its counts when the collection stops",
		cites("LWM2M10-E.8-2").Covers("LightweightM2M-1.0-int-901"), func(s *session) {
			d := s.device()
			d.instance(lwm2m.StatisticsObject)
			s.Need(mayChange)
			d.uses(lwm2m.RxData)
			s.assumeSuccess(d.do(lwm2m.Execute, lwm2m.Start), "start the collection")
			d.sendKilobytes()
			running := d.value(lwm2m.RxData).Int
			s.Expect(d.do(lwm2m.Execute, lwm2m.Stop)).To(s.haveSuccess(coap.Changed))
			if running == 0 {
				s.NA("the client does not count our traffic")
			}
			stopped := d.expectValue(lwm2m.RxData).Int
			s.Expect(stopped).To(BeNumerically(">=", running), "the count kept")
			d.sendKilobytes()
			d.expectInteger(lwm2m.RxData, stopped)
		})

	clientSpec("client/disable", "de-registers when it is disabled, and comes back after the timeout",
		cites("LWM2M10-E.2-3", "LWM2M10-E.2-4").Covers("LightweightM2M-1.0-int-555").Takes(6*time.Second).CleanLink(), func(s *session) {
			d := s.device()
			const timeout = 5 * time.Second
			disable := d.account().Child(lwm2m.Disable)
			d.uses(disable)
			d.configure(lwm2m.DisableTimeout, 5)
			d.drain()
			asked := s.Now()
			s.Judging("LWM2M10-E.2-3")
			s.Expect(d.do(lwm2m.Execute, disable)).To(s.haveSuccess(coap.Changed))
			first := d.expectRequest(s.Patience(), "a De-register", lwm2m.Deregister, lwm2m.Register)
			s.Expect(first.Op).To(Equal(lwm2m.Deregister), "a De-register before it registers again")

			s.Judging("LWM2M10-E.2-4")
			register := d.expectRequest(timeout+s.Patience(), "a Register after the timeout", lwm2m.Register)
			s.Expect((register.at - asked).Round(10*time.Millisecond)).To(BeNumerically(">=", timeout-tick), "no Register for %v", timeout)
		})

	clientSpec("client/reboot", "comes back after a Reboot",
		cites("LWM2M10-E.4-2").Covers("LightweightM2M-1.0-int-241", "LightweightM2M-1.0-int-655"), func(s *session) {
			d := s.device()
			s.Need(mayReboot)
			d.expectRestart(lwm2m.Reboot, "a Register or an Update", lwm2m.Register, lwm2m.Update, lwm2m.BootstrapRequest)
		})

	clientSpec("client/factory-reset", "starts anew after a Factory Reset",
		cites("LWM2M10-E.4-3").Covers("LightweightM2M-1.0-int-656"), func(s *session) {
			d := s.device()
			d.uses(lwm2m.FactoryReset)
			s.Need(mayReset)
			d.provisionAfterwards()
			d.expectRestart(lwm2m.FactoryReset, "a Bootstrap-Request or a Register", lwm2m.Register, lwm2m.BootstrapRequest)
		})
})

// sendKilobytes sends enough to move a counter of kilobytes, to a Resource that does not exist.
func (d *device) sendKilobytes() {
	for range 6 {
		d.tryWriteBytes(lwm2m.At(noObject, 0, 0), lwm2m.Octets, make([]byte, 400))
	}
}

// expectRestart executes something that restarts the client, which must come back with one of some operations.
func (d *device) expectRestart(p lwm2m.Path, acceptable string, ops ...lwm2m.Operation) {
	s := d.s
	d.drain()
	s.Expect(d.do(lwm2m.Execute, p)).To(s.haveSuccess(coap.Changed))
	s.Require(d.awaitRestart(ops...) != nil, acceptable, "none came")
}

// awaitRestart returns the first request, of one of these operations, of a device that has been told to restart, or nil.
func (d *device) awaitRestart(ops ...lwm2m.Operation) *request {
	s := d.s
	for _, port := range d.peers {
		d.serveAnew(port)
	}
	q := d.nextRequest(s.restartTime(), ops...)
	if q == nil && s.Exited() {
		s.Skip("the command ended where a device would restart: give one that starts the client again")
	}
	return q
}
