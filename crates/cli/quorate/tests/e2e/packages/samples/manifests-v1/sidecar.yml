# Stock nginx on the key `www`, with the agent as a sidecar. A pod's containers share a network
# namespace, and so the agent's abstract socket.
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data:
  nginx.conf: |
    env OPENSSL_CONF;
    pid /var/cache/nginx/nginx.pid;
    worker_processes 8;
    events {}
    http {
        server {
            listen 8443 ssl;
            root /usr/share/nginx/html;
            ssl_certificate     /etc/web/www.crt;
            ssl_certificate_key /etc/quorate/www.key;
            ssl_protocols       TLSv1.2 TLSv1.3;
            ssl_ciphers         HIGH:!aNULL:!kRSA;
        }
    }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 2
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 7400
        runAsGroup: 7400
        fsGroup: 7400
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: set-up
          image: quorate:0.1.0
          command: [sh, -ec]
          args:
            - |
              install -D -m 600 -t "$QUORATE_HOME" /etc/enrolment/identity.pem /etc/enrolment/catalog
              cd /etc/quorate
              cp /usr/local/lib/quorate/libquorate_openssl.so .
              quorate openssl-config --module libquorate_openssl.so --out openssl.cnf
              quorate key reference www --out www.key
          env:
            - {name: QUORATE_HOME, value: /var/lib/quorate/agent}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: enrolment, mountPath: /etc/enrolment, readOnly: true}
            - {name: agent, mountPath: /var/lib/quorate}
            - {name: provider, mountPath: /etc/quorate}
        - name: agent
          image: quorate:0.1.0
          # Makes it a sidecar, which starts before nginx and stops after it.
          restartPolicy: Always
          args: [agent, run, --dir, /var/lib/quorate/agent, --metrics, "0.0.0.0:7402", --log-format, json]
          ports:
            - {name: metrics, containerPort: 7402}
          startupProbe:
            httpGet: {path: /health, port: metrics}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /ready, port: metrics}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: agent, mountPath: /var/lib/quorate}
      containers:
        - name: nginx
          # The provider needs glibc, so an Alpine image will not do.
          image: nginx:1.28-bookworm
          command: [nginx, -c, /etc/nginx/pod/nginx.conf, -g, daemon off;]
          env:
            - {name: OPENSSL_CONF, value: /etc/quorate/openssl.cnf}
          ports:
            - {name: https, containerPort: 8443}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/nginx/pod, readOnly: true}
            - {name: certificate, mountPath: /etc/web, readOnly: true}
            - {name: provider, mountPath: /etc/quorate, readOnly: true}
            - {name: cache, mountPath: /var/cache/nginx}
      volumes:
        - {name: enrolment, secret: {secretName: web-agent, defaultMode: 0440}}
        - {name: config, configMap: {name: web}}
        - {name: certificate, configMap: {name: web-certificate}}
        - {name: agent, emptyDir: {medium: Memory}}
        - {name: provider, emptyDir: {medium: Memory}}
        - {name: cache, emptyDir: {}}
