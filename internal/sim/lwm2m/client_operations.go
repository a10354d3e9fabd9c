package lwm2m

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	carrier "github.com/mqdrill/mqdrill/internal/sim/coap"
)

const bootTime = 2 * time.Second

func (c *client) handle(x *carrier.Exchange) {
	q := &call{lwm2m.Classify(codec.Server, &x.Request), x.Request, x}
	x.Respond(c.serve(q))
	if !q.Op.Reads() && q.Op != lwm2m.Discover && c.phase == registered {
		c.announce()
	}
	c.review()
}

// operate carries out an operation of the server's (5.4, 5.5 and 7.3.2).
func (c *client) operate(q *call) coap.Message {
	if c.phase == bootstrapping {
		return c.configure(q)
	}
	def, known := model.Resource(q.Path)
	switch composite := q.Op >= lwm2m.ReadComposite; {
	case q.Op == lwm2m.Unknown || q.Root != c.root:
		return status(coap.NotFound)
	case composite != (q.Path.Level == lwm2m.RootLevel), composite && c.version == lwm2m.V10:
		return status(coap.MethodNotAllowed)
	case q.Path.Credentials():
		return status(coap.Unauthorized)
	case !composite && !c.store.has(q.Path), q.Path.Level == lwm2m.ResourceInstanceLevel && c.version == lwm2m.V10:
		return status(coap.NotFound)
	case q.Op.Reads() && known && !def.Is(lwm2m.Readable):
		return status(coap.MethodNotAllowed)
	case q.Op.Reads():
		return c.report(q)
	}
	switch q.Op {
	case lwm2m.Discover:
		return c.discover(q)
	case lwm2m.WriteAttributes:
		return status(c.writeAttributes(q))
	case lwm2m.Create:
		return c.create(q)
	case lwm2m.Delete:
		if q.Path.Level != lwm2m.InstanceLevel || q.Path.Object() <= lwm2m.StatisticsObject {
			return status(coap.MethodNotAllowed)
		}
		c.store.remove(q.Path)
		return status(coap.Deleted)
	case lwm2m.Execute:
		if !def.Is(lwm2m.Executable) {
			return status(coap.MethodNotAllowed)
		} else if lwm2m.CheckArguments(q.m.Payload) != nil {
			return status(coap.BadRequest)
		}
		return status(c.execute(q.Path))
	default:
		return status(c.write(q))
	}
}

func (c *client) hasFormat(t lwm2m.MediaType) bool {
	switch t {
	case lwm2m.JSON:
		return c.version == lwm2m.V10
	case lwm2m.CBOR, lwm2m.SenMLJSON, lwm2m.SenMLCBOR:
		return c.version >= lwm2m.V11
	case lwm2m.LwM2MCBOR, lwm2m.EtchJSON, lwm2m.EtchCBOR:
		return c.version >= lwm2m.V12
	default:
		return t.Rule() != ""
	}
}

func (c *client) readable(p lwm2m.Path) lwm2m.Records {
	return c.store.records.Filter(func(r lwm2m.Record) bool {
		if !p.Contains(r.Path) {
			return false
		}
		def, _ := model.Resource(r.Path)
		return def.Is(lwm2m.Readable)
	})
}

// values decodes a request's payload, or says how to refuse it.
func (c *client) values(q *call) (lwm2m.Records, coap.Code) {
	t, labelled := lwm2m.MediaTypeOf(&q.m)
	if labelled && !c.speaks(t) {
		return nil, coap.UnsupportedContentFormat
	}
	rs, err := model.Content(&q.m, q.Path)
	if err != nil || !labelled || len(rs.Under(q.Path)) != len(rs) || len(rs)+len(c.store.records) > maxRecords {
		return nil, coap.BadRequest
	}
	return rs, coap.Empty
}

// content is the response that carries records.
func (c *client) content(t lwm2m.MediaType, at lwm2m.Path, rs lwm2m.Records) coap.Message {
	payload, err := c.encode(t, at, rs)
	switch {
	case !c.speaks(t) || errors.Is(err, lwm2m.ErrFormat):
		return status(coap.NotAcceptable)
	case err != nil:
		return status(coap.InternalServerError)
	}
	return carrier.Content(uint32(t), payload)
}

func (c *client) formatFor(q *call) lwm2m.MediaType {
	if n, ok := q.m.Options.Uint(coap.Accept); ok {
		return lwm2m.MediaType(n)
	}
	if q.Path.Level == lwm2m.RootLevel && !c.preferred.Composite() {
		return lwm2m.SenMLCBOR
	}
	return c.preferred
}

func (c *client) discover(q *call) coap.Message {
	deepest := max(lwm2m.ResourceLevel, q.Path.Level+1)
	for _, argument := range q.m.Options.Strings(coap.URIQuery) {
		if depth, err := strconv.ParseUint(strings.TrimPrefix(argument, "depth="), 10, 2); err == nil && c.version >= lwm2m.V12 {
			deepest = q.Path.Level + lwm2m.Level(depth)
		}
	}
	if c.version == lwm2m.V10 {
		deepest = lwm2m.ResourceLevel
	}
	under, paths := c.store.records.Under(q.Path), []lwm2m.Path{q.Path}
	for l := q.Path.Level + 1; l <= min(deepest, lwm2m.ResourceInstanceLevel); l++ {
		paths = append(paths, under.Paths(l)...)
	}
	slices.SortFunc(paths, lwm2m.Path.Compare)
	var d lwm2m.Directory
	for _, p := range paths {
		attributes := c.attributes[p].Query()
		if p == q.Path {
			attributes = c.inherited(p).Query()
		}
		if def, _ := model.Resource(p); p.Level == lwm2m.ResourceLevel && def.Is(lwm2m.Multiple) {
			attributes = append(attributes, fmt.Sprint("dim=", len(under.Under(p))))
		}
		d.Links = append(d.Links, lwm2m.LinkTo(c.root, p, attributes...))
	}
	return carrier.Content(coap.LinkFormat, d.Encode())
}

