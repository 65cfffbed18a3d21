apiVersion: v2
name: quorate
description: Quorate's nodes, and stock nginx with the agent as a sidecar
version: 0.1.0
appVersion: 0.1.0
# For sidecar containers.
kubeVersion: ">=1.29.0-0"
