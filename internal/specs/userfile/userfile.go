// Package userfile reads the files that users write: profiles, scenarios and lists.
package userfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the largest file that is read, in bytes.
const MaxSize = 4 << 20

// Read returns a file's text. A byte order mark, as Windows editors write, chooses the encoding.
func Read(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(f, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	switch {
	case err != nil:
		return "", err
	case len(text) > MaxSize:
		return "", fmt.Errorf("%s is larger than %d MiB", path, MaxSize>>20)
	case strings.ContainsRune(string(text), 0):
		return "", fmt.Errorf("%s is not text; save it as UTF-8", path)
	}
	return string(text), nil
}

var variable = regexp.MustCompile(`\$?\$\{[^}]*\}`)

// Expand replaces each ${NAME} with that environment variable, which must be set
// and not empty. $${NAME} stands for the text ${NAME}.
func Expand(value string) (string, error) {
	var errs []error
	expanded := variable.ReplaceAllStringFunc(value, func(ref string) string {
		if strings.HasPrefix(ref, "$$") {
			return ref[1:]
		}
		name := ref[2 : len(ref)-1]
		v := os.Getenv(name)
		if v == "" {
			errs = append(errs, fmt.Errorf("the environment variable %s is not set", name))
		}
		return v
	})
	return expanded, errors.Join(errs...)
}

// Nearest returns the known word that takes the fewest edits to reach.
func Nearest(word string, known []string) string {
	var best string
	least := -1
	for _, k := range known {
		if d := distance(strings.ToLower(word[:min(len(word), 64)]), k); least < 0 || d < least {
			best, least = k, d
		}
	}
	return best
}

func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
