# For `promtool test rules`. Each case lists every alert that fires, and has a healthy series beside
# the faulty one. Samples are a minute apart.
rule_files: [alerts.yml]

tests:
  - name: a node that dies, then a second, and a restart that alerts nobody
    interval: 1m
    input_series:
      - {series: 'up{job="quorate", instance="n1"}', values: 1 0 1x20}
      - {series: 'up{job="quorate", instance="n2"}', values: 1 0x20}
      - {series: 'up{job="other", instance="db"}', values: 0x20}
      - {series: 'quorate_cluster_node_up{job="quorate", instance="web", node="node-1"}', values: 1 0 1x20}
      - {series: 'quorate_cluster_node_up{job="quorate", instance="web", node="node-2"}', values: 1 0x20}
      - {series: 'quorate_cluster_spare_nodes{job="quorate", instance="web", committee="a"}', values: 1 0x9 -1x9}
      - {series: 'quorate_cluster_spare_nodes{job="quorate", instance="web", committee="b"}', values: 1x20}
      - {series: 'quorate_cluster_alarms{job="quorate", instance="web", kind="node-down"}', values: 0 1x20}
    promql_expr_test:
      - eval_time: 2m
        expr: &firing count without (alertstate, job, severity) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateTargetDown", instance="n2"}'}
          - {value: 1, labels: '{alertname="QuorateNodeDown", node="node-2"}'}
          - {value: 1, labels: '{alertname="QuorateNoSpareNode", committee="a"}'}
    alert_rule_test:
      - eval_time: 13m
        alertname: QuorateKeysUnusable
        exp_alerts:
          - exp_labels: {severity: critical, job: quorate, instance: web, committee: a}
            exp_annotations:
              summary: web cannot use the keys of a
              runbook: operate/incidents.md#a-lost-node

  - name: one agent that is cut off
    interval: 1m
    input_series:
      - {series: 'quorate_cluster_node_up{job="quorate", instance="web", node="node-1"}', values: 0x20}
      - {series: 'quorate_cluster_node_up{job="quorate", instance="mail", node="node-1"}', values: 1x20}
      - {series: 'quorate_cluster_spare_nodes{job="quorate", instance="web", committee="a"}', values: -2x20}
      - {series: 'quorate_cluster_spare_nodes{job="quorate", instance="mail", committee="a"}', values: 1x20}
      - {series: 'quorate_agent_requests_total{job="quorate", instance="web", door="http", outcome="error"}', values: 0+6x20}
      - {series: 'quorate_agent_requests_total{job="quorate", instance="web", door="http", outcome="ok"}', values: 0+94x20}
      - {series: 'quorate_agent_requests_total{job="quorate", instance="mail", door="http", outcome="error"}', values: 0+4x20}
      - {series: 'quorate_agent_requests_total{job="quorate", instance="mail", door="http", outcome="ok"}', values: 0+96x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateKeysUnusable", instance="web", committee="a"}'}
          - {value: 1, labels: '{alertname="QuorateAgentErrors", instance="web", door="http"}'}

  - name: signs of a break-in alert at once, and other alarms if they last
    interval: 1m
    input_series:
      - {series: 'quorate_node_alarms{job="quorate", instance="n1", kind="two-copies"}', values: 1x20}
      - {series: 'quorate_cluster_alarms{job="quorate", instance="web", kind="two-copies"}', values: 1x20}
      - {series: 'quorate_cluster_alarms{job="quorate", instance="web", kind="misbehaved"}', values: 0x20}
      - {series: 'quorate_cluster_alarms{job="quorate", instance="web", kind="share-missing"}', values: 1 1 0x20}
      - {series: 'quorate_node_alarms{job="quorate", instance="n1", kind="disk-failed"}', values: 1x20}
      - {series: 'quorate_cluster_suspects{job="quorate", instance="web", node="node-3", verdict="liar"}', values: 1x2 0x20}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateBreakInSuspected", kind="two-copies"}'}
          - {value: 1, labels: '{alertname="QuorateNodeSuspected", node="node-3", verdict="liar"}'}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateBreakInSuspected", kind="two-copies"}'}
          - {value: 1, labels: '{alertname="QuorateAlarm", kind="disk-failed"}'}

  - name: a wrong result alerts at once, and an HSM that is away if it stays away
    interval: 1m
    input_series:
      - {series: 'quorate_node_alarms{job="quorate", instance="n1", kind="engine-wrong"}', values: 1x20}
      - {series: 'quorate_node_alarms{job="quorate", instance="n2", kind="engine-failed"}', values: 1x20}
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateEngineWrong", instance="n1", kind="engine-wrong"}'}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateEngineWrong", instance="n1", kind="engine-wrong"}'}
          - {value: 1, labels: '{alertname="QuorateAlarm", kind="engine-failed"}'}

  - name: each cluster is held to its own refresh interval and its own catalog
    interval: 1m
    input_series:
      - {series: 'quorate_node_refresh_interval_seconds{job="quorate", instance="n1"}', values: 60x20}
      - {series: 'quorate_node_epoch_age_seconds{job="quorate", instance="n1", committee="a"}', values: 0+60x20}
      - {series: 'quorate_node_epoch_age_seconds{job="quorate", instance="n1", committee="b"}', values: 59x20}
      - {series: 'quorate_node_refresh_interval_seconds{job="quorate-lab", instance="lab"}', values: 3600x20}
      - {series: 'quorate_node_epoch_age_seconds{job="quorate-lab", instance="lab", committee="c"}', values: 0+60x20}
      - {series: 'quorate_node_catalog_sequence{job="quorate", instance="n1"}', values: 7 8x20}
      - {series: 'quorate_node_catalog_sequence{job="quorate", instance="n2"}', values: 7x20}
      - {series: 'quorate_node_catalog_sequence{job="quorate-lab", instance="lab"}', values: 2x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateRefreshStalled", committee="a"}'}
          - {value: 1, labels: '{alertname="QuorateCatalogBehind", instance="n2"}'}

  - name: a rotation with no backup after it, and a node that only missed the last one
    interval: 1m
    input_series:
      - {series: 'quorate_node_backup_stale_versions{job="quorate-a", instance="a1"}', values: 0 1x30}
      - {series: 'quorate_node_backup_stale_versions{job="quorate-a", instance="a2"}', values: 0 1x30}
      - {series: 'quorate_node_backup_stale_versions{job="quorate-b", instance="b1"}', values: 0x30}
      - {series: 'quorate_node_backup_stale_versions{job="quorate-b", instance="b2"}', values: 3x30}
      - {series: 'quorate_node_backup_stale_versions{job="quorate-b", instance="b3"}', values: 0x30}
      - {series: 'quorate_node_backup_stale_versions{job="quorate-a", instance="liar"}', values: 0x30}
      - {series: 'quorate_cluster_alarms{job="quorate-c", instance="web", kind="backup-stale"}', values: 1x30}
    promql_expr_test:
      - eval_time: 10m
        expr: *firing
        exp_samples: []
      - eval_time: 20m
        expr: count by (alertname, job) (ALERTS{alertstate="firing"})
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateBackupStale", job="quorate-a"}'}
          - {value: 1, labels: '{alertname="QuorateBackupStale", job="quorate-c"}'}

  - name: certificates, grants and a token near their end, and a node that only missed a renewal
    interval: 1m
    input_series:
      - {series: 'quorate_node_expiries{job="quorate-a", instance="a1", kind="certificate-expiring"}', values: 1x9 0x290}
      - {series: 'quorate_node_expiries{job="quorate-a", instance="a1", kind="certificate-expired"}', values: 0x9 1x290}
      - {series: 'quorate_cluster_alarms{job="quorate-a", instance="web", kind="grant-expiring"}', values: 1x9 0x290}
      - {series: 'quorate_cluster_alarms{job="quorate-a", instance="web", kind="grant-expired"}', values: 0x9 1x290}
      - {series: 'quorate_node_expiries{job="quorate-b", instance="b1", kind="certificate-expired"}', values: 0x300}
      - {series: 'quorate_node_expiries{job="quorate-b", instance="b2", kind="certificate-expired"}', values: 1x300}
      - {series: 'quorate_node_expiries{job="quorate-b", instance="b3", kind="certificate-expired"}', values: 0x300}
      - {series: 'quorate_agent_tokens_expiring{job="quorate-a", instance="web"}', values: 1x300}
      - {series: 'quorate_agent_tokens_expiring{job="quorate-a", instance="ci"}', values: 0x200 1x100}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateCertificateExpiring"}'}
          - {value: 1, labels: '{alertname="QuorateGrantExpiring"}'}
      - eval_time: 250m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateCertificateExpired"}'}
          - {value: 1, labels: '{alertname="QuorateGrantExpired"}'}
          - {value: 1, labels: '{alertname="QuorateTokenExpiring", instance="web"}'}

  - name: lost audit lines, and a client that keeps being denied
    interval: 1m
    input_series:
      - {series: 'quorate_node_audit_lost_total{job="quorate", instance="n1"}', values: 0x10 1x10}
      - {series: 'quorate_node_audit_lost_total{job="quorate", instance="n2"}', values: 5x10 0x10}
      - {series: 'quorate_node_requests_total{job="quorate", instance="n1", operation="sign", outcome="denied"}', values: 0+60x20}
    promql_expr_test:
      - eval_time: 8m
        expr: *firing
        exp_samples: []
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateAuditLinesLost", instance="n1"}'}
          - {value: 1, labels: '{alertname="QuorateRequestsDenied"}'}

  - name: an overloaded node, and a rate limit that is only doing its job
    interval: 1m
    input_series:
      - {series: 'quorate_node_queue_capacity{job="quorate", instance="n1"}', values: 512x20}
      - {series: 'quorate_node_queue_depth{job="quorate", instance="n1"}', values: 300x20}
      - {series: 'quorate_node_queue_capacity{job="quorate", instance="n2"}', values: 512x20}
      - {series: 'quorate_node_queue_depth{job="quorate", instance="n2"}', values: 0x8 512 0x10}
      - {series: 'quorate_node_requests_total{job="quorate", instance="n1", operation="sign", outcome="ok"}', values: 0+980x20}
      - {series: 'quorate_node_requests_total{job="quorate", instance="n1", operation="sign", outcome="busy"}', values: 0+20x20}
      - {series: 'quorate_node_requests_total{job="quorate", instance="n2", operation="sign", outcome="limited"}', values: 0+500x20}
      - {series: 'quorate_node_request_seconds_bucket{job="quorate", instance="n1", le="0.25"}', values: 0+980x20}
      - {series: 'quorate_node_request_seconds_bucket{job="quorate", instance="n1", le="1"}', values: 0+1000x20}
      - {series: 'quorate_node_request_seconds_bucket{job="quorate", instance="n1", le="+Inf"}', values: 0+1000x20}
      - {series: 'quorate_node_request_seconds_bucket{job="quorate", instance="n2", le="0.25"}', values: 0+995x20}
      - {series: 'quorate_node_request_seconds_bucket{job="quorate", instance="n2", le="1"}', values: 0+1000x20}
      - {series: 'quorate_node_request_seconds_bucket{job="quorate", instance="n2", le="+Inf"}', values: 0+1000x20}
      - {series: 'quorate_agent_request_seconds_bucket{job="quorate", instance="web", door="http", le="1"}', values: 0+90x20}
      - {series: 'quorate_agent_request_seconds_bucket{job="quorate", instance="web", door="http", le="2.5"}', values: 0+100x20}
      - {series: 'quorate_agent_request_seconds_bucket{job="quorate", instance="web", door="http", le="+Inf"}', values: 0+100x20}
      - {series: 'quorate_agent_request_seconds_bucket{job="quorate", instance="mail", door="http", le="1"}', values: 0+100x20}
      - {series: 'quorate_agent_request_seconds_bucket{job="quorate", instance="mail", door="http", le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateQueueFilling", instance="n1"}'}
          - {value: 1, labels: '{alertname="QuorateNodeBusy", instance="n1"}'}
          - {value: 1, labels: '{alertname="QuorateNodeSlow", instance="n1"}'}
          - {value: 1, labels: '{alertname="QuorateAgentSlow", instance="web", door="http"}'}

  - name: a node that lags behind the others, and one that did so for a moment
    interval: 1m
    input_series:
      - {series: 'quorate_cluster_node_slow{job="quorate", instance="web", node="node-1"}', values: 1x10 0 1x9}
      - {series: 'quorate_cluster_node_slow{job="quorate", instance="mail", node="node-1"}', values: 0x20}
      - {series: 'quorate_cluster_node_slow{job="quorate", instance="web", node="node-2"}', values: 0x8 1 0x10}
      - {series: 'quorate_cluster_alarms{job="quorate", instance="web", kind="node-slow"}', values: 1x20}
    promql_expr_test:
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="QuorateNodeLagging", node="node-1"}'}
