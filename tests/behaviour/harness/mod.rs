//! What the cases stand on. A case is an `async fn(Site)`, listed with [`cases!`].

mod audit;
mod classic;
mod client;
mod past;
mod process;
mod servers;
mod store;
mod wire;

use std::{process::ExitCode, sync::LazyLock, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tokio::{
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
};

pub use self::{
    audit::files_below,
    classic::Classic,
    client::{Reply, Request, Site},
    past::moment,
    process::{Process, cassdav},
    servers::Servers,
    store::{Backend, Store, cassandra, cassandra_hosts, remove_all, scratch},
    wire::Wire,
};

const CASE_TIMEOUT: Duration = Duration::from_secs(300);
const PATIENCE: Duration = Duration::from_secs(90);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct Case {
    pub name: &'static str,
    pub backends: &'static [Backend],
    pub run: fn(Site) -> BoxFuture<'static, ()>,
    /// Needs a program that `tests/run` installs, so it is ignored unless asked for.
    pub needs_tools: bool,
}

/// `cases![a, b]` runs on both stores, and `cases![Cassandra: a, b]` on one.
macro_rules! cases {
    ($backend:ident: $($case:ident),+ $(,)?) => {
        cases!(@ &[$crate::harness::Backend::$backend], $($case),+)
    };
    ($($case:ident),+ $(,)?) => {
        cases!(@ &$crate::harness::Backend::ALL, $($case),+)
    };
    (@ $backends:expr, $($case:ident),+) => {
        vec![$($crate::harness::Case {
            name: concat!(module_path!(), "::", stringify!($case)),
            backends: $backends,
            run: |site| Box::pin($case(site)),
            needs_tools: false,
        }),+]
    };
}

pub fn run(cases: impl IntoIterator<Item = Case>) -> ExitCode {
    let mut trials = Vec::new();
    for Case { name, backends, run, needs_tools } in cases {
        for &backend in backends {
            let name = name.replacen("behaviour", backend.name(), 1);
            let trial =
                Trial::ignorable_test(name, move || RUNTIME.block_on(attempt(backend, run)));
            trials.push(trial.with_ignored_flag(needs_tools || backend == Backend::Cassandra));
        }
    }
    trials.sort_by(|a, b| a.name().cmp(b.name()));
    RUNTIME.spawn(async {
        let mut terminate = signal(SignalKind::terminate()).unwrap();
        tokio::select! {
            _ = terminate.recv() => {}
            _ = tokio::signal::ctrl_c() => {}
        }
        clean_up().await;
        std::process::exit(130);
    });

    let conclusion = libtest_mimic::run(&Arguments::from_args(), trials);
    let log = process::all_logs();
    RUNTIME.block_on(clean_up());
    let panicked = log.contains("panicked at");
    if panicked || conclusion.has_failed() {
        let notable: Vec<_> = log.lines().filter(|line| !line.contains(r#""INFO""#)).collect();
        eprintln!("The servers logged:\n{}", notable[..notable.len().min(100)].join("\n"));
    }
    if panicked { ExitCode::FAILURE } else { conclusion.exit_code() }
}

async fn clean_up() {
    servers::stop_shared().await;
    remove_all().await;
}

async fn attempt(
    backend: Backend,
    run: fn(Site) -> BoxFuture<'static, ()>,
) -> Result<Completion, Failed> {
    let case = servers::shared_site(backend).then(run);
    match tokio::spawn(tokio::time::timeout(CASE_TIMEOUT, case)).await {
        Ok(Ok(())) => Ok(Completion::Completed),
        Ok(Err(_)) => Err(format!("did not end within {CASE_TIMEOUT:?}").into()),
        Err(error) => match error.into_panic().downcast::<Skipped>() {
            Ok(skipped) => Ok(Completion::ignored_with(skipped.0)),
            Err(panic) => std::panic::resume_unwind(panic),
        },
    }
}

struct Skipped(&'static str);

/// Ends a case that cannot run here, and reports it as ignored.
pub fn skip(reason: &'static str) -> ! {
    std::panic::resume_unwind(Box::new(Skipped(reason)))
}

/// Repeats `probe` until it gives a value.
pub async fn eventually<T, F>(what: &str, mut probe: impl FnMut() -> F) -> T
where
    F: Future<Output = Option<T>>,
{
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(tokio::time::Instant::now() < deadline, "waited in vain for {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// The same bytes for the same seed.
pub fn random_bytes(seed: u64, length: usize) -> Bytes {
    // A prime period, so that no misplaced chunk can look right.
    let mut block = vec![0; length.min(65_521)];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    Bytes::from(block.repeat(length.div_ceil(65_521))).slice(..length)
}
