# A kubeadm patch. From Kubernetes 1.31, kube-apiserver prints Trace blocks only at --v=2 or higher.
- op: add
  path: /spec/containers/0/command/-
  value: --v=2
