package all

import _ "github.com/mqdrill/mqdrill/specs/mqtt5" // MQTT 5.0
