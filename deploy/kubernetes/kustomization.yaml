apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: convoy
resources: [namespace.yaml, coordinator.yaml, daemon.yaml]
components:
  # To schedule programs' own sockets, set the interface in shape/daemon.yaml and uncomment this.
  #- shape
  # For three coordinators, name your etcd in standby/coordinator.yaml and uncomment this.
  #- standby
images:
  # Name the image from deploy/image as your nodes know it.
  - name: convoy
    newName: convoy
    newTag: local
