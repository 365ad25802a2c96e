# k3s. UNTESTED on a real cluster: it is only rendered by the tests.
# The defaults fit. If you gave k3s a kubelet root-dir, name it here.
kubeletDir: /var/lib/kubelet
