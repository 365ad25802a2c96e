package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"path"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	auditinternal "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes/scheme"
)

// webhook passes each admission review to the plugin.
type webhook struct{ plugin admission.ValidationInterface }

func (h webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(r.Body).Decode(&review)
	if err == nil {
		review.Response, err = h.answer(r.Context(), review.Request)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	review.Request = nil
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	if err := json.NewEncoder(w).Encode(review); err != nil {
		log.Print(err)
	}
}

func (h webhook) answer(
	ctx context.Context, request *admissionv1.AdmissionRequest,
) (*admissionv1.AdmissionResponse, error) {
	attributes, err := attributesOf(request)
	if err != nil {
		return nil, err
	}
	response := &admissionv1.AdmissionResponse{UID: request.UID, AuditAnnotations: map[string]string{}}
	objectInterfaces := admission.NewObjectInterfacesFromScheme(scheme.Scheme)
	err = h.plugin.Validate(ctx, annotated{attributes, response.AuditAnnotations}, objectInterfaces)
	if denial, ok := errors.AsType[*apierrors.StatusError](err); ok {
		response.Result = &denial.ErrStatus
		return response, nil
	}
	response.Allowed = err == nil
	return response, err
}

// attributesOf converts a webhook's request to the form in which an API server gives it to an admission plugin.
func attributesOf(request *admissionv1.AdmissionRequest) (admission.Attributes, error) {
	object, err := decode(request.Object)
	if err != nil {
		return nil, err
	}
	oldObject, err := decode(request.OldObject)
	if err != nil {
		return nil, err
	}
	who := &user.DefaultInfo{
		Name:   request.UserInfo.Username,
		Groups: request.UserInfo.Groups,
		Extra:  map[string][]string{},
	}
	for key, values := range request.UserInfo.Extra {
		who.Extra[key] = values
	}
	kind := schema.GroupVersionKind(request.Kind)
	resource := schema.GroupVersionResource(request.Resource)
	operation := admission.Operation(request.Operation)
	const isDryRun = false
	return admission.NewAttributesRecord(object, oldObject, kind, request.Namespace, request.Name,
		resource, request.SubResource, operation, nil, isDryRun, who), nil
}

// decode returns a typed object for a built-in resource, and an unstructured one otherwise, as an API server does.
func decode(object runtime.RawExtension) (runtime.Object, error) {
	if object.Raw == nil {
		return nil, nil
	}
	typed, err := runtime.Decode(scheme.Codecs.UniversalDeserializer(), object.Raw)
	if runtime.IsNotRegisteredError(err) {
		return runtime.Decode(unstructured.UnstructuredJSONScheme, object.Raw)
	}
	return typed, err
}

// annotated collects the audit annotations that the plugin adds. It drops their prefix, because the API server puts
// the webhook's name there.
type annotated struct {
	admission.Attributes
	annotations map[string]string
}

func (a annotated) AddAnnotation(key, value string) error {
	a.annotations[path.Base(key)] = value
	return nil
}

func (a annotated) AddAnnotationWithLevel(key, value string, _ auditinternal.Level) error {
	return a.AddAnnotation(key, value)
}
