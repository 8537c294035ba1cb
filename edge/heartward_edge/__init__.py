"""A node: sensors to frames to MQTT."""
