package history

// Bit is 1 for true, with which a checker counts, and names the states that it reaches.
func Bit(b bool) int {
	if b {
		return 1
	}
	return 0
}
