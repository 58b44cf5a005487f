# Critical alerts go to whoever is on duty, and warnings to whoever looks after the machines.
# Put your own receivers in place of the two webhooks.
route:
  receiver: maintenance
  group_by: [alertname, booth]
  # Both stay well under the minute for which a short incident fires.
  group_wait: 15s
  group_interval: 30s
  repeat_interval: 12h
  routes:
    - matchers: ['severity="critical"']
      receiver: on-duty
      # setwatch has already waited to be sure.
      group_wait: 0s
      repeat_interval: 15m
    - matchers: ['severity="info"']
      receiver: nobody

inhibit_rules:
  # A missing controller is why takeovers cannot be seen.
  - source_matchers: ['alertname="SetwatchMidiLost"']
    target_matchers: ['alertname="SetwatchTakeoversUnwatched"']
    equal: [job, instance]
  - source_matchers: ['alertname="SetwatchAudioLost"']
    target_matchers: ['alertname="SetwatchDroppingInput"']
    equal: [job, instance]

receivers:
  - name: nobody
  - name: on-duty
    webhook_configs:
      - url: http://127.0.0.1:5001/on-duty
        send_resolved: true
  - name: maintenance
    webhook_configs:
      - url: http://127.0.0.1:5001/maintenance
        send_resolved: true
