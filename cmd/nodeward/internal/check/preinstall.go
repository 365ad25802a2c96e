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

// checkPermissions checks that the user may create each kind of privileged object that the chart contains.
func checkPermissions(ctx context.Context, client cluster.Client, f facts) ([]Finding, error) {
	var forbidden []string
	for _, request := range []authorizationv1.ResourceAttributes{
		{Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicies"},
		{Group: "admissionregistration.k8s.io", Resource: "validatingadmissionpolicybindings"},
		{Group: "rbac.authorization.k8s.io", Resource: "clusterroles"},
		{Group: "rbac.authorization.k8s.io", Resource: "clusterrolebindings"},
		{Group: "rbac.authorization.k8s.io", Resource: "rolebindings", Namespace: metav1.NamespaceDefault},
		{Group: "apps", Resource: "daemonsets", Namespace: f.options.Choice.Namespace},
	} {
		request.Verb = "create"
		isAllowed, err := client.May(ctx, request)
		if err != nil {
			return nil, err
		}
		if !isAllowed {
			forbidden = append(forbidden, request.Resource)
		}
	}
	if len(forbidden) > 0 {
		return []Finding{fail("You are not allowed to create these resources, which the chart contains: ",
			"Install as a cluster administrator. An install that stops halfway can leave RBAC permissions in place "+
				"without the policy that restricts them.", forbidden...)}, nil
	}
	return []Finding{pass("You are allowed to create the chart's policies, RBAC objects and DaemonSet.")}, nil
}

// checkPod tests nodeward's pod against Pod Security, quotas and webhooks. They do not refuse a DaemonSet, so an
// install would succeed and then start no pods.
func checkPod(ctx context.Context, client cluster.Client, f facts) (findings []Finding, err error) {
	namespace := f.options.Choice.Namespace
	template := f.options.Planned.Spec.Template
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName = f.options.Planned.Name + "-"
	// The chart's service account does not exist yet.
	pod.Spec.ServiceAccountName = ""

	dryRuns := newDryRunner(client, f.nodes)
	err = dryRuns.createPod(ctx, namespace, pod)
	// The chart's ResourceQuota does not exist yet either, and GKE refuses the priority class without one.
	if err != nil && strings.Contains(err.Error(), "insufficient quota to match these scopes") {
		findings = append(findings, warn(
			"This cluster allows pods with the priority class "+pod.Spec.PriorityClassName+
				" only in a namespace that has a ResourceQuota for it.",
			"Install the chart with priorityClass.quota=true."))
		pod.Spec.PriorityClassName = ""
		err = dryRuns.createPod(ctx, namespace, pod)
	}
	if err != nil {
		refusal, isExplained := explainPodRefusal(namespace, err)
		if !isExplained {
			return findings, err
		}
		findings = append(findings, refusal)
	}
	findings = append(findings, hostPortConflicts(pod.Spec, f.cluster.DaemonSets)...)
	passed := pass("The API server would accept nodeward's pod in namespace " + namespace + ".")
	return passUnlessProblems(findings, passed), nil
}

// explainPodRefusal takes the error of creating nodeward's pod. It returns false unless the API server refused the pod.
func explainPodRefusal(namespace string, err error) (refusal Finding, isExplained bool) {
	switch {
	case apierrors.IsNotFound(err):
		return fail(endWithError("nodeward's pod could not be tested", err),
			"Create the namespace "+namespace+", so that the pod can be tested against its admission rules."), true
	case strings.Contains(err.Error(), `cannot create resource "pods"`):
		return couldNot("create nodeward's pod in a dry run", err), true
	case isRefusal(err):
		return fail(endWithError("The API server would refuse nodeward's pod", err),
			"Label the namespace with pod-security.kubernetes.io/enforce=privileged. In other admission policies, "+
				"exempt pods with the label "+installed.SystemLabel+"=true."), true
	}
	return Finding{}, false
}

// hostPortConflicts fails for each host port of nodeward's pod that some other program's DaemonSet uses.
func hostPortConflicts(pod corev1.PodSpec, daemonSets []appsv1.DaemonSet) (findings []Finding) {
	needed := hostPorts(pod)
	for _, other := range daemonSets {
		if isFromChart(other.Labels) {
			continue
		}
		for _, port := range hostPorts(other.Spec.Template.Spec) {
			if slices.Contains(needed, port) {
				findings = append(findings, fail(
					fmt.Sprintf("The DaemonSet %s/%s already uses the host port %d, which nodeward's pod needs.",
						other.Namespace, other.Name, port),
					"Choose a free port under `ports` in nodeward's Helm values."))
			}
		}
	}
	return findings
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

// isFromChart takes an object's labels, and reports whether nodeward's chart has created the object.
func isFromChart(objectLabels map[string]string) bool {
	return objectLabels[installed.SystemLabel] == "true"
}

// PlannedDaemonSet finds nodeward's DaemonSet in the rendered chart.
func PlannedDaemonSet(rendered io.Reader) (own appsv1.DaemonSet, err error) {
	err = manifest.Objects("", rendered, func(o manifest.Object) error {
		if o.Kind != "DaemonSet" {
			return nil
		}
		set, err := manifest.Decode[appsv1.DaemonSet](o)
		if isFromChart(set.Labels) {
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
