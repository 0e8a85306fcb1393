# The daemons can read every Secret of this namespace, so keep other things out of it.
apiVersion: v1
kind: Namespace
metadata:
  name: rtbss
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: rtbss
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: rtbss
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, update, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: rtbss
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: rtbss
subjects:
  - kind: ServiceAccount
    name: rtbss
