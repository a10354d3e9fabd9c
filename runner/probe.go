package runner

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/greet"
	"github.com/mqdrill/mqdrill/internal/specs/profiles"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/runner/internal/certify"
	"github.com/mqdrill/mqdrill/specs"
)

func probeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "probe URL",
		Short:   "Print a starting profile of what a target supports",
		Example: "  mqdrill probe mqtt://127.0.0.1:1883 > broker.yaml",
		Args:    arguments(1, 1),
	}
	loadProfile, wait, limit := profileFlag(cmd), waitFlag(cmd), timeoutFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		profile, err := loadProfile()
		if err != nil {
			return err
		}
		targets, err := protocols.ParseURL(args[0], profile)
		if err != nil {
			return err
		}
		ctx, cancel := limit()
		defer cancel()
		prefix := greet.NewPrefix()
		greetings := certify.Greet(ctx, targets, prefix, *wait, nil)
		spoken, err := certify.Spoken(greetings)
		if err != nil {
			return noVerdict(err)
		}
		for _, t := range spoken {
			greet.Learn(t, greet.Probe(ctx, t, prefix))
		}
		if ctx.Err() != nil { // what was not asked would read as what the target lacks
			return noVerdict(context.Cause(ctx))
		}
		writeProfile(cmd.OutOrStdout(), greetings, spoken)
		return nil
	}
	return cmd
}

// yamlText quotes a value so that neither YAML nor the profile's ${NAME} acts on it.
func yamlText(value string) string { return strconv.Quote(strings.ReplaceAll(value, "${", "$${")) }

func writeProfile(out io.Writer, greetings []certify.Greeting, spoken []*specs.Target) {
	first := spoken[0]
	p := func(format string, args ...any) { fmt.Fprintf(out, format+"\n", args...) }
	p("# A starting profile, written by `mqdrill probe`. Run it with: mqdrill run -p FILE")
	p("product:\n  name: \"\"\n  version: \"\"\n\n# A version that is named here and that the target lacks fails the gate.\ntargets:")
	for _, g := range greetings {
		t := g.Target
		if g.Err != nil {
			p("  # not spoken: %s", t.Suite.Standard)
			continue
		}
		p("  - %s", yamlText(protocols.VersionURL(t)))
		for _, key := range slices.Sorted(maps.Keys(t.Facts)) {
			if _, isSetting := t.Values[key]; !isSetting {
				p("  #   %s", words.Printable(t.Secrets.Scrub(key+": "+t.Facts[key])))
			}
		}
	}
	if first.Username == "" {
		p("\n# credentials:\n#   username: tester\n#   password: ${MQDRILL_PASSWORD}")
	} else {
		p("\ncredentials:\n  username: %s\n  password: ${MQDRILL_PASSWORD}  # read from the environment", yamlText(first.Username))
	}
	if first.Scheme.Secure {
		writeTLS(out, first.Profile.TLS)
	}
	writeSection(out, profiles.Features, "A feature that is true here and that the target lacks fails the gate; false skips its specs.", spoken)
	writeSection(out, profiles.Fixtures, "What the specs may use on the target. Those that need a missing one are skipped.", spoken)
	writeSection(out, profiles.Timing, "The values shown are the defaults.", spoken)
	p("\n# limits:\n#   parallel: 8       # specs at once\n#   connect_rate: 20  # connections a second")
	p("\n# hooks:\n#   restart: systemctl restart my-broker  # enables the specs of what survives a restart")
}

func writeTLS(out io.Writer, keys profiles.TLS) {
	fmt.Fprintln(out, "\n# Relative paths start at this file's folder.\ntls:")
	for _, key := range [][3]string{
		{"ca", keys.CA.Text, "ca.crt"}, {"cert", keys.Cert.Text, "client.crt"}, {"key", keys.Key.Text, "client.key"},
		{"server_name", keys.ServerName.Text, "broker.example"}, {"psk_identity", keys.PSKIdentity.Text, "tester"},
	} {
		if key[1] != "" {
			fmt.Fprintf(out, "  %s: %s\n", key[0], yamlText(key[1]))
		} else {
			fmt.Fprintf(out, "  # %s: %s\n", key[0], key[2])
		}
	}
	switch {
	case keys.PSK.Text != "":
		fmt.Fprintln(out, "  psk: ${MQDRILL_PSK}")
	case keys.PSKHex.Text != "":
		fmt.Fprintln(out, "  psk_hex: ${MQDRILL_PSK}")
	case keys.Insecure:
		fmt.Fprintln(out, "  insecure: true")
	}
}

// writeSection gives what the targets showed, and leaves the other settings as comments.
func writeSection(out io.Writer, section, comment string, targets []*specs.Target) {
	var lines []string
	seen := map[string]bool{}
	for _, t := range targets {
		for _, s := range profiles.WithGeneral(t.Suite.Settings) {
			if s.Section != section || seen[s.Key] || s == profiles.DeviceWait {
				continue
			}
			seen[s.Key] = true
			// One key serves all versions, so it is set only if those that have it agree.
			learned := t.Facts[s.Key]
			for _, other := range targets {
				if _, has := other.Values[s.Key]; has && other.Facts[s.Key] != "" && learned != "" && other.Facts[s.Key] != learned {
					learned = ""
					break
				} else if has {
					learned = cmp.Or(learned, other.Facts[s.Key])
				}
			}
			lead, value := "  ", cmp.Or(learned, s.Default)
			if learned == "" || s.Secret {
				lead, value = "  # ", s.Default
			}
			if section == profiles.Fixtures && value != "false" {
				value = yamlText(value)
			}
			lines = append(lines, fmt.Sprintf("%s%s: %s  # %s", lead, s.Key, cmp.Or(value, "true"), s.Help))
		}
	}
	if len(lines) > 0 {
		fmt.Fprintf(out, "\n# %s\n%s:\n%s\n", comment, section, strings.Join(lines, "\n"))
	}
}
