# The sidecar of two_sites.py, the same on both sites:
#   SITE=east NEAR=kafka.east:9092 FAR=kafka.west:9092 outrider run --config examples/two_sites.yaml
#   SITE=west NEAR=kafka.west:9092 FAR=kafka.east:9092 outrider run --config examples/two_sites.yaml
app: catalog
site: ${SITE}
kafka:
  bootstrap.servers: ${NEAR}
subscriptions:
  - name: reader
    topics: [prices]
  - name: mirror
    topics: [prices]
    mirror:
      kafka:
        bootstrap.servers: ${FAR}
