// Command image writes an OCI image archive that holds mqdrill and the public root certificates, with no daemon:
//
//	image ARCHIVE TAG ARCH=BINARY...
package main

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// roots is where Linux keeps the certificates that a broker's is checked against.
const roots = "etc/ssl/certs/ca-certificates.crt"

func main() {
	if len(os.Args) < 4 {
		fmt.Fprintln(os.Stderr, "usage: image ARCHIVE TAG ARCH=BINARY...")
		os.Exit(2)
	}
	if err := write(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func write(archive, tag string, binaries []string) error {
	var platforms v1.ImageIndex = empty.Index
	for _, pair := range binaries {
		arch, binary, _ := strings.Cut(pair, "=")
		platform := v1.Platform{OS: "linux", Architecture: arch}
		image, err := imageOf(platform, binary)
		if err != nil {
			return err
		}
		platforms = mutate.AppendManifests(platforms, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	dir, err := os.MkdirTemp("", "mqdrill-image-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	named := v1.Descriptor{Annotations: map[string]string{"org.opencontainers.image.ref.name": tag}}
	if _, err := layout.Write(dir, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: platforms, Descriptor: named})); err != nil {
		return err
	}
	out, err := os.Create(archive)
	if err != nil {
		return err
	}
	files := tar.NewWriter(out)
	return errors.Join(files.AddFS(os.DirFS(dir)), files.Close(), out.Close())
}

func imageOf(platform v1.Platform, binary string) (v1.Image, error) {
	var content bytes.Buffer
	files := tar.NewWriter(&content)
	err := errors.Join(
		add(files, "mqdrill", 0o755, binary),
		add(files, roots, 0o644, "/"+roots),
		files.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777}),
		files.Close(),
	)
	if err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil }
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, err
	}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/mqdrill"}, WorkingDir: "/tmp", User: "65532:65532"},
	})
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

func add(files *tar.Writer, name string, mode int64, source string) error {
	data, err := os.ReadFile(source)
	if err != nil {
		return err
	}
	if err := files.WriteHeader(&tar.Header{Name: name, Mode: mode, Size: int64(len(data))}); err != nil {
		return err
	}
	_, err = files.Write(data)
	return err
}
