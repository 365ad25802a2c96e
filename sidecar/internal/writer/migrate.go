package writer

import (
	"errors"
	"io/fs"
)

// Release 0.1.0 kept the state of labels in these files. The state files of every release must stay readable.
const (
	// restoredFile maps the key of each restored label to the PVs for which it was restored.
	restoredFile = "restored.json"
	// witnessedFile maps the name of each mounted PV to the labels that it needed, with their values.
	witnessedFile = "witnessed.json"
	// removalsFile has an oldRemovals.
	removalsFile = "removals.json"
	// stagedDir has a file with an oldStagedVolume for each staged volume.
	stagedDir = "staged"
)

// oldRemovals describes a removal of labels that got no answer.
type oldRemovals struct {
	ResourceVersion string
	Keys            []string
}

type oldStagedVolume struct {
	VolumeID string
	Keys     []string
}

// migrate adds the contents of the old files to the records. The files have a restored label's value only if the label
// is also in witnessedFile. Otherwise migrate uses defaultValue.
func (all records) migrate(dir fs.FS, defaultValue string) error {
	restoredFor, restoredErr := loadIfExists[map[string][]string](dir, restoredFile)
	for key, volumes := range restoredFor {
		r := all[key]
		r.State = stateRestored
		r.Value = defaultValue
		r.Volumes = volumes
		all[key] = r
	}
	return errors.Join(
		restoredErr,
		all.migrateWitnessed(dir, restoredFor),
		all.migrateRemovals(dir),
		all.migrateStaged(dir),
	)
}

func (all records) migrateWitnessed(dir fs.FS, restoredFor map[string][]string) error {
	labelsByPV, err := loadIfExists[map[string]map[string]string](dir, witnessedFile)
	for pv, labels := range labelsByPV {
		for key, value := range labels {
			r := all[key]
			if _, isRestored := restoredFor[key]; !isRestored {
				r.State = stateSet
			}
			r.Value = value
			r.Volumes = union(r.Volumes, []string{pv})
			r.WasMounted = true
			all[key] = r
		}
	}
	return err
}

func (all records) migrateRemovals(dir fs.FS) error {
	removals, err := loadIfExists[oldRemovals](dir, removalsFile)
	for _, key := range removals.Keys {
		r := all[key]
		r.RemovalAt = removals.ResourceVersion
		all[key] = r
	}
	return err
}

func (all records) migrateStaged(dir fs.FS) error {
	var errs []error
	names, _ := fs.Glob(dir, stagedDir+"/*.json") // Glob fails only for a bad pattern.
	for _, name := range names {
		volume, err := loadIfExists[oldStagedVolume](dir, name)
		errs = append(errs, err)
		for _, key := range volume.Keys {
			all[key] = all[key].withStaged(volume.VolumeID, true)
		}
	}
	return errors.Join(errs...)
}

func deleteMigratedFiles(store Store) {
	for _, name := range []string{stagedDir, witnessedFile, restoredFile, removalsFile} {
		store.Delete(name)
	}
}
