package rig

import (
	"crypto/rand"
	"crypto/rsa"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// ServiceIP is the address of the `kubernetes` Service.
const ServiceIP = "10.96.0.1"

// Options shape a cluster.
type Options struct {
	// AtServiceIP has the API server listen where pods look for it, in place of loopback.
	AtServiceIP bool
	// Version is a release of Kubernetes. The default is test/tool's.
	Version string
	// Durable has etcd sync its writes, as a real one does, for honest timings.
	Durable bool
	// NoAudit spares the API server its audit log.
	NoAudit bool
	// NoNodeRestriction leaves that admission plugin off, as some installers do.
	NoNodeRestriction bool
	// Flags are further ones for the API server.
	Flags []string
}

// Cluster is an etcd and a kube-apiserver, with RBAC and NodeRestriction on.
type Cluster struct {
	kubernetes.Interface
	Dir string
	// Admin and AdminKubeconfig are those of a cluster administrator.
	Admin           *rest.Config
	AdminKubeconfig string
	APIServer       *Process

	owner      T
	ca         authority
	signingKey *rsa.PrivateKey
	command    []string
	etcd       *Process
	helm       string
}

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - {level: Metadata, userGroups: ["system:serviceaccounts"]}
`

// StartCluster returns a cluster that is ready, and ends with t.
func StartCluster(t T, options Options) *Cluster {
	c := &Cluster{Dir: TempDir(t), owner: t, ca: newAuthority(t), signingKey: Must(rsa.GenerateKey(rand.Reader, 2048))(t), helm: Tool(t, "helm")}
	address, port := "127.0.0.1", FreePort(t)
	if options.AtServiceIP {
		address, port = ServiceIP, "443"
	}

	etcd, peer := "http://127.0.0.1:"+FreePort(t), "http://127.0.0.1:"+FreePort(t)
	etcdArgs := []string{
		"--data-dir", filepath.Join(c.Dir, "etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}
	if !options.Durable {
		etcdArgs = append(etcdArgs, "--unsafe-no-fsync")
	}
	c.etcd = Start(t, filepath.Join(c.Dir, "etcd.log"), exec.Command(Tool(t, "etcd"), etcdArgs...))

	cert, key := c.ca.issue(t, "kube-apiserver", "system:masters", net.ParseIP(address))
	certFile, keyFile := c.write(t, "apiserver.crt", cert), c.write(t, "apiserver.key", key)
	signing := c.write(t, "signing.key", Must(keyutil.MarshalPrivateKeyToPEM(c.signingKey))(t))
	c.command = []string{
		Tool(t, "kube-apiserver", options.Version),
		"--etcd-servers=" + etcd, "--bind-address=" + address, "--advertise-address=" + address, "--secure-port=" + port,
		"--tls-cert-file=" + certFile, "--tls-private-key-file=" + keyFile, "--client-ca-file=" + c.write(t, "ca.crt", c.ca.pem),
		"--kubelet-client-certificate=" + certFile, "--kubelet-client-key=" + keyFile, "--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=" + signing, "--service-account-signing-key-file=" + signing,
		"--service-cluster-ip-range=" + ServiceIP + "/24", "--endpoint-reconciler-type=none",
		"--authorization-mode=Node,RBAC", "--allow-privileged",
	}
	if !options.NoNodeRestriction {
		c.command = append(c.command, "--enable-admission-plugins=NodeRestriction")
	}
	c.command = append(c.command, options.Flags...)
	if !options.NoAudit {
		c.command = append(c.command, "--audit-policy-file="+c.write(t, "audit.yaml", []byte(auditPolicy)), "--audit-log-path="+c.AuditLog())
	}
	c.Admin = &rest.Config{Host: "https://" + net.JoinHostPort(address, port), QPS: -1, WarningHandler: rest.NoWarnings{}}
	c.Admin.CAData = c.ca.pem
	c.Admin = c.As(t, "admin", "system:masters")
	c.AdminKubeconfig = WriteKubeconfig(t, c.Admin)
	c.Interface = Client(t, c.Admin)
	c.StartAPIServer(t)
	return c
}

// StartController runs one controller of kube-controller-manager until t ends.
func (c *Cluster) StartController(t T, name string, flags ...string) {
	Start(t, filepath.Join(c.Dir, name+".log"), exec.Command(Tool(t, "kube-controller-manager"),
		append(flags, "--controllers", name, "--kubeconfig", c.AdminKubeconfig, "--leader-elect=false", "--secure-port=0")...))
}

// StartSigner runs the controllers that approve and sign certificate requests.
func (c *Cluster) StartSigner(t T) {
	c.StartController(t, "csrapproving,csrsigning", "--cluster-signing-cert-file", filepath.Join(c.Dir, "ca.crt"),
		"--cluster-signing-key-file", c.write(t, "ca.key", Must(keyutil.MarshalPrivateKeyToPEM(c.ca.key))(t)))
}

func (c *Cluster) write(t T, name string, data []byte) string {
	path := filepath.Join(c.Dir, name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

// StartAPIServer starts it, or starts it again, and waits until it is ready.
func (c *Cluster) StartAPIServer(t T) {
	if c.APIServer != nil {
		c.APIServer.Stop(syscall.SIGKILL)
	}
	c.APIServer = Start(c.owner, filepath.Join(c.Dir, "apiserver.log"), exec.Command(c.command[0], c.command[1:]...))
	c.APIServer.AwaitUp(t, "the API server", func() error {
		return c.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error()
	})
	Await(t, "the default namespace", func() error {
		return c.CoreV1().RESTClient().Get().Resource("namespaces").Name("default").Do(t.Context()).Error()
	})
}

// BackUp copies etcd's data, which must be Durable. restore brings the cluster back to that copy.
func (c *Cluster) BackUp(t T) (restore func()) {
	data, backup := filepath.Join(c.Dir, "etcd"), filepath.Join(c.Dir, "backup")
	copyWhileDown := func(from, to string) {
		c.APIServer.Stop(syscall.SIGKILL)
		c.etcd.Stop(syscall.SIGTERM)
		require.NoError(t, os.RemoveAll(to))
		Run(t, "cp", "-Rp", from, to)
		c.etcd = Start(c.owner, c.etcd.logFile, exec.Command(c.etcd.Path, c.etcd.Args[1:]...))
		c.StartAPIServer(t)
	}
	copyWhileDown(data, backup)
	return func() { copyWhileDown(backup, data) }
}

// As returns the configuration of a user with a client certificate.
func (c *Cluster) As(t T, user, group string) *rest.Config {
	config := rest.AnonymousClientConfig(c.Admin)
	config.CertData, config.KeyData = c.ca.issue(t, user, group)
	return config
}

// AsKubelet returns the configuration of the node's kubelet.
func (c *Cluster) AsKubelet(t T, node string) *rest.Config {
	return c.As(t, "system:node:"+node, "system:nodes")
}

// WithToken returns the configuration of the token's bearer.
func (c *Cluster) WithToken(token string) *rest.Config {
	config := rest.AnonymousClientConfig(c.Admin)
	config.BearerToken = token
	return config
}

// Client returns a clientset that is not rate-limited.
func Client(t T, config *rest.Config) kubernetes.Interface {
	config = rest.CopyConfig(config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeJSON
	return Must(kubernetes.NewForConfig(config))(t)
}

// WriteKubeconfig returns the path of a new kubeconfig that stands for config.
func WriteKubeconfig(t T, config *rest.Config) string {
	path := filepath.Join(TempDir(t), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {
			Token: config.BearerToken, TokenFile: config.BearerTokenFile, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
			Exec: config.ExecProvider, AuthProvider: config.AuthProvider, Impersonate: config.Impersonate.UserName,
		}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, path))
	return path
}

// Command returns a program that acts as the administrator, and keeps its
// caches in the cluster's directory.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	command := exec.Command(program, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+c.AdminKubeconfig, "KUBECACHEDIR="+c.Dir,
		"HELM_CACHE_HOME="+c.Dir, "HELM_CONFIG_HOME="+c.Dir, "HELM_DATA_HOME="+c.Dir)
	return command
}

// Helm runs helm against the cluster.
func (c *Cluster) Helm(args ...string) (string, error) {
	return Output(c.Command(c.helm, args...))
}
