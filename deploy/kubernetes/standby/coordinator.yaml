- { op: test, path: /spec/template/spec/containers/0/args/4, value: --state-dir=/state }
# Set this to your etcd's members.
- op: replace
  path: /spec/template/spec/containers/0/args/4
  value: --etcd=https://etcd-0.etcd:2379,https://etcd-1.etcd:2379,https://etcd-2.etcd:2379

# The secret etcd-tls has etcd's authority and a client certificate, under the names that cert-manager gives them.
- { op: add, path: /spec/template/spec/containers/0/args/-, value: --etcd-ca=/etcd-tls/ca.crt }
- { op: add, path: /spec/template/spec/containers/0/args/-, value: --etcd-cert=/etcd-tls/tls.crt }
- { op: add, path: /spec/template/spec/containers/0/args/-, value: --etcd-key=/etcd-tls/tls.key }
- { op: test, path: /spec/template/spec/containers/0/volumeMounts/1/name, value: state }
- op: replace
  path: /spec/template/spec/containers/0/volumeMounts/1
  value: { name: etcd-tls, mountPath: /etcd-tls, readOnly: true }
- op: add
  path: /spec/template/spec/volumes/-
  value: { name: etcd-tls, secret: { secretName: etcd-tls, defaultMode: 0440 } }
- { op: remove, path: /spec/volumeClaimTemplates }

- { op: replace, path: /spec/replicas, value: 3 }
- { op: replace, path: /spec/serviceName, value: coordinators }
- { op: add, path: /spec/podManagementPolicy, value: Parallel }
- op: add
  path: /spec/template/spec/affinity
  value:
    podAntiAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: { app.kubernetes.io/name: convoy, app.kubernetes.io/component: coordinator }
