# Alert rules for any number of booths. rules.test.yml tests them, and docs/prometheus.md lists them.
groups:
  # setwatch decides these itself, so none waits again here.
  - name: setwatch-booth
    rules:
      # With no opening hours, or no data, a booth counts as open.
      - record: setwatch:closed
        expr: group without () (last_over_time(setwatch_venue_open[5m]) == 0)

      # The first part rides out a failed scrape. The second catches an alert that came and went
      # between two scrapes.
      - record: setwatch:alert_recent
        expr: |
          group without () (
            last_over_time(setwatch_alert_active[1m]) == 1
            or increase(setwatch_alerts_total[1m]) > 0
          )

      # Clipping is minor until it can be heard, and so is what may be a rest or a panned solo.
      - record: setwatch:severe_alert_recent
        expr: |
          group without () (
            last_over_time(setwatch_severe_alert_active[1m]) == 1
            or increase(setwatch_severe_alerts_total[1m]) > 0
          )

      - alert: SetwatchSilence
        expr: >-
          setwatch:severe_alert_recent{kind="silence"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: silence"
          description: Start a deck, or bring up its fader, the crossfader and the master.

      - alert: SetwatchAudioLost
        expr: setwatch:alert_recent{kind="audio_lost"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: audio lost{{ with $labels.tap }} on {{ . }}{{ end }}"
          description: >-
            Listen, then check the sound card, its cable and the audio or stream server.

      - alert: SetwatchAiLost
        expr: setwatch:alert_recent{kind="ai_lost"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: the AI has stopped"
          description: Take over before the track ends, or restart the AI.

      - alert: SetwatchDeadChannel
        expr: >-
          setwatch:severe_alert_recent{kind="dead_channel"}
          unless on (job, instance) setwatch:closed
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: dead channel{{ with $labels.tap }} on {{ . }}{{ end }}"
          description: >-
            Check that side's cable, the balance knob, and the tap's channels in the config.

      - alert: SetwatchMidiLost
        expr: setwatch:alert_recent{kind="midi_lost"} unless on (job, instance) setwatch:closed
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: a MIDI port is missing"
          description: Plug the controller back in, or start the program that owns the port.

      - alert: SetwatchStuckSound
        expr: setwatch:alert_recent{kind="stuck"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: the sound is stuck"
          description: Release the loop or start the next track. If that fails, restart the player.

      - alert: SetwatchNoise
        expr: setwatch:alert_recent{kind="noise"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: noise in place of music"
          description: Turn the room down if it is loud, then check the player and the mixer's input.

      - alert: SetwatchDropouts
        expr: setwatch:alert_recent{kind="dropouts"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: the sound keeps cutting out"
          description: Check the player's load and buffer size, its network, and the cables.

      - alert: SetwatchDoublePlay
        expr: setwatch:alert_recent{kind="double_play"} unless on (job, instance) setwatch:closed
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: two tracks are playing at once"
          description: Fade out one of the two tracks, or stop the second player.

      - alert: SetwatchOutOfPhase
        expr: setwatch:alert_recent{kind="out_of_phase"} unless on (job, instance) setwatch:closed
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the master would cancel in mono"
          description: Look for a polarity switch or a miswired cable on one side.

      # These two are minor, and alertmanager.yml sends them to nobody.
      - alert: SetwatchLevel
        expr: setwatch:alert_recent{kind="level"} unless on (job, instance) setwatch:closed
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.booth }}: the level is unusual"
          description: Check the deck's trim and fader, and the master.

      - alert: SetwatchRepeat
        expr: setwatch:alert_recent{kind="repeat"} unless on (job, instance) setwatch:closed
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.booth }}: one track keeps playing"
          description: Turn off the deck's repeat, or refill the playlist.

      - alert: SetwatchTakeoversUnwatched
        expr: |
          setwatch_takeovers_watched == 0
          and on (job, instance) setwatch_takeovers_configured == 1
          and on (job, instance) setwatch_owner{owner="ai"} == 1
          unless on (job, instance) setwatch:closed
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the AI is playing, and a takeover would not be seen"
          description: Reconnect the human's controller. Until then, the AI's minutes do not count.

      # These two matter at any hour: one harms speakers, and the other spoils the next night.
      - alert: SetwatchClipping
        expr: setwatch:severe_alert_recent{kind="clipping"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: clipping{{ with $labels.tap }} on {{ . }}{{ end }}"
          description: >-
            Turn down the gain ahead of this tap: the deck's trim and EQ, then the master.

      - alert: SetwatchAnalysisFailed
        expr: setwatch:alert_recent{kind="analysis_failed"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: part of the set is not being watched"
          description: Part of the set is not being watched. Restart setwatch, and report the error.

      - alert: SetwatchStorage
        expr: setwatch:alert_recent{kind="storage"}
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the run is not being stored in full"
          description: Free some space, or make the runs folder writable again.

  # A monitor should be mended before the doors open, so only lost input heeds the hours.
  - name: setwatch-monitor
    rules:
      - alert: SetwatchDown
        expr: up{job=~"setwatch.*"} == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: the monitor does not answer"
          description: >-
            Nobody is watching the set. Check the machine, the service, the network and the token.

      - alert: SetwatchNoBooths
        expr: absent(up{job=~"setwatch.*"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus scrapes no booth"
          description: Give the scrape job a name that starts with "setwatch", and a target.

      # Not compared with time(), since the booth's clock may be wrong.
      - alert: SetwatchStuck
        expr: |
          changes(setwatch_state_timestamp_seconds[45s]) == 0
          and count_over_time(setwatch_state_timestamp_seconds[45s]) > 2
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.booth }}: the monitor answers, but its loop has stopped"
          description: Its other series are out of date. Restart it.

      - alert: SetwatchRestarting
        expr: changes(setwatch_process_start_time_seconds[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the monitor keeps restarting"
          description: Its log says why.

      - alert: SetwatchLagging
        expr: setwatch_lag_seconds > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the monitor is behind the audio"
          description: Its alerts are late. Find what else is using the processor.

      # A second of audio in five minutes, or any MIDI.
      - alert: SetwatchDroppingInput
        expr: |
          (
            increase(setwatch_dropped_frames_total[5m]) > on (job, instance) setwatch_sample_rate_hertz
            or increase(setwatch_dropped_midi_messages_total[5m]) > 0
          )
          unless on (job, instance) setwatch:closed
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the monitor is losing audio or MIDI"
          description: >-
            What it missed is reported as missing data. Check the load and the sound card's
            buffer.

      - alert: SetwatchDriverRestarting
        expr: |
          increase(setwatch_driver_restarts_total[15m]) > 5
          unless on (job, instance) setwatch:closed
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: a capture process keeps restarting"
          description: Check the sound card, its cable and the audio or stream server.

      - alert: SetwatchLosingRecords
        expr: |
          increase(setwatch_lost_journal_entries_total[5m]) > 0
          or increase(setwatch_dropped_clips_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: journal entries or clips were lost"
          description: Check the disk, and storage.max_clips_gb.

      # A slow page skips states by design.
      - alert: SetwatchQueueOverflow
        expr: increase(setwatch_queue_drops_total{queue!="pages"}[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: the {{ $labels.queue }} queue overflowed"
          description: Whatever reads from it is stalled or too slow.

      - alert: SetwatchRefusingEvents
        expr: increase(setwatch_refused_events_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: events are being refused ({{ $labels.reason }})"
          description: The log gives the cause. Metrics that need those events may be missing.

      - alert: SetwatchMetricFailed
        expr: increase(setwatch_metric_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: a mix metric has failed"
          description: The log names it. Silence, clipping and ownership are still watched.

      - alert: SetwatchNotificationsFailing
        expr: increase(setwatch_notification_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.booth }}: notifications to {{ $labels.receiver }} are failing"
          description: >-
            The monitor's own messages are not arriving. Check the receiver and the network.
