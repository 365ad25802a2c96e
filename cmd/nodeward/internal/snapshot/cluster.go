package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
)

// ErrNoRBAC means that a cluster authorizes requests in some other way.
var ErrNoRBAC = errors.New("the cluster has none of RBAC's own roles, so another authorizer decides what service accounts may do")

// Cluster is a live snapshot, with what only a cluster has.
type Cluster struct {
	Snapshot
	// DaemonSets are Kubernetes' own, and Fleets each release's, by the name of its policy.
	DaemonSets []appsv1.DaemonSet
	Fleets     map[string]fleet.Fleet
	// Daemons says, of each pod that a driver's label has drawn to a node, whether it is ready.
	Daemons map[Daemon]bool
	// PoliciesErr and RolesErr say why those could not be read.
	PoliciesErr, RolesErr error
}

// Daemon stands for the pods on a node that select on a label.
type Daemon struct{ Node, Label string }

// FromCluster needs only to list. It takes the name of the CSI DaemonSet. It fails unless it can
// read the DaemonSets and the pods, and enters into the snapshot what else it may not.
func FromCluster(ctx context.Context, client cluster.Client, daemonSet string) (Cluster, error) {
	c, err := Workloads(ctx, client, daemonSet)
	if err != nil {
		return c, err
	}
	if err := errors.Join(c.readOtherWorkloads(ctx, client), c.readRoles(ctx, client)); err != nil {
		return c, err
	}
	return c, c.readTokens(ctx, client)
}

// Workloads reads the part of a snapshot that is about releases, DaemonSets and pods.
func Workloads(ctx context.Context, client cluster.Client, daemonSet string) (c Cluster, err error) {
	if c.Snapshot, err = newSnapshot(); err != nil {
		return c, err
	}
	c.Live, c.Fleets, c.Daemons = true, map[string]fleet.Fleet{}, map[Daemon]bool{}
	if c.PoliciesErr = c.readReleases(ctx, client); c.PoliciesErr != nil {
		if err := c.refused("The admission policies", c.PoliciesErr); err != nil {
			return c, err
		}
	}
	if err := cluster.Each(ctx, client, "/apis/apps/v1/daemonsets", metav1.ListOptions{}, func(set *appsv1.DaemonSet) {
		set.Annotations, set.ManagedFields = nil, nil
		c.DaemonSets = append(c.DaemonSets, *set)
		c.addWorkload(set.Namespace, Workload{"DaemonSet", set.Name}, set.Spec.Template.Spec)
	}); err != nil {
		return c, err
	}
	for _, r := range c.Releases {
		c.Fleets[r.Enforcing.Name] = fleet.Of(r, c.Releases, c.DaemonSets, daemonSet)
	}
	// Pods show Jobs, operators' workloads, and the old account of one that has not rolled out.
	err = cluster.Each(ctx, client, "/api/v1/pods", metav1.ListOptions{}, func(pod *corev1.Pod) {
		if w, holdsToken := workloadOf(pod); holdsToken {
			c.addWorkload(pod.Namespace, w, pod.Spec)
			for _, f := range c.Fleets {
				f.Add(pod)
			}
			c.addDaemon(pod)
		}
	})
	return c, err
}

func (c Cluster) addDaemon(pod *corev1.Pod) {
	ready := pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue
	})
	for label := range pod.Spec.NodeSelector {
		if slices.ContainsFunc(c.Releases, func(r installed.Release) bool { return r.Settings.Driver.Labels.Owns(label) }) {
			c.Daemons[Daemon{pod.Spec.NodeName, label}] = ready || c.Daemons[Daemon{pod.Spec.NodeName, label}]
		}
	}
}

// ReadNodes returns the Linux Nodes, with the labels that some release reads, and leaves the fleets only the pods on those.
func (c Cluster) ReadNodes(ctx context.Context, client cluster.Client) ([]cluster.Node, error) {
	nodes, err := client.Nodes(ctx, func(label string) bool {
		return slices.ContainsFunc(c.Releases, func(r installed.Release) bool { return r.Reads(label) })
	})
	for _, f := range c.Fleets {
		f.KeepOn(nodes)
	}
	return nodes, err
}

// refused enters a read that the caller may not make as unread, and returns any other error.
func (c *Cluster) refused(what string, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	c.Unread = append(c.Unread, Unread{what, fmt.Sprintf("could not be read (%v)", err), cluster.ReadRoleCure})
	return nil
}

