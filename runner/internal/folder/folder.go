// Package folder keeps an output folder true to the latest command. It removes what
// earlier ones wrote there, and never removes or overwrites anything else.
package folder

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mqdrill/mqdrill/internal/reports/results"
)

// The files that commands write at the top of a folder.
var (
	Report     = []string{"report.json", "junit.xml", "report.md", "report.html"}
	Comparison = []string{"comparison.json", "comparison.md", "comparison.html"}
	Replay     = []string{"replay.pcapng"}
	Proxy      = []string{"proxy.pcapng", "client.pcapng", "server.pcapng"}

	topFiles = slices.Concat(Report, Comparison, Replay, Proxy)
)

// Folder is the output folder of one command.
type Folder struct {
	Dir string
	// Inputs are what the command reads.
	Inputs []fs.FileInfo
	// FollowsUp is set by Clear if an input is a file of the earlier command. That one's captures and findings then stay.
	FollowsUp bool

	claimed []string
}

func (f *Folder) isInput(name string) bool {
	info, err := os.Stat(filepath.Join(f.Dir, name))
	return err == nil && slices.ContainsFunc(f.Inputs, func(input fs.FileInfo) bool { return os.SameFile(input, info) })
}

// Clear removes what earlier commands wrote, but for the inputs. If their report is an input, all of it stays.
func (f *Folder) Clear() error {
	root, err := os.OpenRoot(f.Dir)
	if err != nil {
		return nil //nolint:nilerr // there is nothing to clear, and writing will say what is wrong
	}
	defer root.Close()
	ours := written(f.Dir)
	keepsReport := f.isInput(results.JSONFile)
	f.FollowsUp = slices.ContainsFunc(ours, f.isInput)
	var kept []string
	var errs []error
	for _, name := range ours {
		shows := slices.Contains(Report, name) && !keepsReport || slices.Contains(Comparison, name) || path.Dir(name) == "compared"
		if f.isInput(name) || f.FollowsUp && !shows {
			kept = append(kept, name)
			continue
		}
		if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			kept, errs = append(kept, name), append(errs, err)
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if info, err := root.Lstat(dir); err == nil && info.IsDir() {
				_ = root.Remove(dir) // only an empty one goes
			}
		}
	}
	if len(errs) > 0 {
		return fmt.Errorf("cannot remove an earlier run's files from %s: %w", f.Dir, errs[0])
	}
	_ = root.Remove(ledgerFile) // a line that is left over names no file
	record(f.Dir, kept...)
	return nil
}

// Claim checks that the command may write these files at the top of the folder. A report may be rendered again in its place.
func (f *Folder) Claim(names ...string) error {
	ours := written(f.Dir)
	for _, name := range names {
		file := filepath.Join(f.Dir, name)
		switch info, err := os.Stat(file); {
		case err != nil || info.Size() == 0:
		case f.isInput(name) && (name != results.JSONFile || !slices.Contains(ours, name)):
			return fmt.Errorf("%s is read by this command and would be overwritten; choose another folder with --out", file)
		case !slices.Contains(ours, name):
			return fmt.Errorf("%s was not written by mqdrill and would be overwritten; move it, or choose another folder with --out", file)
		}
	}
	f.claimed = append(f.claimed, names...)
	return nil
}

// Close notes the claimed files as ours.
func (f *Folder) Close() { record(f.Dir, f.claimed...) }

// Write writes a file that a report links to, such as "captures/a.pcapng", and returns its name.
// That is another if a file which we did not write, or which has been edited, has it.
func Write(dir, name string, write func(io.Writer) error) (string, error) {
	if !filepath.IsLocal(name) {
		return "", fmt.Errorf("%q leads out of the folder", name)
	}
	extension := path.Ext(name)
	stem := strings.TrimSuffix(name, extension)
	for n := 2; taken(dir, name); n++ {
		name = fmt.Sprintf("%s.%d%s", stem, n, extension)
	}
	file := filepath.Join(dir, name)
	if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
		return "", err
	}
	if err := results.WriteFile(file, write); err != nil {
		return "", err
	}
	record(dir, name)
	return name, nil
}

func taken(dir, name string) bool {
	if _, err := os.Lstat(filepath.Join(dir, name)); err != nil {
		return false
	}
	sum, listed := readLedger(dir)[name]
	return !listed || sum != digest(dir, name)
}
