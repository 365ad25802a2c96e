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

// Options configure a cluster.
type Options struct {
	// AtServiceIP has the API server listen where pods look for it, in place of loopback.
	AtServiceIP bool
	// Version is a release of Kubernetes. The default is test/tool's.
	Version string
	// Durable has etcd sync its writes, as it does in production, so that timings are realistic.
	Durable bool
	// NoAudit turns the API server's audit log off.
	NoAudit bool
	// NoNodeRestriction leaves that admission plugin off, as some installers do.
	NoNodeRestriction bool
	// Flags are added to the API server's command line.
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

	// owner is the test at whose end the processes stop, even if a subtest has restarted them.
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

// StartCluster returns a cluster that is ready. The cluster stops when the test ends.
func StartCluster(t T, options Options) *Cluster {
	c := &Cluster{
		Dir:        TempDir(t),
		owner:      t,
		ca:         newAuthority(t),
		signingKey: Must(rsa.GenerateKey(rand.Reader, 2048))(t),
		helm:       Tool(t, "helm"),
	}
	address := "127.0.0.1"
	port := FreePort(t)
	if options.AtServiceIP {
		address = ServiceIP
		port = "443"
	}
	etcdURL := c.startEtcd(t, options)
	c.command = c.apiServerCommand(t, options, etcdURL, address, port)

	// As copies the server's address and CA from c.Admin, so those come first.
	c.Admin = &rest.Config{
		Host:            "https://" + net.JoinHostPort(address, port),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.ca.pem},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
	c.Admin = c.As(t, "admin", "system:masters")
	c.AdminKubeconfig = WriteKubeconfig(t, c.Admin)
	c.Interface = Client(t, c.Admin)
	c.StartAPIServer(t)
	return c
}

// startEtcd starts etcd, and returns the URL for its clients.
func (c *Cluster) startEtcd(t T, options Options) string {
	clientURL := "http://127.0.0.1:" + FreePort(t)
	peerURL := "http://127.0.0.1:" + FreePort(t)
	args := []string{
		"--data-dir", filepath.Join(c.Dir, "etcd"),
		"--listen-client-urls", clientURL,
		"--advertise-client-urls", clientURL,
		"--listen-peer-urls", peerURL,
		"--initial-advertise-peer-urls", peerURL,
		"--initial-cluster", "default=" + peerURL,
	}
	if !options.Durable {
		args = append(args, "--unsafe-no-fsync")
	}
	c.etcd = Start(t, filepath.Join(c.Dir, "etcd.log"), exec.Command(Tool(t, "etcd"), args...))
	return clientURL
}

// apiServerCommand writes the files that the API server needs, and returns its command line.
func (c *Cluster) apiServerCommand(t T, options Options, etcdURL, address, port string) []string {
	cert, key := c.ca.issue(t, "kube-apiserver", "system:masters", net.ParseIP(address))
	certFile := c.write(t, "apiserver.crt", cert)
	keyFile := c.write(t, "apiserver.key", key)
	signingKeyFile := c.write(t, "signing.key", Must(keyutil.MarshalPrivateKeyToPEM(c.signingKey))(t))
	command := []string{
		Tool(t, "kube-apiserver", options.Version),
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + address,
		"--advertise-address=" + address,
		"--secure-port=" + port,
		"--tls-cert-file=" + certFile,
		"--tls-private-key-file=" + keyFile,
		"--client-ca-file=" + c.write(t, "ca.crt", c.ca.pem),
		"--kubelet-client-certificate=" + certFile,
		"--kubelet-client-key=" + keyFile,
		"--kubelet-preferred-address-types=InternalIP",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + signingKeyFile,
		"--service-account-signing-key-file=" + signingKeyFile,
		"--service-cluster-ip-range=" + ServiceIP + "/24",
		"--endpoint-reconciler-type=none",
		"--authorization-mode=Node,RBAC",
		"--allow-privileged",
	}
	if !options.NoNodeRestriction {
		command = append(command, "--enable-admission-plugins=NodeRestriction")
	}
	command = append(command, options.Flags...)
	if !options.NoAudit {
		policyFile := c.write(t, "audit.yaml", []byte(auditPolicy))
		command = append(command, "--audit-policy-file="+policyFile, "--audit-log-path="+c.AuditLog())
	}
	return command
}

// StartController runs one controller of kube-controller-manager until t ends.
func (c *Cluster) StartController(t T, name string, flags ...string) {
	flags = append(flags,
		"--controllers", name, "--kubeconfig", c.AdminKubeconfig, "--leader-elect=false", "--secure-port=0")
	Start(t, filepath.Join(c.Dir, name+".log"), exec.Command(Tool(t, "kube-controller-manager"), flags...))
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

// StartAPIServer starts or restarts the API server, and waits until it is ready.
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

// BackUp copies etcd's data, and returns a function that restores the copy. The cluster must be Durable.
func (c *Cluster) BackUp(t T) (restore func()) {
	data := filepath.Join(c.Dir, "etcd")
	backup := filepath.Join(c.Dir, "backup")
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

// WithToken returns the configuration of a client that sends this token.
func (c *Cluster) WithToken(token string) *rest.Config {
	config := rest.AnonymousClientConfig(c.Admin)
	config.BearerToken = token
	return config
}

// Client returns a clientset that is not rate-limited.
func Client(t T, config *rest.Config) kubernetes.Interface {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.ContentType = runtime.ContentTypeJSON
	return Must(kubernetes.NewForConfig(config))(t)
}

// WriteKubeconfig returns the path of a new kubeconfig with the server and the credentials of config.
func WriteKubeconfig(t T, config *rest.Config) string {
	path := filepath.Join(TempDir(t), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {
			Token:                 config.BearerToken,
			TokenFile:             config.BearerTokenFile,
			ClientCertificateData: config.CertData,
			ClientKeyData:         config.KeyData,
			Exec:                  config.ExecProvider,
			AuthProvider:          config.AuthProvider,
			Impersonate:           config.Impersonate.UserName,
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
