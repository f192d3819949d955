//! One trash for all that lies below a folder.

use serde_json::Value;

use super::large;
use crate::{
    harness::{Case, Site},
    rest::members,
};

pub fn cases() -> Vec<Case> {
    cases![
        the_trash_has_all_that_was_deleted_or_replaced_below,
        a_deleted_folder_can_be_looked_into_and_restored_in_part,
        one_version_is_purged_and_its_namesakes_stay,
        emptying_the_trash_touches_nothing_live,
    ]
}

fn id(version: &Value) -> &str {
    version["version"].as_str().unwrap()
}

impl Site {
    pub(super) async fn trash(&self, listing: &str) -> Vec<String> {
        let line = |it: &Value| format!("{} {}", self.path_of(it), it["reason"].as_str().unwrap());
        self.entries(listing).await.iter().map(line).collect()
    }
}

async fn the_trash_has_all_that_was_deleted_or_replaced_below(site: Site) {
    for path in ["/a/b/c/deep", "/a/kept", "/a/kept", "/d/alone", "/d/with", "/moved"] {
        site.write(path, "x").await;
    }
    site.rename("/moved", "/elsewhere").await;
    for path in ["/a/b/c/deep", "/d/alone", "/d"] {
        site.delete(path).await.expect(204);
    }
    site.mkcol("/d").await;
    let all = ["/a/b/c/deep deleted", "/a/kept replaced", "/d deleted", "/d/alone deleted"];
    for limit in [1, 2, 100] {
        assert_eq!(site.trash(&format!("/?deleted&recursive&limit={limit}")).await, all);
        assert_eq!(
            site.trash(&format!("/?deleted&find=I&limit={limit}")).await,
            ["/d/with deleted"]
        );
        assert_eq!(
            site.trash(&format!("/?deleted&recursive&find=e&limit={limit}")).await,
            [all[0], all[1], all[3]]
        );
    }
    assert_eq!(site.trash("/?deleted").await, ["/d deleted"]);
    site.rename("/a", "/z").await;
    assert_eq!(site.trash("/z/b/?deleted&recursive").await, ["/z/b/c/deep deleted"]);
    assert_eq!(site.trash("/?deleted&find=deep").await, ["/z/b/c/deep deleted"]);
}

async fn a_deleted_folder_can_be_looked_into_and_restored_in_part(site: Site) {
    for path in ["/d/first", "/d/s/f", "/d/t/g"] {
        site.write(path, large(&path[3..])).await;
    }
    site.delete("/d/first").await.expect(204);
    site.delete("/d").await.expect(204);
    let trash = site.entries("/?deleted&recursive").await;
    let (folder, first) = (id(&trash[0]), id(&trash[1]));
    let held = site.contents("/d/", &format!("version={folder}")).await;
    assert_eq!(held, ["/d/s/", "/d/s/f=s/f", "/d/t/", "/d/t/g=t/g"]);
    assert_eq!(members(site.read(&format!("/d/s/?zip&version={folder}")).await).len(), 1);

    let restore = |path: &str, id: &str| site.request("POST", &format!("{path}?restore={id}"));
    restore("/d/s/f", folder).await.expect(201);
    restore("/d/first", first).await.expect(201);
    restore("/d/t", folder).await.expect(201);
    restore("/d", folder).await.refused(409, "another name");
    let copy = restore("/d", folder).header("Destination", site.href("/old")).await.expect(201);
    assert_eq!(copy.header("location"), site.href("/old/"));
    let taken = restore("/d/s/f", folder).header("Destination", site.href("/d/first"));
    taken.header("Overwrite", "F").await.expect(412);
    site.delete("/?deleted").await.expect(204);
    assert_eq!(site.contents("/d/", "").await[..2], ["/d/first=first", "/d/s/"]);
    assert_eq!(site.contents("/d/", "").await[1..], held);
    assert_eq!(
        site.contents("/old/", "").await,
        held.iter().map(|it| it.replace("/d/", "/old/")).collect::<Vec<_>>()
    );
}

async fn one_version_is_purged_and_its_namesakes_stay(site: Site) {
    for content in ["first", "second"] {
        site.write("/d/f", content).await;
        site.delete("/d").await.expect(204);
    }
    site.write("/d/f", "live").await;
    let trash = site.entries("/?deleted&limit=1").await;
    site.delete(&format!("/d?version={}", id(&trash[0]))).await.refused(400, "purged");
    site.delete(&format!("/d/f?purge&version={}", id(&trash[0])))
        .await
        .refused(400, "with its folder");
    site.delete(&format!("/d?purge&version={}", id(&trash[0]))).await.expect(204);
    assert_eq!(site.entries("/?deleted").await, trash[1..]);
    assert_eq!(site.read(&format!("/d/f?version={}", id(&trash[1]))).await, "first");
    assert_eq!(site.read("/d/f").await, "live");
}

async fn emptying_the_trash_touches_nothing_live(site: Site) {
    for path in ["/a/b/live", "/a/b/live", "/a/b/gone", "/a/d/f", "/a/moved", "/beside"] {
        site.write(path, large("x")).await;
    }
    site.rename("/a/moved", "/a/renamed").await;
    for path in ["/a/b/gone", "/a/d", "/beside"] {
        site.delete(path).await.expect(204);
    }
    let live = site.snapshot().await;
    site.delete("/a/?deleted&purge").await.refused(400, "does not apply");
    site.delete("/a/renamed?deleted").await.refused(409, "folder");
    site.delete("/a/?deleted").await.expect(204);
    assert_eq!(site.snapshot().await, live);
    assert_eq!(site.trash("/?deleted&recursive").await, ["/beside deleted"]);
    site.holds("/a/", [2, 1, 140_002, 0]).await;
}
