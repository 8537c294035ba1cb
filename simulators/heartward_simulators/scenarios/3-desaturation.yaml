# A chest infection: oxygen falls and recovers, and then a fever rises.
patient:
  name: Olga Sandberg
  record_number: SIM-003
  birth_date: 1946-02-27
  sex: female
  bed: 3
seed: 3
baseline: {heart_rate_bpm: 80, spo2_percent: 96, temperature_c: 37.2}
episodes:
  - {start_s: 15, duration_s: 135, ramp_s: 20, spo2_percent: 87}
  - {start_s: 180, duration_s: 300, ramp_s: 60, temperature_c: 39.2}
repeat_every_s: 900
