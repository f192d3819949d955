//! Pins what is stored, so that renaming something in the code cannot change it.
//!
//! Each line of `golden.txt` is a type's name and one row. A new field or variant adds a line.

use super::{round_trip::TYPES, *};
use crate::store::Section;

fn golden_rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("golden.txt").lines().map(|line| line.split_once(' ').unwrap())
}

#[test]
fn every_golden_row_is_written_back_as_it_was_read() {
    for (name, row) in golden_rows() {
        let stored = TYPES.iter().find(|stored| stored.name == name).expect(name);
        let recoded = (stored.recode)(row.as_bytes()).expect(row);
        assert_eq!(str::from_utf8(&recoded).unwrap(), row, "{name}");
    }
}

#[test]
fn every_stored_type_has_a_golden_row() {
    for stored in TYPES {
        assert!(golden_rows().any(|(name, _)| name == stored.name), "{}", stored.name);
    }
}

#[test]
fn sections_keep_their_numbers_and_names() {
    assert_eq!(
        encode(&Section::ALL.map(|section| (section as u8, section))),
        concat!(
            r#"[[1,"entries"],[2,"inline"],[3,"history"],[4,"past"],[5,"expiry"],[6,"claims"],"#,
            r#"[7,"journal"],[8,"references"],[9,"work"],[10,"locks"],[11,"shares"],[12,"names"],"#,
            r#"[13,"roster"],[14,"sessions"],[15,"rules"],[16,"rewinds"],[17,"accounts"],"#,
            r#"[18,"segments"],[19,"hooks"]]"#
        )
    );
}

#[test]
fn partitions_and_rows_keep_their_keys() {
    let id = Uuid::from_u128(0x1234_5677);
    let fixed = [NAMESPACE, ROOT, shard(3), upload_directory(id), feed_shard(2)];
    assert_eq!(fixed.map(|id| id.as_u128()), [1, 2, 0x103, 0x237, 0x302]);
    let segment = Segment { tag: 5, ..Segment::default() };
    assert_eq!(segment.partition().as_u64_pair(), (0x300, 5));
    let shards = [LockHint::shard(id), StoredShare::shard(id), UserSessions::shard(id)];
    assert_eq!(shards, [shard(3), shard(7), shard(7)]);

    assert_eq!(journal_key(26).name, "000000000000001a");
    assert_eq!(expiry_key(26, "a").name, "000000000000001aa");
    let lock = LockHint::key(&"/a/b".parse().unwrap(), id);
    assert_eq!(lock.name, format!("a/b/\u{1}{id}"));
    let job = Job { id, task: Task::Visit(id), sweep: id, leased_until: 0 };
    assert_eq!(job.key(26).name, format!("000000000000001a{id}"));
}
