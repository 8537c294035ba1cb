# Stage 1 cannot decide, and asks for an echo that is left for you to upload.
patient:
  name: Uma Castell
  record_number: SIM-004
  birth_date: 1969-08-08
  sex: female
  bed: 4
  clinical_record:
    heart_disease_suspected: true
    age_years: 57
    sex: female
    chest_pain: none
    resting_systolic_mmhg: 130
    cholesterol_mg_dl: 260
seed: 4
baseline: {heart_rate_bpm: 74, systolic_mmhg: 130, diastolic_mmhg: 78}
