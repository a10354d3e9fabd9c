// Package runner is the mqdrill command line. Each command is a file here, and
// works from the protocol table alone.
package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/reports"
)

// version is set by the linker in a release build.
var version string

// Version returns mqdrill's version.
func Version() string {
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
func noVerdict(err error) error { return exitError{reports.ExitNoVerdict, err} }

// What ends a command early. SIGTERM is also the orderly end of one that has no other.
var (
	errInterrupted = errors.New("interrupted")
	errTerminated  = fmt.Errorf("%w", errInterrupted)
)

// Main runs the command line and exits. A program that registers suites of its own calls it as its main.
func Main() {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		first := <-signals
		signal.Stop(signals) // a second one ends us at once
		cancel(map[os.Signal]error{os.Interrupt: errInterrupted, syscall.SIGTERM: errTerminated}[first])
	}()
	os.Exit(Execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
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
		Version:       Version(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		runCommand(), probeCommand(), listCommand(), reportCommand(),
		checkCommand(), replayCommand(), decodeCommand(), proxyCommand(),
		fuzzCommand(), vectorsCommand(),
		serveCommand(), ctlCommand(), simCommand(), benchCommand(),
	)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if len(args) == 0 { // an empty variable in a script must not pass a gate
		root.SetOut(stderr)
		_ = root.Help()
		return reports.ExitUsage
	}
	err := root.ExecuteContext(ctx)
	if err == nil {
		return reports.ExitPassed
	}
	exit := exitError{reports.ExitUsage, err}
	errors.As(err, &exit)
	if exit.err != nil && ctx.Err() != nil {
		exit = exitError{reports.ExitInterrupted, errInterrupted}
	}
	if exit.err != nil {
		fmt.Fprintln(stderr, "mqdrill:", printableError(exit.err))
	}
	return exit.code
}
