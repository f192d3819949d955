import datetime
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError
from stage import PART, b64, crc32, etag, outcome, refused, rest

LARGE = PART[:300_000]
HEADERS = {
    "ContentType": "text/x-note",
    "CacheControl": "max-age=60",
    "ContentDisposition": 'attachment; filename="a b"',
    "ContentEncoding": "gzip",
    "ContentLanguage": "de",
    "Metadata": {"colour": "red  and blue", "empty": ""},
}
LOCK = """<lockinfo xmlns="DAV:"><lockscope><exclusive/></lockscope><locktype><write/></locktype></lockinfo>"""


def described(answer):
    return {name: answer.get(name) for name in HEADERS}


@pytest.mark.transport
@pytest.mark.parametrize("body", [b"", b"small", LARGE], ids=len)
def test_an_object_keeps_its_bytes_and_its_headers(bucket, body):
    key = "a b/é+%&?#<x>~ .txt"
    written = bucket.put(key, body, **HEADERS, Tagging="a=1&b=%26")
    assert (written["ETag"], written["ChecksumCRC32"]) == (etag(body), crc32(body))
    got = bucket.get_object(Key=key)
    assert (got["Body"].read(), got["ChecksumCRC32"], got["TagCount"]) == (
        body,
        crc32(body),
        2,
    )
    head = bucket.head_object(Key=key)
    assert described(got) == described(head) == HEADERS
    assert (head["ContentLength"], head["VersionId"]) == (
        len(body),
        written["VersionId"],
    )
    [listed] = bucket.list_objects_v2()["Contents"]
    assert (listed["Key"], listed["ETag"], listed["LastModified"]) == (
        key,
        etag(body),
        head["LastModified"],
    )


def test_other_content_ends_the_metadata_and_the_md5(bucket):
    bucket.put("f", b"old", **HEADERS)
    rest("PUT", f"/{bucket.name}/f", 204, data=b"by REST")
    head = bucket.head_object(Key="f")
    assert (head["Metadata"], head.get("ContentEncoding")) == ({}, None)
    assert head["ETag"].endswith('-1"')
    bucket.put("f", b"again", IfMatch=head["ETag"])


def test_a_page_cannot_run_scripts(bucket):
    bucket.put("page", b"<script>", ContentType="text/html")
    bucket.put("picture", ContentType="image/png")
    for path in ["/page", "/picture?response-content-type=text%2Fhtml"]:
        assert bucket.send("GET", path).headers["content-security-policy"] == "sandbox"


def test_ranges_and_overrides(bucket):
    bucket.put("k", LARGE)
    for asked, wanted in [
        ("1-4", LARGE[1:5]),
        ("-3", LARGE[-3:]),
        ("299990-999999", LARGE[-10:]),
        ("5-2", LARGE),
    ]:
        assert bucket.read("k", Range=f"bytes={asked}") == wanted
    assert (
        bucket.head_object(Key="k", Range="bytes=1-4")["ContentRange"]
        == "bytes 1-4/300000"
    )
    assert bucket.read("k", PartNumber=1) == LARGE
    with refused(416, "InvalidRange"):
        bucket.read("k", Range="bytes=300000-")
    with refused(416, "InvalidPartNumber"):
        bucket.read("k", PartNumber=2)
    got = bucket.get_object(
        Key="k", ResponseContentType="a/b", ResponseContentDisposition="inline"
    )
    assert (got["ContentType"], got["ContentDisposition"]) == ("a/b", "inline")


def test_conditions_on_a_read(bucket):
    tag = bucket.put("k", b"x")["ETag"]
    then = bucket.head_object(Key="k")["LastModified"]
    before = then - datetime.timedelta(seconds=1)
    for holds in [
        {"IfMatch": tag.strip('"')},
        {"IfNoneMatch": '"other"'},
        {"IfModifiedSince": before},
        {"IfUnmodifiedSince": then},
    ]:
        assert bucket.read("k", **holds) == b"x"
    for fails in [{"IfMatch": '"other"'}, {"IfUnmodifiedSince": before}]:
        with refused(412, "PreconditionFailed"):
            bucket.read("k", **fails)
    for cached in [{"IfNoneMatch": tag}, {"IfModifiedSince": then}]:
        with refused(304, "304"):
            bucket.read("k", **cached)


