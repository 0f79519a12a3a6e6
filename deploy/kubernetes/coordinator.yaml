# Needs the Secret plait-coordinator: see docs/deploying.md.
apiVersion: v1
kind: Service
metadata:
  name: plait
spec:
  # It must pass TCP through without ending TLS.
  type: LoadBalancer
  # Wrong join codes are counted by the address that they come from.
  externalTrafficPolicy: Local
  selector: {app: plait-coordinator}
  ports:
    - {name: api, port: 7400}
    - {name: hosts, port: 7401}
    - {name: enrolment, port: 7402}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: plait-coordinator
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: plait-coordinator}
---
# A replica's home holds the packages that it took, and the operator's token.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: plait-coordinator
spec:
  replicas: 2
  serviceName: plait
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: plait-coordinator}
  template:
    metadata:
      labels: {app: plait-coordinator}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would open private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: plait-coordinator}
      containers:
        - name: coordinator
          image: plait:0.1.0
          args: [plait, serve, --address, $(ADDRESS), --port, "7400"]
          env:
            - {name: ADDRESS, valueFrom: {secretKeyRef: {name: plait-coordinator, key: address}}}
            - {name: PLAIT_DATABASE, valueFrom: {secretKeyRef: {name: plait-coordinator, key: database}}}
            - {name: PLAIT_REDIS, valueFrom: {secretKeyRef: {name: plait-coordinator, key: redis}}}
            # The load balancer learns only after SIGTERM that a pod is going.
            - {name: PLAIT_DRAIN_SECONDS, value: "10"}
          ports:
            - {name: api, containerPort: 7400}
            - {name: hosts, containerPort: 7401}
            - {name: enrolment, containerPort: 7402}
          # A migration can take minutes.
          startupProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            periodSeconds: 5
            failureThreshold: 120
          livenessProbe:
            httpGet: {path: /healthz, port: api, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: api, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /var/lib/plait}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
