# A kubeadm patch that turns on the audit log, at the path where the taps read it. See docs/audit-log.md.
- {op: add, path: /spec/containers/0/command/-, value: --audit-policy-file=/etc/kubernetes/audit-policy.yaml}
- {op: add, path: /spec/containers/0/command/-, value: --audit-log-path=/var/log/kubernetes/audit/audit.log}
# At most 300 MB on the node: the current file and two old ones.
- {op: add, path: /spec/containers/0/command/-, value: --audit-log-maxsize=100}
- {op: add, path: /spec/containers/0/command/-, value: --audit-log-maxbackup=2}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: audit-policy, mountPath: /etc/kubernetes/audit-policy.yaml, readOnly: true}
- op: add
  path: /spec/containers/0/volumeMounts/-
  value: {name: audit-log, mountPath: /var/log/kubernetes/audit}
- op: add
  path: /spec/volumes/-
  value: {name: audit-policy, hostPath: {path: /etc/kubernetes/audit-policy.yaml, type: File}}
- op: add
  path: /spec/volumes/-
  value: {name: audit-log, hostPath: {path: /var/log/kubernetes/audit, type: DirectoryOrCreate}}
