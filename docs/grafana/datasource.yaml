# Copy this file into /etc/grafana/provisioning/datasources/, set the address, and restart Grafana.
apiVersion: 1

datasources:
  - name: memprofd
    uid: memprofd
    type: grafana-pyroscope-datasource
    access: proxy
    url: http://127.0.0.1:4040
    # The password is a token with the right to read, which Grafana takes from its own environment.
    basicAuth: true
    basicAuthUser: grafana
    secureJsonData:
      basicAuthPassword: $MEMPROFD_TOKEN
    jsonData:
      # No shorter than the time between a process's reports, or the charts of allocations have gaps.
      minStep: 1m
