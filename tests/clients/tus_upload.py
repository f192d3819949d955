"""Uploads with tuspy into the folder at the URL given, and reads the result back."""

import random
import sys
from pathlib import Path
from urllib.parse import quote, urljoin, urlsplit
from urllib.request import urlopen

from tusclient.client import TusClient
from tusclient.exceptions import TusCommunicationError
from tusclient.storage.filestorage import FileStorage
from tusclient.uploader.uploader import Uploader

PART_BYTES = 700_000


def uploader(folder_url: str, name: str, headers: dict[str, str]) -> Uploader:
    """Goes on with an upload that an earlier one began for the same content."""
    return Uploader(
        name,
        client=TusClient(urljoin(folder_url, "/-/uploads"), headers),
        chunk_size=PART_BYTES,
        metadata={
            "path": urlsplit(folder_url).path + "new/",
            "filename": name,
            "parents": "true",
        },
        upload_checksum=True,
        store_url=True,
        url_storage=FileStorage("begun.json"),  # type: ignore[no-untyped-call]
    )


def main(folder_url: str) -> None:
    name, content = "résumé.bin", random.Random(1).randbytes(3_000_000)
    Path(name).write_bytes(content)
    uploader(folder_url, name, {}).upload(stop_at=2 * PART_BYTES)
    resumed = uploader(folder_url, name, {})
    assert resumed.offset == 2 * PART_BYTES
    resumed.upload()
    with urlopen(folder_url + "new/" + quote(name)) as reply:
        assert reply.read() == content

    Path("empty").touch()
    uploader(folder_url, "empty", {}).upload()

    Path(name).write_bytes(b"other")
    try:
        uploader(folder_url, name, {"If-None-Match": "*"}).upload()
    except TusCommunicationError as error:
        assert error.status_code == 412
    else:
        sys.exit("the file was overwritten")


if __name__ == "__main__":
    main(sys.argv[1])
