package amqp091

import (
	"cmp"
	"strings"
)

// Plain returns the response of the SASL mechanism PLAIN.
func Plain(username, password string) LongString {
	return LongString("\x00" + username + "\x00" + password)
}

// VirtualHost returns the virtual host that a URL's unescaped path names. Without one it is "/".
func VirtualHost(path string) string { return cmp.Or(strings.TrimPrefix(path, "/"), "/") }
