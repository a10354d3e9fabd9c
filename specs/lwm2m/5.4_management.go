package lwm2m

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

var deviceObject = lwm2m.At(lwm2m.DeviceObject)

// readable fails the spec unless values hold each Resource of the Device Object that is mandatory and can be read.
func (s *Session) readable(rs lwm2m.Records) {
	s.Require(rs.Has(lwm2m.ErrorCode) && rs.Has(lwm2m.Bindings), "at least /3/0/11 and /3/0/16", "%v", rs)
}

// array returns a Multiple Resource of the Device Object with as many Instances as any.
func (d *Device) array() (p lwm2m.Path, instances lwm2m.Records) {
	rs, _ := d.Get(lwm2m.Device)
	for _, r := range rs {
		if resource := r.Path.Up(lwm2m.ResourceLevel); r.Path != resource && len(rs.Under(resource)) > len(instances) {
			p, instances = resource, rs.Under(resource)
		}
	}
	if instances == nil {
		d.s.NA("the Device Object shows no Multiple Resource")
	}
	return p, instances
}

// shows fails the spec unless a Discover gives a path these attributes, and not those after a "-".
func (d *Device) shows(p lwm2m.Path, attributes string) {
	listing := d.Discover(p)
	l, _ := listing.Find(p)
	for _, want := range strings.Fields(attributes) {
		name, value, _ := strings.Cut(strings.TrimPrefix(want, "-"), "=")
		text, _ := l.Get(name)
		got, err := strconv.ParseFloat(text, 64)
		if has := err == nil && lwm2m.Real(got).Plain() == value; want[0] == '-' {
			d.s.Require(!has, "no "+want[1:], "%s", shown(listing))
		} else {
			d.s.Require(has, want+" on "+p.String(), "%s", shown(listing))
		}
	}
}

// lacks fails the spec if an Instance can be read. Which error says so is another requirement's.
func (d *Device) lacks(instance lwm2m.Path) {
	r := d.Do(lwm2m.Read, instance)
	d.s.Require(r.refused(), "an error for the Read of "+instance.String(), "%v", r)
}

// Vacancy returns the Resource of the Instance that we may create. Whatever is then there is deleted after the spec.
func (d *Device) Vacancy() lwm2m.Path {
	p := d.s.fixturePath(creatable)
	instance := p.Up(lwm2m.InstanceLevel)
	if d.listed().Has(instance) {
		d.s.Skip("%v exists: name a free Instance in fixtures.%s", instance, creatable.Key)
	}
	d.s.Defer(func() { d.Do(lwm2m.Delete, instance) })
	return p
}

// Create asks for an Instance with some values.
func (d *Device) Create(rs ...lwm2m.Record) reply {
	return d.Put(lwm2m.Create, rs[0].Path.Up(lwm2m.ObjectLevel), d.Structured(), rs...)
}

// Created returns the Resource of an Instance that we have created, with the value 10.
func (d *Device) Created() lwm2m.Path {
	p := d.Vacancy()
	d.s.given(d.Create(record(p, lwm2m.Int(10))), "create an Instance")
	return p
}

// composite returns a request for some paths.
func (d *Device) composite(op lwm2m.Operation, paths ...lwm2m.Path) coap.Message {
	var names lwm2m.Records
	for _, p := range paths {
		names = append(names, lwm2m.Record{Path: p})
	}
	t := d.senML()
	m, _ := lwm2m.Carrying(d.message(op, root, t.Accept()), t, root, names)
	return m
}

// senML returns a SenML format that the client has, or makes the spec na.
func (d *Device) senML() lwm2m.MediaType {
	d.Since(lwm2m.V11)
	formats := []lwm2m.MediaType{lwm2m.SenMLCBOR, lwm2m.SenMLJSON}
	if slices.Contains(formats, d.format) {
		return d.format
	}
	i := slices.IndexFunc(formats, func(t lwm2m.MediaType) bool { return d.offers(lwm2m.Bindings, t) })
	if i < 0 {
		d.s.NA("the client has no SenML")
	}
	d.format = formats[i]
	return d.format
}

// optional makes the spec na if the client refuses an operation that it need not have.
func (s *Session) optional(r reply, op lwm2m.Operation) reply {
	if r.refused() {
		s.NA("the client has no %v: %v", op, r)
	}
	return s.given(r, "try a "+op.String())
}

