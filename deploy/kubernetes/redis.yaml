apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: fmn-redis
spec:
  serviceName: fmn-redis
  selector:
    matchLabels: {app.kubernetes.io/name: fmn-redis}
  template:
    metadata:
      labels: {app.kubernetes.io/name: fmn-redis}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: redis
          image: redis:8
          args: [redis-server, --appendonly, "yes", --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: fmn-secrets, key: REDIS_PASSWORD}
          ports:
            - {name: redis, containerPort: 6379}
          # PING fails while the data is loading, so it must not be the liveness probe.
          readinessProbe:
            exec:
              command: [redis-cli, -e, ping]
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: {port: redis}
          resources:
            requests: {cpu: 250m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: fmn-redis
spec:
  selector: {app.kubernetes.io/name: fmn-redis}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
