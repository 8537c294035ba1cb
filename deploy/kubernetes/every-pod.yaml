# Merged into every workload by kustomization.yaml, whatever its kind and name.
apiVersion: apps/v1
kind: Deployment
metadata: {name: any}
spec:
  template:
    spec:
      # Or the Service heartward-api would set HEARTWARD_API_PORT.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: secrets, persistentVolumeClaim: {claimName: heartward-secrets}}
        - {name: tmp, emptyDir: {}}
      containers:
        - name: heartward
          image: heartward
          envFrom:
            - configMapRef: {name: heartward}
            - secretRef: {name: heartward-stores}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: secrets, mountPath: /secrets}
            - {name: tmp, mountPath: /tmp}
