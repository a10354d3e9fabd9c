package all

import _ "github.com/mqdrill/mqdrill/specs/mqtt311" // MQTT 3.1.1
