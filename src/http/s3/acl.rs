//! Reading an ACL, which tells the grants.

use super::{read::Object, request::S3Request, xml::Xml};
use crate::{Entry, auth::Rights, http::common::HttpResult};

/// S3's own limit.
const MAX_GRANTEES: usize = 100;

pub(super) async fn of_bucket(req: &S3Request) -> HttpResult {
    Ok(describe(req, &req.bucket().await?).respond())
}

pub(super) async fn of_object(req: &S3Request) -> HttpResult {
    Ok(describe(req, &Object::of(req).await?.file.entry).respond())
}

/// Only an administrator of the entry is told of other users.
fn describe(req: &S3Request, Entry { path, owner, .. }: &Entry) -> Xml {
    let (own, audience) = (req.caller.rights(path), req.access.audience(path));
    let (anonymous, users): (Vec<_>, Vec<_>) =
        audience.iter().map(|(it, _)| it).partition(|it| it.name().is_none());
    let public = anonymous.first().map_or(Rights::NONE, |caller| caller.rights(path));
    let others =
        users.iter().filter(|it| own.include(Rights::ADMIN) && !public.include(it.rights(path)));
    let mut grantees: Vec<_> = others.map(|user| (user.name(), user.rights(path))).collect();
    grantees.sort_by_key(|(name, _)| *name);
    grantees.truncate(MAX_GRANTEES);
    grantees.splice(..0, req.is_signed.then(|| (req.caller.name(), own)));

    let mut xml = Xml::new("AccessControlPolicy");
    xml.person("Owner", owner.as_deref()).group("AccessControlList", |xml| {
        for (name, rights) in grantees {
            add_grants(xml, "CanonicalUser", rights, |xml| xml.identity(name));
        }
        add_grants(xml, "Group", public, |xml| {
            _ = xml.text("URI", "http://acs.amazonaws.com/groups/global/AllUsers")
        });
    });
    xml
}

fn add_grants(xml: &mut Xml, kind: &str, rights: Rights, describe: impl Fn(&mut Xml)) {
    let permissions = match rights.include(Rights::ADMIN) {
        true => &[(Rights::ADMIN, "FULL_CONTROL")][..],
        false => &[(Rights::READ, "READ"), (Rights::UPLOAD, "WRITE")],
    };
    let grantee = format!(
        r#"Grantee xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="{kind}""#
    );
    for (_, permission) in permissions.iter().filter(|(needed, _)| rights.include(*needed)) {
        xml.group("Grant", |xml| _ = xml.group(&grantee, &describe).text("Permission", permission));
    }
}