var _ = Describe("5.4.1 Read", func() {
	DeviceSpec("read/resource", "returns a Resource", cites("LWM2M10-5.4.1-1").Covers(oma(201, 651)...), func(s *Session, d *Device) {
		rs := d.Read(lwm2m.Bindings)
		_, ok := rs.Get(lwm2m.Bindings)
		s.Require(ok, "the value of /3/0/16", "%v", rs)
	})

	DeviceSpec("read/instance", "returns the readable Resources of an Instance", cites("LWM2M10-5.4.1-2", ruleReadable).Covers(oma(651, 652)...), func(s *Session, d *Device) {
		s.Judging("LWM2M10-5.4.1-2")
		rs := d.Read(lwm2m.Device)
		s.readable(rs)
		s.Judging(ruleReadable)
		s.Require(!rs.Has(lwm2m.Reboot), "no executable Resource", "%v", lwm2m.Reboot)
	})

	DeviceSpec("read/object", "returns the Instances of an Object", cites("LWM2M10-5.4.1-3"), func(s *Session, d *Device) {
		s.readable(d.Read(deviceObject))
	})

	DeviceSpec("read/multiple", "returns all Instances of a Multiple Resource", cites("LWM2M10-5.4.1-4").Covers(oma(657)...), func(s *Session, d *Device) {
		p, instances := d.array()
		rs := d.Read(p)
		level := lwm2m.ResourceInstanceLevel
		s.Require(slices.Equal(rs.Paths(level), instances.Paths(level)), "the Instances in "+instances.String(), "%v", rs)
	})

	DeviceSpec("read/resource-instance", "returns one Instance of a Multiple Resource", cites("LWM2M12-6.3.1-1"), func(s *Session, d *Device) {
		d.Since(lwm2m.V11)
		_, instances := d.array()
		p := instances[len(instances)-1].Path
		rs := d.Read(p)
		s.Require(len(rs) == 1 && rs[0].Path == p, "the value of "+p.String()+" alone", "%v", rs)
	})

	DeviceSpec("read/instance-of-single", "refuses a Resource Instance of a single Resource", cites("LWM2M12-6.3.1-2"), func(s *Session, d *Device) {
		d.Since(lwm2m.V11)
		r := d.Do(lwm2m.Read, lwm2m.Bindings.Child(0))
		s.Require(r.refused(), "an error", "%v", r)
	})
})

var _ = Describe("5.4.2 Discover", func() {
	for i, p := range []lwm2m.Path{deviceObject, lwm2m.Device} {
		level, id := []string{"object", "instance"}[i], []string{"LWM2M10-5.4.2-1", "LWM2M10-5.4.2-2"}[i]
		DeviceSpec("discover/"+level, "lists the Resources of an "+level, cites(id).Covers(oma(260)...), func(s *Session, d *Device) {
			listing := d.Discover(p)
			s.Require(listing.Has(lwm2m.Bindings) && listing.Has(lwm2m.ErrorCode), "links to /3/0/11 and /3/0/16", "%s", shown(listing))
		})
	}

	DeviceSpec("discover/instance-links", "has a link for an Object and for its Instance", cites("LWM2M12-6.3.2-1"), func(s *Session, d *Device) {
		d.Since(lwm2m.V12)
		listing := d.Discover(deviceObject)
		_, object := listing.Find(deviceObject)
		_, instance := listing.Find(lwm2m.Device)
		s.Require(object && instance, "links to /3 and /3/0", "%s", shown(listing))
	})

	DeviceSpec("discover/depth", "keeps to a depth, or ignores it", cites("LWM2M12-6.3.2-2"), func(s *Session, d *Device) {
		d.Since(lwm2m.V12)
		usual, shallow := d.Discover(deviceObject), d.Discover(deviceObject, coap.URIQuery.Text("depth=1"))
		s.Require(len(shallow.Links) == 2 || len(shallow.Links) == len(usual.Links), "/3 and /3/0, or the usual links", "%s", shown(shallow))
	})

	DeviceSpec("discover/dimension", "gives the size of a Multiple Resource", cites("LWM2M10-5.1.2-9").Covers(oma(260)...), func(_ *Session, d *Device) {
		p, instances := d.array()
		d.shows(p, "dim="+strconv.Itoa(len(instances)))
	})

	for _, c := range []struct {
		slug, title, id string
		set, asked      lwm2m.Path
	}{
		{"resource-attributes", "gives the attributes of a Resource", "LWM2M10-5.4.2-3", lwm2m.Bindings, lwm2m.Bindings},
		{"inherited-attributes", "gives the attributes that a Resource inherits", "LWM2M10-5.4.2-4", lwm2m.Device, lwm2m.Bindings},
		{"instance-attributes", "gives the attributes of an Instance", "LWM2M10-5.4.2-5", lwm2m.Device, lwm2m.Device},
		{"object-attributes", "gives the attributes of an Object", "LWM2M10-5.4.2-6", deviceObject, deviceObject},
	} {
		DeviceSpec("discover/"+c.slug, c.title, cites(c.id).Covers(oma(260)...), func(_ *Session, d *Device) {
			d.Attach(c.set, "pmax=77")
			d.shows(c.asked, "pmax=77")
		})
	}

	DeviceSpec("discover/thresholds", "gives the thresholds of a Resource", cites("LWM2M10-5.4.2-3").Covers(oma(260)...), func(s *Session, d *Device) {
		p := s.fixturePath(integer)
		d.Attach(p, "gt=90&lt=20&st=5")
		d.shows(p, "gt=90 lt=20 st=5")
	})
})

