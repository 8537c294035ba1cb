"""Virtual patients, replay, virtual sensors and the radio energy model."""
