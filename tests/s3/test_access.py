"""Every operation against every kind of caller."""

import uuid

import pytest
from botocore.exceptions import ClientError
from stage import ADMIN, Client, keys_of, new_user, refused, rest, settle

CLOSED, PUBLIC = ADMIN.within("closed"), ADMIN.within("public")
CORS = {"CORSRules": [{"AllowedOrigins": ["*"], "AllowedMethods": ["GET"]}]}
LIFECYCLE = {
    "Rules": [{"Prefix": "none/", "Status": "Enabled", "Expiration": {"Days": 9}}]
}
TAGS = {"TagSet": [{"Key": "a", "Value": "b"}]}


def old_version(scene):
    return {"Key": scene.f, "VersionId": scene.version}


def upload(client, scene):
    client.complete_multipart_upload(**client.upload_parts(scene.new, [b"x"]))


def batch(client, scene):
    answer = client.delete_objects(Delete={"Objects": [{"Key": scene.f}]})
    for error in answer.get("Errors", []):
        raise ClientError({"Error": error}, "DeleteObjects")


# What each takes. A scene has the key `f`, with an earlier version, and the administrator's upload to it.
ROWS = [
    ("read", lambda c, s: c.read(s.f)),
    ("read", lambda c, s: c.head_object(Key=s.f)),
    ("read", lambda c, s: c.get_object(**old_version(s))),
    ("read", lambda c, s: c.get_object_acl(Key=s.f)),
    ("read", lambda c, s: c.get_object_tagging(Key=s.f)),
    ("read", lambda c, s: c.get_object_attributes(Key=s.f, ObjectAttributes=["ETag"])),
    ("upload", lambda c, s: c.put(s.new)),
    ("upload", lambda c, s: c.put(s.new + "/")),
    ("upload", upload),
    ("write", lambda c, s: c.put(s.f)),
    ("write", lambda c, s: c.put(s.f, b"x", WriteOffsetBytes=10)),
    ("write", lambda c, s: c.create_multipart_upload(Key=s.f)),
    ("write", lambda c, s: c.copy_object(Key=s.new, CopySource=f"{c.name}/{s.f}")),
    (
        "write",
        lambda c, s: c.copy_object(
            Key=s.new, CopySource={"Bucket": c.name, **old_version(s)}
        ),
    ),
    (
        "write",
        lambda c, s: c.upload_part_copy(
            Key=s.new,
            UploadId=c.create_multipart_upload(Key=s.new)["UploadId"],
            PartNumber=1,
            CopySource=f"{c.name}/{s.f}",
        ),
    ),
    ("write", lambda c, s: c.rename_object(Key=s.new, RenameSource=s.f)),
    ("write", lambda c, s: c.put_object_tagging(Key=s.f, Tagging=TAGS)),
    ("write", lambda c, s: c.delete_object_tagging(Key=s.f)),
    ("write", lambda c, s: c.delete_object(Key=s.f)),
    ("write", batch),
    ("write", lambda c, s: c.put_bucket_cors(CORSConfiguration=CORS)),
    ("write", lambda c, s: c.delete_bucket_cors()),
    ("write", lambda c, s: c.put_bucket_tagging(Tagging=TAGS)),
    ("write", lambda c, s: c.delete_bucket_tagging()),
    ("admin", lambda c, s: c.delete_object(**old_version(s))),
    (
        "admin",
        lambda c, s: c.put_bucket_lifecycle_configuration(
            LifecycleConfiguration=LIFECYCLE
        ),
    ),
    ("admin", lambda c, s: c.delete_bucket_lifecycle()),
    ("admin", lambda c, s: c.list_parts(**s.upload)),
    ("admin", lambda c, s: c.upload_part(**s.upload, PartNumber=1)),
    ("admin", lambda c, s: c.abort_multipart_upload(**s.upload)),
]


class Scene:
    def __init__(self, root):
        self.root, self.folder = root, f"{uuid.uuid4().hex}/"
        self.f, self.new = self.folder + "f", self.folder + "new"
        self.version = root.put(self.f, b"earlier")["VersionId"]
        root.put(self.f, b"classified")
        self.upload = {
            "Key": self.f,
            "UploadId": root.create_multipart_upload(Key=self.f)["UploadId"],
        }

    def state(self):
        bucket = rest("GET", f"/{self.root.name}?stat").json()
        versions = self.root.list_object_versions(Prefix=self.folder)["Versions"]
        parts = self.root.list_parts(**self.upload).get("Parts")
        return (
            bucket["attributes"],
            versions,
            parts,
            self.root.get_object_tagging(Key=self.f)["TagSet"],
        )


@pytest.fixture(scope="module")
def users():
    for root in [CLOSED, PUBLIC]:
        root.create_bucket()
    rest("PUT", "/-/groups/:anonymous", 201, json={"grants": {"/public": "read"}})
    grants = {
        grant: {"/closed": grant} for grant in ["read", "upload", "write", "admin"]
    }
    grants |= {"stranger": {}, "deep": {"/closed/deep/own": "write"}}
    names = {role: new_user(grant) for role, grant in grants.items()}
    clients = {role: Client(keys_of(name)) for role, name in names.items()}
    clients["narrowed"] = Client(keys_of(names["write"], grants={"/closed": "read"}))
    clients["anonymous"] = Client(None)
    settle()
    return names, {role: client.within("closed") for role, client in clients.items()}


