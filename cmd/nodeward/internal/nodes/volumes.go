package nodes

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/snapshot"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/volume"
)

// volumes says which labels the driver's volumes need.
type volumes struct {
	settings.Volumes
	// live contains the labels of the PVs that exist and are not terminating.
	live sets.Set[string]
	// pending contains, by node, the pods that have not started and that use one of the driver's PVs.
	pending map[string][]pendingPod
	// selected contains the labels that DaemonSets select on, and fusePods says which of their pods are ready.
	selected sets.Set[string]
	fusePods map[snapshot.FUSEPod]bool
}

type pendingPod struct {
	name   string
	labels policy.Changes
}

func readVolumes(ctx context.Context, client cluster.Client, release installed.Release) (volumes, error) {
	driver := release.Settings.Driver
	v := volumes{Volumes: driver.Volumes, live: sets.New[string](), pending: map[string][]pendingPod{}}
	if release.NoDriver {
		return v, nil
	}
	pvs := map[string]*corev1.PersistentVolume{}
	keepIfDrivers := func(pv *corev1.PersistentVolume) {
		if pv.Spec.CSI != nil && pv.Spec.CSI.Driver == driver.Name {
			pv.Annotations = nil
			pv.ManagedFields = nil
			pvs[pv.Name] = pv.DeepCopy() // The item itself would keep its whole page in memory.
		}
	}
	if err := cluster.Each(ctx, client, "/api/v1/persistentvolumes", metav1.ListOptions{}, keepIfDrivers); err != nil {
		return v, err
	}
	getPV := func(_ context.Context, name string) (*corev1.PersistentVolume, error) {
		if pvs[name] == nil {
			return nil, apierrors.NewNotFound(corev1.Resource("persistentvolumes"), name)
		}
		return pvs[name], nil
	}
	resolver := volume.Resolver{Driver: driver, GetPV: getPV}
	byClaim := map[string][]string{}
	for pv := range maps.Values(pvs) {
		// The only possible error is that the PV has no label key. The driver has then set no label for it.
		keys, _ := resolver.KeysOf(ctx, pv)
		if deleted, _ := resolver.Deleted(ctx, pv.Name); !deleted {
			v.live.Insert(keys...)
		}
		if claim := pv.Spec.ClaimRef; claim != nil {
			byClaim[claim.Namespace+"/"+claim.Name] = keys
		}
	}

	scheduledAndPending := metav1.ListOptions{FieldSelector: "status.phase=Pending,spec.nodeName!="}
	err := cluster.Each(ctx, client, "/api/v1/pods", scheduledAndPending, func(pod *corev1.Pod) {
		waiting := pendingPod{pod.Namespace + "/" + pod.Name, policy.Changes{}}
		for _, podVolume := range pod.Spec.Volumes {
			for _, key := range byClaim[pod.Namespace+"/"+claimOf(pod, podVolume)] {
				waiting.labels[key] = &driver.Labels.Values[0]
			}
		}
		if len(waiting.labels) > 0 {
			v.pending[pod.Spec.NodeName] = append(v.pending[pod.Spec.NodeName], waiting)
		}
	})
	return v, err
}

func claimOf(pod *corev1.Pod, v corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return pod.Name + "-" + v.Name
	}
	return ""
}

// isOrphan reports whether the label stands for a volume that has been deleted. A label that does not stand for a
// volume is never an orphan, because a driver may set such labels for its own reasons.
func (v volumes) isOrphan(key string) bool {
	hasVolumePrefix := v.KeyPrefix != "" && strings.HasPrefix(key, v.KeyPrefix)
	isExtraLabel := slices.ContainsFunc(v.ExtraLabels, func(extra settings.ExtraLabel) bool { return extra.Key == key })
	return (hasVolumePrefix || isExtraLabel) && !v.live.Has(key)
}
