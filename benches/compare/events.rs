//! What events and a hook cost a write, and what events take on disk.

use std::{
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::Router;
use tokio::{net::TcpListener, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    content::SMALL_BYTES,
    figures::{self, line, number, verdict},
    process::output,
    site::Site,
    stores::{Store, as_administrator, start_cassdav},
    timing::{Until, timed},
    turns::{Turns, time_ratio},
    work::{Case, Result, check},
};

/// Enough for the bytes of one to show.
const MEASURED_EVENTS: usize = 100_000;

impl Turns<'_> {
    pub async fn events(&self, store: Store) -> Result {
        self.begin_table(store, "events");
        self.with_a_hook(tempfile::tempdir_in(self.disk)?.path()).await?;
        if store == Store::Embedded {
            self.on_disk(tempfile::tempdir_in(self.disk)?.path()).await?;
        }
        Ok(())
    }

    /// The receiver runs in this process, and so shares the cores too.
    async fn with_a_hook(&self, home: &Path) -> Result {
        let (sizes, servers) = (self.options.sizes, self.ours_and_previous(home).await?);
        let sites =
            servers.each_ref().map(|it| Site::new(it.address, sizes.connections, SMALL_BYTES));
        let (listener, received) =
            (TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicUsize::new(0)));
        let hook = format!(r#"{{"path": "/", "url": "http://{}/"}}"#, listener.local_addr()?);
        let counter = received.clone();
        let count = async move |body: String| {
            _ = counter.fetch_add(body.matches(r#""op""#).count(), Relaxed)
        };
        let serving = axum::serve(listener, Router::new().fallback(count)).into_future();
        let _serving = AbortOnDropHandle::new(tokio::spawn(serving));
        let before = recorded(sites[0]).await?;
        sites[0].connect().await?.call("POST", "/-/hooks", &as_administrator(), &hook).await?;

        for count in [Case::Hot, Case::Wide].map(|case| sizes.folders_written(case)) {
            let put = async |side: usize| {
                let (site, mut folders) = (sites[side], Vec::new());
                let parent = site.new_folder(&site.new_folder("/").await?).await?;
                for _ in 0..count {
                    folders.push(site.new_folder(&parent).await?);
                }
                site.put_files(&folders, Until::Elapsed(sizes.round_time)).await
            };
            let [ours, theirs] = self.in_turns(&servers, put).await?;
            let ratio = time_ratio(&theirs, &ours);
            let folders = if count == 1 { "one folder".into() } else { format!("{count} folders") };
            line(&[
                format!("4 KiB PUTs into {folders}, with a hook"),
                figures::rate(&ours, 1, "/s"),
                format!("previous: {}", figures::rate(&theirs, 1, "/s")),
                ratio.show("x"),
                format!("at least 0.9x, {}", verdict(ratio.median >= 0.9)),
            ]);
        }
        sleep(Duration::from_secs(1)).await;
        let (delivered, recorded) = (received.load(Relaxed), recorded(sites[0]).await? - before);
        check(delivered >= recorded, || {
            format!("the hook had {delivered} of {recorded} events after a second")
        })
    }

    /// The files are purged, so that a copy of the store holds nothing but their events.
    async fn on_disk(&self, home: &Path) -> Result {
        let events = MEASURED_EVENTS.div_ceil(self.options.shrink);
        let server = start_cassdav(&self.options.program, home, None).await?.0;
        let site = Site::new(server.address, self.options.sizes.connections, 16);
        let folder = "/projects/northern-lights/reports/";
        site.call("MKCOL", &format!("{folder}?parents"), "").await?;
        site.fill(folder, 0..events).await?;
        let search = timed(site.call("GET", "/-/audit?op=purge", &as_administrator())).await?;
        line(&[format!("A search of {events} events that finds none"), figures::time(&[search])]);
        site.call("DELETE", "/projects?purge", &as_administrator()).await?;
        recorded(site).await?;
        drop(server);
        for arguments in
            [&["gc", "--grace", "0s", "--store", "data"][..], &["copy", "data", "copy"]]
        {
            output(
                Command::new(self.options.program.canonicalize()?)
                    .args(arguments)
                    .current_dir(home),
            )?;
        }
        let used = output(Command::new("du").args(["-sk", "copy"]).current_dir(home))?;
        let kib: f64 = used.split('\t').next().unwrap_or_default().parse()?;
        line(&[
            "A million events on disk".into(),
            format!("{} MiB", number(kib / 1024.0 * 1e6 / events as f64)),
        ]);
        Ok(())
    }
}

async fn recorded(site: Site) -> Result<usize> {
    let (mut connection, mut lines) = (site.connect().await?, 0);
    let count = |part: &[u8]| lines += part.iter().filter(|&&byte| byte == b'\n').count();
    connection
        .stream("GET", "/-/audit?op=create&format=jsonl", &as_administrator(), "", count)
        .await?;
    Ok(lines)
}
