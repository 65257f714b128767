apiVersion: apps/v1
kind: Deployment
metadata:
  name: storefront
spec:
  selector:
    matchLabels:
      app: storefront
  template:
    metadata:
      labels:
        app: storefront
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: web
          image: busybox:1.36
          command: [httpd, -f, -p, "8080", -h, /pages]
          readinessProbe:
            httpGet:
              port: 8080
            periodSeconds: 1
          volumeMounts:
            - name: pages
              mountPath: /pages
      volumes:
        - name: pages
          configMap:
            name: storefront-pages
