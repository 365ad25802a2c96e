// Package volume works out which Node labels a volume needs.
package volume

import (
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodeward/nodeward/internal/settings"
)

// Resolver finds a volume's labels. Its errors are gRPC statuses.
type Resolver struct {
	Driver settings.Driver
	GetPV  func(ctx context.Context, name string) (*corev1.PersistentVolume, error)
}

// IsUnresolvable reports whether an error of a Resolver means that the volume's PV is missing, or does not show the
// volume's labels. Repeating the call would not help.
func IsUnresolvable(err error) bool {
	code := status.Code(err)
	return code == codes.NotFound || code == codes.FailedPrecondition
}

// PV returns the named PersistentVolume. It returns NotFound if the PV does not exist or belongs to another driver.
func (r Resolver) PV(ctx context.Context, name string) (*corev1.PersistentVolume, error) {
	// The name may come from a volume handle, which can be any string.
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, status.Errorf(codes.NotFound, "%.128q is not a valid name for a PersistentVolume", name)
	}
	pv, err := r.GetPV(ctx, name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, status.Errorf(codes.NotFound, "there is no PersistentVolume %s", name)
	case apierrors.IsForbidden(err):
		return nil, status.Errorf(codes.PermissionDenied, "nodeward's service account may not read PersistentVolumes "+
			"(%v). Restore the chart's RBAC objects with `helm upgrade`", err)
	case err != nil:
		return nil, status.Errorf(codes.Unavailable, "cannot read PersistentVolume %s: %v", name, err)
	case pv.Spec.CSI == nil || pv.Spec.CSI.Driver != r.Driver.Name:
		return nil, status.Errorf(codes.NotFound,
			"PersistentVolume %s does not belong to CSI driver %s", name, r.Driver.Name)
	}
	return pv, nil
}

// Deleted reports whether the named PV is deleted or terminating. If the PV's handle is the name of another PV, Deleted
// checks that PV too.
func (r Resolver) Deleted(ctx context.Context, name string) (bool, error) {
	pv, err := r.PV(ctx, name)
	if status.Code(err) == codes.NotFound {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	if pv.DeletionTimestamp != nil {
		return true, nil
	}
	if pv.Spec.CSI.VolumeHandle == name {
		return false, nil
	}
	source, err := r.PV(ctx, pv.Spec.CSI.VolumeHandle)
	if status.Code(err) == codes.NotFound {
		// Fluid's handles are always names of PVs. Another driver's handle may never have been one.
		return r.Driver.Name == settings.FluidDriver, nil
	}
	if err != nil {
		return false, err
	}
	return source.DeletionTimestamp != nil, nil
}

// Keys returns the labels of the volume with this handle and these attributes. If the attributes do not show the
// volume's label, Keys reads the PV whose name is the handle.
func (r Resolver) Keys(ctx context.Context, handle string, attributes map[string]string) ([]string, error) {
	if key := r.keyFromAttributes(attributes); key != "" {
		return r.withExtraLabels(key, attributes), nil
	}
	pv, err := r.PV(ctx, handle)
	if status.Code(err) == codes.NotFound {
		return nil, status.Errorf(codes.NotFound, "%s, and the volume's attributes do not say which Node label "+
			"it needs. Set the volume attribute %s to the label's key",
			status.Convert(err).Message(), r.Driver.Volumes.KeyAttribute)
	}
	if err != nil {
		return nil, err
	}
	key, err := r.keyFromPV(pv)
	if err != nil {
		return nil, err
	}
	return r.withExtraLabels(key, attributes), nil
}

// KeysOf returns the labels of a PV that this driver owns.
func (r Resolver) KeysOf(ctx context.Context, pv *corev1.PersistentVolume) ([]string, error) {
	source := pv.Spec.CSI
	if source.VolumeHandle != pv.Name {
		// This is one of Fluid's reference datasets. Its handle is the name of the PV that has the FUSE pod.
		return r.Keys(ctx, source.VolumeHandle, source.VolumeAttributes)
	}
	key, err := r.keyFromPV(pv)
	if err != nil {
		return nil, err
	}
	return r.withExtraLabels(key, source.VolumeAttributes), nil
}

// withExtraLabels returns the volume's own key, followed by the keys of the shared labels that the volume needs.
func (r Resolver) withExtraLabels(key string, attributes map[string]string) []string {
	keys := []string{key}
	for _, extra := range r.Driver.Volumes.ExtraLabels {
		if attributes[extra.Attribute] != "" && !slices.Contains(keys, extra.Key) {
			keys = append(keys, extra.Key)
		}
	}
	return keys
}

// keyFromAttributes returns the label's key, or "" if the key can be found only by reading the PV.
func (r Resolver) keyFromAttributes(attributes map[string]string) string {
	volumes := r.Driver.Volumes
	if key := attributes[volumes.KeyAttribute]; key != "" {
		return key
	}
	var parts []string
	for _, name := range volumes.NameAttributes {
		parts = append(parts, attributes[name])
	}
	if len(parts) == 0 || slices.Contains(parts, "") {
		return ""
	}
	key := volumes.KeyPrefix + strings.Join(parts, "-")
	// If the key, including its prefix, would be this long, Fluid uses the dataset's UID instead of its name.
	if len(key) >= validation.DNS1035LabelMaxLength {
		return ""
	}
	return key
}

// keyFromPV returns the label's key from the PV's attributes, or else from the PV's own labels.
func (r Resolver) keyFromPV(pv *corev1.PersistentVolume) (string, error) {
	volumes := r.Driver.Volumes
	if key := r.keyFromAttributes(pv.Spec.CSI.VolumeAttributes); key != "" {
		return key, nil
	}
	var ids []string
	for label := range pv.Labels {
		if id, ok := strings.CutPrefix(label, volumes.PVLabelPrefix); ok && volumes.PVLabelPrefix != "" {
			ids = append(ids, id)
		}
	}
	if len(ids) != 1 {
		return "", status.Errorf(codes.FailedPrecondition, "cannot tell which Node label PersistentVolume %s needs. "+
			"Give it the volume attribute %s, or exactly one label that starts with %s",
			pv.Name, volumes.KeyAttribute, volumes.PVLabelPrefix)
	}
	return volumes.KeyPrefix + ids[0], nil
}
