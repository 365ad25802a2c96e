package nodes

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/internal/settings"
	"github.com/nodeward/nodeward/internal/volume"
)

// volumes says which labels the driver's volumes need.
type volumes struct {
	settings settings.Volumes
	// liveLabels contains the labels of the PVs that exist and are not terminating.
	liveLabels sets.Set[string]
	// pendingPods contains, by node, the pods that have not started and that use one of the driver's PVs.
	pendingPods map[string][]pendingPod
}

type pendingPod struct {
	// name has the form NAMESPACE/NAME.
	name string
	// labels are those that the driver must add to the Node in order to mount the pod's volumes.
	labels policy.Changes
}

func readVolumes(ctx context.Context, client cluster.Client, release installed.Release) (volumes, error) {
	driver := release.Settings.Driver
	v := volumes{settings: driver.Volumes, liveLabels: sets.New[string]()}
	if release.NoDriver {
		return v, nil
	}
	pvs, err := readPVs(ctx, client, driver.Name)
	if err != nil {
		return v, err
	}
	resolver := volume.Resolver{Driver: driver, GetPV: pvs.get}
	keysByClaim := map[types.NamespacedName][]string{}
	for _, pv := range pvs {
		// The only possible error is that the PV has no label key. The driver has then set no label for it.
		keys, _ := resolver.KeysOf(ctx, pv)
		if deleted, _ := resolver.Deleted(ctx, pv.Name); !deleted {
			v.liveLabels.Insert(keys...)
		}
		if claim := pv.Spec.ClaimRef; claim != nil {
			keysByClaim[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = keys
		}
	}
	v.pendingPods, err = readPendingPods(ctx, client, driver, keysByClaim)
	return v, err
}

// pvsByName stands in for the API server when the resolver asks for a PV.
type pvsByName map[string]*corev1.PersistentVolume

func (pvs pvsByName) get(_ context.Context, name string) (*corev1.PersistentVolume, error) {
	if pvs[name] == nil {
		return nil, apierrors.NewNotFound(corev1.Resource("persistentvolumes"), name)
	}
	return pvs[name], nil
}

// readPVs returns the PersistentVolumes of one CSI driver.
func readPVs(ctx context.Context, client cluster.Client, driverName string) (pvsByName, error) {
	pvs := pvsByName{}
	const collection = "/api/v1/persistentvolumes"
	err := cluster.Each(ctx, client, collection, metav1.ListOptions{}, func(pv *corev1.PersistentVolume) {
		if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != driverName {
			return
		}
		pv.Annotations = nil
		pv.ManagedFields = nil
		pvs[pv.Name] = pv.DeepCopy() // The item itself would keep its whole page in memory.
	})
	return pvs, err
}

// readPendingPods returns, by node, the pending pods that use one of the claims.
func readPendingPods(
	ctx context.Context, client cluster.Client, driver settings.Driver, keysByClaim map[types.NamespacedName][]string,
) (map[string][]pendingPod, error) {
	byNode := map[string][]pendingPod{}
	scheduledAndPending := metav1.ListOptions{FieldSelector: "status.phase=Pending,spec.nodeName!="}
	err := cluster.Each(ctx, client, "/api/v1/pods", scheduledAndPending, func(pod *corev1.Pod) {
		pending := pendingPod{name: pod.Namespace + "/" + pod.Name, labels: policy.Changes{}}
		for _, podVolume := range pod.Spec.Volumes {
			claim := types.NamespacedName{Namespace: pod.Namespace, Name: claimOf(pod, podVolume)}
			for _, key := range keysByClaim[claim] {
				pending.labels[key] = &driver.Labels.Values[0]
			}
		}
		if len(pending.labels) > 0 {
			byNode[pod.Spec.NodeName] = append(byNode[pod.Spec.NodeName], pending)
		}
	})
	return byNode, err
}

// claimOf returns the name of the volume's PersistentVolumeClaim, or "" if the volume has none.
func claimOf(pod *corev1.Pod, v corev1.Volume) string {
	switch {
	case v.PersistentVolumeClaim != nil:
		return v.PersistentVolumeClaim.ClaimName
	case v.Ephemeral != nil:
		return pod.Name + "-" + v.Name
	}
	return ""
}

// isOfDeletedVolume reports whether the label stands for a volume that has been deleted. It is false for a label that
// does not stand for a volume, because a driver may set such labels for its own reasons.
func (v volumes) isOfDeletedVolume(key string) bool {
	hasVolumePrefix := v.settings.KeyPrefix != "" && strings.HasPrefix(key, v.settings.KeyPrefix)
	isExtraLabel := slices.ContainsFunc(v.settings.ExtraLabels, func(extra settings.ExtraLabel) bool {
		return extra.Key == key
	})
	standsForVolume := hasVolumePrefix || isExtraLabel
	return standsForVolume && !v.liveLabels.Has(key)
}
