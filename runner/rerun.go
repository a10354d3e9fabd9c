package runner

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/mqdrill/mqdrill/specs"
)

// commandLine is a command that a report offers for seeing a failure again. Its words are quoted for a POSIX shell.
type commandLine []string

func (c *commandLine) add(words ...string) {
	for _, word := range words {
		*c = append(*c, shellQuote(word))
	}
}

// addFlag leaves out a flag that has no value.
func (c *commandLine) addFlag(name, value string) {
	if value != "" {
		c.add(name, value)
	}
}

func (c *commandLine) addURL(t *specs.Target) { *c = append(*c, shellURL(t)) }

func (c *commandLine) String() string { return strings.Join(*c, " ") }

// shellURL returns a target's URL as a shell word. A password from the URL becomes $PASSWORD.
func shellURL(t *specs.Target) string {
	scheme, rest, _ := strings.Cut(t.URL, "://")
	switch credentials := t.Profile.Credentials; {
	case t.Password != credentials.Password.Text:
		return shellQuote(scheme+"://"+url.User(t.Username).String()+":") + `"$PASSWORD"` + shellQuote("@"+rest)
	case t.Username != credentials.Username.Text:
		return shellQuote(scheme + "://" + url.User(t.Username).String() + "@" + rest)
	}
	return shellQuote(t.URL)
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shellQuote makes one word of text for a POSIX shell.
func shellQuote(text string) string {
	if shellSafe.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
