# Needs the Secrets plait-enrol and plait-host: see docs/deploying.md.
# A host's volume holds its identity key, its checkout and its agents' files.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: plait-host
spec:
  replicas: 3
  serviceName: plait-host
  selector:
    matchLabels: {app: plait-host}
  template:
    metadata:
      labels: {app: plait-host}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would open private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      # For ending the agents and checkpointing their files.
      terminationGracePeriodSeconds: 120
      initContainers:
        # Only this container has the secret that adds hosts.
        - name: enrol
          image: plait:0.1.0
          args:
            - sh
            - -ec
            - |
              mkdir -p -m 700 "$PLAIT_HOME"
              ln -sf /etc/plait/config.toml "$PLAIT_HOME/config.toml"
              exec python /opt/plait/enrol.py --sign-in /run/plait/sign-in.json --clone "$REPOSITORY" --into checkout $CONSENT
          env:
            - {name: REPOSITORY, valueFrom: {secretKeyRef: {name: plait-enrol, key: repository}}}
            - {name: CONSENT, valueFrom: {secretKeyRef: {name: plait-enrol, key: consent}}}
            - {name: GIT_CONFIG_GLOBAL, value: /run/plait/gitconfig}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /var/lib/plait}
            - {name: config, mountPath: /etc/plait, readOnly: true}
            - {name: enrol, mountPath: /run/plait, readOnly: true}
      containers:
        - name: host
          # Replace both images with one that adds your coding tools and the project's toolchain.
          image: plait:0.1.0
          args: [plait, host, run]
          resources:
            requests: {cpu: "2", memory: 4Gi}
            limits: {memory: 8Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: home, mountPath: /var/lib/plait}
            - {name: config, mountPath: /etc/plait, readOnly: true}
      volumes:
        - name: config
          secret: {secretName: plait-host}
        - name: enrol
          secret: {secretName: plait-enrol}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 50Gi}
