//! Nobody sees or erases, through the past, what they may not.

use serde_json::json;

use crate::{
    access::Office,
    harness::{Case, Site, moment},
};

pub fn cases() -> Vec<Case> {
    cases![the_past_goes_by_the_grants_of_its_place]
}

async fn the_past_goes_by_the_grants_of_its_place(site: Site) {
    let office = Office::open(&site).await;
    let [reader, writer, keeper] = ["reader", "writer", "keeper"].map(|name| office.user(name));
    nothing_is_seen_that_lay_elsewhere(&office, [&reader, &writer]).await;
    nothing_is_erased_that_lay_elsewhere(&office, &keeper).await;
    a_rewind_takes_nothing_from_where_its_user_may_not_write(&office, &writer).await;
    a_link_goes_only_where_its_creator_may_read(&office, &writer).await;
}

async fn nothing_is_seen_that_lay_elsewhere(
    Office { root, .. }: &Office,
    [reader, writer]: [&Site; 2],
) {
    for path in ["/ab/file", "/ab/d/inside", "/ab/d/gone"] {
        root.write(path, "secret").await;
        root.write(path, "harmless").await;
    }
    root.delete("/ab/d/gone").await.expect(204);
    let time = moment().await;
    root.rename("/ab/file", "/a/file").await;
    root.rename("/ab/d", "/a/d").await;
    moment().await;
    writer.write("/a/d/inside", "later").await;

    assert!(reader.earlier("/a/file").await.is_empty());
    assert_eq!(reader.earlier("/a/d/inside").await, ["harmless"]);
    let trash = reader.entries("/?deleted&recursive").await;
    assert_eq!(
        (trash.len(), &trash[0]["retired_by"], &trash[0]["modified_by"]),
        (1, &json!("writer"), &json!("root"))
    );
    for path in ["/a/file", "/a/d/inside", "/a/d/gone"] {
        let versions = root.json(&format!("{path}?versions")).await;
        let secret =
            versions["entries"].as_array().unwrap().last().unwrap()["version"].as_str().unwrap();
        assert_eq!(root.read(&format!("{path}?version={secret}")).await, "secret");
        reader.get(&format!("{path}?version={secret}")).await.expect(404);
        writer.request("POST", &format!("{path}?restore={secret}")).await.expect(404);
    }
    assert_eq!(reader.contents("/", &format!("at={time}")).await, ["/a/", "/public/"]);
    reader.get(&format!("/ab/file?at={time}")).await.expect(403);

    // What a folder gains after it has left is no part of the past here.
    let time = moment().await;
    root.rename("/a/d", "/ab/d").await;
    root.write("/ab/d/new", "secret").await;
    assert_eq!(reader.contents("/a/d/", &format!("at={time}")).await, ["/a/d/inside=later"]);
    root.delete("/a/file?purge").await.expect(204);
}

async fn nothing_is_erased_that_lay_elsewhere(Office { root, .. }: &Office, keeper: &Site) {
    root.write("/ab/shared", "kept").await;
    root.write("/ab/team/f", "kept").await;
    root.write("/ab/team/inner/f", "kept").await;
    let time = moment().await;
    root.rename("/ab/shared", "/a/mine").await;
    root.rename("/ab/team", "/a/team").await;
    keeper.delete("/a/team/f?purge").await.refused(403, "lack the admin grant");
    root.rename("/a/team/inner", "/a/inner").await;
    keeper.delete("/a/inner/f?purge").await.refused(403, "lack the admin grant");
    keeper.delete("/a/inner?purge").await.expect(204);
    keeper.delete("/a/mine?purge").await.expect(204);
    keeper.delete("/a/team?purge").await.expect(204);
    keeper.delete("/a/?deleted").await.expect(204);
    for path in ["/ab/shared", "/ab/team/f", "/ab/team/inner/f"] {
        assert_eq!(root.read(&format!("{path}?at={time}")).await, "kept");
    }
}

async fn a_rewind_takes_nothing_from_where_its_user_may_not_write(
    Office { root, .. }: &Office,
    writer: &Site,
) {
    writer.write("/a/r/f", "f").await;
    writer.write("/a/r/d/g", "g").await;
    let time = moment().await;
    root.mkcol("/ab/r").await;
    root.rename("/a/r/f", "/ab/r/f").await;
    root.rename("/a/r/d", "/ab/r/d").await;
    root.write("/ab/r/d/g", "secret").await;
    let job = writer.rewind("/a/r/", &time).await;
    assert_eq!(job["missing"], 0);
    assert_eq!(writer.contents("/a/r/", "").await, ["/a/r/d/", "/a/r/d/g=g", "/a/r/f=f"]);
    assert_eq!(root.contents("/ab/r/", "").await, ["/ab/r/d/", "/ab/r/d/g=secret", "/ab/r/f=f"]);
    let url = format!("/-/jobs/{}", job["id"].as_str().unwrap());
    root.at("").get(&url).await.expect(200);
    writer.at("").signed("").get(&url).await.expect(404);
}

async fn a_link_goes_only_where_its_creator_may_read(Office { root, .. }: &Office, writer: &Site) {
    writer.write("/a/linked", "x").await;
    let link = writer.link("/a/linked", json!({})).await;
    root.rename("/a/linked", "/ab/hidden").await;
    link.site.get("").await.expect(404);
    let listed = writer.at("").get("/-/shares").await.expect(200).text();
    assert!(listed.contains(&link.id) && !listed.contains("hidden"), "{listed}");
    root.rename("/ab/hidden", "/a/back").await;
    assert_eq!(link.site.read("").await, "x");
}
