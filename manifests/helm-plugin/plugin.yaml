# Helm 4 takes a post-renderer only as a plugin. This one runs nodeward from
# PATH, so that the flags are the same as for Helm 3.
apiVersion: v1
type: postrenderer/v1
name: nodeward
version: 0.1.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: nodeward
