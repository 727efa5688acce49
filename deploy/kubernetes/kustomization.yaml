# kubectl create secret generic router --from-literal=token="$(openssl rand -hex 24)"
# kubectl apply --kustomize deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, service.yaml, control.yaml]

images:
  - {name: skim-router, newName: registry.example.com/skim-router, newTag: 0.3.0}
  - {name: skim-router-model, newName: registry.example.com/news-model, newTag: "1"}

configMapGenerator:
  - name: router
    files: [router.yaml, control-process.yaml]
    options:
      disableNameSuffixHash: true  # so that an edit is reloaded, and restarts nothing
