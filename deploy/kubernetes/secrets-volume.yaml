# The authorities and certificates. Pods renew them under a file lock, so this cannot be a Secret.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: heartward-secrets
  labels: {app.kubernetes.io/component: setup}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
