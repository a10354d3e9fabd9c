package lwm2m

import (
	"maps"
	"slices"
)

// Traits say what a Resource supports and how it is instantiated.
type Traits uint8

// The traits of a Resource.
const (
	Readable Traits = 1 << iota
	Writable
	Executable
	Multiple
	Mandatory
)

// Resource is the definition of a Resource.
type Resource struct {
	Name   string
	Type   Type
	Traits Traits
}

// Is reports whether the Resource has all these traits.
func (r Resource) Is(t Traits) bool { return r.Traits&t == t }

// Object is the definition of an Object.
type Object struct {
	Name      string
	Multiple  bool
	Resources map[uint16]Resource
}

// With returns the IDs of the Resources that have all these traits, in order.
func (o Object) With(t Traits) []uint16 {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(o.Resources)), func(id uint16) bool { return !o.Resources[id].Is(t) })
}

// Model is the definitions of some Objects, by ID.
type Model map[uint16]Object

// With returns a copy of the model that also has an Object.
func (m Model) With(id uint16, o Object) Model {
	m = maps.Clone(m)
	m[id] = o
	return m
}

// Resource returns the definition of the Resource that a path names or lies in.
func (m Model) Resource(p Path) (Resource, bool) {
	if p.Level < ResourceLevel {
		return Resource{}, false
	}
	r, ok := m[p.Object()].Resources[p.Resource()]
	return r, ok
}

// Resources of the Security Object.
const (
	ServerURI       = 0
	IsBootstrap     = 1
	SecurityMode    = 2
	Identity        = 3
	ServerKey       = 4
	SecretKey       = 5
	SecurityShortID = 10
)

// The values of the Security Mode that the reference peers know.
const (
	ModePSK   = 0
	ModeNoSec = 3
)

// Resources of the Server Object.
const (
	ShortServerID    = 0
	Lifetime         = 1
	DefaultPMin      = 2
	DefaultPMax      = 3
	Disable          = 4
	DisableTimeout   = 5
	Storing          = 6
	Binding          = 7
	UpdateTrigger    = 8
	BootstrapTrigger = 9
	MuteSend         = 23
)

// Resources of the Device, Firmware Update and Connectivity Statistics Objects, which have one Instance each.
var (
	Device       = At(DeviceObject, 0)
	Manufacturer = Device.Child(0)
	Reboot       = Device.Child(4)
	FactoryReset = Device.Child(5)
	BatteryLevel = Device.Child(9)
	ErrorCode    = Device.Child(11)
	Bindings     = Device.Child(16)

	Firmware       = At(FirmwareObject, 0)
	Package        = Firmware.Child(0)
	PackageURI     = Firmware.Child(1)
	FirmwareUpdate = Firmware.Child(2)
	FirmwareState  = Firmware.Child(3)
	UpdateResult   = Firmware.Child(5)
	Protocols      = Firmware.Child(8)
	DeliveryMethod = Firmware.Child(9)

	Statistics = At(StatisticsObject, 0)
	RxData     = Statistics.Child(3)
	Start      = Statistics.Child(6)
	Stop       = Statistics.Child(7)
)

// The states of a firmware update.
const (
	Idle = iota
	Downloading
	Downloaded
	Updating
)

// The results of a firmware update.
const (
	Initial = iota
	Updated
	NoFlash
	NoRAM
	ConnectionLost
	IntegrityFailure
	UnsupportedPackage
	InvalidURI
	UpdateFailed
	UnsupportedProtocol
)

// Credentials reports whether a path lies in an Object that only a Bootstrap-Server
// may reach: Security, OSCORE or COSE.
func (p Path) Credentials() bool {
	return p.Level > RootLevel && (p.Object() == SecurityObject || p.Object() == 21 || p.Object() == 23)
}

// Account returns the Security and Server Object Instances with which a client
// registers at a URI. With a key it uses DTLS, and without one no security.
func Account(security, server Path, shortID, lifetime int64, uri, identity string, key []byte) (credentials, settings Records) {
	mode := int64(ModePSK)
	if key == nil {
		mode, identity = ModeNoSec, ""
	}
	at := func(p Path, id uint16, v Value) Record { return Record{Path: p.Child(id), Value: v} }
	credentials = Records{
		at(security, ServerURI, Str(uri)), at(security, IsBootstrap, Bool(false)), at(security, SecurityMode, Int(mode)),
		at(security, Identity, Bytes([]byte(identity))), at(security, ServerKey, Bytes(nil)), at(security, SecretKey, Bytes(key)),
		at(security, SecurityShortID, Int(shortID)),
	}
	return credentials, Records{
		at(server, ShortServerID, Int(shortID)), at(server, Lifetime, Int(lifetime)), at(server, Storing, Bool(false)), at(server, Binding, Str("U")),
	}
}
