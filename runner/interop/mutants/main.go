// Mutants measures the suite on other people's servers: it makes each condition in their protocol code false in
// turn, and finds a spec that notices. `make mutants` runs it, and docs/mutants.md has the method.
//
//	mutants [flags] READINGS DIR
//
// READINGS is the folder of the files that say why no spec names a mutant.
// DIR keeps the sources, the servers and the results. A mutant that has been named is not tried again.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"

	_ "github.com/mqdrill/mqdrill/specs/all"
)

var (
	buildOnly = flag.Bool("build", false, "fetch and build the subjects, and stop")
	pick      = flag.String("run", ".", "try only the mutants that match, as in mosquitto/src/subs.c:120")
	only      = flag.String("specs", "", "run only the specs that match, and keep only what they name")
	unread    = flag.Bool("unread", false, "do not try again the mutants that have a reading")
	servers   = flag.Int("j", 100, "how many servers run at once")
)

const firstPort = 21000

func main() {
	flag.Parse()
	if flag.NArg() != 2 {
		log.Fatal("usage: mutants [flags] READINGS DIR")
	}
	root, err := filepath.Abs(flag.Arg(1))
	must(err)
	agreed := true
	for _, s := range subjects {
		l := &lab{subject: s, dir: filepath.Join(root, s.name), ports: make(chan int, *servers)}
		must(s.build(l.dir))
		if !*buildOnly {
			agreed = l.measure(context.Background()) && agreed
		}
	}
	if !agreed {
		os.Exit(1)
	}
}

// measure tries the subject's mutants, prints the counts, and reports whether the results agree with the readings.
func (l *lab) measure(ctx context.Context) bool {
	results := map[string]result{}
	must(load(filepath.Join(l.dir, "program.json"), &l.program))
	must(load(filepath.Join(l.dir, "results.json"), &results))
	text, err := os.ReadFile(filepath.Join(flag.Arg(0), l.name+".txt"))
	must(err)
	read, err := parseReadings(string(text))
	must(err)
	if read.version != l.Version {
		log.Printf("the readings are of %s %s, and its lines may have moved in %s", l.name, read.version, l.Version)
	}

	var wanted []int
	picked := regexp.MustCompile(*pick)
	for number, c := range l.Conditions {
		r, tried := results[c.Place]
		spared := r.Fate == named || *unread && tried && read.kinds[c.Place] != ""
		if !spared && picked.MatchString(l.name+"/"+c.Place) {
			wanted = append(wanted, number)
		}
	}
	if len(wanted) == 0 {
		return true
	}
	l.tryAll(ctx, wanted, read, results)

	var list bytes.Buffer
	read.list(&list, l.program, results)
	listPath := filepath.Join(l.dir, "unnamed.tsv")
	must(os.WriteFile(listPath, list.Bytes(), 0o644))
	counts, disagreements := read.sumUp(results)
	for _, line := range disagreements {
		fmt.Println(line)
	}
	fmt.Printf("%s %s, listed in %s\n", l.name, l.Version, listPath)
	for _, what := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%6d %s\n", counts[what], what)
	}
	return len(disagreements) == 0
}

// tryAll tries mutants side by side, as they mostly wait, and saves each result as it comes.
func (l *lab) tryAll(ctx context.Context, mutants []int, read readings, results map[string]result) {
	must(os.RemoveAll(filepath.Join(l.dir, "servers")))
	for _, s := range l.setups {
		must(os.MkdirAll(filepath.Join(l.dir, "servers", s.name), 0o755))
	}
	for i := range cap(l.ports) {
		l.ports <- firstPort + i
	}
	court := newCourt(l, l.survey(ctx, regexp.MustCompile(*only)), results)
	log.Printf("%s: %d runs of specs against the original", l.name, len(court.checks))
	if len(court.checks) == 0 {
		return
	}
	// Those that few specs take are the cheapest and the most telling, so they go first.
	takers := map[int]int{}
	for _, c := range court.checks {
		for _, mutant := range mutants {
			if c.baseline.marks[mutant] == taken {
				takers[mutant]++
			}
		}
	}
	mutants = slices.DeleteFunc(mutants, func(mutant int) bool { return court.checks[0].marks[mutant] < compiled })
	slices.SortStableFunc(mutants, func(a, b int) int { return takers[a] - takers[b] })

	var wg sync.WaitGroup
	var mu sync.Mutex
	room := make(chan struct{}, max(1, cap(l.ports)/6))
	for _, mutant := range mutants {
		room <- struct{}{}
		wg.Go(func() {
			defer func() { <-room }()
			place := l.Conditions[mutant].Place
			r := court.try(ctx, mutant, read.kinds[place] == "same")
			if *only != "" && r.Fate != named {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			results[place] = r
			if r.Fate != neverTaken {
				log.Printf("%s, taken by %d: %s %s %.100s", place, takers[mutant], r.Fate, r.By, r.Seen)
				must(save(filepath.Join(l.dir, "results.json"), results))
			}
		})
	}
	wg.Wait()
	must(save(filepath.Join(l.dir, "results.json"), results))
}

// load reads a file of JSON, if it is there.
func load[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return errors.Join(err, json.Unmarshal(text, into))
}

func save[T any](path string, value T) error {
	text, err := json.MarshalIndent(value, "", " ")
	if err = errors.Join(err, os.WriteFile(path+".new", text, 0o644)); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// must ends the program on a fault of its own or of the machine. The servers end with it.
func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
