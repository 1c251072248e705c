"""Runs workloads against sidecars and Kafka under faults, then checks the guarantees.

docs/testing.md describes it, and scripts/faults runs it.
"""
