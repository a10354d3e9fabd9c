package lwm2m

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/mqdrill/mqdrill/codec/lwm2m"
	"github.com/mqdrill/mqdrill/sim"
)

// mountpoint keeps the topics of one client apart from those of the others.
const mountpoint = "lwm2m/${endpoint_name}/"

var deviceTraits = sim.DeviceTraits{Modes: [3]string{1: "confirmable"}, Sleeps: true, ClientIDs: true, Bridge: &sim.Bridge{
	Topics: func(env *sim.Env) (up, down string) {
		own := strings.Replace(mountpoint, "${endpoint_name}", (&client{env: env}).name(), 1)
		down = strings.NewReplacer("#", "write", "+", "write").Replace(cmp.Or(env.Settings[DownlinkKey], DefaultDownlink))
		return own + cmp.Or(env.Settings[UplinkKey], DefaultUplink) + "/send", own + down
	},
	Unwrap: func(message []byte) []byte {
		var r report
		if json.Unmarshal(message, &r) != nil {
			return nil
		}
		rs, _ := model.Decode(lwm2m.SenMLJSON, lwm2m.Path{}, r.Values)
		for _, path := range []lwm2m.Path{uplinkData, downlinkData} {
			if v, ok := rs.Get(path); ok {
				return []byte(v.Text)
			}
		}
		return nil
	},
	Wrap: func(payload []byte) []byte {
		// Neither can fail: the path is legal, and bytes have a form in SenML.
		values, _ := lwm2m.Encode(lwm2m.SenMLJSON, lwm2m.Path{}, lwm2m.Records{{Path: downlinkData, Value: lwm2m.Bytes(payload)}})
		message, _ := json.Marshal(order{Type: "write", Path: downlinkData.Up(lwm2m.ResourceLevel), Values: values})
		return message
	},
}}
