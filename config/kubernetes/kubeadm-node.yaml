
---
# Appended to a cluster's ClusterConfiguration, this makes kubeadm apply the patches on one node. kubeadm refuses
# --patches together with --config, so the directory is named here. Before Kubernetes 1.31, change v1beta4 to v1beta3.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "NODE_ADDRESS"
  bindPort: 6443
patches:
  directory: /etc/kubernetes/patches
