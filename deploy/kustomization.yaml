# docs/deployment.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fmn
resources:
  - kubernetes/namespace.yaml
  - kubernetes/storage.yaml
  - kubernetes/redis.yaml
  - kubernetes/server.yaml
  - kubernetes/jobs.yaml
# Set newName and newTag to where you have pushed the images.
images:
  - {name: fmn-server, newName: fmn-server, newTag: latest}
  - {name: fmn-jobs, newName: fmn-jobs, newTag: latest}
configMapGenerator:
  - {name: fmn-settings, files: [fmn.toml]}
secretGenerator:
  - {name: fmn-secrets, envs: [.env]}
