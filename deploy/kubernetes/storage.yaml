# Holds out/ and logs/. The jobs and every server write to it, so it must support file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fmn-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 50Gi}
