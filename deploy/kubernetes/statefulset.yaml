# A StatefulSet, because the spool holds the only copy of messages too large for Kafka.
# The volume also keeps the last good model, from which a router starts while control is down.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: router
spec:
  replicas: 2  # no more than the input has partitions
  serviceName: router
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: skim-router}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: skim-router
        job: router  # Prometheus copies this over its own job name, and the alerts select by it
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: router
          image: skim-router
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: ROUTER_TOKEN
              valueFrom: {secretKeyRef: {name: router, key: token}}
          ports:
            - {name: metrics, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            # No subPath: a file mounted that way never changes.
            - {name: config, mountPath: /etc/router, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/router, readOnly: true}
            - {name: data, mountPath: /var/lib/router}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: router}}
        - {name: secrets, secret: {secretName: router}}
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 5Gi}}
