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

// Store is the state directory. It remembers what each file should hold, and
// writes it again if the write failed, or the file is lost or damaged later.
type Store struct {
	fs.FS
	dir  string
	lock *os.File
	warn func(error)

	mu       sync.Mutex
	files    map[string][]byte
	obsolete sets.Set[string]
	// failed has the error of each file whose last write failed.
	failed map[string]error
}

// Open locks the directory, which keeps two sidecars from taking each other's
// socket. It calls warn each time that writes start to fail.
func Open(dir string, warn func(error)) (*Store, error) {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, Unwritable(err)
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, Unwritable(err)
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot lock the state directory, because another nodeward uses %s (%w). Stop that process, or choose another --state-dir", dir, err), lock.Close())
	}
	return &Store{FS: os.DirFS(dir), dir: dir, lock: lock, warn: warn, files: map[string][]byte{}, obsolete: sets.New[string](), failed: map[string]error{}}, nil
}

// Close lets another sidecar have the directory.
func (s *Store) Close() error {
	return s.lock.Close()
}

// Unwritable adds the cure to an error of writing in the state directory.
func Unwritable(err error) error {
	return fmt.Errorf("%w. The state directory must have free space and be writable by user %d, and must have no directory where nodeward expects a file", err, os.Getuid())
}

// Put gives the file these contents. After an error Run goes on trying, and Err reports it.
func (s *Store) Put(name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	before, known := s.files[name]
	s.files[name] = data
	s.obsolete.Delete(name)
	// Fluid mounts the kubeconfig by inode, so a file that is right must be left alone.
	if known && bytes.Equal(before, data) || !known && s.holds(name, data) {
		return s.failed[name]
	}
	return s.note(name, s.write(name, data))
}

// Delete removes the file or directory, once all others are saved: they may hold what it did.
func (s *Store) Delete(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.files, name)
	delete(s.failed, name)
	s.obsolete.Insert(name)
	s.sweep()
}

// Err returns nil unless some file is not saved.
func (s *Store) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, err := range s.failed {
		return err
	}
	return nil
}

// Run keeps the files as they should be until ctx ends.
func (s *Store) Run(ctx context.Context) {
	wait.Until(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for name, data := range s.files {
			if (s.failed[name] != nil || !s.holds(name, data)) && s.note(name, s.write(name, data)) == nil {
				klog.InfoS("Wrote a state file again, because it was missing, damaged or not yet saved", "file", name)
			}
		}
		s.sweep()
	}, time.Second, ctx.Done())
}

func (s *Store) sweep() {
	for name := range s.obsolete {
		if len(s.failed) == 0 && os.RemoveAll(filepath.Join(s.dir, name)) == nil {
			s.obsolete.Delete(name)
		}
	}
}

func (s *Store) note(name string, err error) error {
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

func (s *Store) holds(name string, data []byte) bool {
	current, err := fs.ReadFile(s, name)
	return err == nil && bytes.Equal(current, data)
}

// write replaces the file in one step, so that a reader never finds the path
// missing or half written. It does not sync: no state is meant to outlive a boot.
func (s *Store) write(name string, data []byte) error {
	if err := os.MkdirAll(s.dir, 0o750); err != nil {
		return err
	}
	// A fixed name, so that writes cut short by a kill do not pile up.
	path, draft := filepath.Join(s.dir, name), filepath.Join(s.dir, "."+name+".tmp")
	if err := os.WriteFile(draft, data, 0o600); err != nil {
		_ = os.Remove(draft) // It may not exist; the write's error is the one to report.
		return err
	}
	// A container runtime leaves an empty directory where a mount's source was missing.
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	return os.Rename(draft, path)
}
