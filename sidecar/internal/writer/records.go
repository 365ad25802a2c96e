package writer

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/internal/statefile"
)

const recordsFile = "labels.json"

// Store is the state directory. It reports and retries a write that fails.
type Store interface {
	fs.FS
	Put(name string, data []byte) error
	Delete(name string)
}

// records maps a label's key to its record.
type records map[string]record

// loadRecords skips damaged records, and lists them in the error. A label without a record is never restored or
// withdrawn, so damage cannot cause a change to the Node.
func loadRecords(store Store, value string) (records, error) {
	all := records{}
	stored, err := loadIfThere[records](store, recordsFile)
	maps.Copy(all, stored)
	err = errors.Join(err, all.migrate(store, value))
	for key, r := range all {
		if !r.valid() {
			delete(all, key)
			err = errors.Join(err, fmt.Errorf("the saved record of label %.320q is damaged", key))
		}
	}
	all.save(store)
	for _, name := range []string{stagedDir, witnessedFile, restoredFile, removalsFile} {
		store.Delete(name)
	}
	return all, err
}

func loadIfThere[T any](dir fs.FS, name string) (T, error) {
	value, err := statefile.Load[T](dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return value, err
}

func (r record) valid() bool {
	// A name that is not valid for a PV would be mistaken for a deleted PV.
	invalidName := func(pv string) bool { return len(validation.IsDNS1123Subdomain(pv)) > 0 }
	return slices.Contains([]state{unseen, set, lost, restored, removed}, r.State) &&
		!slices.ContainsFunc(r.Volumes, invalidName) && (r.State != restored || len(r.Volumes) > 0)
}

// save ignores a failed write, which the store reports and retries. A full disk must not block the node's mounts.
func (all records) save(store Store) {
	maps.DeleteFunc(all, func(_ string, r record) bool { return r.isRedundant() })
	data, _ := statefile.Encode(all) // Strings and times always marshal.
	_ = store.Put(recordsFile, data)
}

// withStaged returns the record with the volume added to the staged volumes that need the label.
func (r record) withStaged(id string, acknowledged bool) record {
	staged := map[string]bool{}
	maps.Copy(staged, r.Staged)
	staged[id] = staged[id] || acknowledged
	r.Staged = staged
	return r
}

func (r record) withoutStaged(id string) record {
	r.Staged = maps.Clone(r.Staged)
	delete(r.Staged, id)
	return r
}
