# docs/deployment.md has the steps. PostgreSQL and Redis are yours to provide.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: heartward
resources: [workloads.yaml, services.yaml, secrets-volume.yaml]
patches:
  - {path: every-pod.yaml, target: {kind: Deployment|StatefulSet|Job}}
  - {path: probes.yaml, target: {kind: Deployment|StatefulSet}}

images:
  - {name: heartward, newName: registry.example/heartward, newTag: 0.1.0}

configMapGenerator:
  - name: heartward
    options:
      labels: {app.kubernetes.io/component: setup}
    literals:
      # The names by which gateways and people reach the two Services.
      - HEARTWARD_PUBLIC_BROKER_URL=mqtts://broker.heartward.example:8883
      - HEARTWARD_API_TLS_HOSTS=heartward.example,heartward-api
      # The size of PostgreSQL's disk, less its log, for the warning that it is filling.
      - HEARTWARD_DATABASE_CAPACITY_GB=500
      - HEARTWARD_BROKER_URL=mqtts://heartward-broker:8883
      - HEARTWARD_TRUST_DIR=/secrets/trust
      - HEARTWARD_API_HOST=0.0.0.0
      - HEARTWARD_API_PORT=8443
      - HEARTWARD_METRICS_HOST=0.0.0.0
      - HEARTWARD_METRICS_PORT=9100
