package all

import _ "github.com/mqdrill/mqdrill/specs/stomp" // STOMP 1.0, 1.1 and 1.2
