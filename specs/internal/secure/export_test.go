package secure

// KeptSession lets the tests' devices resume.
type KeptSession = keptSession
