package adapter

// Call is a command to the adapter, and what has become of it.
type Call struct {
	Command
	Done, Failed bool
}

// Answered reports whether the call has ended, either way.
func (c *Call) Answered() bool { return c.Done || c.Failed }