var _ = Describe("5.4.3 Write", func() {
	DeviceSpec("write/resource", "changes a Resource", cites("LWM2M10-5.4.3-1").Covers(oma(205, 215)...), func(s *Session, d *Device) {
		v := d.Borrow(s.fixturePath(integer))
		for _, n := range []int64{42, 43} {
			s.want(v.Write(lwm2m.Int(n)), coap.Changed)
			d.Holds(v.Path, n)
		}
	})

	DeviceSpec("write/unknown-format", "refuses a format that it does not know", cites("LWM2M10-5.4.3-2").Also("LWM2M10-8.5-18"), func(s *Session, d *Device) {
		r := d.Raw(lwm2m.Write, d.Integer().Path, unknownFormat, []byte("42"))
		s.Check("LWM2M10-8.5-18", r.is(coap.UnsupportedContentFormat, coap.NotAcceptable), "4.15 or 4.06", "%v", r)
		s.Require(r.refused(), "an error", "%v", r)
	})

	DeviceSpec("write/wrong-type", "refuses a value of another type", cites("LWM2M10-8.5-16"), func(s *Session, d *Device) {
		r := d.Integer().Write(lwm2m.Str("forty"))
		s.want(r, coap.BadRequest)
	})

	DeviceSpec("write/wrong-type-kept", "keeps its value when it is written one of another type", cites("LWM2M12-6.3.3-3"), func(s *Session, d *Device) {
		d.Since(lwm2m.V12)
		v := d.Integer()
		r := v.Write(lwm2m.Str("forty"))
		s.Require(r.refused(), "an error", "%v", r)
		d.Holds(v.Path, 10)
	})

	DeviceSpec("write/replace", "replaces an Instance", cites("LWM2M10-5.4.3-3").Covers(oma(215, 220)...), func(s *Session, d *Device) {
		p := d.Created()
		s.want(d.Put(lwm2m.Write, p.Up(lwm2m.InstanceLevel), d.Structured(), record(p, lwm2m.Int(42))), coap.Changed)
		d.Holds(p, 42)
	})

	DeviceSpec("write/partial", "changes one Resource of an Instance, and keeps the others", cites("LWM2M10-5.4.3-4").Covers(oma(215, 220)...), func(s *Session, d *Device) {
		p := d.Integer().Path
		instance := p.Up(lwm2m.InstanceLevel)
		before, _ := d.Get(instance)
		s.want(d.Put(lwm2m.PartialUpdate, instance, d.Structured(), record(p, lwm2m.Int(42))), coap.Changed)
		d.Holds(p, 42)
		after, _ := d.Get(instance) // values may change by themselves, so only their presence is compared
		lost := slices.DeleteFunc(before.Paths(lwm2m.ResourceLevel), after.Has)
		s.Require(len(lost) == 0, "the other Resources still there", "%v gone", lost)
	})

	DeviceSpec("write/unknown-resource", "ignores a Resource that it does not know", cites("LWM2M12-6.3.3-1"), func(s *Session, d *Device) {
		d.Since(lwm2m.V12)
		p := d.Integer().Path
		instance := p.Up(lwm2m.InstanceLevel)
		s.want(d.Put(lwm2m.PartialUpdate, instance, d.Structured(), record(p, lwm2m.Int(42)), record(instance.Child(noResource), lwm2m.Int(1))), coap.Changed)
		d.Holds(p, 42)
	})
})

