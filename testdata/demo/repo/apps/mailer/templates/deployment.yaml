apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app: {{ .Release.Name }}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: worker
          image: {{ .Values.image | quote }}
          command: [sh, -c, 'while true; do echo "no receipts to send as $SENDER"; sleep 60; done']
          env:
            - name: SENDER
              value: {{ .Values.sender | quote }}
