package all

import _ "github.com/mqdrill/mqdrill/specs/mqttsn" // MQTT-SN
