# docs/cluster.md shows how to apply this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: rtbss
resources:
  - access.yaml
  - daemons.yaml
  - network.yaml
images:
  - name: rtbss
    newName: registry.example.com/rtbss
    newTag: 0.1.0
# A changed configuration gets a new name, which starts a rolling upgrade.
configMapGenerator:
  - name: rtbss
    files: [rtbss.toml]
