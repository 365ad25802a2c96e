package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"
)

// inputReader receives the inputs that the user passes with -f.
type inputReader interface {
	// Add reads stdin, or a file that the user has named.
	Add(name string, in io.Reader) error
	// AddFound receives a file that was found in a directory. The file may be unrelated to the command.
	AddFound(name string, open func() (io.ReadCloser, error)) error
	// Skip receives a directory entry that is not read, and a description of its kind.
	Skip(name, kind string)
}

// readInputs passes each path to reader. A path is a file, a directory, or "-" for stdin.
func readInputs(command *cobra.Command, paths []string, reader inputReader) error {
	visited := sets.New[string]()
	for _, path := range paths {
		var err error
		if path == "-" {
			err = reader.Add("stdin", command.InOrStdin())
		} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			err = readDirectory(path, reader, visited)
		} else {
			err = readFile(path, reader)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func readFile(path string, reader inputReader) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := reader.Add(path, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// readDirectory follows symbolic links. It reads each directory only once, so that a cycle of links ends.
func readDirectory(dir string, reader inputReader, visited sets.Set[string]) error {
	target, err := filepath.Abs(dir)
	if err == nil {
		target, err = filepath.EvalSymlinks(target)
	}
	if err != nil || visited.Has(target) {
		return err
	}
	visited.Insert(target)
	entries, err := os.ReadDir(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		path := filepath.Join(dir, entries[i].Name())
		switch info, statErr := os.Stat(path); {
		case os.IsPermission(statErr):
			err = statErr
		case statErr != nil:
			reader.Skip(path, "broken symbolic links")
		case info.IsDir() && info.Name() == ".git":
			reader.Skip(path, "Git's own files")
		case info.IsDir():
			err = readDirectory(path, reader, visited)
		case !info.Mode().IsRegular():
			reader.Skip(path, "special files")
		default:
			err = reader.AddFound(path, func() (io.ReadCloser, error) { return os.Open(path) })
		}
	}
	return err
}
