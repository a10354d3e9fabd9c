package lwm2m

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
	peers "github.com/mqdrill/mqdrill/internal/sim/lwm2m"
	"github.com/mqdrill/mqdrill/netem"
)

// The values of the Firmware Update Delivery Method.
const (
	pullOnly = iota
	pushOnly
	pullOrPush
)

// beginUpdate puts the firmware update into its first state, now and after the spec. It is na for a client without the method.
func (d *device) beginUpdate(method int64) {
	s := d.s
	d.instance(lwm2m.FirmwareObject)
	s.Need(mayUpdate)
	if has := d.value(lwm2m.DeliveryMethod).Int; has != method && has != pullOrPush && method != pullOrPush {
		s.NA("the client's Delivery Method is %d", has)
	}
	s.Defer(func() { d.tryResetUpdate() })
	s.assumeSuccess(d.tryResetUpdate(), "reset the firmware update")
}

// firmwarePackage returns a package that the client accepts.
func (s *session) firmwarePackage() []byte {
	path := s.Need(firmware)
	if s.Target.Reference {
		return peers.FirmwarePackage()
	}
	image, err := os.ReadFile(path)
	s.Assume(err == nil, "the file in fixtures."+firmware.Key, "%v", err)
	if len(image) <= 2<<10 {
		s.Skip("name a package of more than 2 KiB in fixtures.%s, so that it takes several blocks", firmware.Key)
	}
	return image
}

func (d *device) takesPush() bool { return d.value(lwm2m.DeliveryMethod).Int != pullOnly }

func (d *device) tryResetUpdate() reply {
	if d.takesPush() {
		return d.tryWritePackage([]byte{0})
	}
	return d.tryWriteURI("")
}

func (d *device) tryWritePackage(image []byte) reply {
	r := d.tryWriteBytes(lwm2m.Package, lwm2m.Octets, image)
	if r.is(coap.UnsupportedContentFormat, coap.NotAcceptable) {
		r = d.doWith(lwm2m.Write, lwm2m.Package, d.structured(), record(lwm2m.Package, lwm2m.Bytes(image)))
	}
	return r
}

func (d *device) tryWriteURI(uri string) reply {
	return d.doWith(lwm2m.Write, lwm2m.PackageURI, d.structured(), record(lwm2m.PackageURI, lwm2m.Str(uri)))
}

// host serves a package, and returns its URI. The faults act on every connection to it.
func (d *device) host(image []byte, faults ...*netem.Fault) string {
	s := d.s
	protocol, scheme := lwm2m.Int(0), "coap"
	if s.Target.Endpoint.Secure {
		protocol, scheme = lwm2m.Int(1), "coaps"
	}
	r := d.do(lwm2m.Read, lwm2m.Protocols)
	protocols, _ := s.model.Content(&r.Message, lwm2m.Protocols)
	if r.is(coap.Content) && !slices.ContainsFunc(protocols, func(r lwm2m.Record) bool { return r.Value == protocol }) {
		s.NA("the client fetches no firmware over %s", scheme)
	}
	url := s.Serve("firmware", func(c *netem.Conn) netem.Handler {
		c.Aim(faults...)
		return carrier.NewEndpoint(s, c, s.config(func(x *carrier.Exchange) { x.Respond(carrier.Content(coap.OctetStream, image)) }))
	})
	_, address, _ := strings.Cut(url, "://")
	return scheme + "://" + address + "/firmware"
}

// load gives the client a package in a way that it has, as a step that only prepares.
func (d *device) load(image []byte) {
	if d.takesPush() {
		d.s.assumeSuccess(d.tryWritePackage(image), "write the package")
	} else {
		d.s.assumeSuccess(d.tryWriteURI(d.host(image)), "write the Package URI")
	}
	downloaded := func(p progress) bool { return p.state == lwm2m.Downloaded }
	p := d.pollUpdate(d.value, downloaded)
	d.s.Assume(downloaded(p), "the package loaded", "%v", p)
}

// progress is the State and the Update Result of a firmware update.
type progress struct{ state, result int64 }

func (p progress) String() string { return fmt.Sprintf("state %d, result %d", p.state, p.result) }

// pollUpdate reads the progress until it is as wanted, or until patience ends. A download gets more.
// value makes each Read, and so decides what it means if one fails.
func (d *device) pollUpdate(value func(lwm2m.Path) lwm2m.Value, wanted func(progress) bool) progress {
	s := d.s
	for start, pause := s.Now(), s.Quiet()/4; ; pause = min(2*pause, 4*s.Quiet()) {
		p := progress{value(lwm2m.FirmwareState).Int, value(lwm2m.UpdateResult).Int}
		if waited := s.Now() - start; wanted(p) || waited > 8*s.Patience() || waited > s.Patience() && p.state != lwm2m.Downloading {
			return p
		}
		s.Sleep(pause)
	}
}

// expectValue is [device.value] for a Read that is on trial.
func (d *device) expectValue(p lwm2m.Path) lwm2m.Value {
	v, _ := d.expectRead(p).Get(p)
	return v
}

// expectProgress requires the update to come to a state, with one of some results.
func (d *device) expectProgress(state int64, results ...int64) {
	wanted := func(p progress) bool { return p.state == state && slices.Contains(results, p.result) }
	p := d.pollUpdate(d.expectValue, wanted)
	d.s.Require(wanted(p), fmt.Sprintf("state %d with a result in %v", state, results), "%v", p)
}
