package sparkplug

import (
	"time"

	sp "github.com/mqdrill/mqdrill/codec/sparkplug"
	"github.com/mqdrill/mqdrill/sim"
)

// startClient acts as an edge node or a host application under test.
func startClient(env *sim.Env, dial sim.Dialer, action string) {
	if env.Params["role"] == "host" {
		startHost(env, dial, action)
	} else {
		startNode(env, dial, action)
	}
}

// soon is how long after its birth a client does what it was started for.
const soon = 200 * time.Millisecond

func startHost(env *sim.Env, dial sim.Dialer, action string) {
	var h *hostApp
	config := hostConfig{ID: "scada", KeepAlive: 30, ReorderTimeout: env.Duration("reorder_timeout", 2*time.Second)}
	if action == "command" {
		config.OnMessage = func(t sp.Topic, _ *sp.Payload) {
			if t.Type.IsBirth() {
				h.Write(t, "Setpoint", sp.Int(21))
			}
		}
	}
	h = newHostApp(env, dial, config)
	switch action {
	case "disconnect":
		var leave func()
		leave = func() {
			if h.announced {
				h.Close()
			} else {
				env.After(soon, leave)
			}
		}
		env.After(soon, leave)
	case "connect_twice":
		env.After(soon, func() { h.Sibling = newHostApp(env, dial, config) })
	}
}

func startNode(env *sim.Env, dial sim.Dialer, action string) {
	var n *edgeNode
	pace, count := time.Second, 0
	if action == "stream" {
		pace = soon / 10
	}
	var tick func()
	tick = func() {
		count++
		n.Set("", "Count", sp.Long(count))
		n.Set("press", "Strokes", sp.Long(count))
		if count < sp.MaxSeq {
			env.After(pace, tick)
		}
	}
	config := sampleNode()
	config.PrimaryHost = env.Settings["primary_host"]
	config.OnBorn = func() {
		n.OnBorn = nil
		env.After(soon, tick)
		switch action {
		case "disconnect":
			env.After(2*soon, n.Close)
		case "lose_device":
			env.After(2*soon, func() { n.Reach("oven", false) })
			env.After(3*soon, func() { n.Reach("oven", true) })
		}
	}
	n = newEdgeNode(env, dial, config)
}

// sampleNode has a metric of every datatype, and two devices.
func sampleNode() nodeConfig {
	setpoint := sp.NewMetric("Setpoint", sp.Int32, sp.Int(-20))
	limits := sp.PropertySet{Keys: []string{"high"}, Values: []sp.PropertyValue{{Type: sp.Some(sp.Double), Value: sp.Float64(90)}}}
	setpoint.Properties = &sp.PropertySet{Keys: []string{sp.Quality, "engUnit", "limits", "alarms"}, Values: []sp.PropertyValue{
		{Type: sp.Some(sp.Int32), Value: sp.Int(sp.Good)},
		{Type: sp.Some(sp.String), Value: sp.Str("°C")},
		{Type: sp.Some(sp.PropertySetType), Value: sp.Value{Kind: sp.PropertySetValue, Set: &limits}},
		{Type: sp.Some(sp.PropertySetListType), Value: sp.Value{Kind: sp.PropertySetsValue, List: &sp.PropertySetList{Sets: []sp.PropertySet{limits}}}},
	}}
	file := sp.NewMetric("Recipe", sp.File, sp.Blob([]byte("a,b\n")))
	file.MetaData = &sp.MetaData{FileName: sp.Some("recipe.csv"), Size: sp.Some[uint64](4)}
	metrics := []sp.Metric{
		sp.NewMetric("Count", sp.Int64, sp.Long(0)), setpoint, file,
		{Name: sp.Some("Unread"), Type: sp.Some(sp.Float), IsNull: sp.Some(true)},
		sp.NewMetric("Shifts", sp.DataSetType, sp.Table(&sp.DataSet{
			NumOfColumns: sp.Some[uint64](2), Columns: []string{"shift", "parts"}, Types: []sp.DataType{sp.String, sp.Int32},
			Rows: [][]sp.Value{{sp.Str("early"), sp.Int(410)}, {sp.Str("late"), sp.Int(388)}},
		})),
		sp.NewMetric("Motor", sp.TemplateType, motor(true)),
	}
	for t, v := range [...]sp.Value{
		sp.Int8: sp.Int(-8), sp.Int16: sp.Int(-16), sp.UInt8: sp.Int(8), sp.UInt16: sp.Int(16), sp.UInt32: sp.Int(32), sp.UInt64: sp.Long(64),
		sp.Float: sp.Float32(0.5), sp.Double: sp.Float64(0.25), sp.String: sp.Str("string"), sp.DateTime: sp.Long(1700000000000),
		sp.Text: sp.Str("text"), sp.UUID: sp.Str("123e4567-e89b-12d3-a456-426614174000"), sp.Bytes: sp.Blob([]byte{0, 255}),
		sp.Int8Array: sp.Array[int8](-1, 1), sp.Int16Array: sp.Array[int16](-1, 1), sp.Int32Array: sp.Array[int32](-1, 1),
		sp.Int64Array: sp.Array[int64](-1, 1), sp.UInt8Array: sp.Array[uint8](1), sp.UInt16Array: sp.Array[uint16](1),
		sp.UInt32Array: sp.Array[uint32](1), sp.UInt64Array: sp.Array[uint64](1), sp.FloatArray: sp.Array[float32](0.5),
		sp.DoubleArray: sp.Array(0.25), sp.BooleanArray: sp.Bools(true, false, true), sp.StringArray: sp.Strings("a", ""),
		sp.DateTimeArray: sp.Array[uint64](1700000000000),
	} {
		if v.Kind != sp.NoValue {
			metrics = append(metrics, sp.NewMetric("Samples/"+sp.DataType(t).String(), sp.DataType(t), v))
		}
	}
	return nodeConfig{Group: "plant", ID: "gateway", KeepAlive: 30, Aliases: true, Metrics: metrics, Devices: []attachedDevice{
		{ID: "press", Metrics: []sp.Metric{
			sp.NewMetric("Strokes", sp.Int64, sp.Long(0)), sp.NewMetric("Enabled", sp.Boolean, sp.Bool(true)),
			sp.NewMetric("Drive", sp.TemplateType, motor(false)),
		}},
		{ID: "oven", Metrics: []sp.Metric{sp.NewMetric("Temperature", sp.Float, sp.Float32(180))}},
	}}
}

// motor is the sample's template: its definition, or an instance.
func motor(definition bool) sp.Value {
	t := &sp.Template{
		Version: sp.Some("1.0"), IsDefinition: sp.Some(definition),
		Metrics:    []sp.Metric{sp.NewMetric("Speed", sp.UInt16, sp.Int(0)), sp.NewMetric("Running", sp.Boolean, sp.Bool(false))},
		Parameters: []sp.Parameter{{Name: sp.Some("Poles"), Type: sp.Some(sp.UInt8), Value: sp.Int(4)}},
	}
	if !definition {
		t.Ref = sp.Some("Motor")
	}
	return sp.Structure(t)
}
