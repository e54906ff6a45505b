apiVersion: v1
kind: Namespace
metadata:
  name: convoy
  labels:
    pod-security.kubernetes.io/enforce: restricted
