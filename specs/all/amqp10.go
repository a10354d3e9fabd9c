package all

import _ "github.com/mqdrill/mqdrill/specs/amqp10" // AMQP 1.0