var _ = Describe("5.4.4 Write-Attributes", func() {
	DeviceSpec("attributes/supported", "takes pmin and pmax", cites("LWM2M10-5.1.2-1").Covers(oma(301)...), func(s *Session, d *Device) {
		s.want(d.WriteAttributes(lwm2m.Bindings, "pmin=5&pmax=77"), coap.Changed)
	})

	DeviceSpec("attributes/several", "sets several attributes at once", cites("LWM2M10-5.4.4-1"), func(_ *Session, d *Device) {
		d.Attach(lwm2m.Bindings, "pmin=5&pmax=77")
		d.shows(lwm2m.Bindings, "pmin=5 pmax=77")
	})

	DeviceSpec("attributes/unset", "unsets an attribute that has no value", cites("LWM2M10-5.4.4-2"), func(s *Session, d *Device) {
		d.Attach(lwm2m.Bindings, "pmax=77")
		if !strings.Contains(string(d.Do(lwm2m.Discover, lwm2m.Bindings).Payload), "77") {
			s.Inconclusive("a Discover does not show the attribute while it is set")
		}
		s.want(d.WriteAttributes(lwm2m.Bindings, "pmax"), coap.Changed)
		d.shows(lwm2m.Bindings, "-pmax=77")
	})

	DeviceSpec("attributes/malformed", "refuses a period that is no number", cites("LWM2M10-8.5-17"), func(s *Session, d *Device) {
		d.Attach(lwm2m.Bindings, "pmin=5")
		s.want(d.WriteAttributes(lwm2m.Bindings, "pmin=soon"), coap.BadRequest)
	})

	for i, query := range []string{"gt=20&lt=90", "gt=50&lt=30&st=15"} {
		DeviceSpec("attributes/"+[]string{"lt-above-gt", "step-too-wide"}[i], "refuses "+query, cites("LWM2M12-7.3.2-1"), func(s *Session, d *Device) {
			d.Since(lwm2m.V12)
			p := s.fixturePath(integer)
			d.Attach(p, "gt=90&lt=20")
			r := d.WriteAttributes(p, query)
			s.Require(r.refused(), "an error", "%v", r)
		})
	}
})

var _ = Describe("5.4.5 Execute", func() {
	DeviceSpec("execute/instance", "refuses to execute an Instance", cites("LWM2M10-5.4.5-2"), func(s *Session, d *Device) {
		s.Need(mayWrite)
		r := d.Do(lwm2m.Execute, lwm2m.Device)
		s.Require(r.refused(), "an error", "%v", r)
	})
})

var _ = Describe("5.4.6 Create", func() {
	DeviceSpec("create", "creates an Instance", cites("LWM2M10-5.4.6-1").Covers(oma(270)...), func(s *Session, d *Device) {
		p := d.Vacancy()
		s.want(d.Create(record(p, lwm2m.Int(42))), coap.Created)
		v, _ := d.Read(p).Get(p)
		s.Require(v == lwm2m.Int(42), "the value 42", "%v", v)
	})

	DeviceSpec("create/no-id", "chooses the ID of an Instance, and returns it", cites("LWM2M10-5.4.6-2").Also("LWM2M10-5.4.6-1").Covers(oma(270)...), func(s *Session, d *Device) {
		p := d.Vacancy()
		object, before := p.Up(lwm2m.ObjectLevel), *d.listed()
		p.IDs[1] = lwm2m.MaxID
		formats := []lwm2m.MediaType{lwm2m.TLV, lwm2m.LwM2MCBOR}
		i := slices.IndexFunc(formats, func(t lwm2m.MediaType) bool { return d.offers(lwm2m.Bindings, t) })
		if i < 0 {
			s.NA("the client has no format in which a Create can leave out the ID")
		}
		s.Judging("LWM2M10-5.4.6-1")
		r := s.want(d.Put(lwm2m.Create, object, formats[i], record(p, lwm2m.Int(42))), coap.Created)
		made, err := lwm2m.ParsePath(strings.TrimPrefix(r.Options.Location(), d.listed().Root))
		named := err == nil && made.Level == lwm2m.InstanceLevel && object.Contains(made) && !before.Has(made)
		s.Defer(func() {
			if !named { // its Update names what it did not
				s.Sleep(s.Quiet())
				made = append(slices.DeleteFunc(d.listed().Instances(object), before.Has), object.Child(noInstance))[0]
			}
			d.Do(lwm2m.Delete, made)
		})
		s.Judging("LWM2M10-5.4.6-2")
		s.Require(named, "the path of a new Instance as the location", "%q", r.Options.Location())
		s.Judging("LWM2M10-5.4.6-1")
		d.Holds(made.Child(p.Resource()), 42)
	})

	DeviceSpec("create/failed", "creates nothing if a value is wrong", cites("LWM2M10-5.4.6-3"), func(s *Session, d *Device) {
		p := d.Vacancy()
		if r := d.Create(record(p, lwm2m.Str("forty"))); r.is(coap.Created) {
			s.NA("the client takes text for an integer, so no Create of ours fails")
		} else if r.err != nil {
			s.Inconclusive("%v", r)
		}
		d.lacks(p.Up(lwm2m.InstanceLevel))
	})

	DeviceSpec("create/unknown-resource", "ignores a Resource that it does not know", cites("LWM2M10-5.4.6-4"), func(s *Session, d *Device) {
		p := d.Created()
		instance := p.Up(lwm2m.InstanceLevel)
		s.given(d.Do(lwm2m.Delete, instance), "delete the Instance again")
		s.want(d.Create(record(p, lwm2m.Int(42)), record(instance.Child(noResource), lwm2m.Int(1))), coap.Created)
	})

	DeviceSpec("create/existing", "refuses to create an Instance that exists", cites("LWM2M10-7.3.2.4-3"), func(s *Session, d *Device) {
		p := d.Created()
		s.want(d.Create(record(p, lwm2m.Int(42))), coap.BadRequest)
		d.Holds(p, 10)
	})
})

