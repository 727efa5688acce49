apiVersion: v1
kind: Service
metadata:
  name: router
  labels: {app.kubernetes.io/name: skim-router}
spec:
  clusterIP: None
  publishNotReadyAddresses: true  # a pod that is not ready is the one whose metrics matter
  selector: {app.kubernetes.io/name: skim-router}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
