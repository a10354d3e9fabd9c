// Package lwm2m holds golden LwM2M messages, worked out from the standards, and the generator that fuzzing draws on.
package lwm2m

import (
	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/vectors"
)

// Each vector is a Confirmable request, or an ACK with 2.05, with Message ID 1 and no token.
const (
	get      = "40 01 0001"
	post     = "40 02 0001"
	put      = "40 03 0001"
	remove   = "40 04 0001"
	fetch    = "40 05 0001"
	ipatch   = "40 07 0001"
	content  = "60 45 0001"
	register = post + "b2 'rd' 11 28"
	location = "b2 'rd' 04 '5a3f'"
	objects  = "ff '</1/0>,</3/0>'"

	// Paths, each followed by the Content-Format that its name ends in.
	server        = "b1 '1' 01 '0'"
	serverTLV     = server + "12 2d16 ff"
	serverJSON    = server + "12 2d17 ff"
	serverSenML   = server + "11 6e ff"
	lifetimeText  = server + "01 '1' 10 ff"
	lifetimeCBOR  = server + "01 '1' 11 3c ff"
	deviceTLV     = "b1 '3' 01 '0' 12 2d16 ff"
	locationTLV   = "b1 '6' 01 '0' 12 2d16 ff"
	batteryLevel  = "b1 '3' 01 '0' 01 '9'"
	senMLJSONBody = "c1 6e ff"
	senMLCBORBody = "c1 70 ff"
	lwm2mCBORBody = "c2 2d18 ff"
)

type golden = vectors.Golden[lwm2m.Packet]

func at(v lwm2m.Value, ids ...uint16) lwm2m.Record {
	return lwm2m.Record{Path: lwm2m.At(ids...), Value: v}
}

func legal(name string, from codec.Side, hex string, op lwm2m.Operation, p lwm2m.Path, rs ...lwm2m.Record) golden {
	return vectors.Legal(name, from, vectors.Hex(hex), lwm2m.Packet{Request: lwm2m.Request{Op: op, Path: p}, Records: rs})
}

func illegal(name string, from codec.Side, hex, rule string) golden {
	return vectors.Illegal[lwm2m.Packet](name, from, vectors.Hex(hex), rule)
}

