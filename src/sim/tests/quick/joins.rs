//! Files that are joined from the parts of a multipart upload, or from partial uploads.

use crate::{api::PartOptions, sim::tests::*};

const PARTS: [&str; 3] = ["first.", "second", "third"];

async fn send_partial(fs: &FileSystem, data: &str) -> Result<Uuid> {
    let options = UploadOptions { kind: UploadKind::Partial, ..<_>::default() };
    let id = fs.begin_upload(&path("/partial"), options).await?.id;
    let part = PartOptions { length: Some(data.len() as u64), ..<_>::default() };
    Ok(fs.extend_upload(id, body(data), part).await?.id)
}

#[test]
fn joining_writes_no_chunk_and_reads_all_parts_but_the_first_once() {
    in_world(async |world| {
        let fs = &world.start(MINUTE).await;
        let (multipart, completion) = send_parts(fs, "/a", &PARTS).await?;
        let (once, twice) = (send_partial(fs, "once.").await?, send_partial(fs, "twice").await?);
        let kind = UploadKind::Final(vec![twice, once, twice]);
        let last = fs.begin_upload(&path("/b"), UploadOptions { kind, ..<_>::default() }).await?;
        let chunks = world.store.chunks();
        fs.connection.take_calls();

        fs.complete_upload(multipart, completion).await?;
        fs.finish_upload(last.id, <_>::default()).await?;
        let calls = fs.connection.take_calls();
        assert!(calls.starts_with("8 chunk, "), "{calls}");
        assert_eq!(world.store.chunks(), chunks);

        // Now only the files hold the parts.
        sleep(2 * HOUR).await;
        fs.collect_garbage().await?;
        assert_eq!(get(fs, "/a").await?, PARTS.concat().as_bytes());
        assert_eq!(get(fs, "/b").await?, b"twiceonce.twice");
        Ok(())
    });
}

/// Enough for the records to fold a run of joins.
#[test]
fn a_file_of_many_parts_reads_from_any_offset_after_an_append() {
    in_world(async |world| {
        let fs = &world.start(Duration::ZERO).await;
        let parts: Vec<_> = (0..37).map(|number| (number * number * 97).to_string()).collect();
        let (id, completion) =
            send_parts(fs, "/a", &Vec::from_iter(parts.iter().map(|it| &**it))).await?;
        fs.complete_upload(id, completion).await?;
        append(fs, "/a", "the end").await?;
        fs.collect_garbage().await?;
        invariants::fsck(world).await.unwrap();

        let whole = parts.concat() + "the end";
        assert_eq!(get(fs, "/a").await?, whole.as_bytes());
        let file = fs.open(&path("/a"), <_>::default()).await?;
        for start in 0..whole.len() {
            let end = whole.len().min(start + 11);
            let read: Vec<_> = file.read(start as u64..end as u64).try_collect().await?;
            assert_eq!(read.concat(), whole.as_bytes()[start..end]);
        }
        Ok(())
    });
}

#[test]
fn of_two_racing_completions_one_makes_the_file() {
    at_each_step(2, async |world, step| {
        let (victim, rival) = (start_keeping(world, None).await, start_keeping(world, None).await);
        let (id, completion) = send_parts(&victim, "/a", &PARTS).await?;
        let [first, second] =
            [&victim, &rival].map(|it| it.complete_upload(id, completion.clone()));
        let Some((first, second)) = race(&victim, (step, HICCUP), first, second).await else {
            assert!(step > 40, "only {step} steps");
            return Ok(false);
        };
        let kinds = [error_kind(first), error_kind(second)];
        assert!(
            kinds.contains(&None) && kinds.contains(&Some(ErrorKind::NotFound)),
            "{step}: {kinds:?}"
        );
        assert_eq!(get(&rival, "/a").await?, PARTS.concat().as_bytes());
        assert!(rival.versions(&path("/a")).await?.is_empty());
        Ok(true)
    });
}

#[test]
fn a_part_that_is_replaced_and_freed_during_a_completion_never_gives_other_bytes() {
    let (refused, completed) = (std::cell::Cell::new(0), std::cell::Cell::new(0));
    at_each_step(1, async |world, step| {
        let (victim, rival) =
            (world.start(Duration::ZERO).await, world.start(Duration::ZERO).await);
        let (id, mut completion) = send_parts(&victim, "/a", &PARTS).await?;
        let replace = async {
            rival.start_sweeping();
            rival.put_part(id, 2, body("SECOND"), <_>::default()).await
        };
        let complete = victim.complete_upload(id, completion.clone());
        let Some((outcome, part)) = race(&victim, (step, STALL), complete, replace).await else {
            return Ok(false);
        };
        let expected = match error_kind(outcome) {
            None => {
                completed.update(|count| count + 1);
                "first.secondthird"
            }
            Some(kind) => {
                refused.update(|count| count + 1);
                assert!(
                    matches!(kind, ErrorKind::Conflict | ErrorKind::Unavailable),
                    "{step}: {kind:?}"
                );
                assert_eq!(error_kind(get(&rival, "/a").await), Some(ErrorKind::NotFound));
                completion.parts[1].1 = part?.tag;
                rival.complete_upload(id, completion).await?;
                "first.SECONDthird"
            }
        };
        rival.collect_garbage().await?;
        assert_eq!(get(&rival, "/a").await?, expected.as_bytes(), "at step {step}");
        rival.crash();
        Ok(true)
    });
    assert!(refused.get() > 5 && completed.get() > 5, "{refused:?} {completed:?}");
}
