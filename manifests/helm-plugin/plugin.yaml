# Helm 4 takes a post-renderer only as a plugin. This one runs nodeward from PATH, so
# that the flags are the same as for Helm 3. Point HELM_PLUGINS at the directory above,
# and do not install it: Helm 3 loads none of its plugins while this one is among them.
apiVersion: v1
type: postrenderer/v1
name: nodeward
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: nodeward