def test_conditions_on_a_write_have_one_winner(bucket):
    def winners(**condition):
        def attempt(number):
            try:
                return bool(
                    bucket.put("k", f"{condition} {number}".encode(), **condition)
                )
            except ClientError as error:
                assert error.response["Error"]["Code"] == "PreconditionFailed"
                return False

        with ThreadPoolExecutor(6) as pool:
            return sum(pool.map(attempt, range(6)))

    with refused(404, "NoSuchKey"):
        bucket.put("k", IfMatch='"any"')
    assert winners(IfNoneMatch="*") == 1
    assert winners(IfMatch=bucket.head_object(Key="k")["ETag"]) == 1


def test_conditions_on_a_delete(bucket):
    tag = bucket.put("k", b"abc")["ETag"]
    for fails in [
        {"IfMatch": '"other"'},
        {"IfMatchSize": 4},
        {"IfMatchLastModifiedTime": datetime.datetime.fromtimestamp(0, datetime.UTC)},
    ]:
        with refused(412, "PreconditionFailed"):
            bucket.delete_object(Key="k", **fails)
    answer = bucket.delete_objects(
        Delete={"Objects": [{"Key": "k", "ETag": '"other"'}]}
    )
    assert [it["Code"] for it in answer["Errors"]] == ["PreconditionFailed"]
    assert bucket.delete_object(Key="k", IfMatch=tag, IfMatchSize=3)["DeleteMarker"]


def test_a_batch_deletes_keys_and_never_what_is_below_them(bucket):
    for key in ["a/", "a/1", "a/b/2", " spaced ", "kept/3"]:
        bucket.put(key)
    keys = ["a/", "a/1", "a/b/2", " spaced ", "kept", "kept/", "missing", "x//y"]
    answer = bucket.delete_objects(Delete={"Objects": [{"Key": key} for key in keys]})
    assert [it["Key"] for it in answer["Deleted"]] == keys
    assert bucket.listed() == ["kept/3"]
    assert "Deleted" not in bucket.delete_objects(
        Delete={"Objects": [{"Key": "kept/3"}], "Quiet": True}
    )
    with refused(400, "MalformedXML"):
        bucket.delete_objects(Delete={"Objects": [{"Key": "k"}] * 1001})


def test_keys_that_the_tree_cannot_hold(bucket):
    bucket.put("file", b"kept")
    bucket.put("folder/inner")
    for key, status, code in [
        ("file/below", 409, "ObjectParentIsFile"),
        ("file/", 409, "ObjectParentIsFile"),
        ("folder", 409, "ExistingObjectIsDirectory"),
        ("a//b", 400, "InvalidArgument"),
        ("a\tb", 400, "InvalidArgument"),
        ("x" * 1025, 400, "KeyTooLongError"),
    ]:
        with refused(status, code):
            bucket.put(key)
        with refused(404, "NoSuchKey"):
            bucket.read(key)
    with refused(409, "DirectoryObjectContainsData"):
        bucket.put("new/", b"content")
    assert bucket.listed() == ["file", "folder/inner"]


def test_a_folder_lasts_as_its_kind_says(bucket):
    rest("PUT", f"/{bucket.name}/ordinary/f?parents", 201)
    bucket.put("marked/", Metadata={"mode": "493"})
    for key in ["marked/f", "implied/deep/f"]:
        bucket.put(key)
    assert bucket.listed() == ["implied/deep/f", "marked/", "marked/f", "ordinary/f"]
    assert bucket.head_object(Key="marked/")["Metadata"] == {"mode": "493"}
    with refused(404, "404"):
        bucket.head_object(Key="implied/")
    for key in ["ordinary/f", "marked/f", "implied/deep/f"]:
        bucket.delete_object(Key=key)
    assert bucket.listed() == bucket.listed(Delimiter="/") == ["marked/", "ordinary/"]
    bucket.put("implied", b"a file now")
    bucket.put("brief/")
    for key in ["marked/", "ordinary/", "brief/"]:
        bucket.delete_object(Key=key)
    assert bucket.listed() == ["implied"]
    rest("GET", f"/{bucket.name}/brief/", 404)


