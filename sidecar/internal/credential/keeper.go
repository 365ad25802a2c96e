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
	k := &Keeper{store: store}

	c, loadErr := statefile.Load[credential](store, credentialFile)
	if errors.Is(loadErr, fs.ErrPermission) {
		return nil, fmt.Errorf("cannot read the stored credential (%w). "+
			"The CSI plugin may still use it, so nodeward does not replace it. Make user %d the owner of the file",
			loadErr, os.Getuid())
	}
	if loadErr == nil {
		k.Certificate, loadErr = c.serverCertificate(host)
	}
	if loadErr != nil {
		if c, err = generate(); err != nil {
			return nil, err
		}
		if k.Certificate, err = c.serverCertificate(host); err != nil {
			return nil, err
		}
	}
	previous := c.Address
	if previous != address {
		c.Address = address
		c.Issued = time.Now().UTC()
	}
	k.Token = c.Token
	k.Issued = c.Issued

	stored, err := statefile.Encode(c)
	if err != nil {
		return nil, err
	}
	kubeconfig, err := c.kubeconfig()
	if err != nil {
		return nil, err
	}
	existing, kubeconfigErr := fs.ReadFile(store, kubeconfigFile)
	// Save the credential first. If only the kubeconfig were saved, a restart would make that kubeconfig useless.
	if err := store.Put(credentialFile, stored); err != nil {
		return nil, err
	}
	if err := store.Put(kubeconfigFile, kubeconfig); err != nil {
		return nil, err
	}

	var replacement string
	switch {
	case errors.Is(loadErr, fs.ErrNotExist) && kubeconfigErr != nil:
		recorder.Inform("CredentialIssued", "nodeward generated a kubeconfig for the CSI plugin, "+
			"as it does after every boot. Usually nothing is needed. If the plugin was already running, "+restartPlugin)
	case loadErr != nil:
		replacement = fmt.Sprintf("nodeward could not use its stored credential (%v), "+
			"and has generated a new kubeconfig. The CSI plugin reads the kubeconfig only when it starts, so %s",
			loadErr, restartPlugin)
	case previous != address:
		replacement = fmt.Sprintf("The address in nodeward's generated kubeconfig changed from %s to %s. "+
			"The CSI plugin reads the kubeconfig only when it starts, so %s", previous, address, restartPlugin)
	case kubeconfigErr == nil && !bytes.Equal(existing, kubeconfig):
		// An earlier start may have replaced the credential, and then failed before it reported the replacement.
		replacement = "The generated kubeconfig did not match nodeward's stored credential, " +
			"so nodeward wrote it again. If volumes fail to mount, " + restartPlugin
	}
	_, markerErr := fs.Stat(store, replacedFile)
	k.replaced.Store(replacement != "" || markerErr == nil)
	if replacement == "" {
		return k, nil
	}
	recorder.Warn("CredentialReplaced", replacement)
	return k, store.Put(replacedFile, nil)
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