func (c *client) write(q *call) coap.Code {
	if def, known := model.Resource(q.Path); q.Path.Level == lwm2m.ObjectLevel || known && !def.Is(lwm2m.Writable) {
		return coap.MethodNotAllowed
	}
	rs, refusal := c.values(q)
	if refusal != coap.Empty {
		return refusal
	}
	rs = rs.Filter(func(r lwm2m.Record) bool { // an Instance may come with Resources that we do not know
		_, known := model.Resource(r.Path)
		return known || q.Op == lwm2m.WriteComposite
	})
	for _, r := range rs {
		switch def, known := model.Resource(r.Path); {
		case r.Path.Credentials():
			return coap.Unauthorized
		case !known || !c.store.has(r.Path.Up(lwm2m.InstanceLevel)):
			return coap.NotFound
		case !def.Is(lwm2m.Writable):
			return coap.MethodNotAllowed
		case r.Value.Type == lwm2m.Objlnk && c.version >= lwm2m.V12 && !c.store.resolves(r.Value):
			return coap.BadRequest
		case r.Value.Type == lwm2m.None, r.Path == c.server.Child(lwm2m.Lifetime) && (r.Value.Int <= 0 || r.Value.Int >= 1<<32),
			r.Path == c.server.Child(lwm2m.Binding) && r.Value.Text != "U" && r.Value.Text != "UQ":
			return coap.BadRequest
		}
	}
	if q.Op == lwm2m.Write && q.Path.Level == lwm2m.InstanceLevel && !complete(q.Path, rs) {
		return coap.BadRequest
	}
	if q.Op == lwm2m.Write { // a Replace removes what it does not bring
		c.store.records = c.store.records.Filter(func(r lwm2m.Record) bool {
			def, _ := model.Resource(r.Path)
			return !q.Path.Contains(r.Path) || !def.Is(readWrite) || len(rs) == 0
		})
	}
	for _, r := range rs {
		c.assign(r)
	}
	return coap.Changed
}

// complete reports whether records hold each mandatory Resource of an Instance that a server can write.
func complete(instance lwm2m.Path, rs lwm2m.Records) bool {
	return !slices.ContainsFunc(model[instance.Object()].With(readWrite|lwm2m.Mandatory), func(id uint16) bool { return !rs.Has(instance.Child(id)) })
}

func (c *client) assign(r lwm2m.Record) {
	switch r.Path {
	case lwm2m.Package:
		c.push([]byte(r.Value.Text))
	case lwm2m.PackageURI:
		c.store.put(r.Path, r.Value)
		c.pull(r.Value.Text)
	default:
		c.store.put(r.Path, r.Value)
	}
}

func (c *client) create(q *call) coap.Message {
	if q.Path.Object() <= lwm2m.StatisticsObject {
		return status(coap.MethodNotAllowed)
	}
	rs, refusal := c.values(q)
	if refusal != coap.Empty {
		return status(refusal)
	}
	free := q.Path.Child(0)
	for c.store.has(free) {
		free.IDs[1]++
	}
	for i := range rs {
		if rs[i].Path.Instance() == lwm2m.MaxID {
			rs[i].Path.IDs[1] = free.Instance()
		}
	}
	instances := rs.Paths(lwm2m.InstanceLevel)
	rs = rs.Filter(func(r lwm2m.Record) bool {
		def, _ := model.Resource(r.Path)
		return def.Is(lwm2m.Writable) && r.Value.Type != lwm2m.None
	})
	if len(instances) == 0 || slices.ContainsFunc(instances, func(p lwm2m.Path) bool { return c.store.has(p) || !complete(p, rs) }) {
		return status(coap.BadRequest)
	}
	c.store.putAll(rs)
	return status(coap.Created).With(coap.LocationPath.Each(strings.Split(c.root+instances[0].String(), "/")[1:]...)...)
}

// run executes a Resource. What it brings about follows the response.
func (c *client) run(p lwm2m.Path) coap.Code {
	later := func(f func()) { c.env.After(0, f) }
	switch p {
	case c.server.Child(lwm2m.UpdateTrigger):
		later(c.update)
	case c.server.Child(lwm2m.BootstrapTrigger):
		later(func() { c.leave(c.requestBootstrap) })
	case c.server.Child(lwm2m.Disable):
		pause := 24 * time.Hour
		if v := c.store.get(c.server.Child(lwm2m.DisableTimeout)); v.Type != lwm2m.None {
			pause = seconds(v.Int)
		}
		later(func() { c.leave(func() { c.restart(pause) }) })
	case lwm2m.Reboot:
		c.schedule(bootTime, func() {
			if c.download != nil {
				c.abandonDownload()
				c.progress(lwm2m.Idle, lwm2m.ConnectionLost)
			}
			c.restart(0)
		})
	case lwm2m.FactoryReset:
		c.schedule(bootTime, func() {
			c.store.forgetServers()
			clear(c.attributes)
			c.restart(0)
		})
	case lwm2m.FirmwareUpdate:
		return c.install()
	case lwm2m.Start:
		c.collecting, c.received = true, 0
		c.store.put(lwm2m.RxData, lwm2m.Int(0))
	case lwm2m.Stop:
		c.collecting = false
	}
	return coap.Changed
}
