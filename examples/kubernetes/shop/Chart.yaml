apiVersion: v2
name: shop
description: A chart with a workload of its own, which borrows the sidecar
version: 1.0.0
dependencies:
  - name: outrider
    version: ">=0.1.0"
    repository: file://../../../chart
