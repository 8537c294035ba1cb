"""The cloud service: ingest, monitor, alerts, diagnosis, store and API."""
