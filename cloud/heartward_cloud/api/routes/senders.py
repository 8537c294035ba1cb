"""Gateways and devices: their credentials, their health, and how they are joined just now."""

import base64
from datetime import datetime
from http import HTTPStatus
from typing import Any

import msgspec
from fastapi import APIRouter
from pydantic import BaseModel, Field

from heartward_cloud import enrolment
from heartward_cloud.api.access import Admin, Cloud, Staff, may_see
from heartward_cloud.api.fields import (
    DEFAULT_PAGE_SIZE,
    Body,
    Cursor,
    Id,
    Limit,
    Line,
    Page,
    PathId,
    at,
    cut_page,
    read_cursor,
)
from heartward_cloud.buffer.contents import DatedReport
from heartward_cloud.store import counters, senders, set_aside
from heartward_cloud.store.senders import DEFAULT_SITE, Device, DeviceKind, Gateway
from heartward_cloud.watch.gateways import OFFLINE_AFTER_US
from heartward_shared.frames import Fault, Identifier, Number

router = APIRouter(tags=["gateways and devices"])
# Far more names than one gateway has, or gateways than one site has.
MAX_ADDRESSES = 32


class NewGateway(Body):
    """A gateway to enrol. `ward_hosts` are the names and addresses by which its devices reach it."""

    id: Id = Field(examples=["north-1"])
    site: Id = DEFAULT_SITE
    ward_hosts: list[Line] = Field([], max_length=MAX_ADDRESSES, examples=[["north-1.ward.example"]])


class NewDevice(Body):
    """A device to enrol. Its silence is judged by `interval_s`, which has a default for each kind."""

    id: Id = Field(examples=["ecg-017"])
    kind: DeviceKind
    site: Id = DEFAULT_SITE
    interval_s: float | None = Field(None, gt=0, le=enrolment.MAX_INTERVAL_S)
    gateways: list[Line] = Field(
        [], max_length=MAX_ADDRESSES, examples=[["mqtts://north-1.ward.example:8883"]]
    )


class NodeView(BaseModel):
    """A device that has joined a gateway."""

    device_id: str
    last_seen_at: datetime
    link_quality_percent: float | None


class GatewayView(BaseModel):
    """A gateway, as of its last report."""

    id: str = Field(examples=["north-1"])
    site: str
    revoked_at: datetime | None
    online: bool = False
    reported_at: datetime | None = None
    nodes: list[NodeView] = []
    battery_percent: float | None = None
    backlog_frames: int | None = None
    outbox_used_percent: float | None = None
    round_trip_ms: float | None = None
    lost_frames: int | None = None
    set_aside: int | None = None
    faults: list[Fault] = []


class DeviceView(BaseModel):
    """A device. `patient_id` is left out if its wearer is on a ward that the caller cannot see."""

    id: str = Field(examples=["ecg-017"])
    site: str
    kind: DeviceKind
    interval_s: float
    revoked_at: datetime | None
    assigned: bool
    patient_id: str | None
    last_seen_at: datetime | None
    battery_percent: float | None
    faults: list[Fault]


class SetAsideView(BaseModel):
    """A message that the cloud could not use."""

    at: datetime
    gateway_id: str
    cause: str
    payload_base64: str


class SetAsidePage(Page[SetAsideView]):
    """The newest are kept; `total` counts them all."""

    total: int


def _gateway_view(gateway: Gateway, dated: DatedReport | None, now_us: int) -> GatewayView:
    view = GatewayView(id=gateway.id, site=gateway.site, revoked_at=at(gateway.revoked_us))
    if dated is None:
        return view
    report = dated.report
    figures = {
        name: value
        for name, value in msgspec.structs.asdict(report).items()
        if name in GatewayView.model_fields
    }
    nodes = [
        NodeView(
            device_id=node.device,
            last_seen_at=at(node.last_seen_us),
            link_quality_percent=node.link_quality_percent,
        )
        for node in report.nodes
    ]
    state = {"online": now_us - dated.arrived_us <= OFFLINE_AFTER_US, "reported_at": at(dated.arrived_us)}
    return view.model_copy(update=figures | state | {"nodes": nodes, "faults": sorted(report.faults)})


