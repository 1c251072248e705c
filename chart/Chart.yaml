apiVersion: v2
name: outrider
description: Runs an application with Outrider, a reliable-messaging sidecar for Kafka
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [kafka, sidecar, messaging]
annotations:
  licenses: Apache-2.0
