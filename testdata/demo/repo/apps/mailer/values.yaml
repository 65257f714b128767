replicas: 1
image: busybox:1.36
sender: shop@example.com
