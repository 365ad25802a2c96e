//go:build linux

package mounts

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// records returns the content of the file in which the sidecar keeps what it knows about each label.
func (n *node) records() string {
	data, _ := os.ReadFile(filepath.Join(n.StateDir, "labels.json")) // The file may not exist yet.
	return string(data)
}

// awaitRecordsWithout waits until the sidecar's records no longer contain the text.
func (n *node) awaitRecordsWithout(t *testing.T, text string) {
	t.Helper()
	rig.AwaitThat(t, "records without "+text, n.records, func(records string) bool {
		return !strings.Contains(records, text)
	})
}

// awaitRecordedAsMounted waits until the sidecar has saved that the PV is mounted.
func (n *node) awaitRecordedAsMounted(t *testing.T, pv string) {
	t.Helper()
	rig.AwaitText(t, "the records", `"volumes":["`+pv, n.records)
}

// awaitRecordedAsUnmounted waits until the sidecar has saved that the PV is no longer mounted.
func (n *node) awaitRecordedAsUnmounted(t *testing.T, pv string) {
	t.Helper()
	n.awaitRecordsWithout(t, `"volumes":["`+pv)
}

// mountAnother stages and mounts a new dataset.
func (n *node) mountAnother(t *testing.T) (d rig.Dataset, path string) {
	d = rig.Dataset(rig.Name("other"))
	cluster.CreatePV(t, rig.PV{Name: d.Volume(), Attributes: d.Attributes("/runtime-mnt")})
	require.NoError(t, n.Patch(t, rig.Set(d.Key())))
	path = rig.Bind(t, n.fuseMount, n.CSIPath("other", d.Volume()))
	n.awaitRecordedAsMounted(t, d.Volume())
	return d, path
}

// awaitRepairPass removes the label of another mounted dataset, and waits until the sidecar has restored it.
// By then, the sidecar has also had the chance to restore any other label.
func (n *node) awaitRepairPass(t *testing.T) {
	other, path := n.mountAnother(t)
	cluster.Label(t, n.Node, rig.Remove(other.Key()))
	cluster.AwaitEvent(t, n.Node, "LabelRestored", other.Key())
	rig.Unmount(t, path)
}

// onReadsOfPV restarts the sidecar behind a proxy. The function that it returns sets the interference for requests
// that read the dataset's PV. With nil, the proxy forwards those too.
func (n *node) onReadsOfPV(t *testing.T) func(rig.Interference) {
	n.Stop(syscall.SIGTERM)
	proxy := n.Interpose(t)
	n.Start(t)
	return func(interfere rig.Interference) {
		proxy.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if interfere != nil && strings.HasSuffix(r.URL.Path, "/persistentvolumes/"+n.pv) {
				interfere(w, r, next)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
}

func internalServerError(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusInternalServerError)
}

func TestALostLabelComesBack(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *node){
		"removed":            func(t *testing.T, n *node) { cluster.Label(t, n.Node, rig.Remove(n.label)) },
		"Node re-registered": func(t *testing.T, n *node) { cluster.Reregister(t, n.Node, nil) },
		"removed while nodeward was down": func(t *testing.T, n *node) {
			n.Stop(syscall.SIGKILL)
			cluster.Label(t, n.Node, rig.Remove(n.label))
			n.Start(t)
		},
		"from before the install": func(t *testing.T, n *node) {
			n.Stop(syscall.SIGKILL)
			require.NoError(t, os.Remove(filepath.Join(n.StateDir, "labels.json")))
			n.Start(t)
			n.awaitRecordedAsMounted(t, n.pv)
			cluster.Label(t, n.Node, rig.Remove(n.label))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, defaultRelease)
			require.NoError(t, n.Patch(t, rig.Set("fluid.io/f-idle")))
			n.publish(t, "victim")
			n.awaitRecordedAsMounted(t, n.pv)
			cluster.Label(t, n.Node, rig.Remove("fluid.io/f-idle"))
			lose(t, n)
			cluster.AwaitEvent(t, n.Node, "LabelLost", "in use by pod victim")
			cluster.AwaitEvent(t, n.Node, "LabelRestored", n.label)
			require.Equal(t, rig.Labels(n.label), cluster.Node(t, n.Node).Labels)
			require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_restored_total"))
			// The alert must fire even if Prometheus first scrapes the sidecar after the loss.
			rig.RequireSeries(t, n.Scrape(t), n.Scrape(t), rig.Firing("NodewardLabelLost"))
		})
	}
}

