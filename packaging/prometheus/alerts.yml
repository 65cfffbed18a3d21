# Alerts for Quorate. Scrape a cluster's nodes and agents in one job whose name starts with
# "quorate". A runbook names a section of the manual, in /usr/share/doc/quorate/docs.
groups:
  - name: quorate-availability
    rules:
      - alert: QuorateTargetDown
        expr: up{job=~"quorate.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus"
          runbook: operate/monitoring.md#alarms

      - alert: QuorateNodeDown
        expr: max by (job, node) (quorate_cluster_node_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "no agent reaches {{ $labels.node }}"
          runbook: operate/incidents.md#a-lost-node

      - alert: QuorateNoSpareNode
        expr: max by (job, committee) (quorate_cluster_spare_nodes) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "one more failure stops the keys of {{ $labels.committee }}"
          runbook: operate/incidents.md#a-lost-node

      # For each agent, since one that is cut off fails its programs however well the others do.
      - alert: QuorateKeysUnusable
        expr: quorate_cluster_spare_nodes < 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use the keys of {{ $labels.committee }}"
          runbook: operate/incidents.md#a-lost-node

      - alert: QuorateAgentErrors
        expr: >
          sum by (job, instance, door) (rate(quorate_agent_requests_total{outcome="error"}[5m]))
          / sum by (job, instance, door) (rate(quorate_agent_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "over 5% of {{ $labels.door }} requests fail at {{ $labels.instance }}"
          runbook: operate/monitoring.md#alarms

      # A node that was down during the last backup has no record of it, so half must agree. The wait
      # leaves time for the backup that should follow a new key or a rotation.
      - alert: QuorateBackupStale
        expr: >
          max by (job) (quorate_cluster_alarms{kind="backup-stale"}) > 0
          or quantile by (job) (0.5, quorate_node_backup_stale_versions) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "a key version is in no backup"
          runbook: operate/backup.md#keeping-it-current

      # Leaves out the kinds that have an alert of their own.
      - alert: QuorateAlarm
        expr: >
          max by (job, kind) ({
            __name__=~"quorate_(node|cluster)_alarms",
            kind!~"node-down|key-unusable|refresh-paused|catalog-behind|engine-wrong|backup-stale|node-slow",
            kind!~"stale-copy|two-copies|misbehaved|wrong-answer|barred|catalog-forked|catalog-differs",
            kind!~"(certificate|grant)-expir(ing|ed)"
          }) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "the alarm {{ $labels.kind }} is raised"
          runbook: operate/monitoring.md#alarms

  # A node may have missed a renewal, so half must agree.
  - name: quorate-expiry
    rules:
      - alert: QuorateCertificateExpiring
        expr: >
          max by (job) (quorate_cluster_alarms{kind="certificate-expiring"}) > 0
          or quantile by (job) (0.5, quorate_node_expiries{kind="certificate-expiring"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "a key's certificate is about to expire; `quorate status` names it"
          runbook: operate/monitoring.md#expiry

      - alert: QuorateCertificateExpired
        expr: >
          max by (job) (quorate_cluster_alarms{kind="certificate-expired"}) > 0
          or quantile by (job) (0.5, quorate_node_expiries{kind="certificate-expired"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "a key's certificate has expired; `quorate status` names it"
          runbook: operate/monitoring.md#expiry

      - alert: QuorateGrantExpiring
        expr: >
          max by (job) (quorate_cluster_alarms{kind="grant-expiring"}) > 0
          or quantile by (job) (0.5, quorate_node_expiries{kind="grant-expiring"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "a grant ends within seven days; `quorate status` names it"
          runbook: operate/monitoring.md#expiry

      - alert: QuorateGrantExpired
        expr: >
          max by (job) (quorate_cluster_alarms{kind="grant-expired"}) > 0
          or quantile by (job) (0.5, quorate_node_expiries{kind="grant-expired"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "a grant has ended; `quorate status` names it"
          runbook: operate/monitoring.md#expiry

      # The wait leaves out tokens that were made to last only hours.
      - alert: QuorateTokenExpiring
        expr: quorate_agent_tokens_expiring > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "a bearer token of {{ $labels.instance }} is about to expire"
          runbook: operate/monitoring.md#expiry

  - name: quorate-security
    rules:
      - alert: QuorateBreakInSuspected
        expr: >
          max by (job, kind) ({
            __name__=~"quorate_(node|cluster)_alarms",
            kind=~"stale-copy|two-copies|misbehaved|wrong-answer|barred|catalog-forked|catalog-differs"
          }) > 0
        labels: {severity: critical}
        annotations:
          summary: "the alarm {{ $labels.kind }} is raised"
          runbook: operate/incidents.md#a-suspected-break-in

      - alert: QuorateNodeSuspected
        expr: max by (job, node, verdict) (quorate_cluster_suspects) > 0
        labels: {severity: warning}
        annotations:
          summary: "an agent suspects {{ $labels.node }}: {{ $labels.verdict }}"
          runbook: operate/incidents.md#a-suspected-break-in

      - alert: QuorateEngineWrong
        expr: quorate_node_alarms{kind="engine-wrong"} > 0
        labels: {severity: critical}
        annotations:
          summary: "an engine of {{ $labels.instance }} has computed a wrong result"
          runbook: operate/monitoring.md#alarms

      # The extra minute keeps short epochs from raising it at every hiccup.
      - alert: QuorateRefreshStalled
        expr: >
          max by (job, committee) (
            quorate_node_epoch_age_seconds
            > on (job, instance) group_left () 2 * quorate_node_refresh_interval_seconds + 60
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "shares of {{ $labels.committee }} are not being replaced"
          runbook: operate/monitoring.md#alarms

      - alert: QuorateCatalogBehind
        expr: >
          quorate_node_catalog_sequence
          < on (job) group_left () max by (job) (quorate_node_catalog_sequence)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lacks changes, which may be revocations"
          runbook: operate/monitoring.md#alarms

      - alert: QuorateAuditLinesLost
        expr: increase(quorate_node_audit_lost_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} left lines out of its audit log"
          runbook: operate/monitoring.md#alarms

      - alert: QuorateRequestsDenied
        expr: sum by (job) (rate(quorate_node_requests_total{outcome="denied"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "a client keeps asking for what it has no grant for"
          runbook: operate/incidents.md#a-suspected-break-in

  - name: quorate-capacity
    rules:
      - alert: QuorateQueueFilling
        expr: avg_over_time(quorate_node_queue_depth[5m]) / quorate_node_queue_capacity > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "the queue of {{ $labels.instance }} is over half full"
          runbook: operate/deployment.md#sizing

      - alert: QuorateNodeBusy
        expr: >
          sum by (job, instance) (rate(quorate_node_requests_total{outcome="busy"}[5m]))
          / sum by (job, instance) (rate(quorate_node_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns away over 1% of requests"
          runbook: operate/deployment.md#sizing

      - alert: QuorateNodeSlow
        expr: >
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(quorate_node_request_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of requests take {{ $labels.instance }} over 250 ms"
          runbook: operate/deployment.md#sizing

      # A node that is paused, or behind a bad link, looks quick in its own histogram.
      - alert: QuorateNodeLagging
        expr: max by (job, node) (avg_over_time(quorate_cluster_node_slow[5m])) > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} answers an agent far later than the other nodes do"
          runbook: operate/monitoring.md#latency

      # Half the time for which a reference file waits by default.
      - alert: QuorateAgentSlow
        expr: >
          histogram_quantile(0.99,
            sum by (job, instance, door, le) (rate(quorate_agent_request_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "1% of {{ $labels.door }} requests take {{ $labels.instance }} over 1 s"
          runbook: operate/deployment.md#sizing
