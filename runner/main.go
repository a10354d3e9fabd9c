// Package runner is the mqdrill command line. Each command is a file here, and
// works from the protocol table alone.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// version is set by the linker in a release build.
var version string

// ownVersion returns mqdrill's version.
func ownVersion() string {
	if info, ok := debug.ReadBuildInfo(); version == "" && ok && info.Main.Version != "" {
		return info.Main.Version
	} else if version == "" {
		return "(devel)"
	}
	return version
}

// exitError ends a command with an exit code. Any other error is wrong usage or unreadable input.
type exitError struct {
	code int
	err  error // nil if the command has already said why
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// noVerdict is the error of a command that could not reach, or lost, its target.
func noVerdict(err error) error { return exitError{results.ExitNoVerdict, err} }

// Main runs the command line and exits. A program that registers suites of its own calls it as its main.
func Main() {
	os.Exit(Execute(untilSignal(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// Execute runs one command and returns its exit code. Cancelling ctx interrupts it.
func Execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:   "mqdrill",
		Short: "Certify brokers and devices against the standards of their protocols",
		Example: `  mqdrill run --reference
  mqdrill run mqtt://127.0.0.1:1883
  mqdrill run --listen coap://127.0.0.1 --exec 'coap-client {url}/time'
  mqdrill check trouble.pcapng`,
		Version:       ownVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		runCommand(), probeCommand(), listCommand(), reportCommand(),
		checkCommand(), replayCommand(), decodeCommand(), proxyCommand(),
		exploreCommand(), fuzzCommand(), vectorsCommand(),
		serveCommand(), ctlCommand(), simCommand(), benchCommand(),
	)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	root.SetIn(stdin)
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	out := &output{Writer: stdout, interrupt: interrupt}
	root.SetOut(out)
	root.SetErr(stderr)
	if len(args) == 0 { // an empty variable in a script must not pass a gate
		root.SetOut(stderr)
		_ = root.Help()
		return results.ExitUsage
	}
	dir, err := openFolder(root, args, stdin)
	if dir != nil {
		defer dir.Close()
	}
	if err == nil {
		err = root.ExecuteContext(ctx)
	}
	var exit exitError
	if err != nil && !errors.As(err, &exit) {
		exit = exitError{results.ExitUsage, err}
	}
	if exit.err != nil && ctx.Err() != nil {
		exit = exitError{results.ExitInterrupted, errInterrupted}
	}
	exit = out.settle(exit)
	if exit.err != nil {
		fmt.Fprintln(stderr, "mqdrill:", printableError(exit.err))
	}
	return exit.code
}
