# Your application, with sendgate as a native sidecar.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: app}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app
        sendgate-client: "true"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8481"
    spec:
      # The application stops first. sendgate then needs up to its hold plus its vendor timeout.
      terminationGracePeriodSeconds: 75
      initContainers:
        - name: sendgate
          image: sendgate:0.1.0
          restartPolicy: Always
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
          # No readiness probe: a Redis outage would take the whole application out of service.
          startupProbe:
            httpGet: {path: /readyz, port: sendgate-admin}
            periodSeconds: 1
            failureThreshold: 60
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
      containers:
        - name: app
          image: your-app:1.0.0
          env:
            - name: TWILIO_BASE_URL  # for your code to give to the SDK
              value: http://127.0.0.1:8480/twilio
      volumes:
        - name: sendgate-config
          configMap: {name: sendgate}
