package sparkplug

import (
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/codec/mqtt"
	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/internal/vectors/chance"
	"github.com/mqdrill/mqdrill/internal/vectors/mangle"
	vecmqtt "github.com/mqdrill/mqdrill/internal/vectors/mqtt"
	"github.com/mqdrill/mqdrill/vectors"
)

// Births is the fixture that lets conversations have births. An aware broker keeps those.
const Births = "fuzz_births"

// Generator makes the conversations of an edge node whose group id is the case's prefix. Without
// [Births] the node is never born, and its metrics travel in the commands that it sends itself.
type Generator struct{}

// epoch is the time of every message, so that a seed gives the same bytes.
const epoch = 1_700_000_000_000

// Conversation implements [vectors.Generator].
func (Generator) Conversation(r *rand.Rand, env vectors.Env) []vectors.Step {
	v, node := chance.Pick(r, mqtt.V311, mqtt.V311, mqtt.V5), sp.Topic{Group: env.Prefix, Node: chance.Pick(r, "node", "é", "Node 1", "$")}
	bdSeq := chance.Pick[uint64](r, 0, 1, sp.MaxSeq)
	connect := &mqtt.Connect{CleanStart: true, KeepAlive: 60, ClientID: env.Prefix, Will: &mqtt.Will{
		Topic: node.As(sp.NDEATH, "").String(), QoS: mqtt.QoS1, Payload: sp.Death(bdSeq, epoch).Marshal(),
	}}
	if env.Username != "" {
		if connect.Username = &env.Username; env.Password != "" {
			connect.Password = &env.Password
		}
	}
	steps := []vectors.Step{
		{Data: v.Encode(connect), Await: true, Login: env.Username != ""},
		{Data: v.Encode(&mqtt.Subscribe{ID: 1, Filters: []mqtt.Subscription{
			{Filter: node.As(sp.NCMD, "").String(), QoS: mqtt.QoS1}, {Filter: node.As(sp.DCMD, "+").String(), QoS: mqtt.QoS1},
		}})},
	}
	var seq uint64
	say := func(kind sp.Type, device string, metrics []sp.Metric) {
		p := &sp.Payload{Timestamp: sp.Some[uint64](epoch), Metrics: metrics}
		for i := range metrics {
			metrics[i].Timestamp = p.Timestamp
		}
		if !kind.IsCommand() {
			p.Seq, seq = sp.Some(seq), seq+1
		}
		steps = append(steps, vectors.Step{Data: v.Encode(&mqtt.Publish{Topic: node.As(kind, device).String(), Payload: p.Marshal()})})
	}
	declared, later := Metrics(r, 1+r.IntN(6)), sp.NCMD
	if env.Fixtures[Births] == "true" {
		say(sp.NBIRTH, "", append([]sp.Metric{
			sp.NewMetric(sp.BdSeq, sp.Int64, sp.Long(bdSeq)), sp.NewMetric(sp.Rebirth, sp.Boolean, sp.Bool(false)),
			sp.NewMetric("T", sp.TemplateType, sp.Structure(&sp.Template{IsDefinition: sp.Some(true), Metrics: []sp.Metric{member(0)}})),
		}, declared...))
		say(sp.DBIRTH, "device", declared)
		later = sp.NDATA
	}
	for range 1 + r.IntN(3) {
		m := chance.Pick(r, declared...)
		m.Value, m.Type = value(r, m.Type.V), sp.Opt[sp.DataType]{}
		say(later, chance.Pick(r, "", "device"), []sp.Metric{m})
	}
	return steps
}

// Probe implements [vectors.Generator].
func (Generator) Probe(*rand.Rand, vectors.Env) vectors.Step {
	return vectors.Step{Data: mqtt.V311.Encode(&mqtt.Pingreq{})}
}

// Metrics returns n legal metrics of any datatypes. Their templates are instances of "T".
func Metrics(r *rand.Rand, n int) []sp.Metric {
	metrics := make([]sp.Metric, n)
	for i := range metrics {
		t := sp.Int8 + sp.DataType(r.IntN(int(sp.DateTimeArray)))
		if t == sp.PropertySetType || t == sp.PropertySetListType { // those are for properties
			t = sp.DataSetType
		}
		if metrics[i] = sp.NewMetric(text(r)+strconv.Itoa(i), t, value(r, t)); r.IntN(4) == 0 {
			metrics[i].Properties = properties(r, 2)
		}
		if t == sp.File {
			metrics[i].MetaData = &sp.MetaData{FileName: sp.Some(text(r)), Size: sp.Some(number(r)), IsMultiPart: sp.Some(false)}
		}
	}
	return metrics
}

func text(r *rand.Rand) string {
	return chance.Pick(r, "a", "", "a/b", "é", "\U0001F600", strings.Repeat("x", 127+r.IntN(2)))
}

func number(r *rand.Rand) uint64 {
	return chance.Pick[uint64](r, 0, 1, 127, 128, math.MaxInt32, math.MaxUint32, math.MaxInt64, math.MaxUint64, r.Uint64())
}

