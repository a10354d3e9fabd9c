package all

import _ "github.com/mqdrill/mqdrill/specs/lwm2m" // LwM2M 1.0 to 1.2
