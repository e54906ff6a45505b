# Alert rules for one cluster. docs/watching.md has the scrape settings.
groups:
  - name: convoy
    rules:
      - alert: ConvoyHasNoCoordinator
        expr: absent(convoy_leader == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No coordinator is known to lead
          description: Transfers go on without a schedule, and new ones wait. Read the coordinator's log.

      - alert: ConvoyHostDown
        expr: convoy_host_up == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Host {{ $labels.host }} is not up
          description: Coflows that need it fail. Read its daemon's log.

      - alert: ConvoyDaemonUnscheduled
        expr: convoy_daemon_scheduled == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The daemon at {{ $labels.instance }} has no schedule
          description: It cannot reach the coordinator, or was refused. Read its log.

      - alert: ConvoyDaemonReconnecting
        expr: increase(convoy_daemon_sessions_total[15m]) > 5
        labels: { severity: warning }
        annotations:
          summary: The daemon at {{ $labels.instance }} keeps losing the coordinator
          description: Check the path between them, and that no other daemon has its name.

      - alert: ConvoyCoflowsFailing
        expr: |
          sum(increase(convoy_coflows_ended_total{status="failed"}[15m])) > 2
          and sum(increase(convoy_coflows_ended_total{status="failed"}[15m]))
            > 0.05 * sum(increase(convoy_coflows_ended_total[15m]))
        labels: { severity: warning }
        annotations:
          summary: Over 5% of coflows have failed in the last 15 minutes
          description: "`convoy status` lists them, and `convoy show` gives each one's reason."

      - alert: ConvoyCoordinatorOverloaded
        expr: convoy_sync_interval_seconds > 2 * convoy_sync_configured_seconds
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The coordinator has more than doubled its sync interval
          description: Schedules follow changes late. Give it a faster core, or raise --sync.

      - alert: ConvoyGrantsUnused
        expr: |
          increase(convoy_coflow_shortfall_bytes_total[30m]) > 1e9
          and increase(convoy_coflow_shortfall_bytes_total[30m]) > 0.2 * increase(convoy_coflow_sent_bytes_total[30m])
        labels: { severity: info }
        annotations:
          summary: Senders cannot use what they are granted
          description: A CPU, a disk or a link slower than its --link is the limit. Run `convoy doctor`.

  # These have nothing to read unless the coordinators are on etcd.
  - name: convoy-standby
    rules:
      - alert: ConvoyHasNoStandby
        expr: max(convoy_coordinators) < 2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No coordinator stands by
          description: If the leader fails, nothing takes over.

      - alert: ConvoyCannotReachEtcd
        expr: convoy_etcd_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The coordinator at {{ $labels.instance }} cannot reach etcd
          description: It cannot lead until it does.

      - alert: ConvoyStoreNearlyFull
        expr: convoy_store_bytes > 0.8 * convoy_store_limit_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The state in etcd is over 80% of its limit
          description: New work is refused at the limit. Raise etcd's quota, and --etcd-quota with it.
