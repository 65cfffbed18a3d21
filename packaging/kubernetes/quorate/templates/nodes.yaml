{{- if .Values.nodes.enabled }}
{{- $name := printf "%s-node" .Release.Name }}
{{- $nodes := .Values.nodes }}
{{- if and $nodes.advertise (gt (int $nodes.replicas) 1) (not (contains "$(POD)" $nodes.advertise)) }}
{{- fail "nodes.advertise must hold $(POD), so that each node has an address of its own" }}
{{- end -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  clusterIP: None
  # A node is ready only once it has joined, and it must be reached in order to join.
  publishNotReadyAddresses: true
  selector: {app: {{ $name }}}
  ports:
    - {name: quorate, port: 7400}
    - {name: metrics, port: 7401}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: {{ $name }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $nodes.replicas }}
  # No node could become ready while the others waited for it.
  podManagementPolicy: Parallel
  minReadySeconds: 30
  # The volumes hold the shares.
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      {{- with $nodes.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      {{- include "quorate.pod" . | nindent 6 }}
      {{- with $nodes.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with $nodes.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: {{ $name }}}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: {{ $name }}}
      terminationGracePeriodSeconds: 15
      initContainers:
        - name: init
          image: {{ include "quorate.image" . }}
          command: [sh, -ec]
          # The join string goes to a file, since whoever read it in a log could claim the node.
          args:
            - |
              cd /var/lib/quorate
              test -s join || quorate node init --dir node --name "$POD" --listen '[::]:7400' \
                  --advertise "$ADVERTISE" > join
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - name: ADVERTISE
              value: {{ $nodes.advertise | default (printf "$(POD).%s.%s.svc:7400" $name .Release.Namespace) | quote }}
            {{- if $nodes.sealSecret }}
            - {name: CREDENTIALS_DIRECTORY, value: /etc/quorate}
            {{- end }}
          {{- include "quorate.confined" list | nindent 10 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/quorate}
            {{- if $nodes.sealSecret }}
            - {name: seal, mountPath: /etc/quorate, readOnly: true}
            {{- end }}
      containers:
        - name: node
          image: {{ include "quorate.image" . }}
          {{- if $nodes.lockMemory }}
          # A pod cannot raise its limit on locked memory. This copy of the program takes IPC_LOCK instead.
          command: [/usr/local/lib/quorate/quorate-ipc-lock]
          {{- else }}
          command: [quorate]
          {{- end }}
          args: [node, run, --dir, /var/lib/quorate/node, --metrics, "[::]:7401", --log-format, json]
          {{- if $nodes.sealSecret }}
          env:
            - {name: CREDENTIALS_DIRECTORY, value: /etc/quorate}
          {{- end }}
          ports:
            - {name: quorate, containerPort: 7400}
            - {name: metrics, containerPort: 7401}
          livenessProbe:
            httpGet: {path: /health, port: metrics}
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
          resources: {{ toJson $nodes.resources }}
          {{- include "quorate.confined" ($nodes.lockMemory | ternary (list "IPC_LOCK") list) | nindent 10 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/quorate}
            {{- if $nodes.sealSecret }}
            - {name: seal, mountPath: /etc/quorate, readOnly: true}
            {{- end }}
      {{- with $nodes.sealSecret }}
      volumes:
        - name: seal
          secret:
            secretName: {{ quote . }}
            defaultMode: 0440
            items: [{key: passphrase, path: quorate-seal}]
      {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $nodes.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $nodes.storage.size }}}
{{- end }}
