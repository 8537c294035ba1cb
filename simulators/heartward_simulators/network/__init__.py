"""Plans a sensor network: how long its nodes last under each way of choosing cluster heads."""
