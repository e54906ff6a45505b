# Gives each coordinator a name of its own, so that daemons can go straight to the leader.
apiVersion: v1
kind: Service
metadata:
  name: coordinators
spec:
  clusterIP: None
  # A coordinator is not ready during an election, which is when daemons look for it.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: coordinator }
  ports:
    - { name: grpc, port: 7400 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coordinators
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: coordinator }
