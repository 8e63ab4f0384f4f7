# Sends what the application pods have queued.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sendgate-drainer
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: sendgate-drainer}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sendgate-drainer
        sendgate-client: "true"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8481"
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      containers:
        - name: sendgate
          image: sendgate:0.1.0
          env:
            - name: SENDGATE_DISPATCH
              value: "true"
            - name: SENDGATE_KEY
              valueFrom:
                secretKeyRef: {name: sendgate, key: SENDGATE_KEY}
            - name: SENDGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: {name: sendgate, key: SENDGATE_ADMIN_TOKEN}
            - name: REDIS_PASSWORD
              valueFrom:
                secretKeyRef: {name: sendgate, key: REDIS_PASSWORD}
          ports:
            - {name: sendgate-admin, containerPort: 8481}
          startupProbe:
            httpGet: {path: /readyz, port: sendgate-admin}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: sendgate-admin}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: sendgate-admin}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 96Mi}
            limits: {memory: 384Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: such a mount never sees a changed ConfigMap.
            - {name: sendgate-config, mountPath: /etc/sendgate, readOnly: true}
      volumes:
        - name: sendgate-config
          configMap: {name: sendgate}
