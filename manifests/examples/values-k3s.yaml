# Values for k3s. They are UNTESTED on a real cluster: the tests only render the chart with them.
# The chart's defaults fit k3s. If you changed the kubelet's root-dir, set the same directory here.
kubeletDir: /var/lib/kubelet
