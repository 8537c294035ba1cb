"""Plays the echo lab: answers a patient's first `echo_recommended` with a drawn study."""

import asyncio
import logging
from typing import Any

import httpx

from heartward_shared.alerts import AlertKind
from heartward_simulators.scenario import EchoUpload, Scenario

logger = logging.getLogger(__name__)

POLL_S = 3.0


async def answer_echo_request(api: httpx.AsyncClient, scenario: Scenario, upload: EchoUpload) -> None:
    """Wait for an echo to be asked for, and upload one unless an earlier run did. The API may be down."""
    last_cause = ""
    while True:
        try:
            patient_id = await _find_patient(api, scenario.patient.record_number)
            wanted = {"patient_id": patient_id, "kind": AlertKind.ECHO_RECOMMENDED.value}
            while not (requests := await _items(api, "alerts", **wanted)):  # noqa: ASYNC110 (another process)
                await asyncio.sleep(POLL_S)
            if all(request["ended_at"] for request in requests):
                return
            files = await asyncio.to_thread(_draw, upload, scenario.seed)
            (await api.post(f"patients/{patient_id}/echo-studies", files=files)).raise_for_status()
        except (httpx.HTTPError, LookupError) as error:
            cause = error.response.text if isinstance(error, httpx.HTTPStatusError) else repr(error)
            if cause != last_cause:
                logger.warning("cannot answer an echo request yet: %s", cause)
            last_cause = cause
            await asyncio.sleep(POLL_S)
        else:
            logger.info("uploaded a phantom echo study")
            return


async def _items(api: httpx.AsyncClient, route: str, **filters: Any) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    while True:
        page = (await api.get(route, params=filters)).raise_for_status().json()
        items += page["items"]
        if not page["next"]:
            return items
        filters["cursor"] = page["next"]


async def _find_patient(api: httpx.AsyncClient, record_number: str) -> str:
    for patient in await _items(api, "patients"):
        if patient["record_number"] == record_number:
            return str(patient["id"])
    raise LookupError("the patient is not admitted")


def _draw(upload: EchoUpload, seed: int) -> list[tuple[str, tuple[str, bytes]]]:
    # Imported here, since its image libraries would delay the ward's first frame.
    from heartward_simulators.phantom import phantom_study

    study = phantom_study(upload.ejection_fraction_percent, seed)
    return [(view, file) for view, files in study.items() for file in files]
