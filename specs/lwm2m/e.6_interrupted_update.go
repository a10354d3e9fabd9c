package lwm2m

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
)

// wholePackage is the rule that a part of a package is not taken for all of it.
const wholePackage = "LWM2M10-E.6-11"

var _ = describe("Appendix E.6 Firmware Update", func() {
	clientSpec("client/firmware/pull-loss", "fetches a package whose blocks are lost and repeated", cites("LWM2M10-E.6-3").Takes(10*time.Second), func(s *session) {
		d := s.device()
		d.beginUpdate(pullOnly)
		block := aim(codec.Server, func(m *coap.Message) bool { return m.Code == coap.Content })
		s.assumeSuccess(d.tryWriteURI(d.host(s.firmwarePackage(), netem.Drop(block.Nth(2)), netem.Duplicate(block.Nth(3)))), "write the Package URI")
		d.expectProgress(lwm2m.Downloaded, lwm2m.Initial)
	})

	clientSpec("client/firmware/pull-cut", "reports a download that is cut, or takes it up again",
		cites("LWM2M10-E.6.1-1", wholePackage).Takes(100*time.Second).CleanLink(), func(s *session) {
			d := s.device()
			fetch := d.beginCutDownload()
			s.After(s.parameters.MaxTransmitWait(), fetch.restore)
			d.expectReportedOrResumed(fetch)
		})

	clientSpec("client/firmware/pull-reboot", "is not left downloading by a reboot", cites("LWM2M10-E.6.1-1", wholePackage).CleanLink(), func(s *session) {
		d := s.device()
		s.Need(mayReboot)
		fetch := d.beginCutDownload()
		d.reboot()
		fetch.restore()
		p := d.awaitEndOfDownload(fetch)
		s.Judging("LWM2M10-E.6.1-1")
		s.Require(p.state != lwm2m.Downloading, "the state Idle, or the download taken up again", "%v", p)
	})

	for _, c := range []struct {
		slug, title string
		reboots     bool
	}{
		{"push-cut", "takes a package anew after a Write that was cut", false},
		{"push-reboot", "takes a package anew after a reboot in mid-Write", true},
	} {
		clientSpec("client/firmware/"+c.slug, c.title, cites("LWM2M10-E.6-2", wholePackage).CleanLink(), func(s *session) {
			d := s.device()
			if c.reboots {
				s.Need(mayReboot)
			}
			d.beginUpdate(pushOnly)
			image := s.firmwarePackage()
			d.writeFirstBlocks(image)
			if c.reboots {
				d.reboot()
			}
			s.Judging(wholePackage)
			s.Expect(d.value(lwm2m.FirmwareState).Int).To(BeNumerically("<", lwm2m.Downloaded), "the state Idle or Downloading, with part of a package")

			s.Step("the update is reset, and the whole package written")
			s.Judging("LWM2M10-E.6-2")
			d.tryResetUpdate()
			s.Expect(d.tryWritePackage(image)).To(s.haveSuccess(coap.Changed))
			d.expectProgress(lwm2m.Downloaded, lwm2m.Initial)
		})
	}
})

// cutDownload is a download whose requests go unanswered from its second block on, until it is restored.
type cutDownload struct {
	s        *session
	restored bool
}

func (c *cutDownload) restore() { c.restored = true }

// complete reports whether we have sent the last block.
func (c *cutDownload) complete() bool {
	return len(c.s.seenFrom(codec.Server, func(m *coap.Message) bool {
		b, inBlocks := m.Options.Block(coap.Block2)
		return m.Code == coap.Content && inBlocks && !b.More
	})) > 0
}

// beginCutDownload returns once the client has asked for a block in vain.
func (d *device) beginCutDownload() *cutDownload {
	s := d.s
	d.beginUpdate(pullOnly)
	fetch := &cutDownload{s: s}
	cut := netem.Drop(aim(codec.Client, func(m *coap.Message) bool {
		b, _ := m.Options.Block(coap.Block2)
		return b.Num > 0 && !fetch.restored
	}).Every())
	s.assumeSuccess(d.tryWriteURI(d.host(s.firmwarePackage(), cut)), "write the Package URI")
	s.Assume(s.Await(func() bool { return cut.Hits() > 0 }), "a request for the second block", "none")
	return fetch
}

// awaitEndOfDownload returns the progress once the client has the package or a result, or has had time to.
func (d *device) awaitEndOfDownload(fetch *cutDownload) progress {
	s := d.s
	p := d.pollUpdate(d.value, func(p progress) bool { return p.state >= lwm2m.Downloaded || p.result != lwm2m.Initial })
	s.Judging(wholePackage)
	s.Require(p.state < lwm2m.Downloaded || fetch.complete(), "no state Downloaded before the last block", "%v", p)
	return p
}

// expectReportedOrResumed requires a download that was cut to end with the whole package, or with a result that names a fault.
func (d *device) expectReportedOrResumed(fetch *cutDownload) {
	p := d.awaitEndOfDownload(fetch)
	d.s.Judging("LWM2M10-E.6.1-1")
	d.s.Require(p.state == lwm2m.Downloaded || p.result > lwm2m.Updated, "a result that names the fault, such as 4, or the download taken up again", "%v", p)
}

// writeFirstBlocks starts to write a package, and gives up when the client has taken two blocks.
func (d *device) writeFirstBlocks(image []byte) {
	s := d.s
	var givenUp bool
	cut := netem.Drop(aim(codec.Server, func(m *coap.Message) bool {
		b, _ := m.Options.Block(coap.Block1)
		return m.Code.IsRequest() && b.Num >= 2 && !givenUp
	}).Every())
	d.peer.conn.Aim(cut)
	m := d.message(lwm2m.Write, lwm2m.Package, lwm2m.Octets.ContentFormat())
	m.Payload = image
	write := d.peer.send(m)
	s.listen(s.Patience(), func() bool { return cut.Hits() > 0 || write.ended })
	s.Assume(cut.Hits() > 0, "the first two blocks to be taken", "%v", write.reply)
	write.Cancel()
	givenUp = true
}

// reboot restarts the client, as a step that only prepares.
func (d *device) reboot() {
	s := d.s
	d.drain()
	s.assumeSuccess(d.do(lwm2m.Execute, lwm2m.Reboot), "execute Reboot")
	s.Assume(d.awaitRestart(lwm2m.Register, lwm2m.Update) != nil, "the client to come back after its reboot", "no Register or Update")
	s.Sleep(s.Quiet() / 10) // a request that overtook our response would rightly be ignored
}
