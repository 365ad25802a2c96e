# This patch adds nodeward to Fluid's DaemonSet as a native sidecar container. `nodeward inject` embeds this file, and
# `make generate` copies it into the Kustomize component.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi-nodeplugin-fluid
spec:
  template:
    metadata:
      labels:
        nodeward.io/sidecar: "true"
    spec:
      initContainers:
        - name: nodeward
          image: localhost/nodeward
          restartPolicy: Always
          # The ports differ from those of nodeward's own DaemonSet. Fluid's pod may also use the host's network, and
          # both run on a node during a change of mode.
          args:
            - serve
            - --node-name=$(NODE_NAME)
            - --state-dir=/run/nodeward
            - --listen=127.0.0.1:9743
            - --http-endpoint=[$(POD_IP)]:9744
            - --settings=/etc/nodeward/settings.yaml
            - --kubelet-dir=/sealed/kubelet
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: nodeward-http
              containerPort: 9744
          # Without a startup probe, the plugin could start first, find no kubeconfig, and go on without one. /healthz
          # does not depend on the API server, so an outage of the API server does not delay the plugin.
          startupProbe:
            httpGet: {path: /healthz, port: 9744}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: 9744}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: 9744}
            periodSeconds: 5
            timeoutSeconds: 3
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 128Mi
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            # Mounting this token at the usual path keeps Kubernetes from adding the automounted, longer-lived one.
            - name: nodeward-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
            - name: nodeward-settings
              mountPath: /etc/nodeward
              readOnly: true
            - name: nodeward-state
              mountPath: /run/nodeward
            - name: kubelet-pods
              mountPath: /sealed/kubelet/pods
              mountPropagation: HostToContainer
              readOnly: true
      volumes:
        - name: nodeward-token
          projected:
            sources:
              - serviceAccountToken:
                  path: token
                  expirationSeconds: 3600
              - configMap:
                  name: kube-root-ca.crt
                  items:
                    - {key: ca.crt, path: ca.crt}
        - name: nodeward-settings
          configMap:
            name: nodeward-settings
        - name: nodeward-state
          emptyDir:
            medium: Memory
