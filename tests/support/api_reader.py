"""The REST API as a program outside the project reads it."""

from datetime import datetime

import httpx


def seconds(moment):
    """Unix seconds of an ISO 8601 time."""
    return datetime.fromisoformat(moment).timestamp()


class ApiReader(httpx.Client):
    def __init__(self, url, token, verify=True):
        headers = {"Authorization": f"Bearer {token}"}
        super().__init__(
            base_url=f"{url}/api/v1/", headers=headers, timeout=60, trust_env=False, verify=verify
        )

    def read(self, route, **query):
        return self.get(route, params=query).raise_for_status().json()

    def items(self, route, **query):
        """Every page of a list."""
        page = self.read(route, **query)
        return page["items"] + (self.items(route, **query | {"cursor": page["next"]}) if page["next"] else [])

    def ecg(self, patient_id, **query):
        """Every page of a patient's ECG segments."""
        page = self.read(f"patients/{patient_id}/ecg", **query)
        rest = self.ecg(patient_id, start=page["next_start_at"]) if page["next_start_at"] else []
        return page["segments"] + rest

    def patient_id(self, name):
        (patient,) = (each for each in self.items("patients") if each["name"] == name)
        return patient["id"]
