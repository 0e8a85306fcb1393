apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: rtbss
spec:
  serviceName: rtbss
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: rtbss
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rtbss
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "7713"
    spec:
      serviceAccountName: rtbss
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: rtbss
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: rtbss
          image: rtbss
          ports:
            - { name: listen, containerPort: 7710 }
            - { name: send, containerPort: 7711 }
            - { name: control, containerPort: 7712 }
            - { name: metrics, containerPort: 7713 }
          # No CPU limit: throttling would stall live sound.
          resources:
            requests: { cpu: "5", memory: 2Gi }
            limits: { memory: 2Gi }
          startupProbe:
            httpGet: { path: /live, port: metrics }
            periodSeconds: 2
            failureThreshold: 30
          livenessProbe:
            httpGet: { path: /live, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 3
          readinessProbe:
            httpGet: { path: /ready, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 2
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: config, mountPath: /etc/rtbss, readOnly: true }
            - { name: keys, mountPath: /etc/rtbss-keys, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: config
          configMap:
            name: rtbss
        - name: keys
          secret:
            secretName: rtbss-keys
            defaultMode: 0440
        - name: tmp
          emptyDir: {}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: rtbss
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: rtbss
