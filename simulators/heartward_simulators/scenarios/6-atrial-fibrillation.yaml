# Early atrial beats, then five minutes of atrial fibrillation.
patient:
  name: Aldo Ferrante
  record_number: SIM-006
  birth_date: 1949-12-30
  sex: male
  bed: 6
seed: 6
baseline: {heart_rate_bpm: 72, pac_percent: 3}
episodes:
  - {start_s: 30, duration_s: 300, rhythm: atrial_fibrillation, heart_rate_bpm: 98}
repeat_every_s: 900
