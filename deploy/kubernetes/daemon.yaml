apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: daemon
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: daemon }
  template:
    metadata:
      labels: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: daemon }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A tainted node's pods send data too. Add a nodeSelector to leave nodes out.
      tolerations:
        - operator: Exists
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: daemon
          image: convoy
          args:
            - daemon
            - --tls=/tls
            - --coordinator=coordinator:7400
            - --listen=0.0.0.0:7401
            - --http=0.0.0.0:7403
            - --root=/data
            - --log-json
            # Set this to the nodes' line rate. A pod's own interface does not know it.
            - --link=1Gbit
            # Payload gets 91% of the line rate under VXLAN, so the default of 0.92 would overbook it.
            - --utilization=0.88
          env:
            - name: CONVOY_NAME
              valueFrom:
                fieldRef: { fieldPath: spec.nodeName }
          ports:
            - { name: data, containerPort: 7401 }
            - { name: https, containerPort: 7403 }
          resources:
            requests: { cpu: 100m, memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # The HTTP probes of Kubernetes cannot show a certificate.
          startupProbe:
            exec: { command: [convoy, health, --live, --tls=/tls, "localhost:7403"] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: { command: [convoy, health, --live, --tls=/tls, "localhost:7403"] }
            timeoutSeconds: 5
          readinessProbe:
            exec: { command: [convoy, health, --tls=/tls, "localhost:7403"] }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: data, mountPath: /data }
            # The secret holds every node's key, and the container sees only its own.
            - { name: tls, mountPath: /tls/ca.pem, subPath: ca.pem, readOnly: true }
            - { name: tls, mountPath: /tls/cert.pem, subPathExpr: $(CONVOY_NAME).cert.pem, readOnly: true }
            - { name: tls, mountPath: /tls/key.pem, subPathExpr: $(CONVOY_NAME).key.pem, readOnly: true }
      volumes:
        # The daemon's root. This goes with its pod; use storage of your own to keep files.
        - name: data
          emptyDir: {}
        - name: tls
          secret: { secretName: daemon-tls, defaultMode: 0440 }
