from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from heartward_cloud.errors import InvalidError
from heartward_cloud.exchange.patient_list import MAX_PATIENTS, read_patient_list

HEADER = "name,record_number,birth_date,sex,ward,bed\n"
CLEAN = HEADER + "Zoë Okafor,007,1951-03-14,female,North,4\nLi Na,008,1960-04-03,,North,\n"


def send(client, text, **query):
    return client.post(
        "/patient-imports", content=text.encode(), params=query, headers={"Content-Type": "text/csv"}
    )


def admitted(cloud):
    fields = ("name", "record_number", "birth_date", "sex", "ward", "bed")
    return [tuple(each[name] for name in fields) for each in cloud.api.get("/patients").json()["items"]]


def test_a_list_is_admitted_once_and_a_dry_run_admits_nobody(either_cloud):
    cloud = either_cloud
    assert len(send(cloud.api, CLEAN, dry_run=True).json()["admitted"]) == 2
    assert admitted(cloud) == []
    assert len(send(cloud.api, CLEAN).json()["ids"]) == 2
    assert send(cloud.api, CLEAN).json()["skipped_lines"] == [2, 3]
    assert admitted(cloud) == [
        ("Zoë Okafor", "007", "1951-03-14", "female", "North", "4"),
        ("Li Na", "008", "1960-04-03", None, "North", None),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n").replace(",", ";"),
        "Ward list\n\n" + CLEAN.replace(",", "\t") + "\t\t\nTotal\t2\n",
        CLEAN.replace("1951-03-14", "14/3/1951").replace("1960-04-03", "03/04/1960"),
        CLEAN.replace("1951-03-14", "3/14/1951 0:00").replace("1960-04-03", "4/3/1960 0:00"),
        CLEAN.replace("1951-03-14", '"March 14, 1951"').replace("1960-04-03", "03-Apr-1960"),
        "Bed,Ward,Gender,DOB,MRN,Surname,First name,Diet\n"
        "4, North ,F,19510314,007,Okafor,Zoe\u0308,none\nN/A,North,-,1960/4/3,008,Na,Li,\n",
    ],
)
def test_a_list_as_people_save_it_reads_as_the_clean_one(text):
    assert [*read_patient_list(text.encode()).rows.values()] == [
        *read_patient_list(CLEAN.encode()).rows.values()
    ]


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("Bo,9,03/04/1951,,North,", 422, "line 4: '03/04/1951' could have day or month first"),
        ("Bo,9,14/03/51,,North,", 422, "full year"),
        ("Bo,9,2999-01-01,,North,", 422, "line 4: birth_date"),
        ("Bo,9,,x,North,", 422, "sex must be"),
        ("Bo,1.2E+11,,,North,", 422, "rounded"),
        ("Okafor, Bo,9,,,North,5", 422, "more cells"),
        ('"Bo,9,,,North,\nAl,10,,,North,', 422, "quotation mark"),
        (",9,,,North,", 422, "no name"),
        ("Printed on Monday", 422, "has only"),
        ("Bo,007,,,North,", 409, "line 4: its record number"),
        ("Bo,9,,,South,", 403, "line 4: ward"),
        ("Bo,9,,,North,\n" * MAX_PATIENTS, 422, "at most"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_one_wrong_line_admits_nobody_and_is_named(cloud, line, status, cause):
    response = send(cloud.client("nurse", wards=("North",)), CLEAN + line)
    assert (response.status_code, admitted(cloud)) == (status, [])
    assert cause in response.json()["error"]["message"]


def test_the_order_of_day_and_month_can_be_given(cloud):
    answer = send(cloud.api, "name,born,diet\nBo,03/04/1951,none", date_order="mdy").json()
    assert (answer["admitted"][0]["birth_date"], answer["ignored_columns"]) == ("1951-03-04", ["diet"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text('ab,;"\n\r\x00 0123٣²/.-'))
def test_any_text_gives_named_patients_or_a_cause(text):
    with suppress(InvalidError):
        assert all(row["name"] for row in read_patient_list(f"name,dob\nBo,{text}".encode()).rows.values())
