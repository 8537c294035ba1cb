# A run of ventricular tachycardia soon after the start, then an irritable ventricle that settles.
patient:
  name: Victor Tan
  record_number: SIM-001
  birth_date: 1954-06-02
  sex: male
  bed: 1
seed: 1
baseline: {heart_rate_bpm: 78, systolic_mmhg: 118, diastolic_mmhg: 74}
episodes:
  - {start_s: 12, duration_s: 14, rhythm: ventricular_tachycardia, heart_rate_bpm: 165}
  - {start_s: 26, duration_s: 60, pvc_percent: 6}
repeat_every_s: 600
