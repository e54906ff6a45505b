# Set this to the nodes' interface.
- { op: add, path: /spec/template/spec/containers/0/args/-, value: --shape=eth0 }
# Add a rule for each program.
- { op: add, path: /spec/template/spec/containers/0/args/-, value: "--shape-rule=backup=port:873" }

- { op: add, path: /spec/template/spec/hostNetwork, value: true }
- { op: add, path: /spec/template/spec/dnsPolicy, value: ClusterFirstWithHostNet }
# Cgroup rules and `convoy run --direct` need the node's processes, and its cgroups, which only a privileged container may change.
- { op: add, path: /spec/template/spec/hostPID, value: true }
- { op: replace, path: /spec/template/spec/securityContext, value: { runAsUser: 0 } }
- op: replace
  path: /spec/template/spec/containers/0/securityContext
  value: { privileged: true, readOnlyRootFilesystem: true }
# Where the node also has cgroup v1, a container is not given v2 by itself.
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: { name: cgroups, mountPath: /node/cgroups }
- op: add
  path: /spec/template/spec/volumes/-
  value: { name: cgroups, hostPath: { path: /sys/fs/cgroup, type: Directory } }
