# The account of the sidecar DaemonSets, with all that `kubernetes.enabled` needs.
# The namespace `logging` is not in this file, so that applying or deleting it never changes a namespace of yours.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: otelk8s
  namespace: logging
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: otelk8s-sidecar
rules:
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]  # its uid is the cluster's
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: otelk8s-sidecar
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: otelk8s-sidecar}
subjects:
  - {kind: ServiceAccount, name: otelk8s, namespace: logging}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: otelk8s-sidecar
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: otelk8s-sidecar
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: otelk8s-sidecar}
subjects:
  - {kind: ServiceAccount, name: otelk8s, namespace: logging}
