# Runs each daemon on its node's own network, with the rights to schedule programs' sockets there.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - target: { kind: DaemonSet, name: daemon }
    path: daemon.yaml
  - target: { kind: Namespace }
    patch: |
      - { op: replace, path: /metadata/labels/pod-security.kubernetes.io~1enforce, value: privileged }
