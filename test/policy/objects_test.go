package policy

import (
	"cmp"
	"encoding/json"
	"fmt"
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
	"k8s.io/client-go/rest"

	"github.com/nodeward/nodeward/internal/policy"
	"github.com/nodeward/nodeward/test/internal/rig"
)

// objectFile is the form of the files in objects/.
type objectFile struct {
	// Values are the chart's values.
	Values json.RawMessage
	// The file's User, Resource and Object are the defaults for its cases.
	objectSetup
	Cases []objectCase
}

// objectSetup says who sends a request, and which object it is about.
type objectSetup struct {
	// User is a service account, as NAMESPACE/NAME.
	User string
	// Resource is RESOURCE[.GROUP]. If Kubernetes has no such resource, the test defines a custom one.
	Resource string
	// Object is what an administrator applies before the request, or what a create request sends.
	Object json.RawMessage
}

// objectCase is one request about an object other than a Node, and what the policy must answer. In any JSON, $NODE and
// $OTHER stand for two nodes. In the body of a request, $NAME stands for the object's name.
type objectCase struct {
	Name string
	// Since is the first release of Kubernetes that has what the case needs.
	Since string
	objectSetup
	// Version is the API version of the request. The default is v1.
	Version string
	// The token is bound to $NODE by default, to $OTHER with FromOtherNode, and to no node with Unbound.
	FromOtherNode, Unbound bool

	// A request has either one of these bodies, or a Verb. Update is a merge patch that the client applies itself,
	// before it sends the whole object.
	Merge, JSONPatch, Update, Apply, Post json.RawMessage
	// Verb is create, delete, deletecollection or get.
	Verb        string
	Subresource string
	// PostTo is another resource in the object's namespace to send Post to. By default, Post goes to the Subresource.
	PostTo string

	// Rule is the rule that must deny the request, or "pass".
	Rule policy.Rule
	// Message is a part of the denial's message.
	Message string
}

const objectsNamespace = "objects"

func TestObjects(t *testing.T) {
	for _, path := range rig.Must(filepath.Glob("objects/*.yaml"))(t) {
		t.Run(filepath.Base(path), func(t *testing.T) { load[objectFile](t, path).run(t) })
	}
}

func (file objectFile) run(t *testing.T) {
	release := cluster.Install(t, string(file.Values))
	var cases []objectCase
	for _, c := range file.Cases {
		c.objectSetup = c.withDefaults(file.objectSetup)
		cases = append(cases, c)
	}
	firstDenied := slices.IndexFunc(cases, func(c objectCase) bool { return c.Rule != pass })
	cases[firstDenied].awaitDenial(t, release)
	for _, c := range cases {
		t.Run(c.Name, func(t *testing.T) { requireVerdict(t, c.send(t, release), c.Rule, c.Message) })
	}
}

func (s objectSetup) withDefaults(defaults objectSetup) objectSetup {
	s.User = cmp.Or(s.User, defaults.User)
	s.Resource = cmp.Or(s.Resource, defaults.Resource)
	if s.Object == nil {
		s.Object = defaults.Object
	}
	return s
}

// awaitDenial waits for the policy for objects, which may take effect later than the policy for Nodes.
func (c objectCase) awaitDenial(t *testing.T, release *rig.Release) {
	rig.Await(t, "the policy for objects", func() error {
		err := c.send(t, release)
		if _, denied := policy.DenialOf(err); !denied {
			return unexpectedAnswer(err)
		}
		return nil
	})
}

// send creates two Nodes and the object, and then sends the case's request.
func (c objectCase) send(t *testing.T, release *rig.Release) error {
	skipBefore(t, c.Since)
	// The API server admits a pod only if its service account exists.
	cluster.CreateAccount(t, rig.Account{Namespace: objectsNamespace, Name: "default"})
	object := c.newObject(t)
	if c.Verb != "create" {
		create := object.apply(cluster.Discovery().RESTClient(), "helm", object.manifest)
		require.NoError(t, create.Do(t.Context()).Error())
	}

	tokenNode := object.node
	switch {
	case c.Unbound:
		tokenNode = ""
	case c.FromOtherNode:
		tokenNode = object.otherNode
	}
	client := podClient(t, accountOf(release, c.User), tokenNode)
	return c.request(t, client.Discovery().RESTClient(), object).Do(t.Context()).Error()
}

func (c objectCase) request(t *testing.T, api rest.Interface, object testObject) *rest.Request {
	withBody := func(method, urlPath string, body []byte) *rest.Request {
		request := api.Verb(method).AbsPath(urlPath).SetHeader("Content-Type", runtime.ContentTypeJSON)
		return request.Body(object.expand(body))
	}
	target := path.Join(object.path(), c.Subresource)
	switch {
	case c.Merge != nil:
		return api.Patch(types.MergePatchType).AbsPath(target).Body(object.expand(c.Merge))
	case c.JSONPatch != nil:
		return api.Patch(types.JSONPatchType).AbsPath(target).Body(object.expand(c.JSONPatch))
	case c.Update != nil:
		current := rig.Must(api.Get().AbsPath(object.path()).DoRaw(t.Context()))(t)
		return withBody(http.MethodPut, target, merged(t, current, c.Update))
	case c.Apply != nil:
		body := merged(t, merged(t, object.typeMeta, c.Apply), []byte(`{"metadata":{"name":"$NAME"}}`))
		return object.apply(api, "agent", object.expand(body))
	case c.Post != nil && c.PostTo != "":
		return withBody(http.MethodPost, path.Join(path.Dir(object.collection), c.PostTo), c.Post)
	case c.Post != nil:
		return withBody(http.MethodPost, target, c.Post)
	case c.Verb == "create":
		return withBody(http.MethodPost, object.collection, object.manifest)
	case c.Verb == "delete":
		return api.Delete().AbsPath(object.path())
	case c.Verb == "deletecollection":
		return api.Delete().AbsPath(object.collection).Param("fieldSelector", metav1.ObjectNameField+"="+object.name)
	case c.Verb == "get":
		return api.Get().AbsPath(target)
	}
	require.FailNow(t, "the case has neither a body nor a known verb")
	return nil
}

