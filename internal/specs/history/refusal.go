package history

// RefusedAlone tells a server that turns one login away from one that has no room: it lets a plain client in between each two tries.
// Each function logs in, leaves again, and reports whether it was admitted.
func RefusedAlone(plain, refused func() bool) bool {
	const tries = 6
	for range tries {
		if !plain() || refused() {
			return false
		}
	}
	return true
}
