# Clients have to know a daemon before it takes rooms, and until it has handed them over.
apiVersion: v1
kind: Service
metadata:
  name: rtbss
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: rtbss
  ports:
    - { name: listen, port: 7710 }
    - { name: send, port: 7711 }
    - { name: control, port: 7712 }
    - { name: metrics, port: 7713 }
---
# The first three ports ask for keys. Metrics have none, and tell which rooms have people in them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: rtbss
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: rtbss
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: listen
        - port: send
        - port: control
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - port: metrics
