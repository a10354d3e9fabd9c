package all

import _ "github.com/mqdrill/mqdrill/specs/sparkplug" // Sparkplug B 3.0
