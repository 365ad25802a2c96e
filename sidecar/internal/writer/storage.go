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
// withdrawn, so damage cannot cause a change to the Node. defaultValue is for old files that lack a label's value.
func loadRecords(store Store, defaultValue string) (records, error) {
	all := records{}
	stored, err := loadIfExists[records](store, recordsFile)
	maps.Copy(all, stored)
	err = errors.Join(err, all.migrate(store, defaultValue))
	for key, r := range all {
		if !r.isValid() {
			delete(all, key)
			err = errors.Join(err, fmt.Errorf("the saved record of label %.320q is damaged", key))
		}
	}
	all.save(store)
	deleteMigratedFiles(store)
	return all, err
}

// loadIfExists returns the zero value, and no error, if the file does not exist.
func loadIfExists[T any](dir fs.FS, name string) (T, error) {
	value, err := statefile.Load[T](dir, name)
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return value, err
}

func (r record) isValid() bool {
	if !slices.Contains([]state{stateUnseen, stateSet, stateLost, stateRestored, stateRemoved}, r.State) {
		return false
	}
	// A label is only ever restored for a volume.
	if r.State == stateRestored && len(r.Volumes) == 0 {
		return false
	}
	// A name that is not valid for a PV would be mistaken for a deleted PV.
	isInvalidName := func(pv string) bool { return len(validation.IsDNS1123Subdomain(pv)) > 0 }
	return !slices.ContainsFunc(r.Volumes, isInvalidName)
}

// save drops the redundant records, and writes the others. It ignores a failed write, which the store reports and
// retries. A full disk must not block the node's mounts.
func (all records) save(store Store) {
	maps.DeleteFunc(all, func(_ string, r record) bool { return r.isRedundant() })
	data, _ := statefile.Encode(all) // Strings and times always marshal.
	_ = store.Put(recordsFile, data)
}

// isRedundant reports whether the record can be dropped, because it has no information that the Node lacks.
func (r record) isRedundant() bool {
	isAbsent := r.State == stateUnseen || r.State == stateRemoved
	hasMarks := len(r.Staged) > 0 || r.unanswered != unanswered{}
	return isAbsent && !hasMarks
}
