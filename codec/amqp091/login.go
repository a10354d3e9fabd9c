package amqp091

import (
	"cmp"
	"strings"
)

// Plain returns the response of the SASL mechanism PLAIN. With no
// credentials it is the guest's, as is the custom for a URL that names nobody.
func Plain(username, password string) LongString {
	if username == "" && password == "" {
		username, password = "guest", "guest"
	}
	return LongString("\x00" + username + "\x00" + password)
}

// VirtualHost returns the virtual host that a URL's unescaped path names. Without one it is "/".
func VirtualHost(path string) string { return cmp.Or(strings.TrimPrefix(path, "/"), "/") }
