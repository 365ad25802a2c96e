package writer

import (
	"errors"
	"io/fs"
)

// Release 0.1.0 kept the state of labels in these files.
const (
	stagedDir     = "staged"
	witnessedFile = "witnessed.json"
	restoredFile  = "restored.json"
	removalsFile  = "removals.json"
)

// migrate adds the contents of those files to the records. The files have a restored label's value only if the label is
// also in witnessedFile. Otherwise migrate uses the given value.
func (all records) migrate(dir fs.FS, value string) error {
	update := func(key string, change func(*record)) {
		r := all[key]
		change(&r)
		all[key] = r
	}

	restoredFor, err := loadIfThere[map[string][]string](dir, restoredFile)
	errs := []error{err}
	for key, volumes := range restoredFor {
		update(key, func(r *record) { r.State, r.Value, r.Volumes = restored, value, volumes })
	}

	witnessed, err := loadIfThere[map[string]map[string]string](dir, witnessedFile)
	errs = append(errs, err)
	for pv, labels := range witnessed {
		for key, value := range labels {
			update(key, func(r *record) {
				if _, was := restoredFor[key]; !was {
					r.State = set
				}
				r.Value = value
				r.Volumes = union(r.Volumes, []string{pv})
				r.Mounted = true
			})
		}
	}

	removals, err := loadIfThere[struct {
		ResourceVersion string
		Keys            []string
	}](dir, removalsFile)
	errs = append(errs, err)
	for _, key := range removals.Keys {
		update(key, func(r *record) { r.RemovalAt = removals.ResourceVersion })
	}

	names, _ := fs.Glob(dir, stagedDir+"/*.json") // Its only error is a bad pattern.
	for _, name := range names {
		volume, err := loadIfThere[struct {
			VolumeID string
			Keys     []string
		}](dir, name)
		errs = append(errs, err)
		for _, key := range volume.Keys {
			all[key] = all[key].withStaged(volume.VolumeID, true)
		}
	}
	return errors.Join(errs...)
}
