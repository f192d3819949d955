import hashlib
import io
import re

import pytest
from stage import PART, b64, crc32, etag, refused, rest

TAIL = b"the end"


def upload_of(arguments):
    return {"Key": arguments["Key"], "UploadId": arguments["UploadId"]}


@pytest.mark.transport
def test_the_managed_transfers_of_boto3(bucket):
    content, back = PART * 2, io.BytesIO()
    bucket.boto.upload_fileobj(io.BytesIO(content), bucket.name, "k")
    bucket.boto.copy({"Bucket": bucket.name, "Key": "k"}, bucket.name, "copy")
    bucket.boto.download_fileobj(bucket.name, "copy", back)
    assert back.getvalue() == content
    assert bucket.head_object(Key="copy")["ETag"].endswith('-2"')


def test_parts_come_in_any_order_and_may_be_replaced(bucket):
    done = bucket.upload_parts(
        "a/k", [PART, b"replaced", b"unused"], Metadata={"n": "1"}, ContentType="a/b"
    )
    upload = upload_of(done)
    second = bucket.upload_part(**upload, PartNumber=2, Body=TAIL)
    page = bucket.list_parts(**upload, PartNumberMarker=1, MaxParts=1)
    assert [(it["PartNumber"], it["Size"], it["ETag"]) for it in page["Parts"]] == [
        (2, len(TAIL), etag(TAIL))
    ]
    assert (page["IsTruncated"], page["NextPartNumberMarker"]) == (True, 2)
    assert bucket.listed(Delimiter="/") == []

    first, stale, third = done["MultipartUpload"]["Parts"]
    fresh = {"PartNumber": 2, "ETag": second["ETag"]}
    for parts, code in [
        ([first, stale], "InvalidPart"),
        ([first, {**fresh, "PartNumber": 9}], "InvalidPart"),
        ([first, {**fresh, "ChecksumCRC32": crc32(b"other")}], "InvalidPart"),
        ([fresh, first], "InvalidPartOrder"),
        ([fresh, third], "EntityTooSmall"),
        ([], "MalformedXML"),
    ]:
        with refused(400, code):
            bucket.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
    digests = hashlib.md5(PART).digest() + hashlib.md5(TAIL).digest()
    # The second time is that of a client which missed the answer.
    for _ in range(2):
        answer = bucket.complete_multipart_upload(
            **upload, MultipartUpload={"Parts": [first, fresh]}
        )
        assert answer["ETag"] == etag(digests)[:-1] + '-2"'
    with refused(404, "NoSuchUpload"):
        bucket.complete_multipart_upload(**upload, MultipartUpload={"Parts": [first]})
    with refused(404, "NoSuchUpload"):
        bucket.upload_part(**upload, PartNumber=1, Body=b"late")

    got = bucket.get_object(Key="a/k", PartNumber=2)
    assert (
        got["Body"].read(),
        got["PartsCount"],
        got["Metadata"],
        got["ContentType"],
    ) == (TAIL, 2, {"n": "1"}, "a/b")
    assert bucket.read("a/k", Range=f"bytes={len(PART) - 2}-") == PART[-2:] + TAIL
    rest("POST", f"/{bucket.name}/a/k?append", 204, data=b"!")
    whole = rest("GET", f"/{bucket.name}/a/k")
    assert whole.content == PART + TAIL + b"!"
    assert b64(hashlib.sha256(whole.content).digest()) in whole.headers["repr-digest"]


def test_an_upload_is_listed_until_it_is_aborted(bucket):
    def listed(**options):
        pages = bucket.boto.get_paginator("list_multipart_uploads")
        pages = pages.paginate(
            Bucket=bucket.name, PaginationConfig={"PageSize": 2}, **options
        ).build_full_result()
        return [upload_of(it) for it in pages.get("Uploads", [])] + pages.get(
            "CommonPrefixes", []
        )

    uploads = [
        upload_of(bucket.upload_parts(key, [b"x"]))
        for key in ["a", "b", "b", "c/1", "c/2"]
    ]
    assert listed() == uploads
    assert listed(Prefix="c/") == uploads[3:]
    assert listed(Delimiter="/") == [*uploads[:3], {"Prefix": "c/"}]
    with refused(404, "NoSuchUpload"):
        bucket.abort_multipart_upload(Key="other", UploadId=uploads[0]["UploadId"])
    bucket.abort_multipart_upload(**uploads[0])
    for call in [bucket.abort_multipart_upload, bucket.list_parts]:
        with refused(404, "NoSuchUpload"):
            call(**uploads[0])
    assert listed() == uploads[1:]
    with refused(400, "InvalidArgument"):
        bucket.upload_part(**uploads[1], PartNumber=10_001)


