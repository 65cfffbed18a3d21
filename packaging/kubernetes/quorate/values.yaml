image:
  # The project publishes no image: build the Dockerfile, and push it to a registry of your own.
  repository: quorate
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

nodes:
  enabled: true
  # Each gets a host of its own. With a threshold of 2, one of four can be down and refresh goes on.
  replicas: 4
  # Where a new node says that it is reached. $(POD) stands for its pod's name. If empty, a name
  # that resolves only inside Kubernetes.
  advertise: ""
  # Takes the capability IPC_LOCK. Without it, a node runs only where its pod has no swap.
  lockMemory: true
  # A Secret whose entry `passphrase` seals each node's folder, for good.
  sealSecret: ""
  # Kubernetes lets neither change after the first install.
  storage:
    size: 10Gi
    className: ""
  resources:
    requests: {cpu: "1", memory: 256Mi}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

web:
  enabled: false
  replicas: 2
  # The key that nginx serves with.
  key: www
  # A Secret with the `identity.pem` and the `catalog` of a client that may sign with the key.
  agentSecret: web-agent
  # A ConfigMap with the key's certificate chain, as KEY.crt.
  certificateConfigMap: web-certificate
  # The provider needs glibc, so an Alpine image will not do.
  image: nginx:1.28-bookworm
  # The rest of nginx's `server` block.
  server: |
    root /usr/share/nginx/html;
  resources: {}
  podAnnotations: {}
