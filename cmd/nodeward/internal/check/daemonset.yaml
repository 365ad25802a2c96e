---
# Source: nodeward/templates/daemonset.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: "nodeward"
  namespace: "nodeward-system"
  labels:
    app.kubernetes.io/instance: nodeward
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: nodeward
    app.kubernetes.io/version: v0.1.0
    helm.sh/chart: nodeward-0.1.0
    nodeward.io/system: "true"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nodeward
      app.kubernetes.io/instance: "nodeward"
  updateStrategy:
    type: RollingUpdate
    # No surge: two pods cannot share a node's port.
    rollingUpdate:
      maxUnavailable: "10%"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: nodeward
        app.kubernetes.io/managed-by: Helm
        app.kubernetes.io/name: nodeward
        app.kubernetes.io/version: v0.1.0
        helm.sh/chart: nodeward-0.1.0
        nodeward.io/sidecar: "true"
        nodeward.io/system: "true"
      annotations:
        nodeward.io/settings-checksum: caffb1b6c83a11e0d8188e118fc21eab3de10e562d995476c23f42bd0bbcfa4d
    spec:
      serviceAccountName: "nodeward"
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: type
                operator: NotIn
                values:
                - virtual-kubelet
      # The node's address is the only one that outlives this pod, and the driver reads it once.
      hostNetwork: true
      priorityClassName: "system-node-critical"
      initContainers:
        # The kubelet makes the state directory for root.
        - name: prepare
          image: "localhost/nodeward:v0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          args: [prepare]
          securityContext:
            runAsNonRoot: false
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [CHOWN]
          volumeMounts:
            - name: state
              mountPath: /run/nodeward
      containers:
        - name: nodeward
          image: "localhost/nodeward:v0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 128Mi
            requests:
              cpu: 10m
              memory: 32Mi
          args:
            - serve
            - --node-name=$(NODE_NAME)
            - --state-dir=/run/nodeward
            # The brackets suit both address families.
            - --listen=[$(HOST_IP)]:9741
            - --http-endpoint=[$(HOST_IP)]:9742
            - --settings=/etc/nodeward/settings.yaml
            - --kubelet-dir=/sealed/kubelet
            - --logging-format=text
            - --v=0
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: HOST_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.hostIP
          ports:
            - name: kubeconfig
              containerPort: 9741
            - name: nodeward-http
              containerPort: 9742
          livenessProbe:
            httpGet: {path: /healthz, port: nodeward-http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: nodeward-http}
            periodSeconds: 5
            timeoutSeconds: 3
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: settings
              mountPath: /etc/nodeward
              readOnly: true
            - name: state
              mountPath: /run/nodeward
            # /sealed is root's alone in the image, so the pods' mounts show in
            # the mount table while their files stay out of reach.
            - name: pods
              mountPath: /sealed/kubelet/pods
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: token
          projected:
            sources:
              # Not the automounted token's 3607 s, which the API server extends to a year.
              - serviceAccountToken:
                  path: token
                  expirationSeconds: 3600
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
        - name: settings
          configMap:
            name: "nodeward"
        - name: state
          hostPath:
            path: "/run/nodeward"
            type: DirectoryOrCreate
        # OrCreate, so that a wrong kubeletDir costs the view of mounts and not the pod.
        - name: pods
          hostPath:
            path: "/var/lib/kubelet/pods"
            type: DirectoryOrCreate
