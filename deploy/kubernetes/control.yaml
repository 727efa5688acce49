# The control process: the page, the learner, the corrections and the models. Back up its volume.
#   kubectl port-forward service/router-control 8470
apiVersion: v1
kind: Service
metadata:
  name: router-control
  labels: {app.kubernetes.io/name: skim-router-control}
spec:
  selector: {app.kubernetes.io/name: skim-router-control}
  ports:
    - {name: http, port: 8470, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: router-control
spec:
  replicas: 1  # always one
  serviceName: router-control
  selector:
    matchLabels: {app.kubernetes.io/name: skim-router-control}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: skim-router-control
        job: router
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: first-model
          image: skim-router-model
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /models}
      containers:
        - name: control
          image: skim-router
          args: [serve, --config, /etc/router/control-process.yaml]
          securityContext: *confined
          env:
            - name: ROUTER_TOKEN
              valueFrom: {secretKeyRef: {name: router, key: token}}
          ports:
            - {name: http, containerPort: 8470}
            - {name: metrics, containerPort: 9464}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}  # an update takes as much as training did
          volumeMounts:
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
        resources: {requests: {storage: 10Gi}}