func TestALabelThatIsRemovedWithNoMountIsForgotten(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*testing.T, *node){
		"by its driver":     func(t *testing.T, n *node) { n.requireUnstages(t) },
		"by another client": func(t *testing.T, n *node) { cluster.Label(t, n.Node, rig.Remove(n.label)) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, defaultRelease)
			path := n.publish(t, "pod")
			n.awaitRecordedAsMounted(t, n.pv)
			rig.Unmount(t, path)
			n.awaitRecordedAsUnmounted(t, n.pv)
			// The sidecar never removes an idle label by itself.
			n.awaitRepairPass(t)
			require.Contains(t, cluster.Node(t, n.Node).Labels, n.label)

			remove(t, n)
			n.awaitRepairPass(t)
			n.publish(t, "tenant")
			n.awaitRepairPass(t)
			require.NotContains(t, cluster.Node(t, n.Node).Labels, n.label)
		})
	}
}

func TestALabelThatIsUnstagedDuringARepairStaysAway(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	onReads := n.onReadsOfPV(t)
	path := n.publish(t, "pod")
	n.awaitRecordedAsMounted(t, n.pv)

	// Repair reads the PV once it finds the label lost.
	unstaged := make(chan struct{})
	var once sync.Once
	onReads(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		once.Do(func() {
			defer close(unstaged)
			rig.Unmount(t, path)
			assert.NoError(t, n.Patch(t, rig.Remove(n.label)))
		})
		next.ServeHTTP(w, r)
	})
	cluster.Label(t, n.Node, rig.Remove(n.label))
	<-unstaged
	n.awaitRepairPass(t)
	require.NotContains(t, cluster.Node(t, n.Node).Labels, n.label)
}

func TestALabelThatIsRemovedWhileItsPVCannotBeReadIsReportedAndComesBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	onReads := n.onReadsOfPV(t)
	onReads(internalServerError)
	n.publish(t, "pod")
	require.ErrorContains(t, n.Patch(t, rig.Remove(n.label)), "cannot tell whether a mounted volume needs the label")
	cluster.Label(t, n.Node, rig.Remove(n.label))
	cluster.AwaitEvent(t, n.Node, "LabelNotRestored", "read PersistentVolume "+n.pv)
	rig.RequireSeries(t, n.Scrape(t), n.Scrape(t), rig.Firing("NodewardLabelMissing"))
	// The PV that cannot be read does not block the repair of other labels.
	n.awaitRepairPass(t)

	onReads(nil)
	cluster.AwaitEvent(t, n.Node, "LabelRestored", n.label)
	require.Zero(t, n.Metric(t, "nodeward_labels_missing"))
}

func TestALabelThatIsRemovedWhileItsPVIsSlowComesBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	answer := make(chan struct{})
	n.onReadsOfPV(t)(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-answer
		next.ServeHTTP(w, r)
	})
	n.publish(t, "pod")
	cluster.Label(t, n.Node, rig.Remove(n.label))
	n.awaitRepairPass(t)
	close(answer)
	cluster.AwaitEvent(t, n.Node, "LabelRestored", n.label)
}

func TestRepairKeepsWithinTheRestrictions(t *testing.T) {
	t.Parallel()
	n := newNode(t, defaultRelease)
	n.publish(t, "pod")
	n.awaitRecordedAsMounted(t, n.pv)
	cluster.Annotate(t, n.Node, policy.AllowedLabelsAnnotation, "")
	cluster.Label(t, n.Node, rig.Remove(n.label))
	cluster.AwaitEvent(t, n.Node, "LabelNotRestored", policy.AllowedLabelsAnnotation)
	require.Empty(t, cluster.Node(t, n.Node).Labels)
	require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_missing"))

	cluster.Annotate(t, n.Node, policy.AllowedLabelsAnnotation, "*")
	cluster.AwaitLabel(t, n.Node, n.label)
	require.Len(t, cluster.Events(t, n.Node, "LabelLost"), 1)
}

func TestRepairCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	n := newNode(t, cluster.Install(t, "mounts: {repair: false}"))
	n.publish(t, "pod")
	n.awaitRecordedAsMounted(t, n.pv)
	cluster.Label(t, n.Node, rig.Remove(n.label))
	cluster.AwaitEvent(t, n.Node, "LabelLost", "pod pod")
	require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_missing"))
	require.Zero(t, n.Stop(syscall.SIGTERM))
	require.Empty(t, cluster.Node(t, n.Node).Labels)
}