@router.get("/gateways")
def list_gateways(
    services: Cloud, _user: Staff, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[GatewayView]:
    """The topology: each gateway with its nodes, battery, backlog and link."""
    with services.database.read() as connection:
        rows = senders.search(
            connection, Gateway, after=read_cursor(cursor, Identifier) or "", limit=limit + 1
        )
    found, following = cut_page(rows, limit, lambda each: each.id)
    reports = services.buffer.reports.some([each.id for each in found])
    return Page(
        items=[_gateway_view(each, reports.get(each.id), services.clock()) for each in found], next=following
    )


@router.post("/gateways", status_code=HTTPStatus.CREATED)
def enrol_gateway(services: Cloud, _user: Admin, body: NewGateway) -> dict[str, Any]:
    """Issue a gateway's bundle, which is shown only here. For a known id, the one before stops working."""
    bundle = enrolment.enrol_gateway(services, body.id, site=body.site, ward_hosts=body.ward_hosts)
    return msgspec.structs.asdict(bundle)


@router.delete("/gateways/{gateway_id}", status_code=HTTPStatus.NO_CONTENT)
def revoke_gateway(services: Cloud, _user: Admin, gateway_id: PathId) -> None:
    """Revoke a gateway's credential, which disconnects it."""
    with services.database.write() as connection:
        senders.revoke(connection, services.clock(), Gateway, gateway_id)


@router.get("/devices")
def list_devices(
    services: Cloud, user: Staff, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> Page[DeviceView]:
    """List devices by id."""
    with services.database.read() as connection:
        rows = senders.search(
            connection, Device, after=read_cursor(cursor, Identifier) or "", limit=limit + 1
        )
    found, following = cut_page(rows, limit, lambda each: each.id)
    ids, directory = [each.id for each in found], services.directory.get()
    seen, statuses = services.buffer.seen.some(ids), services.buffer.statuses.some(ids)
    views = []
    for device in found:
        wearer, status = directory.wearer(device.id, services.clock()), statuses.get(device.id)
        views.append(
            DeviceView(
                id=device.id,
                site=device.site,
                kind=device.kind,
                interval_s=device.interval_s,
                revoked_at=at(device.revoked_us),
                assigned=wearer is not None,
                patient_id=wearer if wearer and may_see(user, directory.patients[wearer]) else None,
                last_seen_at=at(seen[device.id].arrived_us) if device.id in seen else None,
                battery_percent=status.battery_percent if status else None,
                faults=sorted(status.faults) if status else [],
            )
        )
    return Page(items=views, next=following)


@router.post("/devices", status_code=HTTPStatus.CREATED)
def enrol_device(services: Cloud, _user: Admin, body: NewDevice) -> dict[str, Any]:
    """Issue a device's credential, which is shown only here. For a known id, the one before stops working."""
    credential = enrolment.enrol_device(
        services, body.id, body.kind, site=body.site, interval_s=body.interval_s, gateway_urls=body.gateways
    )
    return msgspec.structs.asdict(credential)


@router.delete("/devices/{device_id}", status_code=HTTPStatus.NO_CONTENT)
def revoke_device(services: Cloud, _user: Admin, device_id: PathId) -> None:
    """Revoke a device's credential, which disconnects it. What it measured before is still taken."""
    with services.database.write() as connection:
        senders.revoke(connection, services.clock(), Device, device_id)


@router.get("/set-aside")
def list_set_aside(
    services: Cloud, _user: Admin, limit: Limit = DEFAULT_PAGE_SIZE, cursor: Cursor = None
) -> SetAsidePage:
    """List the messages that could not be used, the newest first."""
    with services.database.read() as connection:
        rows = set_aside.search(connection, before=read_cursor(cursor, Number), limit=limit + 1)
        total = counters.read(connection, set_aside.TOTAL)
    found, following = cut_page(rows, limit, lambda each: each.id)
    views = [
        SetAsideView(
            at=at(each.time_us),
            gateway_id=each.gateway_id,
            cause=each.cause,
            payload_base64=base64.b64encode(each.payload).decode(),
        )
        for each in found
    ]
    return SetAsidePage(items=views, next=following, total=total)
