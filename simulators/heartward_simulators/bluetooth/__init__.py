"""Virtual Bluetooth sensors on Bumble's link, which the real `BleakClient` can talk to."""