var _ = Describe("5.4.7 Delete", func() {
	DeviceSpec("delete", "deletes an Instance", cites("LWM2M10-5.4.7-1").Covers(oma(290)...), func(s *Session, d *Device) {
		instance := d.Created().Up(lwm2m.InstanceLevel)
		s.want(d.Do(lwm2m.Delete, instance), coap.Deleted)
		d.lacks(instance)
	})

	DeviceSpec("delete/device", "keeps its Device Object", cites("LWM2M12-6.3.7-1").Covers(oma(685)...), func(s *Session, d *Device) {
		d.Since(lwm2m.V11)
		s.Need(mayChange)
		d.Get(lwm2m.Device)
		d.Do(lwm2m.Delete, lwm2m.Device)
		s.readable(d.Read(lwm2m.Device))
	})
})

var _ = Describe("Core 6.3.8 Composite operations", func() {
	for _, c := range []struct {
		slug, title, id string
		also            []lwm2m.Path
	}{
		{"read", "returns Resources of several Objects", "LWM2M12-6.3.8-1", nil},
		{"read-missing", "leaves out what it does not have", "LWM2M12-6.3.8-2", []lwm2m.Path{lwm2m.Device.Child(noResource)}},
		{"read-unreadable", "leaves out what cannot be read", "LWM2M12-6.3.8-3", []lwm2m.Path{lwm2m.Reboot}},
	} {
		DeviceSpec("composite/"+c.slug, c.title, cites(c.id), func(s *Session, d *Device) {
			paths := []lwm2m.Path{d.Account().Child(lwm2m.Lifetime), lwm2m.Bindings}
			r := s.optional(d.Ask(d.composite(lwm2m.ReadComposite, paths...)), lwm2m.ReadComposite)
			if c.also != nil {
				r = d.Ask(d.composite(lwm2m.ReadComposite, slices.Concat(paths, c.also)...))
			}
			rs := d.values(r, root)
			s.Require(len(rs.Paths(lwm2m.ResourceLevel)) == 2 && rs.Has(paths[0]) && rs.Has(paths[1]), "the values of "+paths[0].String()+" and /3/0/16", "%v", rs)
		})
	}

	DeviceSpec("composite/write", "changes what a Write-Composite carries", cites("LWM2M12-6.3.9-1"), func(s *Session, d *Device) {
		t, p := d.senML(), d.Integer().Path
		s.optional(d.Put(lwm2m.WriteComposite, root, t, record(p, lwm2m.Int(42))), lwm2m.WriteComposite)
		d.Holds(p, 42)
	})

	DeviceSpec("composite/write-atomic", "changes nothing if one Resource cannot be written", cites("LWM2M12-6.3.9-2"), func(s *Session, d *Device) {
		t, p := d.senML(), d.Integer().Path
		s.optional(d.Put(lwm2m.WriteComposite, root, t, record(p, lwm2m.Int(10))), lwm2m.WriteComposite)
		r := d.Put(lwm2m.WriteComposite, root, t, record(p, lwm2m.Int(42)), record(lwm2m.Bindings, d.Value(lwm2m.Bindings)))
		s.Require(r.refused(), "an error", "%v", r)
		d.Holds(p, 10)
	})
})
