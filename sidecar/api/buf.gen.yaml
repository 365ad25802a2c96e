version: v2
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=github.com/nodeward/nodeward
  - local: protoc-gen-go-grpc
    out: .
    opt: module=github.com/nodeward/nodeward
inputs:
  # From the module's root, so that the file registers under a path that no
  # other library in a driver's binary uses.
  - directory: .
    paths: [sidecar/api/v1]
