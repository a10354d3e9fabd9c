package interop

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func TestTheImageUnpacksAndItsBinaryRuns(t *testing.T) {
	t.Parallel()
	run := func(cmd *exec.Cmd) string {
		t.Helper()
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
		}
		return string(output)
	}
	unpacked, root, archive := t.TempDir(), t.TempDir(), filepath.Join(t.TempDir(), "image.tar")
	run(exec.Command(filepath.Join(filepath.Dir(binary), "image"), archive, "test", runtime.GOARCH+"="+binary))
	run(exec.Command("tar", "-xf", archive, "-C", unpacked))

	tags, err := layout.ImageIndexFromPath(unpacked)
	must(t, err)
	must(t, validate.Index(tags))
	listed, err := tags.IndexManifest()
	must(t, err)
	platforms, err := tags.ImageIndex(listed.Manifests[0].Digest)
	must(t, err)
	listed, err = platforms.IndexManifest()
	must(t, err)
	image, err := platforms.Image(listed.Manifests[0].Digest)
	must(t, err)
	config, err := image.ConfigFile()
	must(t, err)

	extract := exec.Command("tar", "-x", "-C", root)
	extract.Stdin = mutate.Extract(image)
	run(extract)
	output := run(exec.Command(filepath.Join(root, config.Config.Entrypoint[0]), "run", "--reference", "--only", "stomp12/*", "-o", filepath.Join(root, "tmp")))
	if !strings.Contains(output, "the gate passes") {
		t.Error(output)
	}
}
