# promtool test rules rules.test.yml
# Each check lists every alert that fires at that time. `1x4` is five samples.
rule_files: [rules.yml]
evaluation_interval: 15s
group_eval_order: [setwatch-booth, setwatch-monitor]

tests:
  - name: each kind but flat tops fires while it is active, with no opening hours known
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_severe_alert_active{kind="silence", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_alert_active{kind="audio_lost", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_alert_active{kind="ai_lost", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_severe_alert_active{kind="dead_channel", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_alert_active{kind="midi_lost", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_severe_alert_active{kind="clipping", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_alert_active{kind="analysis_failed", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_alert_active{kind="storage", instance="a"}
        values: 0x3 1x7 0x8
      - series: setwatch_alert_active{kind="flat_tops", instance="a"}
        values: 0x3 1x7 0x8
    promql_expr_test:
      - eval_time: 45s
        expr: &firing count by (alertname, instance) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchSilence", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchAudioLost", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchAiLost", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchDeadChannel", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchMidiLost", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchClipping", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchAnalysisFailed", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchStorage", instance="a"}'}
      - eval_time: 3m
        expr: *firing
        exp_samples: []

  - name: while closed only clipping and storage fire, and the rest do at opening time
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_venue_open{instance="a"}
        values: 0x7 1x4
      - series: setwatch_severe_alert_active{kind="silence", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="audio_lost", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="ai_lost", instance="a"}
        values: 1x12
      - series: setwatch_severe_alert_active{kind="dead_channel", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="midi_lost", instance="a"}
        values: 1x12
      - series: setwatch_severe_alert_active{kind="clipping", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="storage", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="flat_tops", instance="a"}
        values: 1x12
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchClipping", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchStorage", instance="a"}'}
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchSilence", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchAudioLost", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchAiLost", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchDeadChannel", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchMidiLost", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchClipping", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchStorage", instance="a"}'}

  - name: sound that is not music fires while open, and minor clipping never does
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_venue_open{instance="a"}
        values: 0x7 1x4
      - series: setwatch_alert_active{kind="stuck", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="noise", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="dropouts", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="double_play", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="out_of_phase", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="level", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="repeat", instance="a"}
        values: 1x12
      - series: setwatch_alert_active{kind="clipping", instance="a"}
        values: 1x12
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples: []
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchStuckSound", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchNoise", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchDropouts", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchDoublePlay", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchOutOfPhase", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchLevel", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchRepeat", instance="a"}'}

  - name: one booth's hours do not quieten another
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_venue_open{instance="a"}
        values: 0x4
      - series: setwatch_venue_open{instance="b"}
        values: 1x4
      - series: setwatch_severe_alert_active{kind="silence", instance="a"}
        values: 1x4
      - series: setwatch_severe_alert_active{kind="silence", instance="b"}
        values: 1x4
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchSilence", instance="b"}'}

  - name: an incident between two scrapes fires, and a restart does not
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_severe_alert_active{kind="silence", instance="a"}
        values: 0x20
      - series: setwatch_severe_alerts_total{kind="silence", instance="a"}
        values: 4x3 5x7 0x8
    promql_expr_test:
      - eval_time: 45s
        expr: *firing
        exp_samples: []
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchSilence", instance="a"}'}
      - eval_time: 2m15s
        expr: *firing
        exp_samples: []
      - eval_time: 3m15s
        expr: *firing
        exp_samples: []

  - name: one failed scrape changes nothing
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x3 0 1x3
      - series: setwatch_severe_alert_active{kind="silence", instance="a"}
        values: 1x3 stale 1x3
      - series: setwatch_venue_open{instance="b"}
        values: 0x3 stale 0x3
      - series: setwatch_severe_alert_active{kind="silence", instance="b"}
        values: 1x3 stale 1x3
    promql_expr_test:
      - eval_time: 1m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchSilence", instance="a"}'}
      - eval_time: 1m30s
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchSilence", instance="a"}'}

  - name: a monitor that is down is that and nothing else, even while closed
    interval: 15s
    input_series:
      - series: up{job="setwatch-remote", instance="a"}
        values: 1x3 0x20
      - series: setwatch_venue_open{instance="a"}
        values: 0x3 stale
      - series: setwatch_state_timestamp_seconds{instance="a"}
        values: 0+15x3 stale
    promql_expr_test:
      - eval_time: 1m15s
        expr: *firing
        exp_samples: []
      - eval_time: 1m30s
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchDown", instance="a"}'}
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchDown", instance="a"}'}

  - name: with no data at all
    interval: 15s
    input_series: []
    promql_expr_test:
      - eval_time: 30s
        expr: *firing
        exp_samples: []
      - eval_time: 2m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchNoBooths"}'}

  - name: a loop that stops is stuck, and a wrong clock is not
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_state_timestamp_seconds{instance="a"}
        values: 9000+15x7 9105x8
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 2m30s
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchStuck", instance="a"}'}

  - name: takeovers are unwatched only where they could be watched, under the AI, while open
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_takeovers_watched{instance="a"}
        values: 0x23 1x4
      - series: setwatch_takeovers_configured{instance="a"}
        values: 1x28
      - series: setwatch_owner{owner="ai", instance="a"}
        values: 1x28
      - series: setwatch_takeovers_watched{instance="unconfigured"}
        values: 0x28
      - series: setwatch_takeovers_configured{instance="unconfigured"}
        values: 0x28
      - series: setwatch_owner{owner="ai", instance="unconfigured"}
        values: 1x28
      - series: setwatch_takeovers_watched{instance="idle"}
        values: 0x28
      - series: setwatch_takeovers_configured{instance="idle"}
        values: 1x28
      - series: setwatch_owner{owner="ai", instance="idle"}
        values: 0x28
      - series: setwatch_takeovers_watched{instance="closed"}
        values: 0x28
      - series: setwatch_takeovers_configured{instance="closed"}
        values: 1x28
      - series: setwatch_owner{owner="ai", instance="closed"}
        values: 1x28
      - series: setwatch_venue_open{instance="closed"}
        values: 0x28
    promql_expr_test:
      - eval_time: 4m
        expr: *firing
        exp_samples: []
      - eval_time: 5m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchTakeoversUnwatched", instance="a"}'}
      - eval_time: 6m
        expr: *firing
        exp_samples: []

  - name: each kind of trouble in the monitor fires, and clears
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x160
      - series: setwatch_sample_rate_hertz{instance="a"}
        values: 48000x160
      - series: setwatch_process_start_time_seconds{instance="a"}
        values: 0 1 2 3x157
      - series: setwatch_lag_seconds{instance="a"}
        values: 2x48 0x111
      - series: setwatch_dropped_frames_total{instance="a"}
        values: 0+9000x48 432000x111
      - series: setwatch_driver_restarts_total{instance="a"}
        values: 0+1x48 48x111
      - series: setwatch_lost_journal_entries_total{instance="a"}
        values: 0x43 1x116
      - series: setwatch_queue_drops_total{queue="log", instance="a"}
        values: 0x43 1x116
      - series: setwatch_refused_events_total{reason="invalid", instance="a"}
        values: 0+1x48 48x111
      - series: setwatch_metric_failures_total{instance="a"}
        values: 0x43 1x116
      - series: setwatch_notification_failures_total{receiver="ntfy", instance="a"}
        values: 0x43 1x116
      - series: setwatch_dropped_midi_messages_total{instance="b"}
        values: 0x43 1x116
      - series: setwatch_dropped_clips_total{instance="b"}
        values: 0x43 1x116
    promql_expr_test:
      - eval_time: 12m
        expr: *firing
        exp_samples:
          - {value: 1, labels: '{alertname="SetwatchRestarting", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchLagging", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchDroppingInput", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchDroppingInput", instance="b"}'}
          - {value: 1, labels: '{alertname="SetwatchDriverRestarting", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchLosingRecords", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchLosingRecords", instance="b"}'}
          - {value: 1, labels: '{alertname="SetwatchQueueOverflow", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchRefusingEvents", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchMetricFailed", instance="a"}'}
          - {value: 1, labels: '{alertname="SetwatchNotificationsFailing", instance="a"}'}
      - eval_time: 30m
        expr: *firing
        exp_samples: []

  - name: a hiccup is no trouble
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_sample_rate_hertz{instance="a"}
        values: 48000x60
      - series: setwatch_process_start_time_seconds{instance="a"}
        values: 0 1x59
      - series: setwatch_lag_seconds{instance="a"}
        values: 0x6 2 2 0x51
      - series: setwatch_dropped_frames_total{instance="a"}
        values: 0 1024x59
      - series: setwatch_driver_restarts_total{instance="a"}
        values: 0 1x59
      - series: setwatch_queue_drops_total{queue="pages", instance="a"}
        values: 0+9x60
      - series: setwatch_refused_events_total{reason="invalid", instance="a"}
        values: 0 3x59
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
        exp_samples: []
      - eval_time: 12m
        expr: *firing
        exp_samples: []

  - name: input that is lost while closed is no trouble
    interval: 15s
    input_series:
      - series: up{job="setwatch", instance="a"}
        values: 1x100
      - series: setwatch_venue_open{instance="a"}
        values: 0x20
      - series: setwatch_dropped_midi_messages_total{instance="a"}
        values: 0+1x20
      - series: setwatch_driver_restarts_total{instance="a"}
        values: 0+1x20
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
        exp_samples: []

  - name: a message names the booth and the tap, and says what to do
    interval: 15s
    input_series:
      - series: setwatch_alert_active{kind="audio_lost", tap="deck1", booth="main"}
        values: 1
    alert_rule_test:
      - eval_time: 0s
        alertname: SetwatchAudioLost
        exp_alerts:
          - exp_labels: {kind: audio_lost, tap: deck1, booth: main, severity: critical}
            exp_annotations:
              summary: "main: audio lost on deck1"
              description: >-
                Listen, then check the sound card, its cable and the audio or stream server.
