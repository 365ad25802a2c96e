package main

import (
	"context"
	"flag"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// registrar announces the plugin to the kubelet, as node-driver-registrar does.
type registrar struct {
	registration.UnimplementedRegistrationServer
	endpoint string
}

func runRegistrar(ctx context.Context, args []string) error {
	r := &registrar{}
	flags := flag.NewFlagSet("registrar", flag.ContinueOnError)
	flags.StringVar(&r.endpoint, "kubelet-registration-path", "", "the plugin's socket, as the kubelet sees it")
	if err := flags.Parse(args); err != nil {
		return err
	}
	// The kubelet calls the plugin at once, and does not try again if that fails.
	conn, err := grpc.NewClient("unix:"+r.endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := csi.NewIdentityClient(conn).Probe(ctx, &csi.ProbeRequest{}, grpc.WaitForReady(true)); err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, r)
	return serve(ctx, server, "/registration/"+name+"-reg.sock")
}

func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: name, Endpoint: r.endpoint, SupportedVersions: []string{"1.0.0"}}, nil
}

func (*registrar) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}
