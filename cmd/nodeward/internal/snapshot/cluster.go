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
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeward/nodeward/cmd/nodeward/internal/chart"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/cluster"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/fleet"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/installed"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/manifest"
	"github.com/nodeward/nodeward/cmd/nodeward/internal/rbac"
)

// ErrNoRBAC means that a cluster authorizes requests in some other way.
var ErrNoRBAC = errors.New(
	"the cluster has none of RBAC's own roles, so another authorizer decides what service accounts may do")

// Cluster is the snapshot of a live cluster, together with the facts that manifests cannot have.
type Cluster struct {
	Snapshot
	// DaemonSets are the objects of Kubernetes' own kind DaemonSet.
	DaemonSets []appsv1.DaemonSet
	// Fleets has each release's sidecars and CSI plugins, by the name of the release's policy.
	Fleets map[string]fleet.Fleet
	// FUSEPods says whether each FUSE pod is ready.
	FUSEPods map[FUSEPod]bool
	// PoliciesErr and RolesErr say why the policies or the RBAC objects could not be read.
	PoliciesErr, RolesErr error

	spreads spreads
	// nodesWithPods stands in for the list of Nodes if the caller may not read that.
	nodesWithPods sets.Set[string]
}

// FUSEPod stands for the pods on a node whose nodeSelector has one of the driver's labels.
type FUSEPod struct{ Node, Label string }

// FromCluster reads a whole snapshot, with list requests only. It takes the name of the CSI plugin's DaemonSet. It
// fails if it may not list the DaemonSets and the pods. Anything else that it may not list goes into Unread or Notes.
func FromCluster(ctx context.Context, client cluster.Client, daemonSet string) (Cluster, error) {
	c, err := Workloads(ctx, client, daemonSet)
	if err != nil {
		return c, err
	}
	err = errors.Join(c.judgeSpreads(ctx, client), c.readOtherWorkloads(ctx, client), c.readRoles(ctx, client))
	if err != nil {
		return c, err
	}
	return c, errors.Join(c.readTokens(ctx, client), c.readOldestVersion(ctx, client))
}

// readOldestVersion must list all Nodes, so it does nothing unless the answer is needed.
func (c *Cluster) readOldestVersion(ctx context.Context, client cluster.Client) (err error) {
	needsVersion := func(use *Use) bool {
		fixes := c.Chart.Profiles.ForImages(sets.List(use.Images)).Fixes
		return slices.ContainsFunc(fixes, func(fix chart.Fix) bool { return fix.Kubernetes != "" })
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.Uses)), needsVersion) {
		return nil
	}
	c.OldestVersion, err = client.OldestVersion(ctx)
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// Workloads reads only the releases, the DaemonSets and the pods.
func Workloads(ctx context.Context, client cluster.Client, daemonSet string) (Cluster, error) {
	s, err := newSnapshot(rbac.NewIndex())
	if err != nil {
		return Cluster{}, err
	}
	s.Live = true
	c := Cluster{
		Snapshot:      s,
		Fleets:        map[string]fleet.Fleet{},
		FUSEPods:      map[FUSEPod]bool{},
		spreads:       spreads{},
		nodesWithPods: sets.New[string](),
	}
	c.PoliciesErr = c.readReleases(ctx, client)
	if err := c.tolerateForbidden("The admission policies", c.PoliciesErr); err != nil {
		return c, err
	}
	if err := cluster.Each(ctx, client, "/apis/apps/v1/daemonsets", metav1.ListOptions{}, c.addDaemonSet); err != nil {
		return c, err
	}
	for _, r := range c.Releases {
		c.Fleets[r.Enforcing.Name] = fleet.Of(r, c.Releases, c.DaemonSets, daemonSet)
	}
	// The pods show Jobs, the workloads of operators, and the old service account of an unfinished rollout.
	err = cluster.Each(ctx, client, "/api/v1/pods", metav1.ListOptions{}, c.addPod)
	return c, err
}

func (c *Cluster) addDaemonSet(set *appsv1.DaemonSet) {
	// These are large, and nothing reads them.
	set.Annotations = nil
	set.ManagedFields = nil
	c.DaemonSets = append(c.DaemonSets, *set)
	c.addWorkload(set.Namespace, Workload{"DaemonSet", set.Name}, set.Spec.Template.Spec)
}