// Golden returns the vectors.
func Golden() []golden {
	const c, s = codec.Client, codec.Server
	var root lwm2m.Path
	n, account, lifetime, none := lwm2m.Int, lwm2m.At(1, 0), lwm2m.At(1, 0, 1), lwm2m.Value{}
	return []golden{
		legal("bootstrap-request", c, post+"b2 'bs' 44 'ep=a' 07 'pct=112'", lwm2m.BootstrapRequest, root),
		legal("bootstrap-finish", s, post+"b2 'bs'", lwm2m.BootstrapFinish, root),
		legal("bootstrap-delete", s, remove, lwm2m.Delete, root),
		legal("register-1.0", c, register+"34 'ep=a' 05 'lt=60' 09 'lwm2m=1.0' 04 'b=UQ'"+objects, lwm2m.Register, root),
		legal("register-1.1-queue", c, register+"35 'lt=60' 09 'lwm2m=1.1' 04 'b=UT' 01 'Q'"+objects, lwm2m.Register, root),
		legal("register-1.2-profile", c, post+"b2 'rd' 45 'lt=60' 09 'lwm2m=1.2' 07 'pid=v:a'", lwm2m.Register, root),
		legal("register-spaces-and-root", c, register+`34 'ep=a' 05 'lt=60' 09 'lwm2m=1.0' ff '</x>;rt="oma.lwm2m", </x/1/0>, </x/3>'`, lwm2m.Register, root),
		legal("update", c, post+location, lwm2m.Update, root),
		legal("deregister", c, remove+location, lwm2m.Deregister, root),
		legal("send", c, post+`b2 'dp' 11 6e ff '[{"n":"/6/0/0","v":43.5}]'`, lwm2m.Send, root, at(lwm2m.Real(43.5), 6, 0, 0)),

		legal("read", s, get+batteryLevel+"62 2d16", lwm2m.Read, lwm2m.BatteryLevel),
		legal("discover", s, get+"b1 '3' 61 28", lwm2m.Discover, lwm2m.At(3)),
		legal("observe", s, get+"60 51 '3' 01 '0'", lwm2m.Observe, lwm2m.Device),
		legal("cancel-observation", s, get+"61 01 51 '3' 01 '0'", lwm2m.CancelObservation, lwm2m.Device),
		legal("write-attributes", s, put+batteryLevel+"44 'pmin' 05 'gt=50' 07 'lt=4.25'", lwm2m.WriteAttributes, lwm2m.BatteryLevel),
		legal("execute", s, post+"b1 '3' 01 '0' 01 '4' ff '0,1=' 27 '10.3' 27", lwm2m.Execute, lwm2m.Reboot),
		legal("write-text", s, put+lifetimeText+"'-750'", lwm2m.Write, lifetime, at(n(-750), 1, 0, 1)),
		legal("write-cbor", s, put+lifetimeCBOR+"1a 00015180", lwm2m.Write, lifetime, at(n(86400), 1, 0, 1)),
		legal("write-opaque", s, put+"b1 '5' 01 '0' 01 '0' 11 2a ff 0102", lwm2m.Write, lwm2m.Package, at(lwm2m.Bytes([]byte{1, 2}), 5, 0, 0)),
		legal("write-tlv", s, put+serverTLV+"c2 01 012c  c1 06 01  c1 07 'U'", lwm2m.Write, account,
			at(n(300), 1, 0, 1), at(lwm2m.Bool(true), 1, 0, 6), at(lwm2m.Str("U"), 1, 0, 7)),
		legal("tlv-long-fields", s, post+serverTLV+"f7 0001 0001 ff", lwm2m.PartialUpdate, account, at(n(-1), 1, 0, 1)),
		legal("tlv-multiple", s, post+deviceTLV+"88 07 08 42 00 0ed8 42 01 1388  80 0b  86 16 44 00 0042 0001", lwm2m.PartialUpdate, lwm2m.Device,
			at(n(3800), 3, 0, 7, 0), at(n(5000), 3, 0, 7, 1), at(none, 3, 0, 11), at(lwm2m.ObjectLink(66, 1), 3, 0, 22, 0)),
		legal("tlv-floats", s, post+locationTLV+"c4 00 3fc00000  c8 01 08 3fb999999999999a", lwm2m.PartialUpdate, lwm2m.At(6, 0),
			at(lwm2m.Real(1.5), 6, 0, 0), at(lwm2m.Real(0.1), 6, 0, 1)),
		legal("create-with-id", s, post+"b1 '2' 12 2d16 ff 03 05 c1 03 65", lwm2m.Create, lwm2m.At(2), at(n(101), 2, 5, 3)),
		legal("create-without-id", s, post+"b1 '2' 12 2d16 ff c1 03 65", lwm2m.Create, lwm2m.At(2), at(n(101), 2, lwm2m.MaxID, 3)),
		legal("write-json", s, put+serverJSON+`'{"bn":"/1/0/","e":[{"n":"1","v":1.0E2},{"n":"6","bv":false}]}'`, lwm2m.Write, account,
			at(n(100), 1, 0, 1), at(lwm2m.Bool(false), 1, 0, 6)),
		legal("json-implied-slash", s, put+serverJSON+`'{"bn":"/1/0","e":[{"n":"1","v":5}]}'`, lwm2m.Write, account, at(n(5), 1, 0, 1)),
		legal("read-composite", s, fetch+senMLJSONBody+`'[{"n":"/3/0/0"},{"n":"/1"}]'`, lwm2m.ReadComposite, root, at(none, 3, 0, 0), at(none, 1)),
		legal("write-composite", s, ipatch+lwm2mCBORBody+"a1 83 01 00 01 18 64", lwm2m.WriteComposite, root, at(n(100), 1, 0, 1)),
		legal("senml-json", c, content+senMLJSONBody+`'[{"bn":"/6/0/","bt":100,"n":"4","t":-1,"vd":"-_8"},{"bn":"/3/0/22/0","vlo":"66:1"}]'`, lwm2m.Unknown, root,
			lwm2m.Record{Path: lwm2m.At(6, 0, 4), Value: lwm2m.Bytes([]byte{0xfb, 0xff}), Time: 99},
			lwm2m.Record{Path: lwm2m.At(3, 0, 22, 0), Value: lwm2m.ObjectLink(66, 1), Time: 100}),
		legal("senml-cbor", c, content+senMLCBORBody+"82 a3 21 65 '/3/0/' 00 63 '7/0' 02 19 0ed8  a2 00 62 '16' 03 61 'U'", lwm2m.Unknown, root,
			at(n(3800), 3, 0, 7, 0), at(lwm2m.Str("U"), 3, 0, 16)),
		legal("lwm2m-cbor-nested", c, content+lwm2mCBORBody+"bf 03 a1 82 00 06 a2 00 01 01 05 ff", lwm2m.Unknown, root, at(n(1), 3, 0, 6, 0), at(n(5), 3, 0, 6, 1)),

		illegal("marker-without-payload", c, post+location+"ff", lwm2m.RuleCoAP),
		illegal("unconfirmed-update", c, "50 02 0001"+location, lwm2m.RuleConfirmable),
		illegal("register-no-name", c, register+"35 'lt=60' 09 'lwm2m=1.0'"+objects, lwm2m.RuleEndpoint),
		illegal("register-no-lifetime", c, register+"34 'ep=a' 09 'lwm2m=1.0'"+objects, lwm2m.RuleLifetime),
		illegal("register-negative-lifetime", c, register+"34 'ep=a' 05 'lt=-1' 09 'lwm2m=1.0'"+objects, lwm2m.RuleLifetime),
		illegal("register-no-version", c, register+"34 'ep=a' 05 'lt=60'"+objects, lwm2m.RuleVersion),
		illegal("register-tcp-in-1.0", c, register+"34 'ep=a' 05 'lt=60' 09 'lwm2m=1.0' 03 'b=T'"+objects, lwm2m.RuleBinding),
		illegal("register-security", c, register+"34 'ep=a' 05 'lt=60' 09 'lwm2m=1.0'"+objects+"',</0/0>'", lwm2m.RuleNoSecurity),
		illegal("register-no-device", c, register+"34 'ep=a' 05 'lt=60' 09 'lwm2m=1.0' ff '</1/0>'", lwm2m.RuleMandatory),
		illegal("register-no-links", c, register+"34 'ep=a' 05 'lt=60' 09 'lwm2m=1.0' ff '/1/0,/3/0'", lwm2m.RuleLinks),
		illegal("register-unlabelled", c, post+"b2 'rd' 44 'ep=a' 05 'lt=60' 09 'lwm2m=1.0'"+objects, lwm2m.RuleContentFormat),
		illegal("update-security", c, post+location+"11 28"+objects+"',</0>'", lwm2m.RuleUpdateSecurity),
		illegal("numbered-root", c, post+location+`11 28 ff '</7>;rt="oma.lwm2m",</7/3/0>'`, lwm2m.RuleAlternatePath),
		illegal("bootstrap-prefers-text", c, post+"b2 'bs' 44 'ep=a' 05 'pct=0'", lwm2m.RulePreferred),
		illegal("send-tlv", c, post+"b2 'dp' 12 2d16 ff c1 09 64", lwm2m.RuleSendFormat),
		illegal("attribute-not-a-number", s, put+batteryLevel+"46 'pmin=x'", lwm2m.RuleAttribute),
		illegal("attribute-unknown", s, put+batteryLevel+"45 'dim=2'", lwm2m.RuleAttribute),
		illegal("step-too-wide", s, put+batteryLevel+"45 'gt=50' 05 'lt=30' 05 'st=10'", lwm2m.RuleThresholds),
		illegal("arguments-unquoted", s, post+"b1 '3' 01 '0' 01 '4' ff '0=a'", lwm2m.RuleArguments),
		illegal("write-unlabelled", s, put+server+"01 '1' ff '60'", lwm2m.RuleContentFormat),
		illegal("text-for-instance", s, put+server+"10 ff '60'", lwm2m.RuleSingular),
		illegal("text-integer", s, put+lifetimeText+"'1.5'", lwm2m.RuleInteger),
		illegal("text-base64", s, put+"b1 '5' 01 '0' 01 '0' 10 ff '!!'", lwm2m.RuleOpaque),
		illegal("cbor-array", s, put+lifetimeCBOR+"81 01", lwm2m.RuleCBOR),
		illegal("tlv-short", s, put+serverTLV+"c4 01 00", lwm2m.RuleTLV),
		illegal("tlv-stray-resource-instance", s, put+serverTLV+"41 00 01", lwm2m.RuleTLV),
		illegal("tlv-flat-array", s, post+deviceTLV+"c1 0b 00", lwm2m.RuleMultipleTLV),
		illegal("tlv-integer-of-3", s, put+serverTLV+"c3 01 000001", lwm2m.RuleInteger),
		illegal("tlv-boolean-2", s, put+serverTLV+"c1 06 02", lwm2m.RuleBoolean),
		illegal("tlv-string-latin-1", s, put+serverTLV+"c1 07 e9", lwm2m.RuleString),
		illegal("tlv-float-of-2", s, put+locationTLV+"c2 00 3c00", lwm2m.RuleFloat),
		illegal("tlv-link-of-2", s, put+serverTLV+"c2 0a 0001", lwm2m.RuleObjlnk),
		illegal("json-no-array", s, put+serverJSON+`'{"bn":"/1/0/"}'`, lwm2m.RuleJSON),
		illegal("senml-two-values", s, put+serverSenML+`'[{"n":"/1/0/1","v":1,"vs":"1"}]'`, lwm2m.RuleSenMLJSON),
		illegal("senml-no-path", c, content+senMLJSONBody+`'[{"n":"battery","v":1}]'`, lwm2m.RuleSenMLJSON),
		illegal("senml-cbor-map", c, content+senMLCBORBody+"a1 02 01", lwm2m.RuleSenMLCBOR),
		illegal("lwm2m-cbor-too-deep", c, content+lwm2mCBORBody+"a1 83 03 00 06 a1 82 00 00 01", lwm2m.RuleLwM2MCBOR),
	}
}
