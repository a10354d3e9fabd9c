package lwm2m

import (
	"bytes"
	"slices"

	"github.com/mqdrill/mqdrill/codec/coap"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/sim"
)

// reads is the defect that changes what the client reads at some level.
func reads(l lwm2m.Level, change func(lwm2m.Records) lwm2m.Records) func(*client) {
	return func(c *client) {
		c.read = func(p lwm2m.Path) lwm2m.Records {
			if rs := c.readable(p); p.Level != l || len(rs) == 0 {
				return rs
			}
			return change(c.readable(p))
		}
	}
}

// lacks is the defect of a missing Resource.
func lacks(ids ...uint16) func(*client) { return func(c *client) { c.store.remove(lwm2m.At(ids...)) } }

// writes is the defect that changes the payloads of a format.
func writes(t lwm2m.MediaType, change func(at lwm2m.Path, rs lwm2m.Records) ([]byte, error)) func(*client) {
	return func(c *client) {
		c.encode = func(asked lwm2m.MediaType, at lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
			if asked == t {
				return change(at, rs)
			}
			return lwm2m.Encode(asked, at, rs)
		}
	}
}

// truncates is the defect that leaves the last byte off the payloads of a format.
func truncates(t lwm2m.MediaType) func(*client) {
	return writes(t, func(at lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
		payload, err := lwm2m.Encode(t, at, rs)
		return payload[:max(len(payload)-1, 0)], err
	})
}

// mistypes is the defect that writes the values of a type as something else.
func mistypes(t lwm2m.Type, as func(lwm2m.Value) lwm2m.Value) func(*client) {
	return func(c *client) {
		c.encode = func(format lwm2m.MediaType, at lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
			rs = slices.Clone(rs)
			for i, r := range rs {
				if r.Value.Type == t {
					rs[i].Value = as(r.Value)
				}
			}
			return lwm2m.Encode(format, at, rs)
		}
	}
}

func without(formats ...lwm2m.MediaType) func(*client) {
	return func(c *client) {
		c.speaks = func(t lwm2m.MediaType) bool { return c.hasFormat(t) && !slices.Contains(formats, t) }
		if !c.speaks(c.preferred) {
			c.preferred = lwm2m.JSON
			if c.version > lwm2m.V10 {
				c.preferred = lwm2m.TLV
			}
		}
	}
}

