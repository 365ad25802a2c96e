package policy

import (
	"cmp"
	"encoding/json"
	"net/http"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// objectFile is the form of the files in objects/.
type objectFile struct {
	// Values are the chart's.
	Values json.RawMessage
	// User, Resource and Object hold for each case that has none of its own.
	objectSetting
	Cases []objectCase
}

type objectSetting struct {
	User string
	// Resource is RESOURCE[.GROUP]. The test defines a custom one.
	Resource string
	// Object is what an administrator has applied before, unless the case creates it.
	Object json.RawMessage
}

// objectCase is one request. In any JSON, $NODE is the token's node, $OTHER another, and $NAME the object's name.
type objectCase struct {
	Name, Since string
	objectSetting
	// Version defaults to v1.
	Version string
	// Stolen has the token lie on the other node, and Unbound on none.
	Stolen, Unbound bool
	// Update is a merge patch that the client applies itself. Post is sent to the subresource, or to the collection At.
	Merge, JSONPatch, Update, Apply, Post json.RawMessage
	// Verb is create, delete, deletecollection or get.
	Verb, Subresource, At string
	Rule                  policy.Rule
	Names                 string
}

const objectsNamespace = "objects"

func TestObjects(t *testing.T) {
	for _, path := range rig.Must(filepath.Glob("objects/*.yaml"))(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			file := load[objectFile](t, path)
			release := cluster.Install(t, string(file.Values))
			for i := range file.Cases {
				c := &file.Cases[i]
				c.User, c.Resource = cmp.Or(c.User, file.User), cmp.Or(c.Resource, file.Resource)
				if c.Object == nil {
					c.Object = file.Object
				}
			}
			file.Cases[slices.IndexFunc(file.Cases, func(c objectCase) bool { return c.Rule != pass })].awaitDenial(t, release)
			for _, c := range file.Cases {
				t.Run(c.Name, func(t *testing.T) { requireVerdict(t, c.send(t, release), c.Rule, c.Names) })
			}
		})
	}
}

// awaitDenial waits for the objects policy, which may take effect after that of Nodes.
func (c objectCase) awaitDenial(t *testing.T, release *rig.Release) {
	rig.Until(t, "the objects policy", func() bool { _, denied := policy.DenialOf(c.send(t, release)); return denied })
}

// collection returns its path, and the fields that say what kind an object is.
func (c objectCase) collection(t *testing.T, version string) (at string, typeMeta []byte) {
	r := schema.ParseGroupResource(c.Resource)
	kind, builtIn := map[string]string{
		"pods": "Pod", "serviceaccounts": "ServiceAccount", "configmaps": "ConfigMap", "daemonsets.apps": "DaemonSet", "resourceslices.resource.k8s.io": "ResourceSlice",
	}[c.Resource]
	if !builtIn {
		cluster.Define(t, c.Resource)
		kind = rig.KindOf(c.Resource)
	}
	apiVersion := path.Join(r.Group, version)
	at = path.Join(map[bool]string{true: "/api", false: "/apis"}[r.Group == ""], apiVersion)
	if kind != "ResourceSlice" {
		at = path.Join(at, "namespaces", objectsNamespace)
	}
	return path.Join(at, r.Resource), rig.Must(json.Marshal(metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}))(t)
}

