package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
)

func (f facts) permissions(ctx context.Context) ([]Finding, error) {
	var lacking []string
	for _, wanted := range []authorizationv1.ResourceAttributes{
		{Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicies"},
		{Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicybindings"},
		{Group: "rbac.authorization.k8s.io", Resource: "clusterroles"},
		{Group: "rbac.authorization.k8s.io", Resource: "clusterrolebindings"},
		{Group: "rbac.authorization.k8s.io", Resource: "rolebindings", Namespace: metav1.NamespaceDefault},
		{Group: "apps", Resource: "daemonsets", Namespace: f.Namespace},
	} {
		wanted.Verb = "create"
		review := authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &wanted},
		}
		request := f.client.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews")
		if err := cluster.Create(ctx, request, &review); err != nil {
			return nil, err
		}
		if !review.Status.Allowed {
			lacking = append(lacking, wanted.Resource)
		}
	}
	if len(lacking) > 0 {
		return []Finding{fail("You are not allowed to create these resources, which the chart contains: ",
			"Install as a cluster administrator. An install that stops halfway can leave RBAC permissions in place "+
				"without the policy that restricts them.", lacking...)}, nil
	}
	return []Finding{pass("You are allowed to create the chart's policies, RBAC objects and DaemonSet.")}, nil
}

// podDryRun tests nodeward's pod against Pod Security, quotas and webhooks. They do not refuse a DaemonSet, so an
// install would succeed and then start no pods.
func (f facts) podDryRun(ctx context.Context) (findings []Finding, err error) {
	set := f.Planned
	pod := corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.GenerateName = set.Name + "-"
	// The chart's service account does not exist yet.
	pod.Spec.ServiceAccountName = ""

	try := func() error {
		return dryRun(f.client.Post().Namespace(f.Namespace).Resource("pods")).Body(&pod).Do(ctx).Error()
	}
	// The chart's ResourceQuota does not exist yet either, and GKE refuses the priority class without one.
	if err = try(); err != nil && strings.Contains(err.Error(), "insufficient quota to match these scopes") {
		findings = append(findings, warn(
			"This cluster allows pods with the priority class "+pod.Spec.PriorityClassName+
				" only in a namespace that has a ResourceQuota for it.",
			"Install the chart with priorityClass.quota=true."))
		pod.Spec.PriorityClassName = ""
		err = try()
	}
	switch {
	case err == nil:
	case apierrors.IsNotFound(err):
		findings = append(findings, fail(quote("nodeward's pod could not be tested", err),
			"Create the namespace "+f.Namespace+", so that the pod can be tested against its admission rules."))
	case strings.Contains(err.Error(), `cannot create resource "pods"`):
		findings = append(findings, couldNot("create nodeward's pod in a dry run", err))
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		findings = append(findings, fail(quote("The API server would refuse nodeward's pod", err),
			"Label the namespace with pod-security.kubernetes.io/enforce=privileged. In other admission policies, "+
				"exempt pods with the label "+installed.SystemLabel+"=true."))
	default:
		return findings, err
	}
	for _, other := range f.cluster.DaemonSets {
		for _, port := range hostPorts(other.Spec.Template.Spec) {
			if slices.Contains(hostPorts(pod.Spec), port) && other.Labels[installed.SystemLabel] != "true" {
				findings = append(findings, fail(
					fmt.Sprintf("The DaemonSet %s/%s already uses the host port %d, which nodeward's pod needs.",
						other.Namespace, other.Name, port),
					"Choose a free port under `ports` in nodeward's Helm values."))
			}
		}
	}
	return orPass(findings, pass("The API server would accept nodeward's pod in namespace "+f.Namespace+".")), nil
}

// PlannedDaemonSet finds nodeward's DaemonSet in the rendered chart.
func PlannedDaemonSet(rendered io.Reader) (own appsv1.DaemonSet, err error) {
	err = manifest.Objects("", rendered, func(o manifest.Object) error {
		if o.Kind != "DaemonSet" {
			return nil
		}
		set, err := manifest.Decode[appsv1.DaemonSet](o)
		if set.Labels[installed.SystemLabel] == "true" {
			own = set
		}
		return err
	})
	if err == nil && own.Name == "" {
		err = errors.New("the file does not contain nodeward's DaemonSet. " +
			"Pass the output of `helm template` for nodeward's chart in daemonset mode")
	}
	return own, err
}

func hostPorts(pod corev1.PodSpec) (ports []int32) {
	for _, container := range pod.Containers {
		for _, port := range container.Ports {
			if pod.HostNetwork {
				ports = append(ports, port.ContainerPort)
			} else if port.HostPort != 0 {
				ports = append(ports, port.HostPort)
			}
		}
	}
	return ports
}
