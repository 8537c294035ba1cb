apiVersion: v1
kind: Service
metadata: {name: heartward-broker}
spec:
  type: LoadBalancer
  selector: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: broker}
  ports: [{name: mqtts, port: 8883}]
---
apiVersion: v1
kind: Service
metadata: {name: heartward-api}
spec:
  type: LoadBalancer
  # Keeps callers' addresses, for the audit log and the limit on sign-ins.
  externalTrafficPolicy: Local
  selector: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: api}
  ports: [{name: https, port: 443, targetPort: 8443}]
---
# Governs the StatefulSets, and lists every pod for Prometheus.
apiVersion: v1
kind: Service
metadata: {name: heartward-pods}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: heartward}
  ports: [{name: metrics, port: 9100, targetPort: metrics}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: heartward-api}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: api}
