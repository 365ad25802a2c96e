package credential

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"sync/atomic"
	"time"

	"github.com/nodeward/nodeward/internal/statefile"
	"github.com/nodeward/nodeward/sidecar/internal/events"
)

const (
	credentialFile = "credential.json"
	kubeconfigFile = "kubeconfig"
	// replacedFile exists while Replaced is true, so that the sidecar still reports the replacement after a restart.
	replacedFile = "credential-replaced"

	restartPlugin = "restart the CSI plugin's pod on this node"
)

// Keeper provides the credential that the sidecar's server and the generated kubeconfig share.
type Keeper struct {
	// Certificate is the server's certificate, signed by the CA in the kubeconfig.
	Certificate tls.Certificate
	// Token is the bearer token that a client must send.
	Token string
	// Issued is when the kubeconfig's CA, token or address last changed.
	Issued time.Time

	replaced atomic.Bool
	store    *statefile.Store
}

// Open loads the stored credential, or generates a new one if none is usable. It then writes a kubeconfig that points
// to address, which must be an IP address and a port.
func Open(store *statefile.Store, address string, recorder *events.Recorder) (*Keeper, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	c, certificate, loadErr := load(store, host)
	if errors.Is(loadErr, fs.ErrPermission) {
		return nil, fmt.Errorf("cannot read the stored credential (%w). "+
			"The CSI plugin may still use it, so nodeward does not replace it. Make user %d the owner of the file",
			loadErr, os.Getuid())
	}
	if loadErr != nil {
		if c, err = generate(); err != nil {
			return nil, err
		}
		if certificate, err = c.serverCertificate(host); err != nil {
			return nil, err
		}
	}
	previous := previousState{loadErr: loadErr, address: c.Address}
	previous.kubeconfig, previous.kubeconfigErr = fs.ReadFile(store, kubeconfigFile)

	if c.Address != address {
		c.Address = address
		c.Issued = time.Now().UTC()
	}
	kubeconfig, err := c.kubeconfig()
	if err != nil {
		return nil, err
	}
	if err := save(store, c, kubeconfig); err != nil {
		return nil, err
	}

	k := &Keeper{Certificate: certificate, Token: c.Token, Issued: c.Issued, store: store}
	_, markerErr := fs.Stat(store, replacedFile)
	k.replaced.Store(markerErr == nil)
	if previous.isFirstStartSinceBoot() {
		recorder.Inform("CredentialIssued", "nodeward generated a kubeconfig for the CSI plugin, "+
			"as it does after every boot. Usually nothing is needed. "+
			"If the plugin was already running with an earlier kubeconfig from nodeward, "+restartPlugin)
		return k, nil
	}
	if warning := previous.replacementWarning(address, kubeconfig); warning != "" {
		k.replaced.Store(true)
		recorder.Warn("CredentialReplaced", warning)
		return k, store.Put(replacedFile, nil)
	}
	return k, nil
}

// load returns the stored credential, and a server certificate for host that the credential has signed.
func load(store *statefile.Store, host string) (credential, tls.Certificate, error) {
	c, err := statefile.Load[credential](store, credentialFile)
	if err != nil {
		return credential{}, tls.Certificate{}, err
	}
	certificate, err := c.serverCertificate(host)
	return c, certificate, err
}

func save(store *statefile.Store, c credential, kubeconfig []byte) error {
	encoded, err := statefile.Encode(c)
	if err != nil {
		return err
	}
	// Save the credential first. If only the kubeconfig were saved, a restart would make that kubeconfig useless.
	if err := store.Put(credentialFile, encoded); err != nil {
		return err
	}
	return store.Put(kubeconfigFile, kubeconfig)
}

// previousState is what the state directory contained when the sidecar started.
type previousState struct {
	// loadErr is set if the stored credential was missing or unusable.
	loadErr error
	// address is the address in the stored credential.
	address    string
	kubeconfig []byte
	// kubeconfigErr is set if the kubeconfig was missing or unreadable.
	kubeconfigErr error
}

func (p previousState) isFirstStartSinceBoot() bool {
	return errors.Is(p.loadErr, fs.ErrNotExist) && p.kubeconfigErr != nil
}

// replacementWarning says why a running CSI plugin may have a kubeconfig that no longer works, now that the sidecar has
// this address and this kubeconfig. It returns "" if the previous kubeconfig still works.
func (p previousState) replacementWarning(address string, kubeconfig []byte) string {
	switch {
	case p.loadErr != nil:
		return fmt.Sprintf("nodeward could not use its stored credential (%v), "+
			"and has generated a new kubeconfig. The CSI plugin reads the kubeconfig only when it starts, so %s",
			p.loadErr, restartPlugin)
	case p.address != address:
		return fmt.Sprintf("The address in nodeward's generated kubeconfig changed from %s to %s. "+
			"The CSI plugin reads the kubeconfig only when it starts, so %s", p.address, address, restartPlugin)
	case p.kubeconfigErr == nil && !bytes.Equal(p.kubeconfig, kubeconfig):
		// An earlier start may have replaced the credential, and then failed before it reported the replacement.
		return "The generated kubeconfig did not match nodeward's stored credential, " +
			"so nodeward wrote it again. If volumes fail to mount, " + restartPlugin
	}
	return ""
}

// Replaced reports whether the CSI plugin may still use an earlier kubeconfig. A plugin with an outdated address never
// reaches the sidecar, so Replaced stays true until Confirm is called.
func (k *Keeper) Replaced() bool {
	return k.replaced.Load()
}

// Confirm records that a CSI driver has reached the sidecar with a working credential.
func (k *Keeper) Confirm() {
	if k.replaced.Swap(false) {
		k.store.Delete(replacedFile)
	}
}