def test_a_part_may_be_a_range_of_another_object(bucket):
    bucket.put("source", b"0123456789")
    upload = upload_of(bucket.upload_parts("k", []))
    source = {"PartNumber": 7, "CopySource": f"{bucket.name}/source"}
    with refused(400, "InvalidRange"):
        bucket.upload_part_copy(**upload, **source, CopySourceRange="bytes=5-10")
    tag = bucket.upload_part_copy(**upload, **source, CopySourceRange="bytes=2-4")[
        "CopyPartResult"
    ]["ETag"]
    bucket.complete_multipart_upload(
        **upload, MultipartUpload={"Parts": [{"PartNumber": 7, "ETag": tag}]}
    )
    assert bucket.read("k") == b"234"


def test_a_refused_completion_can_be_tried_again(bucket):
    tag = bucket.put("k", b"old")["ETag"]
    done = bucket.upload_parts("k", [b""])
    with refused(412, "PreconditionFailed"):
        bucket.complete_multipart_upload(**done, IfNoneMatch="*")
    with refused(400, "InvalidRequest"):
        bucket.complete_multipart_upload(**done, MpuObjectSize=1)
    late = bucket.send("POST", "/late?uploads", headers={"if-none-match": "*"}).text
    late = {"Key": "late", "UploadId": re.search("<UploadId>(.*)</UploadId>", late)[1]}
    part = {"PartNumber": 1, "ETag": bucket.upload_part(**late, PartNumber=1)["ETag"]}
    bucket.put("late")
    with refused(412, "PreconditionFailed"):
        bucket.complete_multipart_upload(**late, MultipartUpload={"Parts": [part]})
    assert bucket.read("k") == b"old"
    bucket.complete_multipart_upload(**done, IfMatch=tag)
    assert bucket.read("k") == b""


def test_a_checksum_of_the_parts_checksums(bucket):
    done = bucket.upload_parts("k", [PART, TAIL], ChecksumAlgorithm="SHA256")
    digests = [hashlib.sha256(part).digest() for part in [PART, TAIL]]
    whole = b64(hashlib.sha256(b"".join(digests)).digest())
    with refused(400, "BadDigest"):
        bucket.complete_multipart_upload(**done, ChecksumSHA256=b64(digests[0]))
    assert (
        bucket.complete_multipart_upload(**done, ChecksumSHA256=whole)["ChecksumSHA256"]
        == f"{whole}-2"
    )
    told = bucket.get_object_attributes(
        Key="k",
        ObjectAttributes=["Checksum", "ObjectParts", "ObjectSize"],
        PartNumberMarker=1,
    )
    assert told["Checksum"] == {"ChecksumSHA256": whole, "ChecksumType": "COMPOSITE"}
    assert (told["ObjectSize"], told["ObjectParts"]["TotalPartsCount"]) == (
        len(PART + TAIL),
        2,
    )
    assert told["ObjectParts"]["Parts"] == [
        {"PartNumber": 2, "Size": len(TAIL), "ChecksumSHA256": b64(digests[1])}
    ]


def test_a_checksum_of_the_whole_object(bucket):
    done = bucket.upload_parts(
        "k", [PART, TAIL], ChecksumAlgorithm="CRC32", ChecksumType="FULL_OBJECT"
    )
    with refused(400, "BadDigest"):
        bucket.complete_multipart_upload(**done, ChecksumCRC32=crc32(PART))
    bucket.complete_multipart_upload(**done, ChecksumCRC32=crc32(PART + TAIL))
    assert bucket.head_object(Key="k", ChecksumMode="ENABLED")[
        "ChecksumCRC32"
    ] == crc32(PART + TAIL)
