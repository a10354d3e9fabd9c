package shell

import (
	"regexp"
	"strings"

	"github.com/mqdrill/mqdrill/codec"
)

// password is a value in a URL's login, after a short flag that common clients have for a password, or after a name.
var password = regexp.MustCompile(`://[^\s/:@]*:([^\s/]+)@|\s-[Pk] *('[^']*'|"[^"]*"|\S+)|([\w-]+)(?:=|:? +)('[^']*'|"[^"]*"|[^\s&-]\S*)`)

// Secrets returns what looks like a password in a line, as its program may print that.
func Secrets(line string) (secrets []string) {
	for {
		at := password.FindStringSubmatchIndex(line)
		if at == nil {
			return secrets
		}
		group := func(n int) string { return line[max(at[2*n], 0):max(at[2*n+1], 0)] }
		if name := group(3); name != "" && !codec.NamesSecret([]byte(name)) {
			line = line[at[7]:] // its value may hold more
			continue
		}
		secrets = append(secrets, strings.Trim(group(1)+group(2)+group(4), `'";`))
		line = line[at[1]:]
	}
}