@pytest.mark.parametrize("row", range(len(ROWS)))
def test_each_operation_takes_its_grant(users, row):
    need, call = ROWS[row]
    allowed = {
        "read": ["read", "narrowed", "write", "admin"],
        "upload": ["upload", "write", "admin"],
        "write": ["write", "admin"],
        "admin": ["admin"],
    }
    callers = [
        (client, CLOSED, role in allowed[need]) for role, client in users[1].items()
    ]
    callers.append((users[1]["anonymous"].within("public"), PUBLIC, need == "read"))
    scenes = {root: Scene(root) for root in [CLOSED, PUBLIC]}
    before = [scene.state() for scene in scenes.values()]
    for client, root, is_allowed in callers:
        if not is_allowed:
            with pytest.raises(ClientError) as caught:
                call(client, scenes[root])
            assert caught.value.response["Error"]["Code"] in [
                "AccessDenied",
                "403",
                "NoSuchUpload",
            ]
    assert [scene.state() for scene in scenes.values()] == before
    for client, root, is_allowed in callers:
        if is_allowed:
            call(client, scenes[root] if need == "read" else Scene(root))


def test_a_listing_shows_only_what_may_be_read(users):
    clients = users[1]
    for key in ["deep/own/mine", "deep/other", "deep/own.txt"]:
        CLOSED.put(key)
    CLOSED.create_multipart_upload(Key="deep/own/theirs")
    for role in ["stranger", "anonymous"]:
        for operation in [
            "list_objects",
            "list_object_versions",
            "list_multipart_uploads",
            "head_bucket",
            "get_bucket_acl",
            "delete_bucket",
        ]:
            with refused(403, "403" if operation == "head_bucket" else "AccessDenied"):
                getattr(clients[role], operation)()
        assert [
            it["Name"] for it in clients[role].within(None).list_buckets()["Buckets"]
        ] == ["public"]
        with refused(403, "AccessDenied"):
            clients[role].within("theirs").create_bucket()
    deep = clients["deep"]
    assert (deep.listed(), deep.listed(Delimiter="/")) == (["deep/own/mine"], ["deep/"])
    assert [it["Key"] for it in deep.list_object_versions()["Versions"]] == [
        "deep/own/mine"
    ]
    assert "Uploads" not in deep.list_multipart_uploads()
    assert len(clients["admin"].list_multipart_uploads(Prefix="deep/")["Uploads"]) == 1
    assert clients["upload"].listed() == []
    with refused(403, "AccessDenied"):
        clients["read"].delete_bucket()


def test_a_writer_may_undo_a_delete(users):
    writer = users[1]["write"]
    writer.put("undone", b"back")
    writer.delete_object(
        Key="undone", VersionId=writer.delete_object(Key="undone")["VersionId"]
    )
    assert writer.read("undone") == b"back"


def test_an_acl_tells_the_grants(users):
    def grants(client):
        found = client.get_bucket_acl()["Grants"]
        return {
            (
                it["Grantee"].get("ID") or it["Grantee"]["URI"].split("/")[-1],
                it["Permission"],
            )
            for it in found
        }

    names, clients = users
    assert grants(PUBLIC) == {("admin", "FULL_CONTROL"), ("AllUsers", "READ")}
    assert grants(clients["read"]) == {(names["read"], "READ")}
    others = [
        ("read", "READ"),
        ("upload", "WRITE"),
        ("write", "READ"),
        ("write", "WRITE"),
    ]
    assert grants(CLOSED) == {
        ("admin", "FULL_CONTROL"),
        *((names[role], may) for role, may in others),
    }


def test_rules_are_not_a_writers_to_shed(users):
    deep, writer = users[1]["deep"], users[0]["write"]
    for key in deep.listed():
        deep.delete_object(Key=key)
    deep.put("deep/own/first")
    deep.delete_object(Key="deep/own/first")
    rest("PATCH", "/closed/deep/own", json={"rules": {"quota_bytes": 1}})
    with refused(409, "ExistingObjectIsDirectory"):
        deep.put("deep/own")
    with refused(403, "AccessDenied"):
        deep.delete_object(Key="deep/own/")
    rest("PATCH", "/closed", 403, writer, json={"attributes": {"s3.lifecycle": "[]"}})


def test_a_narrowed_token_cannot_abort_its_users_upload(users):
    writer, narrowed = users[1]["write"], users[1]["narrowed"]
    upload = writer.create_multipart_upload(Key="theirs")["UploadId"]
    with refused(403, "AccessDenied"):
        narrowed.abort_multipart_upload(Key="theirs", UploadId=upload)
    writer.abort_multipart_upload(Key="theirs", UploadId=upload)