@pytest.mark.parametrize("body", [b"small", LARGE], ids=len)
def test_a_copy(bucket, body):
    first = bucket.put("from é+", body, **HEADERS, Tagging="a=1")
    source = {"Bucket": bucket.name, "Key": "from é+"}
    assert bucket.copy_object(Key="to/same", CopySource=source)["CopyObjectResult"][
        "ETag"
    ] == etag(body)
    got = bucket.get_object(Key="to/same")
    assert (got["Body"].read(), described(got), got["TagCount"]) == (body, HEADERS, 1)
    with refused(400, "InvalidRequest"):
        bucket.copy_object(Key="from é+", CopySource=source)
    with refused(412, "PreconditionFailed"):
        bucket.copy_object(
            Key="other", CopySource=source, CopySourceIfNoneMatch=etag(body)
        )
    with refused(412, "PreconditionFailed"):
        bucket.copy_object(Key="to/same", CopySource=source, IfNoneMatch="*")
    with refused(404, "NoSuchBucket"):
        bucket.copy_object(Key="other", CopySource="missing/k")
    bucket.copy_object(
        Key="from é+",
        CopySource=source,
        MetadataDirective="REPLACE",
        Metadata={"n": "2"},
    )
    head = bucket.head_object(Key="from é+")
    assert (head["Metadata"], head["TagCount"], head["ETag"]) == (
        {"n": "2"},
        1,
        etag(body),
    )
    bucket.put("from é+", b"later")
    copied = bucket.copy_object(
        Key="old",
        CopySource={**source, "VersionId": first["VersionId"]},
        ChecksumAlgorithm="SHA256",
    )
    assert copied["CopyObjectResult"]["ChecksumSHA256"] == b64(
        hashlib.sha256(body).digest()
    )
    assert bucket.read("old") == body


def test_an_append(bucket):
    bucket.put("log", b"one", WriteOffsetBytes=0, Metadata={"kept": "yes"})
    assert bucket.put("log", LARGE, WriteOffsetBytes=3)["Size"] == 3 + len(LARGE)
    for offset in [0, 3, 10**9]:
        with refused(400, "InvalidWriteOffset"):
            bucket.put("log", b"late", WriteOffsetBytes=offset)
    got = bucket.get_object(Key="log")
    assert (got["Body"].read(), got["Metadata"]) == (b"one" + LARGE, {"kept": "yes"})


def test_a_rename(bucket):
    def rename(source, key, **conditions):
        bucket.rename_object(
            Key=key, RenameSource=f"{bucket.name}/{source}", **conditions
        )

    tag = bucket.put("a", b"moved", Metadata={"n": "1"})["ETag"]
    for key in ["taken", "tree/1", "tree/sub/2"]:
        bucket.put(key, b"other")
    with refused(412, "PreconditionFailed"):
        rename("a", "taken", DestinationIfNoneMatch="*")
    with refused(412, "PreconditionFailed"):
        rename("a", "b", SourceIfMatch='"other"')
    with refused(409, "ExistingObjectIsDirectory"):
        rename("a", "tree")
    with refused(404, "NoSuchKey"):
        rename("missing", "taken")
    bucket.put(f"{bucket.name}/a")
    with refused(400, "InvalidRequest"):
        rename("a", "b")
    bucket.delete_object(Key=f"{bucket.name}/a")
    with refused(403, "AccessDenied"):
        bucket.copy_object(
            Key="b", CopySource=f"{bucket.name}/a", ExpectedSourceBucketOwner="other"
        )
    rename("a", "new/deep/b", SourceIfMatch=tag)
    rename("new/deep/b", "taken")
    rename("tree/", "new/")
    assert bucket.listed() == ["new/1", "new/sub/2", "taken"]
    assert (bucket.read("taken"), bucket.head_object(Key="taken")["Metadata"]) == (
        b"moved",
        {"n": "1"},
    )


