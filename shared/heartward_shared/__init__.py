"""What every tier agrees on: wire messages, topics, the MQTT connection and the outbox."""
