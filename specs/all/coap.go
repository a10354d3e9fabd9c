package all

import _ "github.com/mqdrill/mqdrill/specs/coap" // registers the suite