// testObject is the object that a case is about.
type testObject struct {
	// name, node and otherNode are what $NAME, $NODE and $OTHER stand for.
	name, node, otherNode string
	// collection is the URL path of the object's resource.
	collection string
	// typeMeta has only the object's apiVersion and kind, and manifest is the whole object. Both are JSON.
	typeMeta, manifest []byte
}

// newObject creates the two Nodes, but not the object itself.
func (c objectCase) newObject(t *testing.T) testObject {
	resource := schema.ParseGroupResource(c.Resource)
	apiVersion := path.Join(resource.Group, cmp.Or(c.Version, "v1"))
	kind := ensureResource(t, c.Resource)
	parent := path.Join("/apis", apiVersion)
	if resource.Group == "" {
		parent = path.Join("/api", apiVersion)
	}
	if isNamespaced := kind != "ResourceSlice"; isNamespaced {
		parent = path.Join(parent, "namespaces", objectsNamespace)
	}
	o := testObject{
		node:       cluster.NewNode(t, nil),
		otherNode:  cluster.NewNode(t, nil),
		collection: path.Join(parent, resource.Resource),
		typeMeta:   rig.Must(json.Marshal(metav1.TypeMeta{APIVersion: apiVersion, Kind: kind}))(t),
	}

	// The object gets a random name, unless the case gives it one.
	withName := merged(t, o.typeMeta, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, rig.Name("object")))
	o.manifest = o.expand(merged(t, withName, c.Object))
	var metadata metav1.PartialObjectMetadata
	require.NoError(t, json.Unmarshal(o.manifest, &metadata))
	o.name = metadata.Name
	return o
}

// ensureResource returns the kind of the resource. It defines a custom resource unless this is a built-in one.
func ensureResource(t *testing.T, resource string) (kind string) {
	builtIn := map[string]string{
		"pods":                           "Pod",
		"serviceaccounts":                "ServiceAccount",
		"configmaps":                     "ConfigMap",
		"daemonsets.apps":                "DaemonSet",
		"resourceslices.resource.k8s.io": "ResourceSlice",
	}
	if kind, isBuiltIn := builtIn[resource]; isBuiltIn {
		return kind
	}
	cluster.Define(t, resource)
	return rig.KindOf(resource)
}

func (o testObject) path() string { return path.Join(o.collection, o.name) }

func (o testObject) expand(body []byte) []byte {
	placeholders := strings.NewReplacer("$NODE", o.node, "$OTHER", o.otherNode, "$NAME", o.name)
	return []byte(placeholders.Replace(string(body)))
}

func (o testObject) apply(api rest.Interface, manager string, body []byte) *rest.Request {
	request := api.Patch(types.ApplyPatchType).AbsPath(o.path())
	return request.Param("fieldManager", manager).Param("force", "true").Body(body)
}

func TestObjectsInAuditAreLoggedAndNotDenied(t *testing.T) {
	const valuesWithAction = `
agents:
  a:
    serviceAccount: {namespace: tools, name: audited}
    action: enforce
    objects:
      action: %s
      resources: {widgets.example.com: {nodeField: spec.node}}
`
	deleteFromOtherNode := objectCase{
		objectSetup: objectSetup{
			User:     "tools/audited",
			Resource: "widgets.example.com",
			Object:   []byte(`{"spec":{"node":"$NODE"}}`),
		},
		FromOtherNode: true,
		Verb:          "delete",
	}
	release := cluster.Install(t, fmt.Sprintf(valuesWithAction, "enforce"))
	deleteFromOtherNode.awaitDenial(t, release)

	// Helm has been told to keep the enforcing policy, so this also shows that the upgrade empties that policy.
	release.Upgrade(t, fmt.Sprintf(valuesWithAction, "audit"))
	var logged map[string]string
	rig.Await(t, "the request in the audit log", func() error {
		if err := deleteFromOtherNode.send(t, release); err != nil {
			return err
		}
		for _, event := range cluster.AuditOf(t, "tools:audited") {
			logged = policyAnnotations(event)
		}
		if logged["resource"] == "" {
			return fmt.Errorf("the last event has the annotations %v", logged)
		}
		return nil
	})
	require.Equal(t, "widgets.example.com", logged["resource"])
	require.Equal(t, "DELETE", logged["operation"])
	require.Contains(t, logged["validation_failure"], "nodeward/own-node:")

	release.Upgrade(t, fmt.Sprintf(valuesWithAction, "enforce"))
	deleteFromOtherNode.awaitDenial(t, release)
	release.Upgrade(t, "auditOnly: true")
	rig.Await(t, "the request to be admitted", func() error { return deleteFromOtherNode.send(t, release) })
}