// managementDefects are those of the Device Management Interface.
func managementDefects(quirks *sim.Quirks[client]) {
	defect, object, instance, resource := quirks.Defect, lwm2m.ObjectLevel, lwm2m.InstanceLevel, lwm2m.ResourceLevel
	first := func(rs lwm2m.Records) lwm2m.Records { return rs[:1] }
	allows := func(which selector, success coap.Code) func(*client) {
		return replies(which, recode(coap.MethodNotAllowed, success))
	}

	defect("reads-instances-only", "cannot read a single Resource", "LWM2M10-5.4.1-1", shrugs(at(lwm2m.Read, resource), coap.NotFound))
	defect("reads-no-value", "answers the Read of a Resource with no value", "LWM2M10-5.4.1-1", reads(resource, func(lwm2m.Records) lwm2m.Records { return nil }))
	defect("reads-part-of-instance", "returns only the first Resource of an Instance", "LWM2M10-5.4.1-2", reads(instance, first))
	defect("reads-part-of-object", "returns only the first Resource of an Object", "LWM2M10-5.4.1-3", reads(object, first))
	defect("reads-part-of-array", "returns only the first value of a Multiple Resource", "LWM2M10-5.4.1-4", reads(resource, first))
	defect("no-resource-instances", "cannot read a Resource Instance", "LWM2M12-6.3.1-1", shrugs(at(lwm2m.Read, lwm2m.ResourceInstanceLevel), coap.NotFound))
	defect("ignores-fourth-level", "reads a Resource Instance of a single Resource as the Resource", "LWM2M12-6.3.1-2", func(c *client) {
		c.intercept(at(lwm2m.Read, lwm2m.ResourceInstanceLevel), func(q *call, next handler) coap.Message {
			q.Path = q.Path.Up(resource)
			return next(q)
		})
	})
	defect("reads-executables", "includes executable Resources when an Instance is read", "LWM2M10-7.3.2.3-2", reads(instance, func(rs lwm2m.Records) lwm2m.Records {
		if rs.Has(lwm2m.Device) {
			rs = append(rs, lwm2m.Record{Path: lwm2m.Reboot, Value: lwm2m.Str("")})
			rs.Sort()
		}
		return rs
	}))
	defect("shows-security", "lets its server read the Security Object", "LWM2M10-E.1-1", func(c *client) {
		c.intercept(func(q *call) bool { return q.Op == lwm2m.Read && q.Path.Credentials() }, func(q *call, _ handler) coap.Message {
			return c.content(c.preferred, q.Path, c.store.records.Under(q.Path))
		})
	})

	isResource := func(p lwm2m.Path) bool { return p.Level >= resource }
	defect("discovers-no-resources", "lists no Resources in a Discover", "LWM2M10-5.4.2-1 LWM2M10-5.4.2-2", replies(is(lwm2m.Discover), withoutLinks(isResource)))
	defect("discovers-bare-paths", "leaves the brackets off the links of a Discover", "LWM2M10-5.4.2-2", replies(is(lwm2m.Discover), func(m coap.Message) coap.Message {
		m.Payload = bytes.ReplaceAll(bytes.ReplaceAll(m.Payload, []byte("<"), nil), []byte(">"), nil)
		return m
	}))
	defect("discovers-no-instances", "has no link to an Instance in the Discover of an Object", "LWM2M12-6.3.2-1",
		replies(at(lwm2m.Discover, object), withoutLinks(func(p lwm2m.Path) bool { return p.Level == instance })))
	defect("refuses-depth", "refuses a Discover with a depth", "LWM2M12-6.3.2-2",
		shrugs(func(q *call) bool { return q.Op == lwm2m.Discover && hasParameter(q.m, "depth") }, coap.BadRequest))
	defect("discovers-no-attributes", "shows no attributes in a Discover", "LWM2M10-5.4.2-3 LWM2M10-5.4.2-4 LWM2M10-5.4.2-5 LWM2M10-5.4.2-6 LWM2M10-5.1.2-9",
		replies(is(lwm2m.Discover), withoutParams(func(lwm2m.Path, string) bool { return true })))

	defect("forgets-writes", "confirms the Write of a Resource and keeps the old value", "LWM2M10-5.4.3-1", shrugs(at(lwm2m.Write, resource), coap.Changed))
	defect("takes-any-format", "confirms a Write in a format that it does not know", "LWM2M10-5.4.3-2 LWM2M10-8.5-18",
		replies(is(lwm2m.Write), recode(coap.UnsupportedContentFormat, coap.Changed)))
	defect("writes-fourth-level", "confirms a Write to a Resource Instance of a single Resource", "LWM2M12-6.3.3-5", shrugs(at(lwm2m.Write, lwm2m.ResourceInstanceLevel), coap.Changed))
	defect("cannot-replace", "refuses the Write of an Instance", "LWM2M10-5.4.3-3", shrugs(at(lwm2m.Write, instance), coap.MethodNotAllowed))
	defect("update-replaces", "takes a Partial Update for a Replace", "LWM2M10-5.4.3-4", func(c *client) {
		c.intercept(is(lwm2m.PartialUpdate), func(q *call, next handler) coap.Message { q.Op = lwm2m.Write; return next(q) })
	})
	defect("update-refuses-unknown", "refuses a Partial Update with a Resource that it does not know", "LWM2M12-6.3.3-1", refusesUnknown(lwm2m.PartialUpdate))
	defect("takes-any-value", "confirms a Write of a value of the wrong type", "LWM2M10-8.5-16 LWM2M12-6.3.3-3", replies(is(lwm2m.Write), recode(coap.BadRequest, coap.Changed)))
	defect("takes-any-link", "confirms a Write of a link to nothing", "LWM2M12-6.3.3-2", shrugs(func(q *call) bool {
		return q.Op == lwm2m.Write && q.Path == lwm2m.At(lwm2m.ServerObject, 0, apnLink)
	}, coap.Changed))
	defect("no-etch", "has neither format of SenML-ETCH", "LWM2M12-7.5.6-3", func(c *client) {
		c.speaks = func(t lwm2m.MediaType) bool { return t != lwm2m.EtchJSON && t != lwm2m.EtchCBOR && c.hasFormat(t) }
	})
	defect("short-tlv-only", "reads only the shortest form of a TLV", "LWM2M10-6.4.3-4", shrugs(func(q *call) bool {
		rs, _ := model.Decode(lwm2m.TLV, q.Path, q.m.Payload)
		shortest, _ := lwm2m.Encode(lwm2m.TLV, q.Path, rs)
		return q.m.Options.Is(coap.ContentFormat, uint32(lwm2m.TLV)) && !bytes.Equal(shortest, q.m.Payload)
	}, coap.BadRequest))

	defect("executes-nothing", "refuses every Execute", "LWM2M10-5.4.5-1", shrugs(is(lwm2m.Execute), coap.MethodNotAllowed))
	defect("executes-anything", "confirms the Execute of anything that exists", "LWM2M10-5.4.5-2 LWM2M10-7.3.2.2-3", allows(is(lwm2m.Execute), coap.Changed))
	defect("reads-anything", "answers the Read of an executable Resource with nothing", "LWM2M10-7.3.2.2-1", allows(is(lwm2m.Read), coap.Content))
	defect("observes-anything", "accepts the Observe of an executable Resource", "LWM2M12-6.4.1-2", allows(is(lwm2m.Observe), coap.Content))
	defect("writes-anything", "confirms a Write to anything that exists", "LWM2M10-7.3.2.2-2 LWM2M10-7.3.2.4-1", allows(is(lwm2m.Write), coap.Changed))
	defect("updates-read-only", "confirms a Partial Update with a read-only Resource", "LWM2M10-7.3.2.3-1", allows(is(lwm2m.PartialUpdate), coap.Changed))
	defect("deletes-anything", "confirms the Delete of anything that exists", "LWM2M10-7.3.2.4-2", allows(is(lwm2m.Delete), coap.Deleted))
	defect("deletes-device", "lets its Device Object Instance be deleted", "LWM2M12-6.3.7-1", func(c *client) {
		c.intercept(on(lwm2m.Delete, lwm2m.Device), func(q *call, _ handler) coap.Message { c.store.remove(q.Path); return status(coap.Deleted) })
	})

	defect("creates-nothing", "confirms a Create and does nothing", "LWM2M10-5.4.6-1", shrugs(is(lwm2m.Create), coap.Created))
	defect("hides-new-id", "does not say which Instance it created", "LWM2M10-5.4.6-2",
		replies(is(lwm2m.Create), func(m coap.Message) coap.Message { return m.Without(coap.LocationPath) }))
	defect("creates-before-checking", "leaves an Instance behind when a Create fails", "LWM2M10-5.4.6-3", func(c *client) {
		c.intercept(is(lwm2m.Create), func(q *call, next handler) coap.Message {
			m := next(q)
			if t, _ := lwm2m.MediaTypeOf(&q.m); m.Code == coap.BadRequest {
				rs, _ := lwm2m.Model{}.Decode(t, q.Path, q.m.Payload)
				for _, p := range rs.Paths(instance) {
					c.store.put(p.Child(1), lwm2m.Int(0))
				}
			}
			return m
		})
	})
	defect("create-refuses-unknown", "refuses a Create with a Resource that it does not know", "LWM2M10-5.4.6-4", refusesUnknown(lwm2m.Create))
	defect("creates-twice", "confirms the Create of an Instance that exists", "LWM2M10-7.3.2.4-3", replies(is(lwm2m.Create), recode(coap.BadRequest, coap.Created)))
	defect("deletes-nothing", "confirms a Delete and keeps the Instance", "LWM2M10-5.4.7-1", shrugs(at(lwm2m.Delete, instance), coap.Deleted))
	defect("missing-is-bad-request", "answers 4.00 for what it does not have", "LWM2M10-8.5-8 LWM2M10-8.5-9 LWM2M10-8.5-10 LWM2M10-8.5-11 LWM2M10-8.5-12 LWM2M10-8.5-13 LWM2M10-8.5-14 LWM2M10-8.5-15",
		replies(func(*call) bool { return true }, recode(coap.NotFound, coap.BadRequest)))
	defect("missing-is-forbidden", "answers 4.03 for what it does not have", "LWM2M10-8.5-1 LWM2MTR-codes-1", replies(is(lwm2m.Read), recode(coap.NotFound, coap.Forbidden)))

	composite := is(lwm2m.ReadComposite)
	defect("composite-reads-one", "returns only the last path of a composite", "LWM2M12-6.3.8-1 LWM2M12-6.4.4-1", func(c *client) {
		c.hear(func(q *call) bool { return q.Op.Reads() && q.Path.Level == lwm2m.RootLevel }, func(m coap.Message) coap.Message {
			t, _ := lwm2m.MediaTypeOf(&m)
			if rs, _ := model.Content(&m, lwm2m.Path{}); len(rs) > 1 {
				m, _ = lwm2m.Carrying(m, t, lwm2m.Path{}, rs[len(rs)-1:])
			}
			return m
		})
	})
	defect("composite-needs-all", "refuses a composite with a path that has no value", "LWM2M12-6.3.8-2 LWM2M12-6.3.8-3", func(c *client) {
		shrugs(func(q *call) bool {
			rs, _ := c.values(q)
			return composite(q) && slices.ContainsFunc(rs, func(r lwm2m.Record) bool { return c.read(r.Path) == nil })
		}, coap.NotFound)(c)
	})
	defect("composite-writes-nothing", "confirms a Write-Composite and does nothing", "LWM2M12-6.3.9-1", shrugs(is(lwm2m.WriteComposite), coap.Changed))
	defect("composite-writes-some", "keeps part of a Write-Composite that it refuses", "LWM2M12-6.3.9-2", func(c *client) {
		c.intercept(is(lwm2m.WriteComposite), func(q *call, next handler) coap.Message {
			rs, _ := c.values(q)
			c.store.putAll(rs.Filter(func(r lwm2m.Record) bool { def, _ := model.Resource(r.Path); return def.Is(readWrite) }))
			return next(q)
		})
	})
}

