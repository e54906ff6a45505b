# Runs three coordinators, which keep their state in an etcd of yours.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [resources.yaml]
patches:
  - target: { kind: StatefulSet, name: coordinator }
    path: coordinator.yaml
  - target: { kind: DaemonSet, name: daemon }
    patch: |
      - { op: test, path: /spec/template/spec/containers/0/args/2, value: "--coordinator=coordinator:7400" }
      - op: replace
        path: /spec/template/spec/containers/0/args/2
        value: --coordinator=coordinator-0.coordinators:7400,coordinator-1.coordinators:7400,coordinator-2.coordinators:7400
