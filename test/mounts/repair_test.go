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

// records returns the file in which the sidecar keeps what it knows of each label.
func (n *node) records() string {
	data, _ := os.ReadFile(filepath.Join(n.StateDir, "labels.json")) // Callers wait for what it holds.
	return string(data)
}

// awaitRecord waits until the sidecar has saved that the PV is mounted, or that it is not.
func (n *node) awaitRecord(t *testing.T, pv string, mounted bool) {
	t.Helper()
	rig.Until(t, "the record of "+pv, func() bool { return strings.Contains(n.records(), `"volumes":["`+pv) == mounted })
}

// mountAnother stages and mounts a new dataset.
func (n *node) mountAnother(t *testing.T) (d rig.Dataset, path string) {
	d = rig.Dataset(rig.Name("other"))
	stock.CreatePV(t, rig.PV{Name: d.Volume(), Attributes: d.Attributes("/runtime-mnt")})
	require.NoError(t, n.Patch(t, rig.Set(d.Key())))
	path = rig.Bind(t, n.source, n.CSIPath("other", d.Volume()))
	n.awaitRecord(t, d.Volume(), true)
	return d, path
}

// awaitAPass loses and regains another label, which shows that repair has had its chance.
func (n *node) awaitAPass(t *testing.T) {
	canary, path := n.mountAnother(t)
	stock.Label(t, n.Node, rig.Remove(canary.Key()))
	stock.AwaitEvent(t, n.Node, "LabelRestored", canary.Key())
	rig.Unmount(t, path)
}

// onReadsOfPV restarts the sidecar behind a proxy, which hands it the reads of the dataset's PV.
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

func fail(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
	w.WriteHeader(http.StatusInternalServerError)
}

func TestALostLabelComesBack(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*testing.T, *node){
		"removed":            func(t *testing.T, n *node) { stock.Label(t, n.Node, rig.Remove(n.key)) },
		"Node re-registered": func(t *testing.T, n *node) { stock.Reregister(t, n.Node, nil) },
		"removed while nodeward was down": func(t *testing.T, n *node) {
			n.Stop(syscall.SIGKILL)
			stock.Label(t, n.Node, rig.Remove(n.key))
			n.Start(t)
		},
		"from before the install": func(t *testing.T, n *node) {
			n.Stop(syscall.SIGKILL)
			require.NoError(t, os.Remove(filepath.Join(n.StateDir, "labels.json")))
			n.Start(t)
			n.awaitRecord(t, n.pv, true)
			stock.Label(t, n.Node, rig.Remove(n.key))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, stock)
			require.NoError(t, n.Patch(t, rig.Set("fluid.io/f-idle")))
			n.publish(t, "victim")
			n.awaitRecord(t, n.pv, true)
			stock.Label(t, n.Node, rig.Remove("fluid.io/f-idle"))
			lose(t, n)
			stock.AwaitEvent(t, n.Node, "LabelLost", "in use by pod victim")
			stock.AwaitEvent(t, n.Node, "LabelRestored", n.key)
			require.Equal(t, rig.Labels(n.key), stock.Node(t, n.Node).Labels)
			require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_restored_total"))
			// As if the first scrape came after the loss.
			rig.RequireSeries(t, n.Scrape(t), n.Scrape(t), rig.Firing("NodewardLabelLost"))
		})
	}
}

func TestALabelThatGoesWithNoMountIsForgotten(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*testing.T, *node){
		"by its driver": func(t *testing.T, n *node) { n.requireUnstages(t) },
		"by another":    func(t *testing.T, n *node) { stock.Label(t, n.Node, rig.Remove(n.key)) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, stock)
			path := n.publish(t, "pod")
			n.awaitRecord(t, n.pv, true)
			rig.Unmount(t, path)
			n.awaitRecord(t, n.pv, false)
			// An idle label is nobody's to remove but its owner's.
			n.awaitAPass(t)
			require.Contains(t, stock.Node(t, n.Node).Labels, n.key)

			remove(t, n)
			n.awaitAPass(t)
			n.publish(t, "tenant")
			n.awaitAPass(t)
			require.NotContains(t, stock.Node(t, n.Node).Labels, n.key)
		})
	}
}

func TestALabelThatIsUnstagedDuringARepairStaysAway(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	onReads := n.onReadsOfPV(t)
	path := n.publish(t, "pod")
	n.awaitRecord(t, n.pv, true)

	// Repair reads the PV once it finds the label lost.
	unstaged := make(chan struct{})
	var once sync.Once
	onReads(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		once.Do(func() {
			defer close(unstaged)
			rig.Unmount(t, path)
			assert.NoError(t, n.Patch(t, rig.Remove(n.key)))
		})
		next.ServeHTTP(w, r)
	})
	stock.Label(t, n.Node, rig.Remove(n.key))
	<-unstaged
	n.awaitAPass(t)
	require.NotContains(t, stock.Node(t, n.Node).Labels, n.key)
}

func TestALabelThatGoesWhileItsPVCannotBeReadIsReportedAndComesBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	onReads := n.onReadsOfPV(t)
	onReads(fail)
	n.publish(t, "pod")
	require.ErrorContains(t, n.Patch(t, rig.Remove(n.key)), "cannot tell whether a mounted volume needs the label")
	stock.Label(t, n.Node, rig.Remove(n.key))
	stock.AwaitEvent(t, n.Node, "LabelNotRestored", "read PersistentVolume "+n.pv)
	rig.RequireSeries(t, n.Scrape(t), n.Scrape(t), rig.Firing("NodewardLabelMissing"))
	// It holds up no other repair.
	n.awaitAPass(t)

	onReads(nil)
	stock.AwaitEvent(t, n.Node, "LabelRestored", n.key)
	require.Zero(t, n.Metric(t, "nodeward_labels_missing"))
}

func TestALabelThatGoesWhileItsPVIsSlowComesBack(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	answer := make(chan struct{})
	n.onReadsOfPV(t)(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		<-answer
		next.ServeHTTP(w, r)
	})
	n.publish(t, "pod")
	stock.Label(t, n.Node, rig.Remove(n.key))
	n.awaitAPass(t)
	close(answer)
	stock.AwaitEvent(t, n.Node, "LabelRestored", n.key)
}

func TestRepairKeepsWithinTheRestrictions(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock)
	n.publish(t, "pod")
	n.awaitRecord(t, n.pv, true)
	stock.Annotate(t, n.Node, policy.AllowedLabelsAnnotation, "")
	stock.Label(t, n.Node, rig.Remove(n.key))
	stock.AwaitEvent(t, n.Node, "LabelNotRestored", policy.AllowedLabelsAnnotation)
	require.Empty(t, stock.Node(t, n.Node).Labels)
	require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_missing"))

	stock.Annotate(t, n.Node, policy.AllowedLabelsAnnotation, "*")
	stock.AwaitLabel(t, n.Node, n.key)
	require.Len(t, stock.Events(t, n.Node, "LabelLost"), 1)
}

func TestRepairCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	n := newNode(t, stock.Install(t, "mounts: {repair: false}"))
	n.publish(t, "pod")
	n.awaitRecord(t, n.pv, true)
	stock.Label(t, n.Node, rig.Remove(n.key))
	stock.AwaitEvent(t, n.Node, "LabelLost", "pod pod")
	require.EqualValues(t, 1, n.Metric(t, "nodeward_labels_missing"))
	require.Zero(t, n.Stop(syscall.SIGTERM))
	require.Empty(t, stock.Node(t, n.Node).Labels)
}