func basic(r *rand.Rand) sp.DataType { return sp.Int8 + sp.DataType(r.IntN(int(sp.Text))) }

func member(n uint64) sp.Metric { return sp.NewMetric("m", sp.UInt64, sp.Long(n)) }

func value(r *rand.Rand, t sp.DataType) sp.Value {
	switch n := number(r); t {
	case sp.Int8, sp.Int16:
		return sp.Int(int8(n))
	case sp.UInt8, sp.UInt16:
		return sp.Int(uint8(n))
	case sp.Int32, sp.UInt32:
		return sp.Int(uint32(n))
	case sp.Int64, sp.UInt64, sp.DateTime:
		return sp.Long(n)
	case sp.Float:
		return sp.Value{Kind: sp.FloatValue, Bits: uint64(uint32(n))}
	case sp.Double:
		return sp.Value{Kind: sp.DoubleValue, Bits: n}
	case sp.Boolean:
		return sp.Bool(n%2 == 1)
	case sp.String, sp.Text, sp.UUID:
		return sp.Str(text(r))
	case sp.BooleanArray:
		return sp.Bools(make([]bool, r.IntN(18))...)
	case sp.StringArray:
		return sp.Strings(text(r), text(r))
	case sp.TemplateType:
		return sp.Structure(&sp.Template{IsDefinition: sp.Some(false), Ref: sp.Some("T"), Metrics: []sp.Metric{member(n)}})
	case sp.DataSetType:
		s := &sp.DataSet{NumOfColumns: sp.Some[uint64](2), Columns: []string{"a", text(r)}, Types: []sp.DataType{basic(r), basic(r)}}
		for range r.IntN(3) {
			s.Rows = append(s.Rows, []sp.Value{value(r, s.Types[0]), value(r, s.Types[1])})
		}
		return sp.Table(s)
	default: // whole elements of any array
		return sp.Blob(chance.Bytes(r, 8*chance.Pick(r, 0, 1, 2, 16)))
	}
}

func properties(r *rand.Rand, depth int) *sp.PropertySet {
	t := basic(r)
	s := &sp.PropertySet{Keys: []string{text(r)}, Values: []sp.PropertyValue{{Type: sp.Some(t), Value: value(r, t)}}}
	if depth > 0 && r.IntN(2) == 0 {
		inner := properties(r, depth-1)
		s.Keys, s.Values = append(s.Keys, "set"), append(s.Values, chance.Pick(r,
			sp.PropertyValue{Type: sp.Some(sp.PropertySetType), Value: sp.Value{Kind: sp.PropertySetValue, Set: inner}},
			sp.PropertyValue{Type: sp.Some(sp.PropertySetListType), Value: sp.Value{Kind: sp.PropertySetsValue, List: &sp.PropertySetList{Sets: []sp.PropertySet{*inner}}}},
		))
	}
	return s
}

// Break implements [vectors.Generator]. It mostly damages the Sparkplug message and leaves MQTT sound, so that
// the fault gets as far as an aware broker's decoder. Topics only grow, and nothing is made retained.
func (Generator) Break(r *rand.Rand, packet []byte) []byte {
	p, err := sp.Decode(codec.Client, packet)
	if err != nil || p.Payload == nil || len(p.Payload.Metrics) == 0 {
		return vecmqtt.Generator{Version: p.Version}.Break(r, packet)
	}
	var topic *string
	var body *[]byte
	switch outer := p.MQTT.(type) {
	case *mqtt.Publish:
		topic, body = &outer.Topic, &outer.Payload
	case *mqtt.Connect:
		topic, body = &outer.Will.Topic, &outer.Will.Payload
	}
	m := &p.Payload.Metrics[r.IntN(len(p.Payload.Metrics))]
	switch r.IntN(10) {
	case 0:
		*topic += chance.Pick(r, "/", "/a/b", strings.Repeat("/a", 200))
	case 1:
		*body, p.Payload = (*body)[:len(*body)-1], nil
	case 2: // a metric that claims to be 4 GiB long
		*body, p.Payload = append(*body, 0x12, 0xff, 0xff, 0xff, 0xff, 0x0f), nil
	case 3:
		*body, p.Payload = mangle.Mutate(r, *body), nil
	case 4:
		p.Payload.Seq = sp.Some(chance.Pick[uint64](r, sp.MaxSeq+1, math.MaxUint64))
	case 5:
		m.Name, m.Alias = sp.Opt[string]{}, sp.Opt[uint64]{}
	case 6:
		m.Type = sp.Some(chance.Pick[sp.DataType](r, sp.DateTimeArray+1, math.MaxUint32))
	case 7:
		m.Properties = &sp.PropertySet{Keys: []string{"a", sp.Quality}}
	case 8:
		m.Value = sp.Table(&sp.DataSet{NumOfColumns: sp.Some(number(r)), Columns: []string{"a"}, Rows: [][]sp.Value{{sp.Int(1), sp.Int(2)}}})
	default:
		for range chance.Pick(r, 1, 60, 200) {
			m.Value = sp.Structure(&sp.Template{Metrics: []sp.Metric{{Value: m.Value}}})
		}
	}
	return p.Encode()
}
