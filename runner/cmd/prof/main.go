package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/pprof"

	"github.com/mqdrill/mqdrill/runner"
	_ "github.com/mqdrill/mqdrill/specs/all"
)

func main() {
	if p := os.Getenv("PROF"); p != "" {
		f, _ := os.Create(p)
		pprof.StartCPUProfile(f)
	}
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt)
	c := runner.Execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	pprof.StopCPUProfile()
	if p := os.Getenv("HEAP"); p != "" {
		f, _ := os.Create(p)
		pprof.Lookup("allocs").WriteTo(f, 0)
	}
	os.Exit(c)
}
