//! What signing in costs a request, on a server with many users.

use std::{cell::RefCell, path::Path};

use sha2::{Digest, Sha256};

use crate::{
    client::Connection,
    content::SMALL_BYTES,
    figures::{self, line, verdict},
    site::Site,
    stores::{Store, as_administrator, start_cassdav},
    timing::{Until, timed_requests},
    turns::{Turns, time_ratio},
    work::Result,
};

const USERS: usize = 10_000;

impl Turns<'_> {
    pub async fn accounts(&self, store: Store) -> Result {
        self.begin_table(store, "accounts");
        let home = tempfile::tempdir_in(self.disk)?;
        self.signed_in(home.path()).await
    }

    /// Each request is another user's, picked at random.
    async fn signed_in(&self, home: &Path) -> Result {
        let (sizes, users) = (self.options.sizes, USERS.div_ceil(self.options.shrink));
        let servers = [start_cassdav(&self.options.program, home, self.cassandra).await?.0];
        let site = Site::new(servers[0].address, sizes.connections, SMALL_BYTES);
        let token = |number| format!("token-{number}");
        let user = |number| {
            let hash = hex::encode(Sha256::digest(token(number)));
            format!(
                "[users.u{number}]\ntokens = [\"sha256:{hash}\"]\ngrants = {{ \"/home/u{number}\" = \"write\" }}\n"
            )
        };
        let file: String = (0..users).map(user).collect();
        site.connect().await?.call("POST", "/-/users", &as_administrator(), &file).await?;

        let cookies = RefCell::new(Vec::new());
        let sign_in = async |connection: &mut Connection, number| {
            let cookie =
                connection.sign_in(&format!("name=u{number}&password={}", token(number))).await?;
            cookies.borrow_mut().push(&*cookie.leak());
            Ok(())
        };
        timed_requests(site.connect_all().await?, Until::Count(users), sign_in).await?;
        let bearer = |number| &*format!("Authorization: Bearer {}\r\n", token(number)).leak();
        let headers = [vec![""], (0..users).map(bearer).collect(), cookies.into_inner()];

        let folder = site.filled_folder(sizes.working_set).await?;
        let get = async |side: usize| {
            let one = async |connection: &mut Connection, _| {
                connection.get_headers = headers[side][fastrand::usize(..headers[side].len())];
                site.get_file(connection, &folder, fastrand::usize(..sizes.working_set)).await
            };
            timed_requests(site.connect_all().await?, Until::Elapsed(sizes.round_time), one).await
        };
        // Every token's first use is recorded, and every session's first use reads it.
        for side in [1, 2] {
            let once = async |connection: &mut Connection, number: usize| {
                connection.get_headers = headers[side][number];
                site.get_file(connection, &folder, 0).await
            };
            timed_requests(site.connect_all().await?, Until::Count(users), once).await?;
        }
        let [anonymous, by_token, by_session] = self.in_turns(&servers, get).await?;
        for (way, samples) in [("token", by_token), ("session", by_session)] {
            let ratio = time_ratio(&anonymous, &samples);
            line(&[
                format!("4 KiB GETs by {way}, among {users} users"),
                figures::rate(&samples, 1, "/s"),
                format!("anonymous: {}", figures::rate(&anonymous, 1, "/s")),
                ratio.show("x"),
                format!("at least 0.9x, {}", verdict(ratio.median >= 0.9)),
            ]);
        }
        println!("\nPeak memory: {} MiB", servers[0].peak_memory_mib()?);
        Ok(())
    }
}