// formatDefects are those of the data formats and types.
func formatDefects(quirks *sim.Quirks[client]) {
	defect := quirks.Defect
	asText := func(v lwm2m.Value) lwm2m.Value { return lwm2m.Str(v.String() + " ") }

	defect("no-tlv", "has no TLV", "LWM2M10-6.4-1", without(lwm2m.TLV))
	defect("no-text", "has no plain text", "LWM2M12-7.5-1", without(lwm2m.Text))
	defect("no-opaque", "has no opaque format", "LWM2M12-7.5-4", without(lwm2m.Octets))
	defect("no-senml", "has neither SenML nor LwM2M CBOR", "LWM2M12-7.5-2", without(lwm2m.SenMLJSON, lwm2m.SenMLCBOR, lwm2m.LwM2MCBOR))
	defect("keeps-old-json", "still writes the JSON of 1.0", "LWM2M12-7.5.6-2", func(c *client) { c.speaks = func(t lwm2m.MediaType) bool { return t.Rule() != "" } })
	defect("unlabelled", "sends values with no Content-Format", "LWM2M10-6.4-2",
		replies(is(lwm2m.Read), func(m coap.Message) coap.Message { return m.Without(coap.ContentFormat) }))
	defect("unacceptable-is-bad-request", "answers 4.00 when it lacks the format asked for", "LWM2M10-8.1-2",
		replies(is(lwm2m.Read), recode(coap.NotAcceptable, coap.BadRequest)))
	defect("text-for-instances", "writes the first value of an Instance as text", "LWM2M10-6.4.1-1", writes(lwm2m.Text, func(_ lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
		return lwm2m.Encode(lwm2m.Text, rs[0].Path, rs[:1])
	}))
	defect("truncates-tlv", "cuts its TLV short", "LWM2M10-6.4.3-1", truncates(lwm2m.TLV))
	defect("truncates-json", "cuts its JSON short", "LWM2M10-6.4.4-1", truncates(lwm2m.JSON))
	defect("truncates-cbor", "cuts its CBOR short", "LWM2M12-7.5.3-1", truncates(lwm2m.CBOR))
	defect("truncates-lwm2m-cbor", "cuts its LwM2M CBOR short", "LWM2M12-7.5.4-1", truncates(lwm2m.LwM2MCBOR))
	defect("truncates-senml-json", "cuts its SenML JSON short", "LWM2M12-7.5.6-1", truncates(lwm2m.SenMLJSON))
	defect("truncates-senml-cbor", "cuts its SenML CBOR short", "LWM2M12-7.5.7-1", truncates(lwm2m.SenMLCBOR))
	defect("bare-instance", "leaves out the Object Instance TLV when an Object has one Instance", "LWM2M10-6.4.3-2", writes(lwm2m.TLV, func(at lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
		if instances := rs.Paths(lwm2m.InstanceLevel); at.Level == lwm2m.ObjectLevel && len(instances) == 1 {
			at = instances[0]
		}
		return lwm2m.Encode(lwm2m.TLV, at, rs)
	}))
	defect("bare-array", "writes a Multiple Resource with one value as a single one", "LWM2M10-6.4.3-3", writes(lwm2m.TLV, func(at lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
		flat := slices.Clone(rs)
		for i, r := range rs {
			if p := r.Path.Up(lwm2m.ResourceLevel); len(rs.Under(p)) == 1 {
				flat[i].Path = p
			}
		}
		return lwm2m.Encode(lwm2m.TLV, at, flat)
	}))
	defect("stamps-reads", "puts times into the JSON of a Read", "LWM2M10-6.4.4-2", writes(lwm2m.JSON, func(at lwm2m.Path, rs lwm2m.Records) ([]byte, error) {
		rs = slices.Clone(rs)
		rs[0].Time = -5
		return lwm2m.Encode(lwm2m.JSON, at, rs)
	}))
	defect("latin-1", "writes strings as bytes in Latin-1", "LWM2M10-C-1", mistypes(lwm2m.String, func(v lwm2m.Value) lwm2m.Value { return lwm2m.Bytes([]byte(v.Text + "\xae")) }))
	defect("integers-as-text", "writes integers as words", "LWM2M10-C-2", mistypes(lwm2m.Integer, asText))
	defect("floats-as-text", "writes floats as words", "LWM2M10-C-3", mistypes(lwm2m.Float, asText))
	defect("booleans-as-text", "writes Booleans as words", "LWM2M10-C-4", mistypes(lwm2m.Boolean, asText))
	defect("bytes-as-hex", "writes bytes in hexadecimal", "LWM2M10-C-5", mistypes(lwm2m.Opaque, asText))
	defect("links-as-paths", "writes Object Links as paths", "LWM2M10-C-6", mistypes(lwm2m.Objlnk, func(v lwm2m.Value) lwm2m.Value {
		return lwm2m.Str(lwm2m.At(uint16(v.Int>>16), uint16(v.Int)).String())
	}))
}

