apiVersion: batch/v1
kind: CronJob
metadata:
  name: fmn-run
spec:
  schedule: "0 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # A retry cannot fix invalid input (2) or the gate's refusal (3).
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [2, 3]}
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: run
              image: fmn-jobs
              args: [run, /data/logs, --out, /data/out, --config, /etc/fmn/fmn.toml]
              env:
                - name: REDIS_PASSWORD
                  valueFrom:
                    secretKeyRef: {name: fmn-secrets, key: REDIS_PASSWORD}
                - name: FMN_MEMORY_URL
                  value: redis://:$(REDIS_PASSWORD)@fmn-redis:6379/0
                # The defaults of these three follow the node's size, not the container's limits.
                - name: SPARK_DRIVER_MEMORY
                  value: 5g
                - name: PYTHON_CPU_COUNT
                  valueFrom:
                    resourceFieldRef: {resource: limits.cpu}
                - name: OMP_NUM_THREADS
                  value: $(PYTHON_CPU_COUNT)
              resources:
                limits: {cpu: "4", memory: 16Gi}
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
