package statefile

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
)

// Store manages the state directory. It remembers what each file should contain. It writes a file again if the write
// failed, or if the file is later removed or damaged.
type Store struct {
	// FS reads the files in the directory.
	fs.FS
	dir  string
	lock *os.File
	warn func(error)

	mu sync.Mutex
	// files has the content that each file should have.
	files map[string][]byte
	// obsolete has the files and directories that should be deleted, and still exist.
	obsolete sets.Set[string]
	// failed has the error of each file whose last write failed.
	failed map[string]error
}

// Open locks the directory, so that two sidecars cannot replace each other's socket. The store calls warn whenever a
// write fails while no other file is unsaved.
func Open(dir string, warn func(error)) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, Unwritable(err)
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, Unwritable(err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock the state directory, because another nodeward uses %s (%w). "+
			"Stop that process, or choose another --state-dir", dir, err), lock.Close())
	}
	return &Store{
		FS:       os.DirFS(dir),
		dir:      dir,
		lock:     lock,
		warn:     warn,
		files:    map[string][]byte{},
		obsolete: sets.New[string](),
		failed:   map[string]error{},
	}, nil
}

// Close unlocks the directory.
func (s *Store) Close() error {
	return s.lock.Close()
}

// Unwritable adds the fix to an error from writing in the state directory.
func Unwritable(err error) error {
	return fmt.Errorf("%w. The state directory must have free space and be writable by user %d, "+
		"and must have no directory where nodeward expects a file", err, os.Getuid())
}

// Put writes the file. If the write fails, Run keeps retrying it, and Err reports the failure meanwhile.
func (s *Store) Put(name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	isUnchanged := s.isUnchanged(name, data)
	s.files[name] = data
	s.obsolete.Delete(name)
	// Do not replace a file that is already correct. Fluid's pod bind-mounts the kubeconfig, and so keeps the old
	// inode.
	if isUnchanged {
		return s.failed[name]
	}
	return s.recordResult(name, s.write(name, data))
}

// isUnchanged reports whether the last Put of the file had the same data. Before the first Put, it compares the data
// with the file that an earlier process has left.
func (s *Store) isUnchanged(name string, data []byte) bool {
	if previous, known := s.files[name]; known {
		return bytes.Equal(previous, data)
	}
	return s.hasContent(name, data)
}

// Delete removes a file or directory. The removal is put off until all other files are saved, because they may
// contain data that was migrated from the deleted one.
func (s *Store) Delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.files, name)
	delete(s.failed, name)
	s.obsolete.Insert(name)
	s.removeObsolete()
}

// Err returns the error of a file that could not be saved, or nil if all files are saved.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, err := range s.failed {
		return err
	}
	return nil
}

// Run checks the files every second until ctx ends, and rewrites those that are missing or wrong.
func (s *Store) Run(ctx context.Context) {
	wait.Until(s.repairFiles, time.Second, ctx.Done())
}

func (s *Store) repairFiles() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, data := range s.files {
		if s.failed[name] == nil && s.hasContent(name, data) {
			continue
		}
		if err := s.recordResult(name, s.write(name, data)); err == nil {
			klog.InfoS("Wrote a state file again, because it was missing, damaged or not yet saved", "file", name)
		}
	}
	s.removeObsolete()
}

func (s *Store) removeObsolete() {
	if len(s.failed) > 0 {
		return
	}
	for name := range s.obsolete {
		if err := os.RemoveAll(filepath.Join(s.dir, name)); err == nil {
			s.obsolete.Delete(name)
		}
	}
}

// recordResult records how a write of the file ended. It returns the write's error, with the fix added.
func (s *Store) recordResult(name string, err error) error {
	if err == nil {
		delete(s.failed, name)
		return nil
	}
	err = Unwritable(err)
	if len(s.failed) == 0 {
		s.warn(err)
	}
	s.failed[name] = err
	return err
}

func (s *Store) hasContent(name string, data []byte) bool {
	current, err := fs.ReadFile(s, name)
	return err == nil && bytes.Equal(current, data)
}

// write replaces the file atomically, so that a reader never finds it missing or half written. It does not call fsync,
// because no state needs to survive a reboot.
func (s *Store) write(name string, data []byte) error {
	if err := os.MkdirAll(s.dir, 0o750); err != nil {
		return err
	}
	// The temporary file has a fixed name, so that such files do not pile up if the process is killed while writing.
	path := filepath.Join(s.dir, name)
	temporaryPath := filepath.Join(s.dir, "."+name+".tmp")
	if err := os.WriteFile(temporaryPath, data, 0o600); err != nil {
		_ = os.Remove(temporaryPath) // The file may not exist. Report the error of the write instead.
		return err
	}
	// A container runtime leaves an empty directory where a mount's source was missing.
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.Rename(temporaryPath, path)
}