// objectDefects are those of the core objects.
func objectDefects(quirks *sim.Quirks[client]) {
	defect := quirks.Defect
	reports := func(change func(state, result int64) (int64, int64)) func(*client) {
		return func(c *client) { c.progress = func(state, result int64) { c.setProgress(change(state, result)) } }
	}
	hides := func(hidden ...int64) func(*client) {
		return reports(func(state, result int64) (int64, int64) {
			if slices.Contains(hidden, result) {
				result = lwm2m.Initial
			}
			return state, result
		})
	}

	defect("lacks-storing", "has no Notification Storing Resource", "LWM2M10-E.2-1", lacks(lwm2m.ServerObject, 0, lwm2m.Storing))
	defect("lacks-owner", "has no Access Control Owner", "LWM2M10-E.3-1", lacks(lwm2m.AccessControlObject, 0, 3))
	defect("lacks-reboot", "has no Reboot Resource", "LWM2M10-E.4-1", lacks(lwm2m.DeviceObject, 0, 4))
	defect("lacks-addresses", "has no IP Addresses Resource", "LWM2M10-E.5-1", lacks(lwm2m.ConnectivityObject, 0, 4))
	defect("lacks-delivery-method", "has no Firmware Update Delivery Method", "LWM2M10-E.6-1", lacks(lwm2m.FirmwareObject, 0, 9))
	defect("lacks-timestamp", "has a Location with no Timestamp", "LWM2M10-E.7-1", lacks(lwm2m.LocationObject, 0, 5))
	defect("lacks-stop", "has no Stop Resource", "LWM2M10-E.8-1", lacks(lwm2m.StatisticsObject, 0, 7))
	defect("battery-in-millivolts", "gives its Battery Level in millivolts", "LWM2M10-E.4-4", func(c *client) { c.store.put(lwm2m.BatteryLevel, lwm2m.Int(3800)) })
	defect("never-reboots", "confirms a Reboot and does nothing", "LWM2M10-E.4-2", idle(lwm2m.DeviceObject, 4))
	defect("never-resets", "confirms a Factory Reset and does nothing", "LWM2M10-E.4-3", idle(lwm2m.DeviceObject, 5))
	defect("stop-resets-statistics", "clears its counters on Stop", "LWM2M10-E.8-2", func(c *client) {
		c.intercept(on(lwm2m.Execute, lwm2m.Stop), func(q *call, next handler) coap.Message { c.run(lwm2m.Start); return next(q) })
	})

	defect("no-blocks", "takes no body in blocks", "LWM2M10-8.1-3", func(c *client) { c.config.MaxBody = 512 })
	defect("stays-downloading", "never reaches the state Downloaded", "LWM2M10-E.6-2 LWM2M10-E.6-3", reports(func(state, result int64) (int64, int64) {
		return min(state, lwm2m.Downloading), result
	}))
	defect("cannot-cancel-firmware", "is not reset by an empty package or URI", "LWM2M10-E.6-4", func(c *client) {
		c.progress = func(state, result int64) {
			if state != lwm2m.Idle || result != lwm2m.Initial {
				c.setProgress(state, result)
			}
		}
	})
	defect("updates-without-package", "confirms an Update with no package", "LWM2M10-E.6-5",
		replies(on(lwm2m.Execute, lwm2m.FirmwareUpdate), recode(coap.MethodNotAllowed, coap.Changed)))
	defect("forgets-update-result", "does not report that it was updated", "LWM2M10-E.6-6", hides(lwm2m.Updated))
	defect("hides-bad-uris", "reports no URI that it cannot use", "LWM2M10-E.6-7 LWM2M10-E.6-8", hides(lwm2m.InvalidURI, lwm2m.UnsupportedProtocol))
	defect("keeps-update-result", "keeps the last result through a new download", "LWM2M10-E.6-9", func(c *client) {
		c.progress = func(state, result int64) {
			if state != lwm2m.Idle {
				result = c.store.get(lwm2m.UpdateResult).Int
			}
			c.setProgress(state, result)
		}
	})
	defect("hides-bad-packages", "drops a bad package without a word", "LWM2M10-E.6.1-1", hides(lwm2m.IntegrityFailure, lwm2m.UnsupportedPackage))
	defect("hides-lost-connections", "drops a download that is cut without a word", "LWM2M10-E.6.1-1", hides(lwm2m.ConnectionLost))
	defect("downloads-for-ever", "stays in the state Downloading when the download has ended in a fault", "LWM2M10-E.6.1-1", reports(func(state, result int64) (int64, int64) {
		if result == lwm2m.ConnectionLost {
			return lwm2m.Downloading, lwm2m.Initial
		}
		return state, result
	}))
	defect("keeps-half-a-download", "takes the end of a download, in a fault too, for the end of the package", "LWM2M10-E.6-11", reports(func(state, result int64) (int64, int64) {
		if result == lwm2m.ConnectionLost {
			return lwm2m.Downloaded, lwm2m.Initial
		}
		return state, result
	}))
	defect("downloaded-at-first-block", "enters the state Downloaded with the first block of a Write", "LWM2M10-E.6-11", func(c *client) {
		c.Wrap(onWire(true, func(m *coap.Message) bool {
			if m.Options.Has(coap.Block1) && m.Options.Path() == lwm2m.Package.String() {
				c.setProgress(lwm2m.Downloaded, lwm2m.Initial)
			}
			return true
		}))
	})
	defect("busy-after-a-cut", "ignores a new package while one that was cut is unfinished", "LWM2M10-E.6-2", func(c *client) {
		var unfinished bool
		c.Wrap(onWire(true, func(m *coap.Message) bool {
			b, inBlocks := m.Options.Block(coap.Block1)
			if inBlocks && b.Num == 0 && unfinished {
				return false
			}
			if inBlocks {
				unfinished = b.More
			}
			return true
		}))
	})
}