func (c objectCase) send(t *testing.T, release *rig.Release) error {
	skipBefore(t, c.Since)
	cluster.CreateAccount(t, rig.Account{Namespace: objectsNamespace, Name: "default"})
	node, other := cluster.NewNode(t, nil), cluster.NewNode(t, nil)
	collection, typeMeta := c.collection(t, cmp.Or(c.Version, "v1"))
	typeMeta = merged(t, typeMeta, []byte(`{"metadata":{"name":"`+rig.Name("object")+`"}}`))
	object := []byte(strings.NewReplacer("$NODE", node, "$OTHER", other).Replace(string(merged(t, typeMeta, c.Object))))
	var metadata metav1.PartialObjectMetadata
	require.NoError(t, json.Unmarshal(object, &metadata))
	expand := func(body []byte) []byte {
		return []byte(strings.NewReplacer("$NODE", node, "$OTHER", other, "$NAME", metadata.Name).Replace(string(body)))
	}
	at := path.Join(collection, metadata.Name)
	apply := func(client kubernetes.Interface, manager string, body []byte) *rest.Request {
		return client.Discovery().RESTClient().Patch(types.ApplyPatchType).AbsPath(at).Param("fieldManager", manager).Param("force", "true").Body(body)
	}
	if c.Verb != "create" {
		require.NoError(t, apply(cluster, "helm", object).Do(t.Context()).Error())
	}

	bound := map[bool]string{false: node, true: other}[c.Stolen]
	if c.Unbound {
		bound = ""
	}
	client := bearer(t, account(release, c.User), bound)
	api := client.Discovery().RESTClient()
	withBody := func(method, at string, body []byte) *rest.Request {
		return api.Verb(method).AbsPath(at).SetHeader("Content-Type", runtime.ContentTypeJSON).Body(expand(body))
	}
	var request *rest.Request
	switch target := path.Join(at, c.Subresource); {
	case c.Merge != nil:
		request = api.Patch(types.MergePatchType).AbsPath(target).Body(expand(c.Merge))
	case c.JSONPatch != nil:
		request = api.Patch(types.JSONPatchType).AbsPath(target).Body(expand(c.JSONPatch))
	case c.Update != nil:
		request = withBody(http.MethodPut, target, merged(t, rig.Must(api.Get().AbsPath(at).DoRaw(t.Context()))(t), c.Update))
	case c.Apply != nil:
		request = apply(client, "agent", expand(merged(t, merged(t, typeMeta, c.Apply), []byte(`{"metadata":{"name":"$NAME"}}`))))
	case c.Post != nil && c.At != "":
		request = withBody(http.MethodPost, path.Join(path.Dir(collection), c.At), c.Post)
	case c.Post != nil:
		request = withBody(http.MethodPost, target, c.Post)
	case c.Verb == "create":
		request = withBody(http.MethodPost, collection, object)
	case c.Verb == "delete":
		request = api.Delete().AbsPath(at)
	case c.Verb == "deletecollection":
		request = api.Delete().AbsPath(collection).Param("fieldSelector", metav1.ObjectNameField+"="+metadata.Name)
	case c.Verb == "get":
		request = api.Get().AbsPath(target)
	default:
		require.FailNow(t, "the write has neither a body nor a known verb")
	}
	return request.Do(t.Context()).Error()
}

func TestObjectsInAuditAreLoggedAndNotDenied(t *testing.T) {
	const values = `agents: {a: {serviceAccount: {namespace: tools, name: audited}, action: enforce, objects: {action: ACTION, resources: {widgets.example.com: {nodeField: spec.node}}}}}`
	theft := objectCase{objectSetting: objectSetting{"tools/audited", "widgets.example.com", []byte(`{"spec":{"node":"$NODE"}}`)}, Stolen: true, Verb: "delete"}
	release := cluster.Install(t, strings.Replace(values, "ACTION", "enforce", 1))
	theft.awaitDenial(t, release)

	// The enforcing policy is one that Helm keeps.
	release.Upgrade(t, strings.Replace(values, "ACTION", "audit", 1))
	var logged map[string]string
	rig.Until(t, "a write in audit", func() bool {
		if theft.send(t, release) == nil {
			for _, event := range cluster.AuditOf(t, "tools:audited") {
				logged = ownAnnotations(event)
			}
		}
		return logged["resource"] != ""
	})
	require.Equal(t, "widgets.example.com DELETE", logged["resource"]+" "+logged["operation"])
	require.Contains(t, logged["validation_failure"], "nodeward/own-node:")

	release.Upgrade(t, strings.Replace(values, "ACTION", "enforce", 1))
	theft.awaitDenial(t, release)
	release.Upgrade(t, "auditOnly: true")
	rig.Until(t, "the agent to be let go", func() bool { return theft.send(t, release) == nil })
}
