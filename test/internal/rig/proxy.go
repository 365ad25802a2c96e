package rig

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"k8s.io/client-go/rest"
)

// Interference handles a request in the proxy's place; next is the real API server.
type Interference func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands between a client and the real API server, to delay or lose requests.
type Proxy struct {
	*httptest.Server
	interference atomic.Pointer[Interference]
}

// Interpose routes the sidecar, which is not yet launched, through a new proxy.
func (s *Sidecar) Interpose(t T) *Proxy {
	p := NewProxy(t, rest.AnonymousClientConfig(s.Upstream))
	s.Upstream.Host, s.Upstream.CAData = p.URL, p.ClientConfig().CAData
	return p
}

// ClientConfig returns the configuration of a client with no credential.
func (p *Proxy) ClientConfig() *rest.Config {
	return &rest.Config{Host: p.URL, TLSClientConfig: rest.TLSClientConfig{CAData: CertificatePEM(p.Certificate().Raw)}}
}

// NewProxy returns one that passes requests on with that configuration's credential, if it has one.
func NewProxy(t T, upstream *rest.Config) *Proxy {
	next := httputil.NewSingleHostReverseProxy(Must(url.Parse(upstream.Host))(t))
	next.Transport = Must(rest.TransportFor(upstream))(t)
	next.FlushInterval, next.ErrorLog = -1, log.New(io.Discard, "", 0)
	p := &Proxy{}
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A client stops sending at an early 401, and the proxy would not end its answer while it waits for the rest.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		if interfere := p.interference.Load(); interfere != nil && *interfere != nil {
			(*interfere)(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	}))
	p.EnableHTTP2, p.Config.ErrorLog = true, next.ErrorLog
	p.StartTLS()
	t.Cleanup(func() {
		p.CloseClientConnections()
		p.Close()
	})
	return p
}

// Interfere applies to the requests that arrive from now on; nil lets all pass.
func (p *Proxy) Interfere(interference Interference) {
	p.interference.Store(&interference)
}

// IsWrite reports whether the request is a patch other than a dry run.
func IsWrite(r *http.Request) bool {
	return r.Method == http.MethodPatch && !strings.Contains(r.URL.RawQuery, "dryRun")
}

// HoldWrite holds the next write back. arrived closes when it is there, and
// release sends it on.
func (p *Proxy) HoldWrite() (arrived <-chan struct{}, release func()) {
	held, released := make(chan struct{}), make(chan struct{})
	var taken atomic.Bool
	p.Interfere(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if IsWrite(r) && !taken.Swap(true) {
			close(held)
			select {
			case <-released:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	return held, func() { close(released) }
}
