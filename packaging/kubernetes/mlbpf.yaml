# The service on every node. Make its namespace and its tokens first: see docs/containers.md.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: mlbpf
  namespace: mlbpf
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: mlbpf}
  template:
    metadata:
      labels: {app.kubernetes.io/name: mlbpf}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: mlbpf
          # Push the image of `./dev release` to your registry, and name it here.
          image: localhost/mlbpf:0.1.0
          args:
            - --all-pids
            - --listen=0.0.0.0:7464
            - --plain-http
            - --token-file=/etc/mlbpf/token
            - --read-token-file=/etc/mlbpf/read-token
          env: [{name: SQLITE_TMPDIR, value: /var/lib/mlbpf}]
          ports: [{name: mlbpf, containerPort: 7464}]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            # The default profiles forbid reading the processes of the host.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              # To probe; to read targets and their files, and to ask which pages of those are in
              # memory; to confine and end the ELF reader.
              add: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, FOWNER, SETUID, SETGID, KILL]
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            # BPF maps count towards this, and a walk takes at most half of what is left.
            limits: {memory: 1Gi}
          startupProbe:
            httpGet: {path: /healthz, port: mlbpf}
            periodSeconds: 5
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /healthz, port: mlbpf}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: mlbpf}
            periodSeconds: 60
            timeoutSeconds: 10
          volumeMounts:
            - {name: tokens, mountPath: /etc/mlbpf, readOnly: true}
            - {name: history, mountPath: /var/lib/mlbpf}
            - {name: cache, mountPath: /var/cache}
            - {name: socket, mountPath: /run/mlbpf}
      volumes:
        - {name: tokens, secret: {secretName: mlbpf, defaultMode: 256}}
        - {name: history, hostPath: {path: /var/lib/mlbpf, type: DirectoryOrCreate}}
        - {name: cache, emptyDir: {}}
        - {name: socket, emptyDir: {medium: Memory}}
