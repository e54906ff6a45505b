# For `promtool test rules`. A healthy cluster raises nothing, and each fault raises its own alert.
rule_files: [alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - { series: 'convoy_leader{instance="c1"}', values: 1x40 }
      - { series: 'convoy_leader{instance="c2"}', values: 0x40 }
      - { series: 'convoy_host_up{host="w1"}', values: 1x28 0 1x10 }
      - { series: convoy_daemon_scheduled, values: 1x40 }
      - { series: convoy_daemon_sessions_total, values: 1x20 2x19 }
      - { series: 'convoy_coflows_ended_total{status="failed"}', values: 0+1x40 }
      - { series: 'convoy_coflows_ended_total{status="completed"}', values: 0+100x40 }
      - { series: convoy_sync_interval_seconds, values: 0.015x40 }
      - { series: convoy_sync_configured_seconds, values: 0.01x40 }
      - { series: convoy_coflow_shortfall_bytes_total, values: 0+1e8x40 }
      - { series: convoy_coflow_sent_bytes_total, values: 0+1e10x40 }
      - { series: convoy_coordinators, values: 3x40 }
      - { series: convoy_etcd_up, values: 1x40 }
      - { series: convoy_store_bytes, values: 70x40 }
      - { series: convoy_store_limit_bytes, values: 100x40 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[40m])', eval_time: 40m, exp_samples: [] }

  - name: faulty
    interval: 1m
    input_series:
      - { series: 'convoy_leader{instance="c2"}', values: 0x40 }
      - { series: 'convoy_host_up{host="w1"}', values: 0x40 }
      - { series: convoy_daemon_scheduled, values: 0x40 }
      - { series: convoy_daemon_sessions_total, values: 0+1x40 }
      - { series: 'convoy_coflows_ended_total{status="failed"}', values: 0+10x40 }
      - { series: 'convoy_coflows_ended_total{status="completed"}', values: 0+100x40 }
      - { series: convoy_sync_interval_seconds, values: 0.03x40 }
      - { series: convoy_sync_configured_seconds, values: 0.01x40 }
      - { series: convoy_coflow_shortfall_bytes_total, values: 0+3e9x40 }
      - { series: convoy_coflow_sent_bytes_total, values: 0+1e10x40 }
      - { series: convoy_coordinators, values: 1x40 }
      - { series: convoy_etcd_up, values: 0x40 }
      - { series: convoy_store_bytes, values: 90x40 }
      - { series: convoy_store_limit_bytes, values: 100x40 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="ConvoyHasNoCoordinator"}', value: 1 }
          - { labels: '{alertname="ConvoyHostDown"}', value: 1 }
          - { labels: '{alertname="ConvoyDaemonUnscheduled"}', value: 1 }
          - { labels: '{alertname="ConvoyDaemonReconnecting"}', value: 1 }
          - { labels: '{alertname="ConvoyCoflowsFailing"}', value: 1 }
          - { labels: '{alertname="ConvoyCoordinatorOverloaded"}', value: 1 }
          - { labels: '{alertname="ConvoyGrantsUnused"}', value: 1 }
          - { labels: '{alertname="ConvoyHasNoStandby"}', value: 1 }
          - { labels: '{alertname="ConvoyCannotReachEtcd"}', value: 1 }
          - { labels: '{alertname="ConvoyStoreNearlyFull"}', value: 1 }
