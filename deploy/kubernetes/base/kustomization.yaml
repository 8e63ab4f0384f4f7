apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - app.yaml
  - redis.yaml
configMapGenerator:
  - name: sendgate
    files: [config.toml]
    options:
      # sendgate reloads the file. A hash in the name would restart every pod instead.
      disableNameSuffixHash: true