def test_tags_and_their_limits(bucket):
    version = bucket.put("k", b"x", Tagging="old=1")["VersionId"]
    tags = [{"Key": "a b", "Value": "é&="}, {"Key": "z", "Value": ""}]
    assert (
        bucket.put_object_tagging(Key="k", Tagging={"TagSet": tags})["VersionId"]
        == version
    )
    for wrong in [
        tags * 2,
        [{"Key": "k" * 129, "Value": ""}],
        [{"Key": str(n), "Value": ""} for n in range(11)],
    ]:
        with refused(400, "InvalidTag"):
            bucket.put_object_tagging(Key="k", Tagging={"TagSet": wrong})
    assert bucket.get_object_tagging(Key="k")["TagSet"] == tags
    bucket.delete_object_tagging(Key="k")
    assert bucket.get_object_tagging(Key="k")["TagSet"] == []
    assert len(bucket.list_object_versions()["Versions"]) == 1
    with refused(400, "MetadataTooLarge"):
        bucket.put("k", Metadata={"a": "x" * 2048})


def test_locks_quotas_and_events_are_those_of_the_other_protocols(bucket):
    bucket.put("locked", b"kept")
    rest("LOCK", f"/{bucket.name}/locked", data=LOCK)
    for call in [
        bucket.put_object,
        bucket.delete_object,
        bucket.create_multipart_upload,
    ]:
        with refused(409, "OperationAborted"):
            call(Key="locked")
    bucket.copy_object(Key="copy", CopySource=f"{bucket.name}/locked")
    upload = bucket.upload_parts("joined", [b"x" * 60])
    rest("PATCH", f"/{bucket.name}", json={"rules": {"quota_bytes": 100}})
    bucket.put("fits", b"x" * 60)
    for call in [
        lambda: bucket.put("more", b"x" * 60),
        lambda: bucket.copy_object(Key="more", CopySource=f"{bucket.name}/fits"),
        lambda: bucket.upload_parts("more", [b"x" * 60]),
        lambda: bucket.complete_multipart_upload(**upload),
    ]:
        with refused(403, "QuotaExceeded"):
            call()
    bucket.delete_object(Key="fits")
    bucket.complete_multipart_upload(**upload)
    wanted = [
        "create locked",
        "copy locked",
        "create fits",
        "delete fits",
        "create joined",
    ]
    for _ in range(100):
        events = rest("GET", f"/-/audit?path=/{bucket.name}").json()["events"]
        told = [
            f"{it['op']} {it['path'].split('/')[-1]}"
            for it in events
            if not it["directory"]
        ]
        if len(told) >= len(wanted):
            break
        time.sleep(0.1)
    assert sorted(told) == sorted(wanted)
    assert {it["user"] for it in events} == {"admin"}


def test_xml_as_people_save_it(bucket):
    bucket.put("k")
    text = '<?xml version="1.0"?>\r\n<Tagging>\r\n\r\n<TagSet><Tag><Key>a</Key><Value>b</Value></Tag></TagSet></Tagging>\r\n'
    assert (
        bucket.send("PUT", "/k?tagging", f"\ufeff\r\n{text}".encode()).status_code
        == 200
    )
    assert bucket.get_object_tagging(Key="k")["TagSet"] == [{"Key": "a", "Value": "b"}]
    for body in [
        b"",
        b"<Tagging>",
        b"<Other/>",
        b"<a>" * 5000,
        b'<!DOCTYPE a [<!ENTITY b "c">]><Tagging/>',
    ]:
        assert outcome(bucket.send("PUT", "/k?tagging", body)) == (400, "MalformedXML")
