{{- define "quorate.nginx.conf" -}}
env OPENSSL_CONF;
pid /var/cache/nginx/nginx.pid;
worker_processes 8;
events {}
http {
    server {
        listen [::]:8443 ssl ipv6only=off;
        ssl_certificate     /etc/web/{{ .key }}.crt;
        ssl_certificate_key /etc/quorate/{{ .key }}.key;
        ssl_protocols       TLSv1.2 TLSv1.3;
        ssl_ciphers         HIGH:!aNULL:!kRSA;
        {{- trim .server | nindent 8 }}
    }
}
{{- end }}

{{- if .Values.web.enabled }}
{{- $name := quote .Release.Name }}
{{- $web := .Values.web -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
data:
  nginx.conf: |
    {{- include "quorate.nginx.conf" $web | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {app: {{ $name }}}
  ports:
    - {name: https, port: 443, targetPort: https}
---
# A pod's containers share a network namespace, and so the agent's abstract socket.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  replicas: {{ $web.replicas }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
      # nginx does not notice a new configuration, so its hash replaces the pods.
      annotations: {{ merge (dict "checksum/config" (include "quorate.nginx.conf" $web | sha256sum)) $web.podAnnotations | toJson }}
    spec:
      {{- include "quorate.pod" . | nindent 6 }}
      initContainers:
        - name: set-up
          image: {{ include "quorate.image" . }}
          command: [sh, -ec]
          args:
            - |
              install -D -m 600 -t "$QUORATE_HOME" /etc/enrolment/identity.pem /etc/enrolment/catalog
              cd /etc/quorate
              cp /usr/local/lib/quorate/libquorate_openssl.so .
              quorate openssl-config --module libquorate_openssl.so --out openssl.cnf
              quorate key reference "$KEY" --out "$KEY.key"
          env:
            - {name: QUORATE_HOME, value: /var/lib/quorate/agent}
            - {name: KEY, value: {{ quote $web.key }}}
          {{- include "quorate.confined" list | nindent 10 }}
          volumeMounts:
            - {name: enrolment, mountPath: /etc/enrolment, readOnly: true}
            - {name: agent, mountPath: /var/lib/quorate}
            - {name: provider, mountPath: /etc/quorate}
        - name: agent
          image: {{ include "quorate.image" . }}
          # Makes it a sidecar, which starts before nginx and stops after it.
          restartPolicy: Always
          command: [quorate]
          args: [agent, run, --dir, /var/lib/quorate/agent, --metrics, "[::]:7402", --log-format, json]
          ports:
            - {name: metrics, containerPort: 7402}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
          {{- include "quorate.confined" list | nindent 10 }}
          volumeMounts:
            - {name: agent, mountPath: /var/lib/quorate}
      containers:
        - name: nginx
          image: {{ quote $web.image }}
          command: [nginx, -c, /etc/nginx/pod/nginx.conf, -g, daemon off;]
          env:
            - {name: OPENSSL_CONF, value: /etc/quorate/openssl.cnf}
          ports:
            - {name: https, containerPort: 8443}
          resources: {{ toJson $web.resources }}
          {{- include "quorate.confined" list | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nginx/pod, readOnly: true}
            - {name: certificate, mountPath: /etc/web, readOnly: true}
            - {name: provider, mountPath: /etc/quorate, readOnly: true}
            - {name: cache, mountPath: /var/cache/nginx}
      volumes:
        - {name: enrolment, secret: {secretName: {{ quote $web.agentSecret }}, defaultMode: 0440}}
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: certificate, configMap: {name: {{ quote $web.certificateConfigMap }}}}
        - {name: agent, emptyDir: {medium: Memory}}
        - {name: provider, emptyDir: {medium: Memory}}
        - {name: cache, emptyDir: {}}
{{- end }}
