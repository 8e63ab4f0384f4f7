# Application pods send what has room and queue the rest. Only the drainer works the queue.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - drainer.yaml
patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: app
      spec:
        template:
          spec:
            initContainers:
              - name: sendgate
                env:
                  - name: SENDGATE_DISPATCH
                    value: "false"
