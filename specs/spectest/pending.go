package spectest

// pending lists the suites whose assertions are not yet held to having failed.
var pending = map[string]bool{
	"gateway": true,
}