func (c *Cluster) readReleases(ctx context.Context, client cluster.Client) error {
	const api = "/apis/admissionregistration.k8s.io/v1/"
	var o installed.Objects
	err := cmp.Or(
		cluster.Each(ctx, client, api+"validatingadmissionpolicies", metav1.ListOptions{LabelSelector: installed.SystemLabel + "=true"},
			func(p *admissionv1.ValidatingAdmissionPolicy) { o.Policies = append(o.Policies, *p) }),
		cluster.Each(ctx, client, api+"validatingadmissionpolicybindings", metav1.ListOptions{},
			func(b *admissionv1.ValidatingAdmissionPolicyBinding) { o.Bindings = append(o.Bindings, *b) }))
	if err == nil {
		c.Releases = o.Releases(c.Chart)
	}
	return err
}

func (c *Cluster) readRoles(ctx context.Context, client cluster.Client) error {
	const api = "/apis/rbac.authorization.k8s.io/v1/"
	all := metav1.ListOptions{}
	c.RolesErr = cmp.Or(
		cluster.Each(ctx, client, api+"clusterroles", all, c.Roles.AddClusterRole),
		cluster.Each(ctx, client, api+"roles", all, c.Roles.AddRole),
		cluster.Each(ctx, client, api+"clusterrolebindings", all, c.Roles.AddClusterRoleBinding),
		cluster.Each(ctx, client, api+"rolebindings", all, c.Roles.AddRoleBinding))
	if c.RolesErr == nil && !c.Roles.InUse() {
		c.RolesErr = ErrNoRBAC
		c.Unread = append(c.Unread, Unread{"The service accounts' permissions", fmt.Sprintf("could not be read (%v)", ErrNoRBAC), "Review them in that authorizer."})
		return nil
	}
	return c.refused("The roles and bindings", c.RolesErr)
}

// readOtherWorkloads adds those that have no pod now. The caller may do without, since a token comes only with a pod.
func (c *Cluster) readOtherWorkloads(ctx context.Context, client cluster.Client) error {
	all := metav1.ListOptions{}
	errs := []error{
		cluster.Each(ctx, client, "/apis/apps/v1/deployments", all, func(o *appsv1.Deployment) {
			c.addWorkload(o.Namespace, Workload{"Deployment", o.Name}, o.Spec.Template.Spec)
		}),
		cluster.Each(ctx, client, "/apis/apps/v1/statefulsets", all, func(o *appsv1.StatefulSet) {
			c.addWorkload(o.Namespace, Workload{"StatefulSet", o.Name}, o.Spec.Template.Spec)
		}),
		cluster.Each(ctx, client, "/apis/batch/v1/cronjobs", all, func(o *batchv1.CronJob) {
			c.addWorkload(o.Namespace, Workload{"CronJob", o.Name}, o.Spec.JobTemplate.Spec.Template.Spec)
		}),
	}
	for _, k := range c.kinds.EveryNode {
		// Discovery comes first, since RBAC also refuses a list of what is not served.
		if k.Collection != "" && !apierrors.IsNotFound(client.Get().AbsPath(path.Dir(k.Collection)).Do(ctx).Error()) {
			errs = append(errs, cluster.EachJSON(ctx, client, k.Collection, cluster.Whole, all, func(o controller) {
				c.addWorkload(o.Namespace, Workload{k.Kind, o.Name}, o.pod())
			}))
		}
	}
	for _, err := range errs {
		if apierrors.IsForbidden(err) {
			c.Notes = append(c.Notes, fmt.Sprintf("Some workloads could not be listed, so they count only while they have pods: %v. "+
				"Nothing is needed, unless you run such a workload with no pods now.", err))
		} else if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// readTokens asks for no Secret's data, and for nothing at all unless a DaemonSet uses a Secret.
func (c *Cluster) readTokens(ctx context.Context, client cluster.Client) error {
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.Uses)), func(use *Use) bool { return len(use.Secrets) > 0 }) {
		return nil
	}
	tokens := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}
	err := cluster.EachJSON(ctx, client, "/api/v1/secrets", cluster.MetadataOnly, tokens, func(secret metav1.PartialObjectMetadata) {
		c.Secrets[types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name}] = secret.Annotations[corev1.ServiceAccountNameKey]
	})
	if c.AllTokens = err == nil; apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
