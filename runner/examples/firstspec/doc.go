// Package firstspec is the code of docs/extending.md: a first spec of your own, seen to pass and to fail.
package firstspec
