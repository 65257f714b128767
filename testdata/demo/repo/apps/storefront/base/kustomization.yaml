resources:
  - deployment.yaml
configMapGenerator:
  - name: storefront-pages
    literals:
      - index.html=Welcome to the shop
