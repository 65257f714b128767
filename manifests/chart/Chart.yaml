apiVersion: v2
name: kuvryn-sync
description: ksync, a GitOps engine for Kubernetes that explains its own failures
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
