package all

import _ "github.com/mqdrill/mqdrill/specs/gateway" // what holds between a broker's protocols
