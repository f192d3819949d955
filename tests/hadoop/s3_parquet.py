"""Usage: s3_parquet.py URL BUCKET CERTIFICATE, of which the last may be empty."""

import random
import sys

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import FileSelector, FileType, S3FileSystem

url, bucket, certificate = sys.argv[1:]
fs = S3FileSystem(
    endpoint_override=url,
    tls_ca_file_path=certificate or None,
    allow_bucket_creation=True,
    allow_bucket_deletion=True,
)
fs.create_dir(bucket)

# pyarrow sends a file in parts of 10 MiB.
rows, noise = range(11_000), random.Random(1)
table = pa.table(
    {
        "id": rows,
        "part": [f"{row % 3} é+" for row in rows],
        "noise": [noise.randbytes(1000) for _ in rows],
    }
)
first, moved = f"{bucket}/table.parquet", f"{bucket}/a b+é.parquet"
pq.write_table(table, first, filesystem=fs, row_group_size=2000)
fs.move(first, moved)
assert fs.get_file_info(first).type == FileType.NotFound
assert fs.get_file_info(moved).size > 10 << 20
assert pq.read_table(moved, filesystem=fs).equals(table)
assert pq.read_table(moved, filesystem=fs, columns=["id"]).equals(table.select(["id"]))

folder = f"{bucket}/sets/parts"
for _ in range(2):
    pq.write_to_dataset(
        table.drop_columns("noise"),
        folder,
        partition_cols=["part"],
        filesystem=fs,
        existing_data_behavior="delete_matching",
    )
parts = ds.dataset(folder, filesystem=fs, partitioning="hive")
assert len(parts.files) == 3
found = parts.to_table(filter=ds.field("part") == "1 é+")
assert found["id"].to_pylist() == list(rows[1::3])

fs.delete_dir(folder)
left = fs.get_file_info(FileSelector(bucket, recursive=True))
assert sorted(entry.path for entry in left) == [moved, f"{bucket}/sets"]
fs.delete_dir(bucket)
assert fs.get_file_info(bucket).type == FileType.NotFound
