// Package staged remembers which labels each staged volume holds, because an
// unstage request carries only the volume's id.
package staged

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"github.com/nodeward/nodeward/internal/statefile"
)

type record struct {
	VolumeID string   `json:"volumeId"`
	Keys     []string `json:"keys"`
}

// Records keeps a file per volume, so that a stage costs the same however many
// volumes there are. Callers must not work on one volume concurrently.
type Records struct {
	dir string

	mu      sync.Mutex
	keys    map[string][]string
	holders map[string]int
}

// Open loads the records in dir. It skips a damaged one, whose volume's unstage
// then asks the PV.
func Open(dir string) *Records {
	r := &Records{dir: dir, keys: map[string][]string{}, holders: map[string]int{}}
	entries, err := os.ReadDir(dir)
	if err != nil && !os.IsNotExist(err) {
		klog.ErrorS(err, "Cannot list the staged volumes")
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".json" {
			continue
		}
		rec, err := statefile.Load[record](filepath.Join(dir, entry.Name()))
		if err != nil {
			klog.ErrorS(err, "Skipping the record of a staged volume")
			continue
		}
		r.Hold(rec.VolumeID, rec.Keys)
	}
	return r
}

// A hash, since an id may hold anything, slashes included.
func (r *Records) path(id string) string {
	return filepath.Join(r.dir, fmt.Sprintf("%x.json", sha256.Sum256([]byte(id))))
}

// Keys returns the labels that the volume holds.
func (r *Records) Keys(id string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.keys[id])
}

// Held reports whether any volume holds the label.
func (r *Records) Held(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.holders[key] > 0
}

// Hold makes keys the volume's labels, in memory only.
func (r *Records) Hold(id string, keys []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, key := range r.keys[id] {
		if r.holders[key]--; r.holders[key] == 0 {
			delete(r.holders, key)
		}
	}
	delete(r.keys, id)
	for _, key := range keys {
		r.holders[key]++
		r.keys[id] = append(r.keys[id], key)
	}
}

// Save makes keys the volume's labels on disk and in memory. No keys, no record.
func (r *Records) Save(id string, keys []string) (err error) {
	if len(keys) == 0 {
		err = statefile.Remove(r.path(id))
	} else {
		err = statefile.Save(r.path(id), record{VolumeID: id, Keys: keys})
	}
	if err == nil {
		r.Hold(id, keys)
	}
	return err
}
