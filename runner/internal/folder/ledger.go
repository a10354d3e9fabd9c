package folder

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// ledgerFile lists the files that we wrote into a folder, as sha256sum does. It grows with each, so it outlasts a killed run.
const ledgerFile = ".mqdrill-files"

// openFile opens a plain file within a folder. A folder may come from a stranger, so no name leads out of it.
func openFile(dir, name string) (*os.File, bool) {
	if info, err := os.Lstat(filepath.Join(dir, name)); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	f, err := os.OpenInRoot(dir, name)
	return f, err == nil
}

// digest returns a file's SHA-256, or "" if it cannot be read.
func digest(dir, name string) string {
	f, ok := openFile(dir, name)
	if !ok {
		return ""
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return ""
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// record adds files to the ledger. If that fails they are still known by their marks, or by the report's links.
func record(dir string, names ...string) {
	var lines []byte
	for _, name := range names {
		if sum := digest(dir, name); sum != "" {
			lines = fmt.Appendf(lines, "%s  %s\n", sum, name)
		}
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return
	}
	defer root.Close()
	if len(lines) == 0 {
		return
	}
	if f, err := root.OpenFile(ledgerFile, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666); err == nil {
		_, _ = f.Write(lines)
		_ = f.Close()
	}
}

// readLedger returns each listed file's digest.
func readLedger(dir string) map[string]string {
	sums := map[string]string{}
	if f, ok := openFile(dir, ledgerFile); ok {
		defer f.Close()
		for lines := bufio.NewScanner(f); lines.Scan(); {
			sum, name, _ := strings.Cut(lines.Text(), "  ")
			sums[name] = sum
		}
	}
	return sums
}

var (
	// linkedName is the form of the names that a report links to.
	linkedName = regexp.MustCompile(`^(shard-\d+/)*((captures|findings|compared)/[^/]+|(replay|proxy|client|server)(\.\d+)?\.pcapng)$`)
	// marks tell our files at the top of a folder by their start, by extension, where the ledger does not list them.
	marks = map[string]*regexp.Regexp{
		".json":   regexp.MustCompile(`^\{\s*"format": ?\d+,\s*"(result|columns)"`),
		".xml":    regexp.MustCompile(`^<\?xml[^>]*>\s*<testsuites name="mqdrill"`),
		".html":   regexp.MustCompile(`(?s)^<!doctype html>.{0,200}content="default-src 'none'; img-src data:.*mqdrill`),
		".md":     regexp.MustCompile(`^## (\d+ products compared\n|.*\n\n.*\bgate )`),
		".pcapng": regexp.MustCompile(`(?s)^\n\r\r\n.{20,100}mqdrill`),
	}
)

func marked(dir, name string) bool {
	const reach = 64 << 10
	f, ok := openFile(dir, name)
	if !ok {
		return false
	}
	defer f.Close()
	start, err := io.ReadAll(io.LimitReader(f, reach))
	return err == nil && marks[filepath.Ext(name)].Match(start)
}

// written returns the files in a folder that we wrote. A capture or a finding that has been edited since is the user's.
func written(dir string) []string {
	sums, ours := readLedger(dir), map[string]bool{}
	for name, sum := range sums {
		if (linkedName.MatchString(name) || slices.Contains(topFiles, name)) && sum == digest(dir, name) {
			ours[name] = true
		}
	}
	for _, name := range topFiles {
		if !ours[name] && marked(dir, name) {
			ours[name] = true
		}
	}
	for _, name := range links(dir, ours[results.JSONFile]) {
		if _, listed := sums[name]; !listed && linkedName.MatchString(name) && !slices.Contains(topFiles, name) && digest(dir, name) != "" {
			ours[name] = true
		}
	}
	return slices.Sorted(maps.Keys(ours))
}

// links returns the files that the folder's report names.
func links(dir string, hasReport bool) (names []string) {
	if !hasReport {
		return nil
	}
	r, err := results.Load(dir)
	if err != nil {
		return nil
	}
	for _, s := range r.Specs {
		names = append(names, s.Capture)
	}
	for _, f := range r.Findings {
		names = append(names, f.File)
	}
	return names
}
