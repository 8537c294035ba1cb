# Migrates the database and adds the first user. It can be repeated.
apiVersion: batch/v1
kind: Job
metadata:
  name: heartward-setup
  labels: {app.kubernetes.io/component: setup}
spec:
  # A Job cannot be changed, so it makes way for the next release's.
  ttlSecondsAfterFinished: 120
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: heartward
          args: [heartward, setup, site, /secrets]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
# A pod's ordinal gives it its shards, so HEARTWARD_WORKER_COUNT must equal `replicas`.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: heartward-monitor}
spec:
  replicas: 2
  serviceName: heartward-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: monitor}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, monitor]
          resources: {requests: {cpu: "1", memory: 1Gi}}
          env:
            - name: HEARTWARD_WORKER_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: HEARTWARD_WORKER_COUNT, value: "2"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: heartward-ingest}
spec:
  replicas: 2
  serviceName: heartward-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: ingest}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: ingest}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, ingest]
          resources: {requests: {cpu: 500m, memory: 256Mi}}
          env:
            - name: HEARTWARD_WORKER_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: HEARTWARD_WORKER_COUNT, value: "2"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: heartward-archive}
spec:
  replicas: 2
  serviceName: heartward-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: archive}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: archive}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, archive]
          resources: {requests: {cpu: 500m, memory: 512Mi}}
          env:
            - name: HEARTWARD_WORKER_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: HEARTWARD_WORKER_COUNT, value: "2"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: heartward-diagnosis}
spec:
  replicas: 2
  serviceName: heartward-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: diagnosis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: diagnosis}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, diagnosis]
          resources: {requests: {cpu: 250m, memory: 1Gi}}
          env:
            - name: HEARTWARD_WORKER_INDEX
              valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}
            - {name: HEARTWARD_WORKER_COUNT, value: "2"}
---
# Its volume remembers the gateways, so that it can restart while the database is down.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: heartward-broker}
spec:
  replicas: 1
  serviceName: heartward-pods
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: broker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: broker}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, broker, --state-dir, /state, --host, 0.0.0.0]
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          volumeMounts: [{name: state, mountPath: /state}]
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 1Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: heartward-api}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: api}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: api}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, api]
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          # Goes on answering until the Service has stopped sending to it.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: heartward-review}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: review}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: review}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, review]
          resources: {requests: {cpu: 250m, memory: 512Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: heartward-watch}
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: watch}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, watch]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
# Two would send each message twice.
apiVersion: apps/v1
kind: Deployment
metadata: {name: heartward-notify}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: notify}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: notify}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, notify]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: heartward-retention}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: retention}
  template:
    metadata:
      labels: {app.kubernetes.io/name: heartward, app.kubernetes.io/component: retention}
    spec:
      containers:
        - name: heartward
          args: [heartward, cloud, retention]
          resources: {requests: {cpu: 100m, memory: 256Mi}}
