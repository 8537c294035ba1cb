"""What a process shows of itself to an orchestrator and to Prometheus. None of it names a patient."""
