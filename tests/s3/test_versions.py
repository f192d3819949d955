import itertools

import pytest
from stage import refused, rest


def lineup(bucket, **options):
    """Each key's versions and markers, by their ids, and the ids of the latest."""
    pages = bucket.boto.get_paginator("list_object_versions")
    found = pages.paginate(
        Bucket=bucket.name, PaginationConfig={"PageSize": 2}, **options
    ).build_full_result()
    versions, markers = found.get("Versions", []), found.get("DeleteMarkers", [])
    latest = [it["VersionId"] for it in versions + markers if it["IsLatest"]]
    return (
        [it["VersionId"] for it in versions],
        [it["VersionId"] for it in markers],
        latest,
    )


def test_versions_are_the_history(bucket):
    assert bucket.get_bucket_versioning()["Status"] == "Enabled"
    bucket.put_bucket_versioning(VersioningConfiguration={"Status": "Enabled"})
    bodies = [b"", b"second", b"x" * 100_000]
    ids = [
        bucket.put("a/k", body, Metadata={"size": str(len(body))})["VersionId"]
        for body in bodies
    ]
    assert lineup(bucket) == (ids[::-1], [], ids[-1:])
    assert len(rest("GET", f"/{bucket.name}/a/k?versions").json()["entries"]) == 2

    marker = bucket.delete_object(Key="a/k")["VersionId"]
    assert (
        lineup(bucket) == lineup(bucket, Prefix="a/") == (ids[::-1], [marker], [marker])
    )
    assert bucket.listed() == []
    assert bucket.send("GET", "/a/k").headers["x-amz-delete-marker"] == "true"
    for version, body in zip(ids, bodies, strict=True):
        got = bucket.get_object(Key="a/k", VersionId=version)
        assert (got["Body"].read(), got["Metadata"], got["VersionId"]) == (
            body,
            {"size": str(len(body))},
            version,
        )
    for version, status, code in [
        (marker, 405, "MethodNotAllowed"),
        ("0" * 16, 404, "NoSuchVersion"),
        ("?", 400, "InvalidArgument"),
    ]:
        with refused(status, code):
            bucket.read("a/k", VersionId=version)

    assert bucket.delete_object(Key="a/k", VersionId=marker)["DeleteMarker"]
    assert (bucket.read("a/k"), lineup(bucket)) == (
        bodies[-1],
        (ids[::-1], [], ids[-1:]),
    )


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3], ids=str)
def test_they_can_be_deleted_in_any_order(bucket, order):
    stack = [
        (bucket.put("k", b"0")["VersionId"], b"0"),
        (bucket.put("k", b"1")["VersionId"], b"1"),
    ]
    stack.append((bucket.delete_object(Key="k")["VersionId"], None))
    stack.append((bucket.put("k", b"2")["VersionId"], b"2"))
    for doomed in [stack[index] for index in order]:
        bucket.delete_object(Key="k", VersionId=doomed[0])
        stack = [it for it in stack if it != doomed]
        # A delete marker goes with the last version below it.
        stack = list(itertools.dropwhile(lambda it: it[1] is None, stack))
        versions = [version for version, body in reversed(stack) if body]
        markers = [version for version, body in stack if not body]
        assert lineup(bucket) == (
            versions,
            markers,
            [version for version, _ in stack[-1:]],
        )
        if stack and stack[-1][1]:
            assert bucket.read("k") == stack[-1][1]
        else:
            assert bucket.listed() == []
    assert rest("GET", f"/{bucket.name}/?deleted").json()["entries"] == []


def test_a_bucket_that_is_emptied_by_its_versions_can_be_deleted(bucket):
    rest("PUT", f"/{bucket.name}/mounted/deep/f?parents", 201, data=b"x")
    for key in ["k", "k", "a/b/c", "a/b/c", "a/gone", "marked/"]:
        bucket.put(key)
    bucket.delete_object(Key="a/gone")
    for page in bucket.boto.get_paginator("list_object_versions").paginate(
        Bucket=bucket.name, PaginationConfig={"PageSize": 3}
    ):
        found = page.get("Versions", []) + page.get("DeleteMarkers", [])
        objects = [{"Key": it["Key"], "VersionId": it["VersionId"]} for it in found]
        assert "Errors" not in bucket.delete_objects(Delete={"Objects": objects})
    bucket.delete_bucket()
    rest("GET", f"/{bucket.name}/", 404)


def test_a_refused_write_leaves_the_versions_below_its_key(bucket):
    version = bucket.put("d/x", b"kept")["VersionId"]
    bucket.delete_object(Key="d/x")
    for body in [b"small", b"x" * 100_000]:
        with refused(400, "BadDigest"):
            bucket.put("d", body, ContentMD5="A" * 22 + "==")
        with refused(404, "NoSuchKey"):
            bucket.put("d", body, IfMatch="*")
    bucket.create_multipart_upload(Key="d")
    assert bucket.read("d/x", VersionId=version) == b"kept"


def test_deleting_a_version_spares_the_key_that_it_came_from(bucket):
    ids = [bucket.put("a", body)["VersionId"] for body in [b"1", b"2", b"3"]]
    bucket.rename_object(Key="b", RenameSource="a")
    bucket.delete_object(Key="b", VersionId=ids[2])
    assert lineup(bucket)[0] == ids[1::-1]


def test_a_listing_goes_on_after_a_version_that_has_been_deleted(bucket):
    ids, seen = [bucket.put("k", bytes(size))["VersionId"] for size in range(5)], []
    pages = bucket.boto.get_paginator("list_object_versions")
    for page in pages.paginate(Bucket=bucket.name, PaginationConfig={"PageSize": 2}):
        for version in page["Versions"]:
            seen.append(version["VersionId"])
            if not version["IsLatest"]:
                bucket.delete_object(Key="k", VersionId=version["VersionId"])
    assert seen == ids[::-1]
