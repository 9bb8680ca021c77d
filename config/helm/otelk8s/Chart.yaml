apiVersion: v2
name: otelk8s
description: A gateway that turns the logs of Kubernetes control planes into OpenTelemetry traces and logs
version: 0.1.0
appVersion: 0.1.0
