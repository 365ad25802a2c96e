// Command plugin runs the ValidatingAdmissionPolicy admission plugin of the newest k8s.io/apiserver as a webhook on
// loopback. It takes a kubeconfig, and registers itself with that cluster. The policy's tests thus get the answers of
// the newest Kubernetes from an older API server.
//
// It is a module of its own, so that the product does not depend on that library.
package main

import (
	"context"
	"encoding/pem"
	"errors"
	"log"
	"net/http/httptest"
	"os"
	"os/signal"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	// This import keeps both modules on the same versions of their common libraries, which are then compiled only once.
	_ "github.com/nodeward/nodeward/internal/version"
)

func main() {
	log.Fatal(run(context.Background(), os.Args[1:]))
}

func run(ctx context.Context, args []string) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	if len(args) != 1 {
		return errors.New("usage: plugin KUBECONFIG")
	}
	config, err := clientcmd.BuildConfigFromFlags("", args[0])
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	plugin, err := startPlugin(ctx, config, client)
	if err != nil {
		return err
	}
	server := httptest.NewTLSServer(webhook{plugin})
	defer server.Close()
	if err := register(ctx, client, server); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// startPlugin makes the plugin watch the cluster's policies, as it does in an API server.
func startPlugin(ctx context.Context, config *rest.Config, client kubernetes.Interface) (*validating.Plugin, error) {
	plugin, err := validating.NewPlugin(nil)
	if err != nil {
		return nil, err
	}
	dynamicClient, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	plugin.SetExternalKubeInformerFactory(factory)
	plugin.SetExternalKubeClientSet(client)
	plugin.SetDynamicClient(dynamicClient)
	plugin.SetDrainedNotification(ctx.Done())
	// The policies have no params, and never ask the authorizer.
	plugin.SetRESTMapper(meta.NewDefaultRESTMapper(nil))
	plugin.SetUnconditionalAuthorizer(authorizerfactory.NewAlwaysDenyAuthorizer())
	if err := plugin.ValidateInitialization(); err != nil {
		return nil, err
	}
	factory.Start(ctx.Done())
	return plugin, nil
}

// register makes the API server send every admission request to the webhook.
func register(ctx context.Context, client kubernetes.Interface, server *httptest.Server) error {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	everyResource := registrationv1.Rule{
		APIGroups:   []string{"*"},
		APIVersions: []string{"*"},
		Resources:   []string{"*/*"},
	}
	configuration := &registrationv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: "plugin"},
		Webhooks: []registrationv1.ValidatingWebhook{{
			Name:                    "plugin.test.nodeward.io",
			ClientConfig:            registrationv1.WebhookClientConfig{URL: &server.URL, CABundle: ca},
			AdmissionReviewVersions: []string{"v1"},
			SideEffects:             new(registrationv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(30)),
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.OperationAll},
				Rule:       everyResource,
			}},
		}},
	}
	configurations := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	_, err := configurations.Create(ctx, configuration, metav1.CreateOptions{})
	return err
}
