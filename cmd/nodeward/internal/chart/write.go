package chart

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodeward/nodeward/manifests"
)

// Write puts the chart into a new or empty directory. The other embedded files, such as the examples, go into the
// subdirectory extras.
func Write(dir string) error {
	// Helm would also render any template that an earlier version of the chart has left in the directory.
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("the directory %s is not empty. Choose a new directory, or remove that one first", dir)
	}
	return fs.WalkDir(manifests.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(manifests.FS(), name)
		if err != nil {
			return err
		}
		target, inChart := strings.CutPrefix(name, "chart/")
		if !inChart {
			target = filepath.Join("extras", name)
		}
		target = filepath.Join(dir, target)
		if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
			return err
		}
		return os.WriteFile(target, data, 0o644)
	})
}
