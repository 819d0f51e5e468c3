apiVersion: apps/v1
kind: Deployment
metadata:
  name: fmn-server
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: fmn-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fmn-server}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: fmn-server
          args: [serve, /data/out, --config, /etc/fmn/fmn.toml, --host, 0.0.0.0, --workers, "2"]
          env:
            - name: FMN_API_KEY
              valueFrom:
                secretKeyRef: {name: fmn-secrets, key: FMN_API_KEY}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: fmn-secrets, key: REDIS_PASSWORD}
            - name: FMN_MEMORY_URL
              value: redis://:$(REDIS_PASSWORD)@fmn-redis:6379/0
          ports:
            - {name: http, containerPort: 8080}
          # The port opens once a release is loaded, which takes minutes if a large one is migrated.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          # /healthz succeeds without Redis, so an outage leaves the pods serving anonymous lists.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 9
          # Requests still arrive until every proxy has seen that the pod is terminating.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: settings, mountPath: /etc/fmn}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: fmn-data}}
        - {name: settings, configMap: {name: fmn-settings}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: fmn-server
spec:
  selector: {app.kubernetes.io/name: fmn-server}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: fmn-server
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: fmn-server}
