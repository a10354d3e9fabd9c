// Package trouble names the ways in which a session can end without saying anything of its spec.
package trouble

// Kind is why a session ended in a way that says nothing of the spec.
type Kind uint8

// The kinds of trouble.
const (
	None        Kind = iota
	Busy             // the target is at a limit
	Unreachable      // no connection could be made
	Refused          // it does not accept our credentials
	Unspoken         // it does not speak this version
	Overrun          // it flooded us, or the spec ran past its deadline
	Cancelled
	HeldUp // this machine made us late, so the target may have given up on us
)
