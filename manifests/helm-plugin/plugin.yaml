# Helm 4 accepts a post-renderer only as a plugin. This plugin runs nodeward from PATH, so that the helm flags are the
# same as with Helm 3. To use it, set HELM_PLUGINS to the parent of this directory. Do not install it with `helm plugin
# install`, because Helm 3 would then fail to load any of its plugins.
apiVersion: v1
type: postrenderer/v1
name: nodeward
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: nodeward
