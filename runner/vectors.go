package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mqdrill/mqdrill/codec"
	"github.com/mqdrill/mqdrill/internal/reports/results"
	"github.com/mqdrill/mqdrill/internal/reports/words"
	"github.com/mqdrill/mqdrill/internal/specs/protocols"
	"github.com/mqdrill/mqdrill/specs"
)

func vectorsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "vectors SUITE -o DIR",
		Short: "Export golden wire vectors and a seed corpus",
		Long: `Export a suite's golden vectors, valid and invalid:

  DIR/vectors.json  each packet with its decoded fields, or the requirement that it breaks
  DIR/corpus/       a file of raw bytes for each, for libFuzzer and AFL++
  DIR/go/           the same for a Go fuzz target that takes one []byte; copy to testdata/fuzz/FuzzName`,
		Example:           "  mqdrill vectors mqtt5 -o vectors",
		Args:              arguments(1, 1),
		ValidArgsFunction: completeSuites,
	}
	out := cmd.Flags().StringP("out", "o", "", "the `DIR` to write to")
	_ = cmd.MarkFlagRequired("out")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		suite, err := protocols.Lookup(args[0])
		if err != nil {
			return err
		}
		if err := exportVectors(suite, *out); err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), "Wrote", words.Count(len(suite.Vectors.All()), "vector"), "to", words.Printable(*out))
		return nil
	}
	return cmd
}

type exportedVector struct {
	Name   string `json:"name"`
	Scheme string `json:"scheme"`
	Valid  bool   `json:"valid"`
	decoded
}

func exportVectors(suite *specs.Suite, dir string) error {
	if dir == "" {
		return errors.New("--out is empty")
	}
	corpus, goCorpus := filepath.Join(dir, "corpus"), filepath.Join(dir, "go")
	if err := errors.Join(os.MkdirAll(corpus, 0o755), os.MkdirAll(goCorpus, 0o755)); err != nil {
		return err
	}
	export := struct {
		Format  int              `json:"format"`
		Suite   string           `json:"suite"`
		Vectors []exportedVector `json:"vectors"`
	}{Format: 1, Suite: suite.Name}
	for _, v := range suite.Vectors.All() {
		scheme, special := suite.Scheme(v.Scheme)
		name := strings.ReplaceAll(v.Name, "/", "_")
		if special {
			name = v.Scheme + "_" + name
		} else {
			scheme = suite.Schemes[0]
		}
		d := decodeAs(suite, scheme, []codec.Side{v.From}, v.Bytes)
		if r, ok := protocols.Rule(suite, v.Rule); ok {
			d.Requirement, d.Level, d.Rule = r.ID, r.Level, r.Summary
		}
		export.Vectors = append(export.Vectors, exportedVector{v.Name, scheme.Name, v.Rule == "", d})
		if err := errors.Join(
			os.WriteFile(filepath.Join(corpus, name), v.Bytes, 0o644),
			os.WriteFile(filepath.Join(goCorpus, name), fmt.Appendf(nil, "go test fuzz v1\n[]byte(%q)\n", v.Bytes), 0o644),
		); err != nil {
			return err
		}
	}
	return results.WriteFile(filepath.Join(dir, "vectors.json"), func(w io.Writer) error { return writeJSON(w, export) })
}
