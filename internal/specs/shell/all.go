package shell

import (
	"context"
	"time"
)

var everything, endEverything = context.WithCancel(context.Background())

// untilEndAll returns a context that also ends with [EndAll].
func untilEndAll(ctx context.Context) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(everything, cancel)
	context.AfterFunc(ctx, func() { stop() })
	return ctx
}

// EndAll kills every command that is running, for a process that is about to exit without cleaning up.
// They are in process groups of their own, which a terminal's signals do not reach.
func EndAll() {
	const enough = 200 * time.Millisecond // for each command's goroutine to send its signal
	endEverything()
	time.Sleep(enough)
}
