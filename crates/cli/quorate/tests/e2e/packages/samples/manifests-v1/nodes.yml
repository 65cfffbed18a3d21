# Four nodes, each on a host of its own: with a threshold of 2, one can be down and refresh goes on.
apiVersion: v1
kind: Service
metadata:
  name: quorate-node
spec:
  clusterIP: None
  # A node is ready only once it has joined, and it must be reached in order to join.
  publishNotReadyAddresses: true
  selector: {app: quorate-node}
  ports:
    - {name: quorate, port: 7400}
    - {name: metrics, port: 7401}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quorate-node
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: quorate-node}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: quorate-node
spec:
  serviceName: quorate-node
  replicas: 4
  # No node could become ready while the others waited for it.
  podManagementPolicy: Parallel
  minReadySeconds: 30
  selector:
    matchLabels: {app: quorate-node}
  template:
    metadata:
      labels: {app: quorate-node}
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: quorate-node}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: quorate-node}
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 15
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
        # Otherwise every start would open the node's files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: init
          image: quorate:0.1.0
          command: [sh, -ec]
          # The join string goes to a file, since whoever read it in a log could claim the node.
          args:
            - |
              cd /var/lib/quorate
              test -s join || quorate node init --dir node --name "$POD" --listen 0.0.0.0:7400 \
                  --advertise "$POD.quorate-node.$NAMESPACE.svc:7400" > join
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/quorate}
      containers:
        - name: node
          image: quorate:0.1.0
          args: [node, run, --dir, /var/lib/quorate/node, --metrics, "0.0.0.0:7401", --log-format, json]
          ports:
            - {name: quorate, containerPort: 7400}
            - {name: metrics, containerPort: 7401}
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
          resources:
            requests: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /var/lib/quorate}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
