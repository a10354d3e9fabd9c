package lwm2m

import (
	"slices"

	"github.com/mqdrill/mqdrill/codec/lwm2m"
)

// The reference client's objects beyond the core: OMA's container for
// application data, and one from the private range for specs to work in.
const (
	dataObject    = 19
	scratchObject = 32769
)

const readWrite = lwm2m.Readable | lwm2m.Writable

var model = lwm2m.Core.With(dataObject, lwm2m.Object{Name: "BinaryAppDataContainer", Multiple: true, Resources: map[uint16]lwm2m.Resource{
	0: {Name: "Data", Type: lwm2m.Opaque, Traits: readWrite | lwm2m.Multiple | lwm2m.Mandatory},
	3: {Name: "Data Description", Type: lwm2m.String, Traits: readWrite},
}}).With(scratchObject, lwm2m.Object{Name: "Scratch", Multiple: true, Resources: map[uint16]lwm2m.Resource{
	1: {Name: "Number", Type: lwm2m.Integer, Traits: readWrite | lwm2m.Mandatory},
	2: {Name: "Text", Type: lwm2m.String, Traits: readWrite},
}})

const (
	maxRecords      = 4096 // what a server can make a client hold
	defaultLifetime = 300
	shortServerID   = 1
	apnLink         = 10 // a Resource of the Server Object
)

// store is a client's objects. Its records are in order, and one without a value
// stands for a Resource that can only be written or executed.
type store struct {
	objects []uint16
	records lwm2m.Records
}

func (s *store) put(p lwm2m.Path, v lwm2m.Value) {
	i, found := s.find(p)
	if !found {
		s.records = slices.Insert(s.records, i, lwm2m.Record{Path: p})
	}
	s.records[i].Value = v
}

func (s *store) find(p lwm2m.Path) (int, bool) {
	return slices.BinarySearchFunc(s.records, p, func(r lwm2m.Record, p lwm2m.Path) int { return r.Path.Compare(p) })
}

func (s *store) putAll(rs lwm2m.Records) {
	for _, r := range rs {
		s.put(r.Path, r.Value)
	}
}

func (s *store) get(p lwm2m.Path) (v lwm2m.Value) {
	if i, found := s.find(p); found {
		v = s.records[i].Value
	}
	return v
}

func (s *store) remove(p lwm2m.Path) {
	s.records = slices.DeleteFunc(s.records, func(r lwm2m.Record) bool { return p.Contains(r.Path) })
}

func (s *store) has(p lwm2m.Path) bool {
	if p.Level == lwm2m.ObjectLevel {
		return slices.Contains(s.objects, p.Object())
	}
	i, _ := s.find(p)
	return i < len(s.records) && p.Contains(s.records[i].Path)
}

// resolves reports whether a link is null, or leads to an Object or an Instance that is there.
func (s *store) resolves(link lwm2m.Value) bool {
	object, instance := uint16(link.Int>>16), uint16(link.Int)
	if instance == lwm2m.MaxID {
		return object == lwm2m.MaxID || s.has(lwm2m.At(object))
	}
	return s.has(lwm2m.At(object, instance))
}

func (s *store) instances(object uint16) []lwm2m.Path {
	return s.records.Under(lwm2m.At(object)).Paths(lwm2m.InstanceLevel)
}

// fill sets the Resources of an Instance from the first ID on.
func (s *store) fill(at lwm2m.Path, first uint16, values ...lwm2m.Value) {
	for i, v := range values {
		s.put(at.Child(first+uint16(i)), v)
	}
}

// equip gives a Server Object Instance the Resources that no Bootstrap-Server writes.
func (s *store) equip(server lwm2m.Path) {
	for _, id := range []uint16{lwm2m.Disable, lwm2m.UpdateTrigger, lwm2m.BootstrapTrigger} {
		s.put(server.Child(id), lwm2m.Value{})
	}
}

// isBootstrap reports whether a Security Object Instance is the Bootstrap-Server's account.
func (s *store) isBootstrap(p lwm2m.Path) bool {
	return p.Object() == lwm2m.SecurityObject && s.get(p.Child(lwm2m.IsBootstrap)).Int != 0
}

