apiVersion: apps/v1
kind: Deployment
metadata:
  name: payments
spec:
  replicas: 1
  selector:
    matchLabels:
      app: payments
  template:
    metadata:
      labels:
        app: payments
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: api
          image: busybox:1.36
          command: [httpd, -f, -p, $(PORT), -h, /tmp]
          readinessProbe:
            tcpSocket:
              port: 8080
            periodSeconds: 1
          env:
            - name: PORT
              value: "8080"
