package all

import _ "github.com/mqdrill/mqdrill/specs/amqp091" // registers the suite
