package runner

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/runner/internal/folder"
)

// outValue is --out, of a command that writes a report.
type outValue struct{ *gate }

func (outValue) Type() string     { return "DIR" }
func (v outValue) String() string { return v.out }

func (v outValue) Set(dir string) error {
	v.out = dir
	return nil
}

// With one of these flags, a command writes no report, or goes on with the one that is there.
var leaveFolder = []string{"help", "plan", "raw", "resume"}

// openFolder clears a command's --out before its line is checked, so that a failed start leaves no earlier verdict there.
// It returns nil if there is no such folder.
func openFolder(root *cobra.Command, args []string, stdin io.Reader) (*folder.Folder, error) {
	cmd, args, err := root.Find(args)
	if err != nil || cmd.Flag("out") == nil {
		return nil, nil //nolint:nilerr // running the command will say so
	}
	out, judges := cmd.Flag("out").Value.(outValue)
	if !judges {
		return nil, nil
	}
	given, words := readLeniently(cmd, args)
	f := &out.folder
	f.Dir, f.Inputs = out.out, inputsAmong(words, stdin)
	dir, named := given["out"]
	if named {
		f.Dir = dir
	}
	if slices.ContainsFunc(leaveFolder, func(name string) bool { return given[name] != "" && given[name] != "false" }) {
		return f, nil
	}
	if cmd.Name() == "report" && !named { // a mistyped path may have meant the very folder
		out.clearsLate = true
		return f, nil
	}
	return f, f.Clear()
}

var outFlag = regexp.MustCompile(`^(--out|-[a-z]*o)$`)

// readLeniently returns the flags that are given, whatever is wrong with the line, and every word but the value of --out.
func readLeniently(cmd *cobra.Command, args []string) (given map[string]string, words []string) {
	cmd.InitDefaultHelpFlag()
	lenient := pflag.NewFlagSet("", pflag.ContinueOnError)
	lenient.ParseErrorsAllowlist.UnknownFlags = true
	lenient.SetOutput(io.Discard)
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		lenient.StringP(f.Name, f.Shorthand, "", "")
		lenient.Lookup(f.Name).NoOptDefVal = f.NoOptDefVal
	})
	given = map[string]string{}
	_ = lenient.ParseAll(args, func(f *pflag.Flag, value string) error {
		given[f.Name] = value
		if f.Name != "out" {
			words = append(words, value)
		}
		return nil
	})
	for i, word := range args { // an unknown flag swallows the word after it
		if i == 0 || !outFlag.MatchString(args[i-1]) {
			words = append(words, word)
		}
	}
	return given, words
}

// inputsAmong returns the files that a command's words name. A folder stands for the report in it.
func inputsAmong(words []string, stdin io.Reader) (inputs []fs.FileInfo) {
	for _, word := range words {
		if info, err := os.Stat(results.JSONPath(filepath.Clean(word))); err == nil && word != "" {
			inputs = append(inputs, info)
		}
	}
	if f, ok := stdin.(*os.File); ok {
		if info, err := f.Stat(); err == nil {
			inputs = append(inputs, info)
		}
	}
	return inputs
}
