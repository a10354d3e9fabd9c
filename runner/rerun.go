package runner

import (
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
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

func (c *commandLine) addURL(t *specs.Target) { *c = append(*c, shellURL(protocols.Servers(t)[0])) }

// addStart repeats a command's --start.
func (c *commandLine) addStart(cmd *cobra.Command) {
	if start := cmd.Flag("start"); start != nil {
		c.addCommand("--start", start.Value.String())
	}
}

// addCommand adds a flag whose value is a line for the shell.
func (c *commandLine) addCommand(flag, line string) {
	switch {
	case line == "":
	case plainlyHarmless(line):
		c.add(flag, line)
	default:
		*c = append(*c, flag, commandVariable(flag))
	}
}

// shownCommand returns a flag's line for the shell, as the start of a command.
func shownCommand(flag, line string) string {
	if plainlyHarmless(line) {
		return line
	}
	return "sh -c " + commandVariable(flag)
}

// commandVariable stands for a command that may hold a password: "$EXEC" for that of --exec.
func commandVariable(flag string) string {
	return `"${` + strings.ToUpper(strings.TrimLeft(flag, "-")) + `:?}"`
}

var (
	// harmlessWord is a flag, a variable, a word too short for a password, or an address made of placeholders.
	harmlessWord = regexp.MustCompile(`^(--[a-z][a-z0-9-]*|.{1,3}|"?\$\{?\w+\}?"?|([a-z+]+://)?(\{[a-z_]+\}:?)+(/[\w./-]*)?)$`)
	// passwordFlag is a short flag behind which common clients take a password or a key.
	passwordFlag = regexp.MustCompile(`^-[Pkw]`)
)

// plainlyHarmless reports whether a shell line surely holds no password. Any program may take one in
// any place, so each word must be a program, a file or of a form that holds none.
func plainlyHarmless(line string) bool {
	announced := false // by the word before
	for word := range strings.FieldsSeq(line) {
		_, noFile := os.Stat(word)
		_, noProgram := exec.LookPath(word)
		if announced && !strings.Contains(word, "$") || noFile != nil && noProgram != nil && !harmlessWord.MatchString(word) {
			return false
		}
		announced = passwordFlag.MatchString(word) || word[0] == '-' && codec.NamesSecret([]byte(word))
	}
	return !announced
}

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
