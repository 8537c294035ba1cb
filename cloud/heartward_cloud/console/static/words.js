// How codes, times and patients are put into words.

const NAMES = {
  high_grade_av_block: "High-grade AV block",
  first_degree_av_block: "First-degree AV block",
  low_spo2: "Low SpO₂",
  frequent_pvcs: "Frequent PVCs",
  abnormal_twelve_lead: "Abnormal 12-lead",
  ecg: "ECG",
  spo2: "SpO₂",
  st_t_abnormality: "ST-T abnormality",
};

export const PRIORITIES = ["high", "medium", "low"];
export const PRIORITY_MARKS = { high: "!!!", medium: "!!", low: "!" };
export const DISCLAIMER = "Research software, not a medical device. The live ECG is not watched for ST or QT changes.";

export const named = (code) => NAMES[code] ?? code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");
export const ms = (time) => new Date(time).getTime();
export const iso = (time) => new Date(time).toISOString();
export const percent = (share) => `${Math.round(share * 100)}%`;

const TIME = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const timeFormat = new Intl.DateTimeFormat(undefined, TIME);
const momentFormat = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", year: "numeric", ...TIME });
export const clockTime = (time) => timeFormat.format(new Date(time));
export const moment = (time) => momentFormat.format(new Date(time));

export function duration(lengthMs) {
  const seconds = Math.max(0, Math.round(lengthMs / 1000));
  if (seconds < 90) return `${seconds} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  return seconds < 48 * 3600 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const place = (patient) => joined(patient.ward, patient.bed && `bed ${patient.bed}`);
export const identity = (patient) =>
  joined(patient.record_number, patient.birth_date && `born ${patient.birth_date}`, place(patient));
export const subjectOf = (alert) => alert.patient?.name ?? named(alert.subject.replace(":", " "));
