// Package version reports which build of nodeward is running.
package version

import "runtime/debug"

// stamped is set by the linker, and never afterwards.
var stamped string

// String returns the stamped version, else the one that `go install` recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && stamped == "" {
		return info.Main.Version
	}
	return stamped
}
