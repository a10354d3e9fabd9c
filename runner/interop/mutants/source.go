package main

import (
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

//go:embed switch
var switchSource embed.FS

// program is a subject that has been built with the switch.
type program struct {
	Version string
	// Conditions are in the order of their numbers.
	Conditions []condition
}

// condition is an "if" of the source. Its mutant is the server in which it never holds.
type condition struct {
	Place string // "src/subs.c:120"
	Text  string
}

// build leaves the subject's source, its server and program.json in a folder, unless they are there.
func (s subject) build(dir string) error {
	if _, err := os.Stat(filepath.Join(dir, "program.json")); err == nil {
		return nil
	}
	source := filepath.Join(dir, "source")
	if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, switchSource)); err != nil {
		return err
	}
	if err := fetch(s.debian, dir); err != nil {
		return err
	}
	changelog, err := os.ReadFile(filepath.Join(source, "debian/changelog"))
	if err != nil {
		return err
	}
	p := program{Version: strings.Trim(strings.Fields(string(changelog))[1], "()")}
	for _, file := range s.files {
		text, err := os.ReadFile(filepath.Join(source, file))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(source, file), []byte(p.instrument(file, string(text))), 0o644); err != nil {
			return err
		}
	}
	const flags = `cc -O1 -w -c ../switch/mutant.c -o ../mutant.o
		export CFLAGS="-O0 -w -include $PWD/../switch/mutant.h" LDFLAGS="$PWD/../mutant.o -Wl,--wrap=listen"` + "\n"
	if _, err := output(source, "sh", "-ec", flags+s.script); err != nil {
		return err
	}
	return save(filepath.Join(dir, "program.json"), p)
}

// fetch unpacks a source package as dir/source. It gets it from where the system gets Debian's binaries, with an apt state of its own.
func fetch(name, dir string) error {
	archives, err := output(dir, "apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages", "Label: Debian")
	if err != nil {
		return err
	}
	if archives == "" {
		return errors.New("apt knows no archive of Debian's: run apt-get update")
	}
	var list string
	for archive := range strings.Lines(archives) {
		list += "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] " + archive
	}
	const script = `mkdir -p apt/lists/partial apt/parts
		printf %s "$1" | sort -u >apt/sources.list
		own="-o Dir::Etc::SourceList=$PWD/apt/sources.list -o Dir::Etc::SourceParts=$PWD/apt/parts -o Dir::State::Lists=$PWD/apt/lists -o Dir::Cache=$PWD/apt"
		apt-get $own update
		apt-get $own source --download-only "$0"
		dpkg-source -x ./*.dsc source
		rm -r apt`
	_, err = output(dir, "sh", "-ec", script, name, list)
	return err
}

func output(dir, command string, args ...string) (string, error) {
	cmd := exec.Command(command, args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, out)
	}
	return string(out), nil
}

// tokens finds each "if (" of C, and the comments, literals and directives in which one does not count.
var tokens = regexp.MustCompile(`(?s:/\*.*?\*/)|//.*|"(?:\\(?s:.)|[^"\\])*"|'(?:\\.|[^'\\])*'|(?m:^)[ \t]*#(?:\\\n|.)*|\bif[ \t]*\(`)

// instrument puts each condition of a file under the switch. No line moves.
func (p *program) instrument(file, text string) string {
	lines := strings.Split(text, "\n")
	var out strings.Builder
	var copied, line int
	for _, at := range tokens.FindAllStringIndex(text, -1) {
		if !strings.HasPrefix(text[at[0]:], "if") {
			continue
		}
		line += strings.Count(text[copied:at[0]], "\n")
		c := condition{Place: fmt.Sprintf("%s:%d", file, line+1), Text: strings.TrimSpace(lines[line])}
		if len(p.Conditions) == 0 || p.Conditions[len(p.Conditions)-1] != c { // those of one line share a mutant
			p.Conditions = append(p.Conditions, c)
		}
		fmt.Fprintf(&out, "%sMUTANT_IF(%d, ", text[copied:at[0]], len(p.Conditions)-1)
		copied = at[1]
	}
	return out.String() + text[copied:]
}
