# Sinus rhythm and normal signs: no alert, ever.
patient:
  name: Nora Quist
  record_number: SIM-002
  birth_date: 1971-11-19
  sex: female
  bed: 2
seed: 2
baseline: {heart_rate_bpm: 68, spo2_percent: 98, systolic_mmhg: 112, diastolic_mmhg: 70}