func (c *Cluster) addPod(pod *corev1.Pod) {
	if !hasToken(pod) {
		return
	}
	w := workloadOf(pod)
	c.addWorkload(pod.Namespace, w, pod.Spec)
	if pod.Spec.NodeName != "" {
		c.nodesWithPods.Insert(pod.Spec.NodeName)
	}
	if !c.kinds.RunsOnEveryNode(w.Kind) {
		c.spreads.add(pod, w, c.kinds.RunsOnSomeNodes(w.Kind))
	}
	for _, f := range c.Fleets {
		f.Add(pod)
	}
	for label := range pod.Spec.NodeSelector {
		ownsLabel := func(r installed.Release) bool { return r.Settings.Driver.Labels.Owns(label) }
		if slices.ContainsFunc(c.Releases, ownsLabel) {
			key := FUSEPod{pod.Spec.NodeName, label}
			c.FUSEPods[key] = c.FUSEPods[key] || isReady(pod)
		}
	}
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (c *Cluster) judgeSpreads(ctx context.Context, client cluster.Client) error {
	nodes, err := client.CountNodes(ctx)
	// Too low a count can only make more service accounts count as a DaemonSet's.
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	c.spreads.promote(c.Uses, max(nodes, len(c.nodesWithPods)))
	return nil
}

// ReadNodes returns the Linux Nodes, with the labels that some release reads. It also removes the pods on other
// nodes from the fleets.
func (c Cluster) ReadNodes(ctx context.Context, client cluster.Client) ([]cluster.Node, error) {
	nodes, err := client.Nodes(ctx, func(label string) bool {
		return slices.ContainsFunc(c.Releases, func(r installed.Release) bool { return r.Reads(label) })
	})
	for _, f := range c.Fleets {
		f.KeepOn(nodes)
	}
	return nodes, err
}

// tolerateForbidden records a read that the caller may not make as unread, and returns any other error.
func (c *Cluster) tolerateForbidden(what string, err error) error {
	if !apierrors.IsForbidden(err) {
		return err
	}
	c.Unread = append(c.Unread, Unread{what, fmt.Sprintf("could not be read (%v)", err), cluster.ReadRoleFix})
	return nil
}

func (c *Cluster) readReleases(ctx context.Context, client cluster.Client) error {
	const api = "/apis/admissionregistration.k8s.io/v1/"
	var o installed.Objects
	ofNodeward := metav1.ListOptions{LabelSelector: installed.SystemLabel + "=true"}
	err := cmp.Or(
		cluster.Each(ctx, client, api+"validatingadmissionpolicies", ofNodeward,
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
	var noFile manifest.Locator
	c.RolesErr = cmp.Or(
		cluster.Each(ctx, client, api+"clusterroles", all,
			func(r *rbacv1.ClusterRole) { c.Roles.AddClusterRole(r, noFile) }),
		cluster.Each(ctx, client, api+"roles", all,
			func(r *rbacv1.Role) { c.Roles.AddRole(r, noFile) }),
		cluster.Each(ctx, client, api+"clusterrolebindings", all,
			func(b *rbacv1.ClusterRoleBinding) { c.Roles.AddClusterRoleBinding(b, noFile) }),
		cluster.Each(ctx, client, api+"rolebindings", all,
			func(b *rbacv1.RoleBinding) { c.Roles.AddRoleBinding(b, noFile) }))
	if c.RolesErr == nil && !c.Roles.HasDefaultRoles() {
		c.RolesErr = ErrNoRBAC
		c.Unread = append(c.Unread, Unread{
			What: "The service accounts' permissions",
			Why:  fmt.Sprintf("could not be read (%v)", ErrNoRBAC),
			Fix:  "Review them in that authorizer.",
		})
		return nil
	}
	return c.tolerateForbidden("The roles and bindings", c.RolesErr)
}

// readOtherWorkloads adds the workloads that have no pod at the moment. It is no failure if the caller may not list
// them, because a token is on a node only while a pod is.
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
	for _, collection := range slices.Sorted(maps.Keys(c.kinds.Collections)) {
		// Discovery comes first, because RBAC also refuses to list a resource that the cluster does not serve.
		if apierrors.IsNotFound(client.Get().AbsPath(path.Dir(collection)).Do(ctx).Error()) {
			continue
		}
		errs = append(errs, cluster.EachJSON(ctx, client, collection, cluster.Whole, all, func(o controller) {
			c.addWorkload(o.Namespace, Workload{c.kinds.Collections[collection], o.Name}, o.pod())
		}))
	}
	for _, err := range errs {
		if apierrors.IsForbidden(err) {
			c.Notes = append(c.Notes, fmt.Sprintf("Some workloads could not be listed, so they count only while they "+
				"have pods: %v. Nothing is needed, unless you run such a workload with no pods now.", err))
		} else if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return nil
}

// readTokens finds the Secrets that contain a service account's token. It asks only for their metadata, and sends no
// request unless a DaemonSet uses a Secret.
func (c *Cluster) readTokens(ctx context.Context, client cluster.Client) error {
	usesSecrets := func(use *Use) bool { return len(use.Secrets) > 0 }
	if !slices.ContainsFunc(slices.Collect(maps.Values(c.Uses)), usesSecrets) {
		return nil
	}
	tokens := metav1.ListOptions{FieldSelector: "type=" + string(corev1.SecretTypeServiceAccountToken)}
	err := cluster.EachJSON(ctx, client, "/api/v1/secrets", cluster.MetadataOnly, tokens,
		func(secret metav1.PartialObjectMetadata) {
			name := types.NamespacedName{Namespace: secret.Namespace, Name: secret.Name}
			c.Secrets[name] = secret.Annotations[corev1.ServiceAccountNameKey]
		})
	c.HasAllTokens = err == nil
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}
