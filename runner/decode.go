package runner

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/netem/traces"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/netem"
	"github.com/mqdrill/mqdrill/reports"
	"github.com/mqdrill/mqdrill/specs"
)

func decodeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decode SUITE HEX...",
		Short: "Show packets field by field, and the rules that they break",
		Long: `Show packets field by field, and the rules that they break.

HEX may hold spaces, colons, commas and 0x; - reads it from standard input. In place
of SUITE, a scheme such as coap+tcp picks that transport's format. The exit code is 1
if a packet is illegal or incomplete.`,
		Example: `  mqdrill decode mqtt311 '32 08 0001 61 0007 6f6e21'
  mqdrill decode coap 40010001 --from client`,
		Args:              arguments(2, -1),
		ValidArgsFunction: completeSuites,
	}
	from := cmd.Flags().String("from", "", "the `SIDE` that sent it, client or server; by default, whichever may")
	dialect := cmd.Flags().String("dialect", "", "read by the dialect `NAME`, such as strict for amqp091")
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		suite, scheme, err := lookupFormat(args[0])
		if err != nil {
			return err
		}
		if known := suite.Params[protocols.Dialect]; *dialect != "" && !slices.Contains(known, *dialect) {
			return fmt.Errorf("%s has no dialect %q; it has %s", suite.Name, *dialect, cmp.Or(strings.Join(known, ", "), "none"))
		}
		if format, ok := suite.Dialects[*dialect]; ok {
			scheme.Format = format
		}
		sides, ok := map[string][]codec.Side{"": {codec.Client, codec.Server}, "client": {codec.Client}, "server": {codec.Server}}[*from]
		if !ok {
			return errors.New("--from is client or server")
		}
		data, err := readHex(args[1:], cmd.InOrStdin())
		if err != nil {
			return err
		}
		packets := [][]byte{data}
		if scheme.Transport != netem.UDP {
			packets = codec.SplitAll(scheme.Format, data)
		}
		var all []decoded
		var verdict error
		for _, packet := range packets {
			d := decodeAs(suite, scheme, sides, packet)
			d.conceal(scheme.Format, packet)
			if all = append(all, d); d.Error != "" {
				verdict = exitError{code: results.ExitFailed}
			}
			if !*asJSON {
				d.print(cmd.OutOrStdout())
			}
		}
		if *asJSON {
			return errors.Join(writeJSON(cmd.OutOrStdout(), all), verdict)
		}
		return verdict
	}
	return cmd
}

// lookupFormat takes a suite's name, or a scheme that only one suite has.
func lookupFormat(name string) (*specs.Suite, specs.Scheme, error) {
	suite, err := protocols.Lookup(name)
	if err == nil {
		return suite, suite.Schemes[0], nil
	}
	var owners []string
	var scheme specs.Scheme
	for _, s := range protocols.Table() {
		if found, ok := s.Scheme(name); ok {
			suite, scheme, owners = s, found, append(owners, s.Name)
		}
	}
	switch len(owners) {
	case 0:
		return nil, scheme, err
	case 1:
		return suite, scheme, nil
	}
	return nil, scheme, fmt.Errorf("%s has several versions; name one of %s", name, strings.Join(owners, ", "))
}

var hexSeparators = regexp.MustCompile(`(?i)0x|\\x|[\s:,-]`)

func readHex(args []string, stdin io.Reader) ([]byte, error) {
	text := strings.Join(args, " ")
	if text == "-" {
		const limit = 3 * codec.MaxPacket
		input, err := io.ReadAll(io.LimitReader(stdin, limit+1))
		if err != nil {
			return nil, err
		} else if len(input) > limit {
			return nil, fmt.Errorf("more than %d MiB of hex", limit>>20)
		}
		text = string(input)
	}
	var data []byte
	for word := range strings.FieldsSeq(hexSeparators.ReplaceAllString(text, " ")) {
		var err error
		if data, err = hex.AppendDecode(data, []byte(word)); err != nil {
			return nil, fmt.Errorf("%s is not pairs of hex digits", codec.Brief(word))
		}
	}
	if len(data) == 0 {
		return nil, errors.New("there are no bytes to decode")
	}
	return data, nil
}

// decoded is a packet as `decode` and `vectors` show it.
type decoded struct {
	From string `json:"from"`
	Hex  string `json:"hex"`
	codec.Dissection
	Error       string        `json:"error,omitempty"`
	Requirement string        `json:"requirement,omitempty"`
	Level       reports.Level `json:"level,omitempty"`
	Rule        string        `json:"rule,omitempty"`
}

// decodeAs reads a packet as from the first side that may send it, or else as from the one that it makes most sense of.
func decodeAs(suite *specs.Suite, scheme specs.Scheme, sides []codec.Side, packet []byte) (best decoded) {
	for i, side := range sides {
		d := decoded{From: side.String(), Hex: hex.EncodeToString(packet)}
		var err error
		if d.Dissection, err = scheme.Format.Dissect(side, packet); err == nil {
			return d
		}
		d.Error = err.Error()
		if n, splitErr := scheme.Format.Split(packet, 0); scheme.Transport != netem.UDP && splitErr == nil && (n == 0 || n > len(packet)) {
			d.Error = "the bytes end in the middle of a packet"
		} else if r, ok := protocols.Rule(suite, codec.RuleOf(err)); ok {
			d.Requirement, d.Level, d.Rule = r.ID, r.Level, r.Summary
		}
		if i == 0 || len(d.Fields) > len(best.Fields) {
			best = d
		}
	}
	return best
}

// conceal takes the secrets out of what is shown. The verdict stays that on the packet as it was given.
func (d *decoded) conceal(format codec.Format, packet []byte) {
	e := &netem.Event{Kind: netem.Packet, From: codec.Client, Data: packet}
	if d.From == codec.Server.String() {
		e.From = codec.Server
	}
	masked := traces.Secrets{}.Redacted(format, e).Data
	d.Hex = hex.EncodeToString(masked)
	if shown, err := format.Dissect(e.From, masked); (err != nil) == (d.Error != "") {
		d.Dissection = shown
	}
}

func (d decoded) print(out io.Writer) {
	fmt.Fprintf(out, "%s (%s from the %s)\n", words.Printable(d.Summary), words.Count(len(d.Hex)/2, "byte"), d.From)
	printFields(out, d.Fields, "  ")
	if d.Error != "" {
		fmt.Fprintln(out, "  illegal:", words.Printable(d.Error))
	}
	if d.Requirement != "" {
		fmt.Fprintf(out, "  %s (%s): %s\n", d.Requirement, d.Level, d.Rule)
	}
}

func printFields(out io.Writer, fields []codec.Field, indent string) {
	for _, f := range fields {
		fmt.Fprintln(out, strings.TrimRight(indent+words.Printable(f.Name+": "+f.Value), " "))
		printFields(out, f.Fields, indent+"  ")
	}
}
