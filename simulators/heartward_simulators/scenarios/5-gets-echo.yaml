# Stage 1 cannot decide, and the simulator answers its request with a drawn study of a weak ventricle.
patient:
  name: Emil Fraser
  record_number: SIM-005
  birth_date: 1963-04-15
  sex: male
  bed: 5
  clinical_record:
    heart_disease_suspected: true
    age_years: 63
    sex: male
    chest_pain: non_anginal
    resting_systolic_mmhg: 135
    cholesterol_mg_dl: 250
seed: 5
baseline: {heart_rate_bpm: 70, systolic_mmhg: 135, diastolic_mmhg: 82}
echo_upload: {ejection_fraction_percent: 30}
