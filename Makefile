# These flags are not in .SHELLFLAGS, because macOS's make ignores that variable.
SHELL := bash -euo pipefail
.DEFAULT_GOAL := build

VERSION ?= $(shell sed -n 's/^appVersion: //p' manifests/chart/Chart.yaml)
IMAGE_REPOSITORY ?= localhost/nodeward
IMAGE ?= $(IMAGE_REPOSITORY):$(VERSION)
CONTAINER_TOOL ?= docker
# Each supported version of Kubernetes that test/tool can install, oldest first.
K8S_VERSIONS ?= 1.30.3 1.31.4 1.32.3 1.33.4 1.34.3
FUZZTIME ?= 20s
# The exported names of the packages in PINNED must stay compatible with each commit in RELEASES.
RELEASES := 4f296ae 9b7eacc 0732f2f
PINNED := csi/delegate sidecar/api/v1
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64

# All builds, tests and linters use the same flags. Each package is then compiled once, and once more for the race
# detector.
export GOFLAGS += -trimpath -gcflags=all=-dwarf=false
export CGO_ENABLED := 0
BUILD := go build -ldflags '-s -w -X github.com/nodeward/nodeward/internal/version.stamped=$(VERSION)'
# The tests skip go vet, because `make lint` runs it. Two packages run at once, because most tests spend their time
# waiting for other programs.
TEST := go test -vet=off -count=1 -p 2 -timeout 20m
# Helm's version is pinned, so that generated files do not depend on the Helm that is installed.
RENDER := "$$(test/tool helm 3.19.0)" template nodeward manifests/chart --namespace nodeward-system --kube-version 1.30.0 --skip-tests
WITH_IMAGE := sed -e '/^ *\#/!s|localhost/nodeward|$(IMAGE_REPOSITORY)|'
# This directory is a separate module, with the admission plugin of the newest Kubernetes.
PLUGIN := test/policy/plugin
GENERATED := sidecar/api/v1/nodeward.pb.go sidecar/api/v1/nodeward_grpc.pb.go manifests/install.yaml \
	manifests/kustomize/sidecar.yaml manifests/reader.yaml docs/commands.md docs/values.md docs/profiles.md

.PHONY: build demo unit test test-versions test-plugin e2e soak fuzz bench lint generate check-generated check-api image dist test-dist

build:
	$(BUILD) -o bin/nodeward ./cmd/nodeward

demo:
	go run ./test/demo

# The tests beside the code. They need no API server.
unit:
	$(TEST) -short ./cmd/... ./csi/... ./internal/... ./sidecar/...

# The commands meet the race detector in test/integration, where they send their requests concurrently.
# The race detector crashes if two threads fire timers of one synctest bubble (golang/go#78156). So the sidecar's tests
# run with -cpu 1, which does not keep the detector from finding races.
test:
	$(TEST) -short ./cmd/...
	CGO_ENABLED=1 $(TEST) -race -short ./csi/... ./internal/...
	CGO_ENABLED=1 $(TEST) -race -short -cpu 1 ./sidecar/...
	$(TEST) ./sidecar/internal/writer ./test/...

# test/integration/versions_test.go lists the tests that -version-dependent selects.
test-versions:
	for version in $(K8S_VERSIONS); do echo "Kubernetes $$version"; export K8S_VERSION=$$version; \
		$(TEST) ./test/policy; $(TEST) ./test/integration -version-dependent; done

test-plugin:
	go -C $(PLUGIN) build -o $(CURDIR)/bin/admission-plugin .
	NODEWARD_ADMISSION_PLUGIN=$(CURDIR)/bin/admission-plugin $(TEST) ./test/policy

e2e:
	$(TEST) -tags e2e -timeout 40m -v ./test/e2e

soak:
	$(TEST) -v ./test/faults -run UnderLoad -rounds 8 -seed $$RANDOM

fuzz:
	grep -rE --include='*_test.go' -o '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "$$(dirname "$$file")"; done

bench:
	$(TEST) -run '^$$' -bench . -benchtime 1x -timeout 60m ./test/bench

lint:
	linter=$$(test/tool golangci-lint); for module in . $(PLUGIN); do (cd $$module && go vet -tags e2e ./... && "$$linter" run); done
	for mode in daemonset sidecar policyOnly; do "$$(test/tool helm)" lint --strict --quiet --kube-version 1.30.0 --set mode=$$mode manifests/chart; done
	"$$(test/tool actionlint)" .github/workflows/*.yaml manifests/examples/github-workflow.yaml

generate:
	PATH="$$(dirname "$$(test/tool protoc-gen-go)"):$$(dirname "$$(test/tool protoc-gen-go-grpc)"):$$PATH" \
		"$$(test/tool buf)" generate --template sidecar/api/buf.gen.yaml
	{ cat manifests/install-header.yaml; $(RENDER) -s templates/policy.yaml -s templates/kubelet-policy.yaml -s templates/rbac.yaml -s templates/settings.yaml -s templates/daemonset.yaml \
		| sed -e '/managed-by: Helm/d' -e '/helm.sh\/chart:/d'; } >manifests/install.yaml
	cp cmd/nodeward/internal/inject/sidecar.yaml manifests/kustomize/sidecar.yaml
	cp manifests/chart/files/reader.yaml manifests/reader.yaml
	$(TEST) ./cmd/nodeward -run TestReferenceOf -update

check-generated: generate
	git diff --exit-code -- $(GENERATED)
	for module in . $(PLUGIN); do go -C $$module mod tidy -diff; done

check-api:
	apidiff=$$(test/tool apidiff) module=$$(go list -m) work=$$(mktemp -d); trap 'rm -rf "$$work"' EXIT; \
	for release in $(RELEASES); do \
		git archive --prefix $$release/ $$release | tar -x -C "$$work"; \
		for package in $(PINNED); do \
			(cd "$$work/$$release" && "$$apidiff" -w ../released.api $$module/$$package); \
			"$$apidiff" -incompatible "$$work/released.api" $$module/$$package | diff /dev/null -; done; done

image:
	$(CONTAINER_TOOL) build --build-arg VERSION=$(VERSION) --tag $(IMAGE) .

dist:
	rm -rf dist && mkdir dist
	for platform in $(PLATFORMS); do os=$${platform%/*} arch=$${platform#*/}; \
		GOOS=$$os GOARCH=$$arch $(BUILD) -o dist/nodeward-$$os-$$arch ./cmd/nodeward; \
		"$$(test/tool cyclonedx-gomod)" bin -json -version $(VERSION) -output dist/nodeward-$$os-$$arch.cdx.json dist/nodeward-$$os-$$arch; \
	done
	cp -R manifests/chart manifests/fluid-values.yaml LICENSE dist
	$(WITH_IMAGE) manifests/chart/values.yaml >dist/chart/values.yaml
	$(WITH_IMAGE) manifests/install.yaml >dist/install.yaml
	"$$(test/tool helm)" package dist/chart --version $(VERSION:v%=%) --app-version $(VERSION) --destination dist && rm -r dist/chart
	cd dist && shasum --algorithm 256 -- * >../SHA256SUMS && mv ../SHA256SUMS .

test-dist: dist
	test/release
