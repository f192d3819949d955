import itertools
import unicodedata

import pytest
from stage import ADMIN, refused, rest

KEYS = sorted(
    [
        "a b",
        "a!/x",
        "a-b-c",
        "a-b-d/e",
        "a.txt",
        "a/",
        "a/x",
        "a/x.y/z",
        "a/y/",
        "a0",
        "b+%/é",
        "c/d/e/f",
        "é",
        "𐀀",
    ]
)


@pytest.fixture(scope="module")
def filled():
    bucket = ADMIN.within("listed")
    bucket.create_bucket()
    for key in [*KEYS, "a/gone/too", "b/gone"]:
        bucket.put(key)
    for key in ["a/gone/too", "b/gone"]:
        bucket.delete_object(Key=key)
    return bucket


def expected(prefix, delimiter, after=""):
    def rolled_up(key):
        start, found, _ = key[len(prefix) :].partition(delimiter or "\0")
        return prefix + start + found

    names = {rolled_up(key) for key in KEYS if key.startswith(prefix)}
    return sorted(name for name in names if name > after)


@pytest.mark.parametrize("operation", ["list_objects", "list_objects_v2"])
def test_any_prefix_and_delimiter_in_pages(filled, operation):
    prefixes = ["", "a", "a/", "a/x", "b/", "c/d", "/", "a//", "z"]
    for prefix, delimiter in itertools.product(prefixes, ["", "/", "-", "/e"]):
        found = filled.listed(operation, 3, Prefix=prefix, Delimiter=delimiter)
        assert found == expected(prefix, delimiter), (prefix, delimiter)


def test_any_marker(filled):
    for after, delimiter in itertools.product(
        [*KEYS, "a", "a/w", "c/", "\n"], ["", "/"]
    ):
        assert filled.listed(StartAfter=after, Delimiter=delimiter) == expected(
            "", delimiter, after
        )


def test_what_a_page_says_of_itself(filled):
    page = filled.list_objects_v2(MaxKeys=2, Delimiter="/", FetchOwner=True)
    assert (
        page["KeyCount"],
        page["IsTruncated"],
        page["Contents"][0]["Owner"]["ID"],
    ) == (2, True, "admin")
    assert not filled.list_objects_v2(MaxKeys=len(KEYS))["IsTruncated"]
    assert not filled.list_objects_v2(MaxKeys=0)["IsTruncated"]
    assert (
        filled.list_objects_v2(Prefix="b+", EncodingType="url")["Contents"][0]["Key"]
        == "b%2B%25/%C3%A9"
    )
    assert "<Key>b+%/é</Key>" in filled.send("GET", "?prefix=b").content.decode()
    for wrong in [{"MaxKeys": -1}, {"ContinuationToken": "?"}]:
        with refused(400, "InvalidArgument"):
            filled.list_objects_v2(**wrong)


def test_a_name_keeps_its_spelling(bucket):
    keys = [unicodedata.normalize("NFD", key) for key in ["é/1", "é/2", "ö"]]
    for key in keys:
        bucket.put(key)
    assert bucket.listed(size=1) == keys
    assert bucket.listed(size=1, Delimiter="/") == [keys[0][:-1], keys[2]]
    assert bucket.listed(Prefix=keys[0][:-1]) == keys[:2]
    bucket.put("g")
    assert bucket.listed(size=1, Delimiter="e") == ["g", *keys]


def test_a_page_has_a_thousand_keys_at_most(bucket):
    for number in range(11):
        bucket.put(f"0/0/{number:02}")
    for depth, number in itertools.product(["0/", ""], range(1, 10)):
        to = {"Destination": f"/{bucket.name}/{depth}{number}"}
        rest("COPY", f"/{bucket.name}/{depth}0", 201, headers=to)
    assert bucket.list_objects_v2(MaxKeys=5000)["KeyCount"] == 1000
    assert bucket.listed() == [
        f"{a}/{b}/{c:02}" for a in range(10) for b in range(10) for c in range(11)
    ]
