package snapshot

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

const notAnObject = "text that is not a Kubernetes object"

// Add reads an input that the user has named.
func (m *Manifests) Add(name string, in io.Reader) error {
	others := 0
	err := manifest.Objects(name, in, func(o manifest.Object) error {
		if o.Kind == "" {
			others++
		}
		return m.add(name, o)
	})
	if others > 0 && !m.isStandIn(name) {
		m.Skip(name, notAnObject)
	}
	return err
}

// AddFound reads a file that was found in a directory, and so may be no manifest at all. If the file cannot be read,
// the snapshot reports that, and the other files are still read.
func (m *Manifests) AddFound(name string, open func() (io.ReadCloser, error)) error {
	if m.isStandIn(name) {
		return nil
	}
	if !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) {
		m.Skip(name, "files that do not end in .yaml, .yml or .json")
		return nil
	}
	file, err := open()
	if err == nil {
		defer file.Close()
		err = m.Add(name, file)
	}
	if errors.Is(err, manifest.ErrNoManifest) {
		m.Skip(name, notAnObject)
	} else if err != nil {
		m.unread(name, fmt.Sprintf("could not be read (%v)", err), "Repair it, render it, or move it out of the directory.")
	}
	return nil
}

// Skip records that an input was left out. The kind describes such inputs, for the note about them.
func (m *Manifests) Skip(name, kind string) { m.skipped[kind] = append(m.skipped[kind], name) }

// isStandIn reports whether the file only stands for manifests, as a Chart.yaml does. If so, it records it as unread.
func (m *Manifests) isStandIn(file string) bool {
	fix := m.snapshot.kinds.FixForFile(file)
	if fix != "" {
		m.unread(file, "is not rendered yet", fix)
	}
	return fix != ""
}

func (m *Manifests) unread(what, why, fix string) {
	m.snapshot.Unread = append(m.snapshot.Unread, Unread{what, why, fix})
}
