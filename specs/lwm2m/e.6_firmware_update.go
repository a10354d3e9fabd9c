package lwm2m

import (
	"time"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var _ = describe("Appendix E.6 Firmware Update", func() {
	clientSpec("client/firmware/push", "takes a package that is written in blocks",
		cites("LWM2M10-8.1-3", "LWM2M10-E.6-2").Covers("LightweightM2M-1.0-int-210", "LightweightM2M-1.0-int-755"), func(s *session) {
			d := s.device()
			d.beginUpdate(pushOnly)
			s.Judging("LWM2M10-8.1-3")
			s.Expect(d.tryWritePackage(s.firmwarePackage())).To(s.haveSuccess(coap.Changed))
			s.Judging("LWM2M10-E.6-2")
			d.expectProgress(lwm2m.Downloaded, lwm2m.Initial)
		})

	clientSpec("client/firmware/pull", "fetches a package from a URI",
		cites("LWM2M10-E.6-3").Covers("LightweightM2M-1.0-int-756", "LightweightM2M-1.0-int-771"), func(s *session) {
			d := s.device()
			d.beginUpdate(pullOnly)
			uri := d.host(s.firmwarePackage())
			s.Expect(d.tryWriteURI(uri)).To(s.haveSuccess(coap.Changed))
			d.expectProgress(lwm2m.Downloaded, lwm2m.Initial)
		})

	clientSpec("client/firmware/reset", "drops a package when it is told to",
		cites("LWM2M10-E.6-4").Covers("LightweightM2M-1.0-int-755", "LightweightM2M-1.0-int-756"), func(s *session) {
			d := s.device()
			d.beginUpdate(pullOrPush)
			d.load(s.firmwarePackage())
			s.Expect(d.tryResetUpdate()).To(s.haveSuccess(coap.Changed))
			d.expectProgress(lwm2m.Idle, lwm2m.Initial)
		})

	clientSpec("client/firmware/no-package", "refuses to update with no package",
		cites("LWM2M10-E.6-5").Covers("LightweightM2M-1.0-int-772"), func(s *session) {
			d := s.device()
			d.beginUpdate(pullOrPush)
			state := d.value(lwm2m.FirmwareState).Int
			s.Assume(state == lwm2m.Idle, "the update in the state Idle", "state %d", state)
			s.Expect(d.do(lwm2m.Execute, lwm2m.FirmwareUpdate)).To(beRefusal())
		})

	clientSpec("client/firmware/update", "installs a package, and reports that",
		cites("LWM2M10-E.6-6").Covers("LightweightM2M-1.0-int-770").Takes(30*time.Second), func(s *session) {
			d := s.device()
			d.beginUpdate(pullOrPush)
			d.load(s.firmwarePackage())
			d.drain()
			s.Expect(d.do(lwm2m.Execute, lwm2m.FirmwareUpdate)).To(s.haveSuccess(coap.Changed))

			s.Step("it may restart, and then ignores us until it has registered again")
			for deadline := s.Now() + s.Initiative() + s.Patience(); s.Now() < deadline; {
				d.nextRequest(4*s.Quiet(), lwm2m.Register)
				s.Sleep(s.Quiet() / 10)
				r := d.do(lwm2m.Read, lwm2m.FirmwareState)
				rs, _ := s.content(r, lwm2m.FirmwareState)
				if r.is(coap.Content) && len(rs) == 1 && rs[0].Value.Int == lwm2m.Idle {
					break
				}
			}
			d.expectProgress(lwm2m.Idle, lwm2m.Updated)
		})

	// The Write of a bad URI or package may succeed or fail (E.6.1). Either way, the Update Result must tell.
	clientSpec("client/firmware/invalid-uri", "reports a URI that is none",
		cites("LWM2M10-E.6-7").Covers("LightweightM2M-1.0-int-778"), func(s *session) {
			d := s.device()
			d.beginUpdate(pullOnly)
			s.expectAnswer(d.tryWriteURI("not a uri"))
			d.expectProgress(lwm2m.Idle, lwm2m.InvalidURI, lwm2m.UnsupportedProtocol)
		})

	clientSpec("client/firmware/unsupported-protocol", "reports a URI of a protocol that it lacks",
		cites("LWM2M10-E.6-8").Covers("LightweightM2M-1.0-int-780"), func(s *session) {
			d := s.device()
			d.beginUpdate(pullOnly)
			s.expectAnswer(d.tryWriteURI("mqdrill://127.0.0.1/firmware"))
			d.expectProgress(lwm2m.Idle, lwm2m.UnsupportedProtocol)
		})

	clientSpec("client/firmware/bad-package", "reports a damaged package in the Update Result",
		cites("LWM2M10-E.6.1-1").Covers("LightweightM2M-1.0-int-776", "LightweightM2M-1.0-int-777"), func(s *session) {
			d := s.device()
			d.beginUpdate(pushOnly)
			image := s.firmwarePackage()
			image[len(image)/2] ^= 0xff
			r := s.expectAnswer(d.tryWritePackage(image))
			s.Assume(!r.is(coap.RequestEntityTooLarge), "room for the package", "%v", r)
			p := d.pollUpdate(d.expectValue, func(p progress) bool { return p.state == lwm2m.Downloaded || p.result != lwm2m.Initial })
			if p.state == lwm2m.Downloaded {
				s.NA("the client does not check a package before it installs it")
			}
			s.Require(p.result > lwm2m.Updated, "a result that names the fault", "%v", p)
		})

	clientSpec("client/firmware/result-reset", "forgets the last result when a download starts", cites("LWM2M10-E.6-9"), func(s *session) {
		d := s.device()
		d.beginUpdate(pullOnly)
		image := s.firmwarePackage()
		d.tryWriteURI("not a uri")
		p := d.pollUpdate(d.value, func(p progress) bool { return p.result != lwm2m.Initial })
		s.Assume(p.result != lwm2m.Initial, "a result for an invalid URI", "%v", p)
		d.load(image)
		d.expectInteger(lwm2m.UpdateResult, lwm2m.Initial)
	})
})
