apiVersion: v1
kind: Service
metadata:
  name: coordinator
spec:
  selector: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: coordinator }
  ports:
    - { name: grpc, port: 7400 }
    - { name: https, port: 7402 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: coordinator
spec:
  # Daemons keep sending while it restarts. More than one takes the component in standby/.
  replicas: 1
  serviceName: coordinator
  selector:
    matchLabels: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: coordinator }
  template:
    metadata:
      labels: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: coordinator }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: coordinator
          image: convoy
          args:
            - coordinator
            - --tls=/tls
            - --listen=0.0.0.0:7400
            - --http=0.0.0.0:7402
            - --state-dir=/state
            - --log-json
          ports:
            - { name: grpc, containerPort: 7400 }
            - { name: https, containerPort: 7402 }
          # No CPU limit: being throttled would delay every host's schedule.
          resources:
            requests: { cpu: 500m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # The HTTP probes of Kubernetes cannot show a certificate.
          startupProbe:
            exec: { command: [convoy, health, --live, --tls=/tls, "localhost:7402"] }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            exec: { command: [convoy, health, --live, --tls=/tls, "localhost:7402"] }
            timeoutSeconds: 5
          readinessProbe:
            exec: { command: [convoy, health, --tls=/tls, "localhost:7402"] }
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
            - { name: state, mountPath: /state }
      volumes:
        - name: tls
          secret: { secretName: coordinator-tls, defaultMode: 0440 }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
