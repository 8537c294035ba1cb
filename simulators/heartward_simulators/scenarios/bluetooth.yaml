# Worn by virtual Bluetooth sensors. The chest strap comes off for a while.
patient:
  name: Bea Lindqvist
  record_number: SIM-BLE
  birth_date: 1966-05-21
  sex: female
  bed: B1
seed: 7
baseline: {heart_rate_bpm: 76}
episodes:
  - {start_s: 90, duration_s: 25, lead_off: true}
repeat_every_s: 900