// account returns the first Server Object Instance that has its credentials.
func (s *store) account() (security, server lwm2m.Path, ok bool) {
	for _, server := range s.instances(lwm2m.ServerObject) {
		for _, security := range s.instances(lwm2m.SecurityObject) {
			if !s.isBootstrap(security) && s.get(server.Child(lwm2m.Lifetime)).Int > 0 &&
				s.get(security.Child(lwm2m.SecurityShortID)) == s.get(server.Child(lwm2m.ShortServerID)) {
				return security, server, true
			}
		}
	}
	return security, server, false
}

func (s *store) forgetServers() {
	s.remove(lwm2m.At(lwm2m.ServerObject))
	for _, p := range s.instances(lwm2m.SecurityObject) {
		if !s.isBootstrap(p) {
			s.remove(p)
		}
	}
}

// smallStore has the mandatory objects. An empty URI is the server that the client was started with.
func smallStore() *store {
	s := &store{objects: []uint16{lwm2m.SecurityObject, lwm2m.ServerObject, lwm2m.DeviceObject}}
	server := lwm2m.At(lwm2m.ServerObject, 0)
	s.fill(lwm2m.At(lwm2m.SecurityObject, 0), 0, lwm2m.Str(""), lwm2m.Bool(true))
	credentials, settings := lwm2m.Account(lwm2m.At(lwm2m.SecurityObject, 1), server, shortServerID, defaultLifetime, "", "", nil)
	s.putAll(slices.Concat(credentials, settings))
	s.equip(server)
	s.put(server.Child(lwm2m.MuteSend), lwm2m.Bool(false))
	s.put(lwm2m.Manufacturer, lwm2m.Str("mqdrill"))
	s.put(lwm2m.Reboot, lwm2m.Value{})
	s.put(lwm2m.BatteryLevel, lwm2m.Int(100))
	s.put(lwm2m.ErrorCode.Child(0), lwm2m.Int(0))
	s.put(lwm2m.Bindings, lwm2m.Str("U"))
	return s
}

// fullStore has an Instance of every core object.
func fullStore() *store {
	s, n, none := smallStore(), lwm2m.Int, lwm2m.Value{}
	s.objects = []uint16{0, 1, 2, 3, 4, 5, 6, 7, scratchObject}
	s.fill(lwm2m.At(lwm2m.ServerObject, 0), lwm2m.DefaultPMin, n(0), n(0), none, n(86400))
	s.put(lwm2m.At(lwm2m.ServerObject, 0, apnLink), lwm2m.ObjectLink(lwm2m.MaxID, lwm2m.MaxID))
	s.fill(lwm2m.At(lwm2m.AccessControlObject, 0), 0, n(lwm2m.DeviceObject), n(0))
	s.fill(lwm2m.At(lwm2m.AccessControlObject, 0), 3, n(shortServerID))
	s.fill(lwm2m.Device, 1, lwm2m.Str("reference"), lwm2m.Str("0001"), lwm2m.Str("1.0"), none, none)
	s.fill(lwm2m.Device.Child(7), 0, n(3800), n(5000))
	s.fill(lwm2m.Device, 13, lwm2m.Value{Type: lwm2m.Time, Int: 1_700_000_000}, lwm2m.Str("+00:00"))
	s.fill(lwm2m.Device.Child(22), 0, lwm2m.ObjectLink(scratchObject, 0))
	network := lwm2m.At(lwm2m.ConnectivityObject, 0)
	s.put(network.Child(0), n(7))
	s.fill(network.Child(1), 0, n(7))
	s.put(network.Child(2), n(-90))
	s.fill(network.Child(4), 0, lwm2m.Str("192.0.2.1"))
	s.fill(lwm2m.Firmware, 0, none, lwm2m.Str(""), none, n(lwm2m.Idle))
	s.put(lwm2m.UpdateResult, n(lwm2m.Initial))
	s.put(lwm2m.Protocols.Child(0), n(0))
	s.put(lwm2m.DeliveryMethod, n(2))
	s.fill(lwm2m.At(lwm2m.LocationObject, 0), 0, lwm2m.Real(51.4779), lwm2m.Real(-0.0015), lwm2m.Real(45), lwm2m.Real(10),
		lwm2m.Bytes([]byte{0, 0xfb, 0xff, 0}), lwm2m.Value{Type: lwm2m.Time, Int: 1_700_000_000})
	s.put(lwm2m.RxData, n(0))
	s.fill(lwm2m.Statistics, 6, none, none)
	s.fill(lwm2m.At(scratchObject, 0), 1, n(0), lwm2m.Str("scratch"))
	return s
}
