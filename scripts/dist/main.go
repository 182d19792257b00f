// Command dist packs a built sandbox-mcp for release: an archive, an MCP bundle,
// and the checksums of everything in the folder. `make dist` runs it from the module's root.
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"
)

// release is one build for one platform.
type release struct{ program, version, os, arch string }

// member is a file of an archive.
type member struct {
	name    string
	mode    fs.FileMode
	content []byte
}

func main() {
	var r release
	flag.StringVar(&r.program, "program", "", "the built binary")
	flag.StringVar(&r.version, "version", "", "its version")
	flag.StringVar(&r.os, "os", "", "its GOOS")
	flag.StringVar(&r.arch, "arch", "", "its GOARCH")
	dir := flag.String("to", "dist", "the folder to write to")
	flag.Parse()
	if err := errors.Join(r.pack(*dir), writeChecksums(*dir)); err != nil {
		log.Fatal(err)
	}
}

func (r release) pack(dir string) error {
	program, err := os.ReadFile(r.program)
	if err != nil {
		return err
	}
	manual, err := readManual()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	stem := filepath.Join(dir, fmt.Sprintf("sandbox-mcp-%s-%s-%s", r.version, r.os, r.arch))
	return errors.Join(
		write(stem+".tar.gz", packTar, append(manual, member{"sandbox-mcp", 0o755, program})),
		write(stem+".mcpb", packZip, []member{{"manifest.json", 0o644, r.manifest()}, {entryPoint, 0o755, program}}))
}

func readManual() (members []member, err error) {
	add := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		members = append(members, member{path, 0o644, content})
		return err
	}
	for _, root := range []string{"README.md", "CHANGELOG.md", "docs"} {
		err = errors.Join(err, filepath.WalkDir(root, add))
	}
	return members, err
}

func write(path string, pack func(io.Writer, []member) error, members []member) error {
	var archive bytes.Buffer
	if err := pack(&archive, members); err != nil {
		return err
	}
	fmt.Println(path)
	return os.WriteFile(path, archive.Bytes(), 0o644)
}

// fixedTime makes two releases of one commit the same, byte for byte.
var fixedTime = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func packTar(w io.Writer, members []member) error {
	compressed := gzip.NewWriter(w)
	archive := tar.NewWriter(compressed)
	for _, m := range members {
		if err := archive.WriteHeader(&tar.Header{Name: m.name, Mode: int64(m.mode), Size: int64(len(m.content)), ModTime: fixedTime}); err != nil {
			return err
		}
		if _, err := archive.Write(m.content); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

func packZip(w io.Writer, members []member) error {
	archive := zip.NewWriter(w)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate, Modified: fixedTime}
		header.SetMode(m.mode)
		file, err := archive.CreateHeader(header)
		if err != nil {
			return err
		}
		if _, err := file.Write(m.content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func writeChecksums(dir string) error {
	paths, _ := filepath.Glob(filepath.Join(dir, "sandbox-mcp-*")) // a fixed pattern
	var sums bytes.Buffer
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums.Bytes(), 0o644)
}
