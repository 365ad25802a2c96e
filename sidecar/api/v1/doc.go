// Package nodewardv1 is the nodeward.v1 gRPC API, which the sidecar serves on
// nodeward.sock in its state directory.
package nodewardv1
