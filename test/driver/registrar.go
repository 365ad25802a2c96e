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
	// pluginSocket is the path of the plugin's socket, as the kubelet sees it.
	pluginSocket string
}

func runRegistrar(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("registrar", flag.ContinueOnError)
	pluginSocket := flags.String("kubelet-registration-path", "", "the plugin's socket, as the kubelet sees it")
	if err := flags.Parse(args); err != nil {
		return err
	}
	// The kubelet calls the plugin as soon as it is registered, and does not try again if that call fails.
	if err := awaitPlugin(ctx, *pluginSocket); err != nil {
		return err
	}
	server := grpc.NewServer()
	registration.RegisterRegistrationServer(server, &registrar{pluginSocket: *pluginSocket})
	return serve(ctx, server, "/registration/"+driverName+"-reg.sock")
}

// awaitPlugin waits until the plugin answers on its socket.
func awaitPlugin(ctx context.Context, socket string) error {
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = csi.NewIdentityClient(conn).Probe(ctx, &csi.ProbeRequest{}, grpc.WaitForReady(true))
	return err
}

func (r *registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type:              registration.CSIPlugin,
		Name:              driverName,
		Endpoint:          r.pluginSocket,
		SupportedVersions: []string{"1.0.0"},
	}, nil
}

func (*registrar) NotifyRegistrationStatus(
	context.Context, *registration.RegistrationStatus,
) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}
