//! Locks on folders, and below them.

use super::dav::set;
use crate::harness::{Case, Site};

pub fn cases() -> Vec<Case> {
    cases![
        a_deep_lock_covers_all_that_is_or_will_be_below,
        a_lock_of_depth_0_protects_the_membership_only,
        a_lock_deep_in_a_folder_blocks_its_move_delete_and_replacement,
        a_folder_lock_and_one_below_it_never_both_win,
        a_lock_stays_behind_when_its_folder_moves,
    ]
}

async fn a_deep_lock_covers_all_that_is_or_will_be_below(site: Site) {
    site.create("/d/e/f?parents", "").await;
    site.create("/dx", "").await;
    let token = site.lock("/d").await.expect(200).token();
    for write in [
        site.put("/d/e/f", ""),
        site.put("/d/e/new/f?parents", ""),
        site.request("MKCOL", "/d/e/new"),
        site.delete("/d/e/f"),
        site.transfer("MOVE", "/d/e", "/out"),
        site.transfer("COPY", "/dx", "/d/e/in"),
        site.proppatch("/d/e", &set("<T:p/>")),
    ] {
        assert_eq!(write.await.expect(423).texts("D:href"), [site.href("/d/")]);
    }
    site.lock_shared("/d/e/f").await.expect(423);
    site.put("/dx", "").await.expect(204);

    site.put("/d/e/new", "").token(&token).await.expect(201);
    site.request("MKCOL", "/d/sub").header("If", site.tagged("/d/", &token)).await.expect(201);
    site.put("/d/e/new", "").await.expect(423);
    assert_eq!(site.propfind("/d/e", "1").await.texts("D:lockroot"), [&*site.href("/d/"); 3]);
    let renewed = site.request("LOCK", "/d/e/f").token(&token).await.expect(200);
    assert_eq!(renewed.texts("D:lockroot"), [site.href("/d/")]);
    site.unlock("/d/e/f", &token).await.expect(204);
    site.delete("/d").await.expect(204);
}

async fn a_lock_of_depth_0_protects_the_membership_only(site: Site) {
    site.create("/d/f?parents", "").await;
    site.mkcol("/d/e").await;
    site.create("/out", "").await;
    let token = site.lock("/d").header("Depth", "0").await.expect(200).token();
    for write in [
        site.put("/d/new", ""),
        site.put("/d/new/f?parents", ""),
        site.request("MKCOL", "/d/new"),
        site.lock("/d/new"),
        site.delete("/d/f"),
        site.delete("/d/e"),
        site.transfer("MOVE", "/d/f", "/d/new"),
        site.transfer("MOVE", "/d/f", "/new"),
        site.transfer("MOVE", "/out", "/d/new"),
        site.transfer("COPY", "/out", "/d/new"),
        site.proppatch("/d", &set("<T:p/>")),
    ] {
        write.await.expect(423);
    }
    assert_eq!(site.names("/d").await, ["e", "f"]);
    site.put("/d/f", "content").await.expect(204);
    site.create("/d/e/new", "").await;
    assert_eq!(site.propfind("/d", "1").await.texts("D:depth"), ["0"]);
    site.put("/d/new", "").header("If", site.tagged("/d/", &token)).await.expect(201);
}

async fn a_lock_deep_in_a_folder_blocks_its_move_delete_and_replacement(site: Site) {
    site.create("/a/b/c/f?parents", "kept").await;
    site.mkcol("/ab").await;
    let token = site.lock("/a/b/c/f").await.expect(200).token();
    for write in [
        site.delete("/a"),
        site.transfer("MOVE", "/a", "/z"),
        site.transfer("MOVE", "/a/b", "/z"),
        site.transfer("MOVE", "/ab", "/a"),
        site.transfer("COPY", "/ab", "/a/b"),
    ] {
        assert_eq!(write.await.violates(423, "D:lock-token-submitted"), site.href("/a/b/c/f"));
    }
    site.lock("/a").await.violates(423, "D:no-conflicting-lock");
    assert_eq!(site.read("/a/b/c/f").await, "kept");

    site.delete("/ab").await.expect(204);
    site.transfer("COPY", "/a", "/copy").await.expect(201);
    site.put("/copy/b/c/f", "").await.expect(204);
    site.delete("/a").header("If", site.tagged("/a/b/c/f", &token)).await.expect(204);
    site.create("/a/b/c/f?parents", "").await;
    site.delete("/a").await.expect(204);
}

async fn a_folder_lock_and_one_below_it_never_both_win(site: Site) {
    for round in 0..10 {
        let (folder, file) = (format!("/{round}"), format!("/{round}/e/f"));
        site.create(&format!("{file}?parents"), "").await;
        let (outer, inner) = tokio::join!(site.lock(&folder), site.lock(&file));
        let statuses = (outer.status, inner.status);
        assert!(matches!(statuses, (200, 423) | (423, 200 | 423)), "{statuses:?}");
    }
}

async fn a_lock_stays_behind_when_its_folder_moves(site: Site) {
    site.mkcol("/d").await;
    let token = site.lock("/d/f").await.expect(201).token();
    site.transfer("MOVE", "/d", "/e").header("If", site.tagged("/d/f", &token)).await.expect(201);
    assert_eq!(site.propfind("/e", "1").await.texts("D:activelock").len(), 0);
    site.put("/e/f", "").await.expect(204);
    site.create("/d/f?parents", "").await;
    site.delete("/d").await.expect(204);
}
